"""Sampling at the points of a grid, whose coordinates go from -1 to 1 across the input, last axis first."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

from tiops import _dtypes, _shapes
from tiops._backends.windows import position_dtype
from tiops._composite.parts import as_float, beside, widened
from tiops._ops.create.conversion import astype
from tiops._ops.create.filled import ones, positions
from tiops._ops.elementwise import rounding
from tiops._ops.elementwise.clipping import clip, minimum
from tiops._ops.elementwise.comparison import where
from tiops._ops.index.gather_scatter import gather
from tiops._ops.index.positions import Selection
from tiops._ops.nn.interpolation import keys_cubic
from tiops._ops.shape.joining import stack
from tiops._ops.shape.views import broadcast_to, reshape, swapaxes
from tiops._shapes import ShapeLike
from tiops._tensor.tensor import Tensor, TensorLike
from tiops._transforms.jit.function import jit

Mode: TypeAlias = Literal["bilinear", "nearest", "bicubic"]
PaddingMode: TypeAlias = Literal["zeros", "border", "reflection"]

_FAR = 3  # pixels outside the input, where no tap meets it


class _Axis(NamedTuple):
    size: int
    padding: PaddingMode
    align_corners: bool

    def _held(self, place: Tensor, margin: int) -> Tensor:
        """At an end the slope is 0, as in PyTorch. A NaN stays."""
        low, high = -margin, self.size - 1 + margin
        return where(place <= low, low, where(place >= high, high, place))

    def _reflected(self, place: Tensor, span: int) -> Tensor:
        """The mirrors are the centres of the pixels at the ends, or else their outer edges."""
        edge = 0 if self.align_corners else -0.5
        phase = where(place < edge, edge - place, place - edge) % (2 * span)
        return where(phase < span, phase, 2 * span - phase) + edge

    def _index(self, whole: Tensor) -> Tensor:
        return astype(whole, position_dtype(2 * self.size + _FAR))

    def _mirrored(self, index: Tensor) -> Tensor:
        period = max(2 * (self.size - self.align_corners), 1)
        return minimum(index % period, period - (not self.align_corners) - index % period)

    def taps(self, coordinate: Tensor, mode: Mode) -> list[tuple[Tensor, Tensor]]:
        """Return indices, which only for zeros may be outside the input, and their weights."""
        span = self.size - self.align_corners  # the pixels from -1 to 1; if 0, an infinity must not give NaN
        place = ((coordinate if span else clip(coordinate, -1, 1)) + 1) * (span / 2)
        place = place if self.align_corners else place - 0.5
        place = self._reflected(place, span) if self.padding == "reflection" and span else place
        place = self._held(place, _FAR * (self.padding == "zeros" or mode == "bicubic"))
        if mode == "nearest":
            nearest = rounding.round(place)
            return [(self._index(nearest), nearest * 0 + 1)]  # which keeps a NaN
        below = rounding.floor(place.detach())
        index, t = self._index(below), place - below
        if mode == "bilinear":
            return [(index, 1 - t), (index + 1, t)]
        weights = keys_cubic(t + 1, False), keys_cubic(t, True), keys_cubic(1 - t, True), keys_cubic(2 - t, False)
        indices = [index + step for step in range(-1, 3)]
        return [*zip(map(self._mirrored, indices) if self.padding == "reflection" else indices, weights, strict=True)]


@jit
def _sampled(x: Tensor, grid: Tensor, mode: Mode, padding: PaddingMode, align_corners: bool) -> Tensor:
    dtype = _dtypes.promote("grid_sample", [x.dtype, grid.dtype])
    (batch, channels, *sizes), points = x.shape, math.prod(grid.shape[1:-1])
    wide, rows = _dtypes.widened(dtype), batch * math.prod(sizes)
    coordinates = reshape(astype(grid, wide, copy=False), (batch, points, len(sizes)))
    along = [
        _Axis(size, padding, align_corners).taps(coordinates[..., -1 - axis], mode) for axis, size in enumerate(sizes)
    ]
    table = reshape(astype(swapaxes(x, 0, 1), wide), (channels, rows))
    ats, weights, masks = [], [], []
    for taps in product(*along):
        at: Any = positions((batch, 1), position_dtype(rows), x.device)
        is_inside: Any = True
        for (index, _), size in zip(taps, sizes, strict=True):
            at, is_inside = at * size + clip(index, 0, size - 1), is_inside & (index >= 0) & (index < size)
        ats.append(at)
        masks.append(is_inside)
        weights.append(math.prod((weight for _, weight in taps[1:]), start=taps[0][1]))
    values = gather(table, Selection(stack(ats), 1, 2))
    values = where(stack(masks), values, 0) if padding == "zeros" else values
    out = (values * stack(weights)).sum(1)
    return reshape(astype(swapaxes(out, 0, 1), dtype), (batch, channels, *grid.shape[1:-1]))


def grid_sample(
    input: TensorLike,
    grid: TensorLike,
    mode: Mode = "bilinear",
    padding_mode: PaddingMode = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """Interpolate an input `(N, C, H, W)` at the points (x, y) of a grid `(N, h, w, 2)`, or a volume at (x, y, z)."""
    x = as_float(op := "grid_sample", input)
    points = as_float(op, beside(op, grid, x))
    for name, given, known in ("mode", mode, get_args(Mode)), ("padding_mode", padding_mode, get_args(PaddingMode)):
        if given not in known:
            raise ValueError(f"{op}: unknown {name} {given!r}; use one of {', '.join(map(repr, known))}")
    if x.ndim not in (4, 5) or any(size < 1 for size in x.shape[2:]):
        raise ValueError(f"{op}: the input needs a batch, channels and pixels along two or three axes, got {x.shape}")
    if points.ndim != x.ndim or points.shape[0] != x.shape[0] or points.shape[-1] != x.ndim - 2:
        raise ValueError(
            f"{op}: the grid needs {x.ndim} axes, with a batch of {x.shape[0]} first and {x.ndim - 2} coordinates "
            f"last; got shape {points.shape}"
        )
    if mode == "bicubic" and x.ndim == 5:
        raise ValueError(f"{op}: mode 'bicubic' needs an input with 4 axes, got shape {x.shape}")
    return _sampled(x, points, mode, padding_mode, bool(align_corners))


def _centres(sizes: Sequence[int], axis: int, align_corners: bool, like: Tensor) -> Tensor:
    size = sizes[axis]
    twice = positions((size, *[1] * len(sizes[axis + 1 :])), like.dtype, like.device) * 2 - (size - 1)
    return broadcast_to(twice / max(size - align_corners, 1), sizes)


@jit
def _affine_grid(theta: Tensor, sizes: Sequence[int], align_corners: bool) -> Tensor:
    (theta, dtype), rank = widened(theta), len(sizes)
    centres = [_centres(sizes, axis, align_corners, theta) for axis in reversed(range(rank))]
    points = reshape(stack([*centres, ones(sizes, theta.dtype, device=theta.device)], -1), (-1, rank + 1))
    return reshape(astype(points @ theta.mT, dtype, copy=False), (theta.shape[0], *sizes, rank))


def affine_grid(theta: TensorLike, size: ShapeLike, align_corners: bool | None = None) -> Tensor:
    """Return the grid for `grid_sample` that matrices `(N, 2, 3)` or `(N, 3, 4)` make of a result's pixels."""
    matrices, shape = as_float("affine_grid", theta), _shapes.integers("affine_grid", "size", size)
    if len(shape) not in (4, 5) or any(own < 1 for own in shape[1:]):
        raise ValueError(f"affine_grid: size must be a batch, channels and two or three positive sizes, got {size!r}")
    if matrices.shape != (wanted := (shape[0], len(shape) - 2, len(shape) - 1)):
        raise ValueError(f"affine_grid: for size {size!r}, theta must have shape {wanted}, got {matrices.shape}")
    return _affine_grid(matrices, shape[2:], bool(align_corners))
