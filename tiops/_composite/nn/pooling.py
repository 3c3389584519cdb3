"""Maxima and means of windows, in one to three dimensions."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, SupportsIndex, TypeAlias

from tiops import _dtypes, _shapes
from tiops._backends.windows import MOST_UNROLLED
from tiops._composite.nn.convolution import check_rank, for_each_axis
from tiops._composite.parts import as_float, as_real, widened
from tiops._dispatch.apply import apply
from tiops._ops.create.conversion import astype, single_at_least
from tiops._ops.create.filled import positions
from tiops._ops.nn.pooling import LARGEST, PICK, window_sums
from tiops._ops.nn.windows import Adaptive, Recipe, Regular
from tiops._ops.reduce.sums import mean
from tiops._ops.shape.views import broadcast_to
from tiops._shapes import ShapeLike
from tiops._tensor.tensor import Tensor, TensorLike

OutputSize: TypeAlias = SupportsIndex | Iterable[SupportsIndex | None]


def check_planes(op: str, x: Tensor, rank: int) -> Tensor:
    check_rank(op, x, rank)
    if _shapes.is_empty(x.shape[-rank - 1 :]):
        raise ValueError(f"{op}: only the batch may be empty, got shape {x.shape}")
    return x


def strides_of(op: str, stride: ShapeLike | None, taps: ShapeLike, rank: int) -> _shapes.Shape:
    given = () if stride is None else _shapes.integers(op, "stride", stride)
    return for_each_axis(op, "stride", given or taps, rank, 1)


def sliding(
    op: str,
    sizes: Sequence[int],
    kernel_size: ShapeLike,
    stride: ShapeLike | None,
    padding: ShapeLike,
    dilation: ShapeLike,
    ceil_mode: bool,
) -> list[Regular]:
    """With `ceil_mode` the last window may pass the padding's end, but must start before the input's."""
    rank = len(sizes)
    kernel = for_each_axis(op, "kernel_size", kernel_size, rank, 1)
    widths, gaps = for_each_axis(op, "padding", padding, rank, 0), for_each_axis(op, "dilation", dilation, rank, 1)
    along = []
    for size, taps, step, width, gap in zip(
        sizes, kernel, strides_of(op, stride, kernel, rank), widths, gaps, strict=True
    ):
        reach = gap * (taps - 1) + 1
        count = (size + 2 * width - reach + (step - 1) * bool(ceil_mode)) // step + 1
        if ceil_mode and (count - 1) * step >= size + width:
            count -= 1
        if count < 1:
            raise ValueError(f"{op}: a window of {reach} does not fit in {size + 2 * width}, the padded input's size")
        along.append(Regular(size, count, taps, step, width, gap))
    return along


def _pooled(op: str, x: Tensor, rank: int, *arguments: Any) -> list[Regular]:
    along = sliding(op, check_planes(op, x, rank).shape[-rank:], *arguments)
    for own in along:
        if own.padding > own.taps // 2:
            raise ValueError(f"{op}: padding must be at most half of kernel_size, got {own.padding} for {own.taps}")
        starts = range(-own.padding, 0, own.stride) if own.dilation > 1 else ()
        if any(at < own.count and start % own.dilation >= own.size for at, start in enumerate(starts)):
            raise ValueError(f"{op}: with dilation {own.dilation}, a window passes over all {own.size} elements")
    return along


def _adaptive(op: str, x: Tensor, rank: int, output_size: OutputSize) -> list[Adaptive]:
    sizes = check_planes(op, x, rank).shape[-rank:]
    given: Any = output_size
    if isinstance(given, list | tuple):
        if len(given) != rank:
            raise ValueError(f"{op}: output_size must be one integer or {rank}, got {given!r}")
        given = [size if count is None else count for size, count in zip(sizes, given, strict=True)]
    return [*map(Adaptive, sizes, for_each_axis(op, "output_size", given, rank, 0))]


def _comparable(op: str, input: TensorLike) -> Tensor:
    x = as_real(op, input)
    if x.dtype.kind == "b":
        raise TypeError(f"{op}: unsupported dtype {x.dtype}; it takes integers and real floats")
    return x


def _stages(along: Sequence[Recipe]) -> list[tuple[Recipe, ...]]:
    """Large windows go one axis at a time. With the last first, a tie has the same winner."""
    if math.prod(own.taps for own in along if isinstance(own, Regular)) <= MOST_UNROLLED:
        return [tuple(along)]
    kept = [Regular(own.count, own.count, taps=1, stride=1, padding=0) for own in along]
    return [(along[axis], *kept[axis + 1 :]) for axis in reversed(range(len(along)))]


def maxima(x: Tensor, along: Sequence[Recipe], return_indices: bool = False) -> Any:
    stages, plane = _stages(along), x.shape[-len(along) :]
    results = [single_at_least(x) if stages[1:] else x]  # for the sums in the gradient
    if return_indices:
        results.append(broadcast_to(positions(plane, _dtypes.int64, x.device), x.shape))
    for stage in stages:
        at = apply(LARGEST, results[0].detach(), along=stage)
        results = [apply(PICK, at, result, along=stage) for result in results]
    out = astype(results[0], x.dtype, copy=False)
    return (out, results[1]) if return_indices else out


def _max_pool(rank: int, input: TensorLike, return_indices: bool, *arguments: Any) -> Any:
    x = _comparable(op := f"max_pool{rank}d", input)
    return maxima(x, _pooled(op, x, rank, *arguments), return_indices)


def _adaptive_max_pool(rank: int, input: TensorLike, output_size: OutputSize, return_indices: bool) -> Any:
    x = _comparable(op := f"adaptive_max_pool{rank}d", input)
    return maxima(x, _adaptive(op, x, rank, output_size), return_indices)


def _avg_pool(rank: int, input: TensorLike, counts_padding: bool, divisor: int | None, *arguments: Any) -> Tensor:
    x, dtype = widened(as_float(op := f"avg_pool{rank}d", input))
    divisors: list[Any] = ["padded" if counts_padding else "unpadded"] * rank
    if divisor is not None:
        divisors = [*for_each_axis(op, "divisor_override", divisor, 1, -(2**63)), *[None] * (rank - 1)]
        if not divisors[0]:
            raise ValueError(f"{op}: divisor_override must not be 0")
    along = [replace(own, divisor=one) for own, one in zip(_pooled(op, x, rank, *arguments), divisors, strict=True)]
    return astype(window_sums(x, along), dtype, copy=False)


def adaptive_means(x: Tensor, along: Sequence[Adaptive]) -> Tensor:
    """A whole axis is a reduction, which many threads share."""
    (x, dtype), axes = widened(x), range(x.ndim - len(along), x.ndim)
    whole = [axis for axis, own in zip(axes, along, strict=True) if own.count == 1]
    x = mean(x, whole, keepdims=True) if whole else x
    return astype(window_sums(x, [None if own.count == 1 else own for own in along]), dtype, copy=False)


def _adaptive_avg_pool(rank: int, input: TensorLike, output_size: OutputSize) -> Tensor:
    x = as_float(op := f"adaptive_avg_pool{rank}d", input)
    return adaptive_means(x, _adaptive(op, x, rank, output_size))


def max_pool1d(
    input: TensorLike,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    dilation: ShapeLike = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """Return the largest element of each window of an input `(N, C, L)`, and if asked, its index."""
    return _max_pool(1, input, return_indices, kernel_size, stride, padding, dilation, ceil_mode)


def max_pool2d(
    input: TensorLike,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    dilation: ShapeLike = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """Return the largest element of each window of an input `(N, C, H, W)`, and if asked, its index."""
    return _max_pool(2, input, return_indices, kernel_size, stride, padding, dilation, ceil_mode)


def max_pool3d(
    input: TensorLike,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    dilation: ShapeLike = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """Return the largest element of each window of an input `(N, C, D, H, W)`, and if asked, its index."""
    return _max_pool(3, input, return_indices, kernel_size, stride, padding, dilation, ceil_mode)


def avg_pool1d(
    input: TensorLike,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """Return the mean of each window of an input `(N, C, L)`."""
    return _avg_pool(1, input, count_include_pad, None, kernel_size, stride, padding, 1, ceil_mode)


def avg_pool2d(
    input: TensorLike,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """Return the mean of each window of an input `(N, C, H, W)`."""
    return _avg_pool(2, input, count_include_pad, divisor_override, kernel_size, stride, padding, 1, ceil_mode)


def avg_pool3d(
    input: TensorLike,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """Return the mean of each window of an input `(N, C, D, H, W)`."""
    return _avg_pool(3, input, count_include_pad, divisor_override, kernel_size, stride, padding, 1, ceil_mode)


def adaptive_max_pool1d(input: TensorLike, output_size: OutputSize, return_indices: bool = False) -> Any:
    """Return the maxima of so many windows that together cover an input `(N, C, L)`."""
    return _adaptive_max_pool(1, input, output_size, return_indices)


def adaptive_max_pool2d(input: TensorLike, output_size: OutputSize, return_indices: bool = False) -> Any:
    """Return the maxima of so many windows that together cover an input `(N, C, H, W)`."""
    return _adaptive_max_pool(2, input, output_size, return_indices)


def adaptive_max_pool3d(input: TensorLike, output_size: OutputSize, return_indices: bool = False) -> Any:
    """Return the maxima of so many windows that together cover an input `(N, C, D, H, W)`."""
    return _adaptive_max_pool(3, input, output_size, return_indices)


def adaptive_avg_pool1d(input: TensorLike, output_size: OutputSize) -> Tensor:
    """Return the means of so many windows that together cover an input `(N, C, L)`."""
    return _adaptive_avg_pool(1, input, output_size)


def adaptive_avg_pool2d(input: TensorLike, output_size: OutputSize) -> Tensor:
    """Return the means of so many windows that together cover an input `(N, C, H, W)`."""
    return _adaptive_avg_pool(2, input, output_size)


def adaptive_avg_pool3d(input: TensorLike, output_size: OutputSize) -> Tensor:
    """Return the means of so many windows that together cover an input `(N, C, D, H, W)`."""
    return _adaptive_avg_pool(3, input, output_size)
