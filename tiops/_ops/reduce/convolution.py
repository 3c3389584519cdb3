"""Convolution and correlation of vectors, by direct sums. They are one op, whose gradients are that op again."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from tiops import _dtypes
from tiops._backends.correlation import SHARE, Rows, plan_on_cpu, plan_shares
from tiops._backends.walk import Launch
from tiops._compiler.graph import Node
from tiops._compiler.launch_list import of_one_launch
from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.array import ArrayOp
from tiops._dispatch.op import Plan, Signature
from tiops._ops.create.conversion import astype
from tiops._ops.elementwise.parts import adjoint
from tiops._ops.shape.joining import as_tensors
from tiops._ops.shape.views import flip, reshape
from tiops._tensor.tensor import Layout, Tensor, TensorLike

Mode: TypeAlias = Literal["full", "same", "valid"]

_MOST_SHARES = 1 << 20  # sums that a GPU makes at once, unless there are more outputs than that


def _rows(*layouts: Layout) -> list[Rows]:
    return [Rows(layout.shape[-1], layout.strides) for layout in layouts]


def _plan_round(x: Layout, w: Layout, out: Layout, start: int, tap: int, shares: int) -> Launch:
    launch = plan_shares(out.device, out.dtype, (*out.shape[:-1], shares, out.shape[-1]), *_rows(x, w))
    return lambda x, w, sums: launch(x, w, start, tap, sums)


@dataclass(frozen=True, eq=False, kw_only=True)
class Correlation(ArrayOp):
    """Gives `length` sums of `x[..., start + i + k] * w[..., k]`. The inputs have one dtype and the same other axes."""

    def signature(self, x: Layout, w: Layout, *, start: int, length: int) -> Signature:
        return Signature((x.dtype, x.dtype), x.dtype, (*x.shape[:-1], length))

    def kernel(self, x: Layout, w: Layout, out: Layout, *, start: int, length: int) -> Launch | None:
        if out.device == "cpu":
            signal, taps = _rows(x, w)
            return plan_on_cpu(out.dtype, out.shape, signal, taps, start)
        return _plan_round(x, w, out, start, 0, 1) if w.shape[-1] <= SHARE else None

    def plan_steps(self, node: Node) -> Plan:
        """A GPU takes a long filter in rounds, each of as many shares as keep it busy."""
        (x, w), out = (var.layout for var in node.inputs), node.layout
        shares = min(-(-w.shape[-1] // SHARE), max(_MOST_SHARES // math.prod(out.shape), 1))
        sums = Layout.dense(out.device, out.dtype, (*out.shape[:-1], shares, out.shape[-1]))
        launches = (
            _plan_round(x, w, out, node.params["start"], tap, shares) for tap in range(0, w.shape[-1], shares * SHARE)
        )
        rounds = [of_one_launch(launch, [None, None], sums) for launch in launches]

        def run(inputs: Sequence[Tensor]) -> Tensor:
            parts = (one(inputs).sum(-2, out.dtype) for one in rounds)
            total: Tensor = sum(parts, next(parts))
            return total.detach()

        return run


def _slid(x: TensorLike, w: Tensor, start: int, length: int) -> Tensor:
    return apply(CORRELATION, x, w, start=start, length=length)


CORRELATION = Correlation(
    name="correlate",
    inputs=("x", "w"),
    gradients={
        "x": lambda g, w, start, shape: _slid(g, flip(adjoint(w), -1), 1 - w.shape[-1] - start, shape[-1]),
        "w": lambda g, x, start, shape: _slid(adjoint(x), g, start, shape[-1]),
    },
)


def _convolved(op: str, a: TensorLike, v: TensorLike, mode: Mode) -> Tensor:
    if mode not in ("full", "same", "valid"):
        raise ValueError(f"{op}: mode must be 'full', 'same' or 'valid', got {mode!r}")
    x, w = as_tensors(op, [a, v])
    if max(x.ndim, w.ndim) > 1 or not x.size or not w.size:
        raise ValueError(f"{op}: needs two vectors that are not empty, got shapes {x.shape} and {w.shape}")
    dtype = _dtypes.promote(op, [x.dtype, w.dtype])
    working = _dtypes.int32 if dtype.kind == "b" else _dtypes.widened(dtype)
    x, w = (astype(item if item.ndim else reshape(item, 1), working, copy=False) for item in (x, w))
    w = flip(adjoint(w), 0) if op == "correlate" else w
    is_swapped = w.size > x.size
    x, w = (w, x) if is_swapped else (x, w)
    if mode == "same":  # NumPy reverses a correlation whose inputs it has swapped, which moves an even filter's middle
        before, length = (w.size - int(is_swapped and op == "correlate")) // 2, x.size
    else:
        before, length = (w.size - 1, x.size + w.size - 1) if mode == "full" else (0, x.size - w.size + 1)
    return astype(_slid(x, flip(w, 0), -before, length), dtype, copy=False)


def convolve(a: TensorLike, v: TensorLike, mode: Mode = "full") -> Tensor:
    """Return the convolution of two vectors: wherever they overlap, as long as the longer, or where one has the other.

    Those are the modes "full", "same" and "valid". The sums are direct, so the time is the product of the lengths.
    """
    return _convolved("convolve", a, v, mode)


def correlate(a: TensorLike, v: TensorLike, mode: Mode = "valid") -> Tensor:
    """Return the sums of `a[n + k] * conj(v[n])` over n, for each lag k. The modes are those of `convolve`."""
    return _convolved("correlate", a, v, mode)
