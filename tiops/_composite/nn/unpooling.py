"""Putting maxima back in their places."""

import math
from typing import Any

from tiops import _dtypes, _shapes
from tiops._composite.nn.convolution import for_each_axis
from tiops._composite.nn.pooling import check_planes, strides_of
from tiops._composite.parts import as_real
from tiops._dispatch.apply import apply, promote_device
from tiops._dispatch.kinds.gather import Scatter
from tiops._ops.create.conversion import asarray
from tiops._ops.create.filled import zeros
from tiops._ops.elementwise.checks import checked
from tiops._ops.index.gather_scatter import SCATTER_ADD, scatter_into
from tiops._ops.index.positions import Selection, locate_along
from tiops._ops.shape.views import reshape
from tiops._shapes import Shape, ShapeLike
from tiops._tensor.tensor import Tensor, TensorLike


def _placed(at: Tensor, values: Tensor, *, to: Shape, **axes: Any) -> Tensor:
    scatter_into(out := zeros(to, values.dtype, device=values.device), Selection(at, **axes), values)
    return out


# As in PyTorch, a value that a later one overwrites has a gradient too.
_UNPOOL = Scatter(name="max_unpool", inputs=("at", "values"), function=_placed, gradients=SCATTER_ADD.gradients)


def _output_size(op: str, counts: Shape, taps: ShapeLike, stride: Any, padding: ShapeLike, given: Any) -> Shape:
    rank = len(counts)
    kernel, widths = for_each_axis(op, "kernel_size", taps, rank, 1), for_each_axis(op, "padding", padding, rank, 0)
    steps = strides_of(op, stride, kernel, rank)
    least = [(n - 1) * step + k - 2 * width for n, step, k, width in zip(counts, steps, kernel, widths, strict=True)]
    sizes = _shapes.integers(op, "output_size", least if given is None else given)
    sizes = sizes[2:] if len(sizes) == rank + 2 else sizes
    if len(sizes) != rank:
        raise ValueError(f"{op}: output_size must have {rank} sizes, or {rank + 2} of a whole shape; got {given!r}")
    if any(size < 1 or abs(size - own) >= step for size, own, step in zip(sizes, least, steps, strict=True)):
        raise ValueError(f"{op}: output_size must be positive, and under a stride from {least}; got {[*sizes]}")
    return sizes


def _max_unpool(rank: int, input: TensorLike, indices: TensorLike, *arguments: Any) -> Tensor:
    x = check_planes(op := f"max_unpool{rank}d", promote_device(as_real(op, input), indices), rank)
    at, outer, counts = asarray(indices, device=x.device), x.shape[:-rank], x.shape[-rank:]
    if at.dtype.kind not in "iu":
        raise TypeError(f"{op}: indices must be integers, got {at.dtype}")
    if at.shape != x.shape:
        raise ValueError(f"{op}: indices must have the input's shape {x.shape}, got {at.shape}")
    sizes, flat = _output_size(op, counts, *arguments), (*outer, math.prod(counts))
    at, to = reshape(at.astype(_dtypes.int64, copy=False), flat), (*outer, math.prod(sizes))
    at = checked(op, "an index is outside [0, the size of a plane of the result)", (at >= 0) & (at < to[-1]), at)
    chosen = locate_along(op, to, at, len(outer), x._layout.device)
    return reshape(apply(_UNPOOL, chosen.at, reshape(x, flat), to=to, **chosen.params), (*outer, *sizes))


def max_unpool1d(
    input: TensorLike,
    indices: TensorLike,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    output_size: ShapeLike | None = None,
) -> Tensor:
    """Return zeros, with the results of `max_pool1d` at their indices."""
    return _max_unpool(1, input, indices, kernel_size, stride, padding, output_size)


def max_unpool2d(
    input: TensorLike,
    indices: TensorLike,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    output_size: ShapeLike | None = None,
) -> Tensor:
    """Return zeros, with the results of `max_pool2d` at their indices."""
    return _max_unpool(2, input, indices, kernel_size, stride, padding, output_size)


def max_unpool3d(
    input: TensorLike,
    indices: TensorLike,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    output_size: ShapeLike | None = None,
) -> Tensor:
    """Return zeros, with the results of `max_pool3d` at their indices."""
    return _max_unpool(3, input, indices, kernel_size, stride, padding, output_size)
