"""Convolution in one to three dimensions, and its two gradients.

Three tensors take part: an image (N, G, C, *S), a filter (G, K, C, *T) and a response (N, G, K, *O), in G groups. Each
op makes one of them from the other two, so its gradients are the other two ops.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from tiops import _dtypes
from tiops._backends.contraction import Contraction, Method, count
from tiops._backends.cpu.contraction import Panels, panel_width
from tiops._backends.gpu.contraction import method_for
from tiops._backends.gpu.matmul.problem import Axis
from tiops._backends.walk import shifted
from tiops._compiler.graph import Node
from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.array import ArrayOp
from tiops._dispatch.op import Plan, Signature
from tiops._dtypes import DType
from tiops._ops.create.conversion import astype
from tiops._ops.create.filled import zeros
from tiops._ops.shape.repeating import pad
from tiops._ops.shape.views import moveaxis
from tiops._runtime.memory.allocation import allocate
from tiops._runtime.memory.limits import check_fits
from tiops._shapes import contiguous_strides
from tiops._tensor.tensor import Layout, Tensor, view

IMAGE, FILTER, RESPONSE = "NGC", "GKC", "NGK"  # the first three axes of each
_MOST_PARTIALS = 1 << 24  # elements of the shares' results at a time, unless one share has more


class Sliding(NamedTuple):
    """How a window moves along an axis. Response o and tap t meet the image at `o * stride + t * dilation - before`."""

    stride: int
    dilation: int
    before: int
    size: int  # of the image, beyond which it is 0
    taps: int
    responses: int


class _Piece(NamedTuple):
    """What one launch does along an axis in space."""

    columns: Axis
    inner: Axis
    first: tuple[int, int, int]  # in x, y and the result


def _pieces(made: str, along: Sliding) -> Iterator[_Piece]:
    """The places of an image that lie a stride apart meet the same taps, so each such phase is a piece."""
    stride, dilation, before, size, taps, responses = along
    if made == RESPONSE:
        yield _Piece(Axis(responses, 0, stride, 1), Axis(taps, 1, dilation, 0), (0, -before, 0))
    elif made == FILTER:
        yield _Piece(Axis(taps, 0, dilation, 1), Axis(responses, 1, stride, 0), (0, -before, 0))
    else:
        common = math.gcd(stride, dilation)
        for phase in range(min(stride, size)):
            met = [tap for tap in range(taps) if (phase + before - tap * dilation) % stride == 0]
            first = (met[0], (phase + before - met[0] * dilation) // stride, phase) if met else (0, 0, phase)
            inner = Axis(len(met), stride // common, -dilation // common, 0)
            yield _Piece(Axis(len(range(phase, size, stride)), 0, 1, stride), inner, first)


def _margins(pieces: Sequence[_Piece], size: int) -> tuple[int, int]:
    """Return how far some pieces read beyond each end of y."""
    reached = [
        first[1] + column * columns.y + term * inner.y
        for columns, inner, first in pieces
        if inner.size
        for column, term in product((0, columns.size - 1), (0, inner.size - 1))
    ]
    return -min([0, *reached]), max([size - 1, *reached]) - size + 1


class _Padded(NamedTuple):
    """y as the kernels read it."""

    dtype: DType
    widths: Sequence[tuple[int, int]] | None  # None if that is where it lies
    groups_last: bool = False

    def layout(self, y: Layout) -> Layout:
        if self.widths is None:
            return y
        first, groups, *rest = (size + sum(pair) for size, pair in zip(y.shape, self.widths, strict=True))
        if not self.groups_last:
            return y._replace(dtype=self.dtype, strides=contiguous_strides((first, groups, *rest)))
        outermost, *inner, last = contiguous_strides((first, *rest, groups))
        return y._replace(dtype=self.dtype, strides=(outermost, last, *inner))

    def of(self, y: Tensor) -> Tensor:
        if self.widths is None:
            return y
        y, (first, groups, *rest) = astype(y, self.dtype, copy=False), self.widths
        return pad(moveaxis(y, 1, -1), [first, *rest, groups]) if self.groups_last else pad(y, self.widths)


@dataclass(frozen=True, eq=False, kw_only=True)
class Convolution(ArrayOp):
    """The result of 16-bit floats is float32. The param `along` has a `Sliding` for each axis in space."""

    letters: tuple[str, str, str]  # of x, of y, whose windows are read, and of the result

    def signature(self, x: Layout, y: Layout, *, along: Sequence[Sliding]) -> Signature:
        sizes = dict(zip(self.letters[0] + self.letters[1], (*x.shape[:3], *y.shape[:3]), strict=True))
        made = self.letters[2]
        space = ({IMAGE: axis.size, FILTER: axis.taps, RESPONSE: axis.responses}[made] for axis in along)
        dtype = _dtypes.widened(_dtypes.promote(self.name, [x.dtype, y.dtype]))
        return Signature((x.dtype, y.dtype), dtype, (*map(sizes.__getitem__, made), *space))

    def _problems(
        self, layouts: Sequence[Layout], pieces: Sequence[Sequence[_Piece]], margins: Sequence[tuple[int, int]]
    ) -> Iterator[tuple[Contraction, list[int]]]:
        """Yield each launch's problem, and the bytes that it skips of x, y and the result."""
        sizes = {
            letter: n
            for word, t in zip(self.letters, layouts, strict=True)
            for letter, n in zip(word, t.shape[:3], strict=True)
        }
        steps = [dict(zip(word, t.strides[:3], strict=True)) for word, t in zip(self.letters, layouts, strict=True)]
        axes = {letter: Axis(size, *(own.get(letter, 0) for own in steps)) for letter, size in sizes.items()}
        rows, columns, inner = (axes[min({*"NKC"} - {*self.letters[lacking]})] for lacking in (1, 0, 2))
        x, y, out = layouts
        space = [*zip(x.strides[3:], y.strides[3:], out.strides[3:], strict=True)]

        def scaled(spans: Sequence[Axis]) -> Iterator[Axis]:
            return (Axis(size, a * u, b * v, c * w) for (size, a, b, c), (u, v, w) in zip(spans, space, strict=True))

        for chosen in product(*pieces):
            across, over, firsts = zip(*chosen, strict=True)
            starts = scaled([Axis(1, a, b + before, c) for (a, b, c), (before, _) in zip(firsts, margins, strict=True)])
            _, *skips = map(sum, zip(*starts, strict=True))
            nests = [columns, *scaled(across)], [inner, *scaled(over)]
            problem = Contraction((x.dtype, y.dtype, out.dtype), axes["G"], rows, *nests)
            yield problem, [skip * t.dtype.itemsize for skip, t in zip(skips, layouts, strict=True)]

    def _method(
        self, x: Layout, y: Layout, out: Layout, pieces: Sequence[Sequence[_Piece]], margins: Sequence[tuple[int, int]]
    ) -> tuple[Method, _Padded]:
        """Choose as for a dense y, so that strides do not change the bits."""
        widths, dtype = [(0, 0)] * 3 + [*margins], out.dtype
        longest = [[max(own, key=lambda piece: piece.inner.size)] for own in pieces]
        [(problem, _)] = self._problems((x, _Padded(dtype, widths).layout(y), out), longest, margins)
        if out.device != "cpu" and _dtypes.widened(y.dtype) is dtype:
            dtype = y.dtype
        method = Panels.chosen(problem) if out.device == "cpu" else method_for(out.device, problem)
        if not isinstance(method, Panels) or method.lanes == "rows":
            return method, _Padded(dtype, widths if dtype is not y.dtype or any(map(any, widths)) else None)
        # The lanes past the end of their axis are loaded, though not stored.
        axis = 1 if method.lanes == "groups" else -1
        lengths = [piece.columns.size for piece in pieces[-1]] if method.lanes == "columns" else [method.length]
        widths[axis] = widths[axis][0], widths[axis][1] + max(-n % panel_width(dtype) for n in lengths)
        return method, _Padded(dtype, widths, groups_last=axis == 1)

    def plan_steps(self, node: Node) -> Plan:
        (x, y), out = (var.layout for var in node.inputs), node.layout
        device, dtype, size = out.device, out.dtype, math.prod(out.shape)
        if 0 in x.shape or 0 in y.shape:
            return lambda inputs: zeros(out.shape, dtype, device=device)
        pieces = [[*_pieces(self.letters[2], along)] for along in node.params["along"]]
        margins = [*map(_margins, pieces, y.shape[3:])]
        method, padded = self._method(x, y, out, pieces, margins)
        problems = [*self._problems((x, padded.layout(y), out), pieces, margins)]
        shares = max(-(-max(count(problem.inner) for problem, _ in problems) // method.terms), 1)
        at_once = -(-shares // -(-shares // max(_MOST_PARTIALS // (size * method.results), 1)))
        launches = [(method.plan(device, problem, at_once, size), skips) for problem, skips in problems]
        results = at_once * method.results
        sums = Layout.dense(device, dtype, (results, *out.shape)) if results > 1 else out
        check_fits(self.name, device, dtype, results * size)

        def one_round(x: Tensor, y: Tensor, first: int) -> Tensor:
            made = view(allocate(device, dtype, results * size), sums)
            for launch, skips in launches:
                launch(first, *map(shifted, [t._buffer.at(t._offset) for t in (x, y, made)], skips))
            return made.sum(0) if results > 1 else made

        def run(inputs: Sequence[Tensor]) -> Tensor:
            y = padded.of(inputs[1].detach())
            rounds = (one_round(inputs[0], y, share * method.terms) for share in range(0, shares, at_once))
            return sum(rounds, next(rounds))

        return run


CONVOLUTION: Convolution = Convolution(
    name="conv",
    inputs=("weight", "image"),
    letters=(FILTER, IMAGE, RESPONSE),
    gradients={
        "weight": lambda g, image, along: apply(FILTER_GRADIENT, g, image, along=along),
        "image": lambda g, weight, along: apply(TRANSPOSED, weight, g, along=along),
    },
)
TRANSPOSED: Convolution = Convolution(
    name="conv_transpose",
    inputs=("weight", "response"),
    letters=(FILTER, RESPONSE, IMAGE),
    gradients={
        "weight": lambda g, response, along: apply(FILTER_GRADIENT, response, g, along=along),
        "response": lambda g, weight, along: apply(CONVOLUTION, weight, g, along=along),
    },
)
FILTER_GRADIENT: Convolution = Convolution(
    name="conv_weight",
    inputs=("response", "image"),
    letters=(RESPONSE, IMAGE, FILTER),
    gradients={
        "response": lambda g, image, along: apply(CONVOLUTION, g, image, along=along),
        "image": lambda g, response, along: apply(TRANSPOSED, g, response, along=along),
    },
)
