"""The p-norms of windows. Each is divided by its largest term first, so that no power leaves the range."""

import math
from collections.abc import Sequence
from typing import Any

from tiops._composite.nn.pooling import check_planes, maxima, sliding
from tiops._composite.nn.rearranging import unfolded
from tiops._composite.parts import as_float, widened
from tiops._ops.create.conversion import astype
from tiops._ops.create.filled import ones
from tiops._ops.elementwise.comparison import where
from tiops._ops.nn.windows import Regular
from tiops._ops.shape.views import expand_dims
from tiops._shapes import ShapeLike
from tiops._tensor.tensor import Tensor, TensorLike
from tiops._transforms.autograd import escapes


def _dominant(x: Tensor, p: float, along: Sequence[Regular]) -> Any:
    return maxima(abs(x), along) if p > 0 else -maxima(-abs(x), along)


def _lp_pool(rank: int, input: TensorLike, norm_type: float, taps: ShapeLike, stride: Any, ceil_mode: bool) -> Tensor:
    x, dtype = widened(check_planes(op := f"lp_pool{rank}d", as_float(op, input), rank))
    escapes.check(f"{op}: norm_type", norm_type, "pass a number", on_tape=True)
    if isinstance(norm_type, str | complex | list | tuple | None):
        raise TypeError(f"{op}: norm_type must be a real number, got {norm_type!r}")
    if not abs(p := float(norm_type)) > 0:
        raise ValueError(f"{op}: norm_type must be a number other than 0, got {norm_type!r}")
    along, axes = sliding(op, x.shape[-rank:], taps, stride, 0, 1, ceil_mode), range(-2 * rank, 0, 2)
    if math.isinf(p):
        return astype(_dominant(x, p, along), dtype, copy=False)
    scale = _dominant(x.detach(), p, along)
    scale = where((scale > 0) & (scale < math.inf), scale, 1)
    is_inside = unfolded(ones(x.shape[-rank:], x.dtype, device=x.device), along) > 0
    shares = where(is_inside, unfolded(x, along) / expand_dims(scale, axes), 1)
    # A window that passes the end counts as if the rest were like it.
    weight = math.prod(own.taps for own in along) / astype(is_inside, x.dtype).sum(axes)
    total = where(is_inside, shares**p, 0).sum(axes) * weight
    root = where(total == 0, 0 if p > 0 else math.inf, where(total == 0, 1, total) ** (1 / p))
    return astype(root * scale, dtype, copy=False)


def lp_pool1d(
    input: TensorLike,
    norm_type: float,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """Return `sum(x ** p) ** (1 / p)` over each window of an input `(N, C, L)`."""
    return _lp_pool(1, input, norm_type, kernel_size, stride, ceil_mode)


def lp_pool2d(
    input: TensorLike,
    norm_type: float,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """Return `sum(x ** p) ** (1 / p)` over each window of an input `(N, C, H, W)`."""
    return _lp_pool(2, input, norm_type, kernel_size, stride, ceil_mode)


def lp_pool3d(
    input: TensorLike,
    norm_type: float,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """Return `sum(x ** p) ** (1 / p)` over each window of an input `(N, C, D, H, W)`."""
    return _lp_pool(3, input, norm_type, kernel_size, stride, ceil_mode)
