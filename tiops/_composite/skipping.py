"""Reductions that skip NaNs, which get no gradient."""

import math
from collections.abc import Callable
from typing import Any

from tiops import _dtypes, _shapes
from tiops._composite.means import NANMEAN
from tiops._composite.parts import as_real
from tiops._dispatch.apply import as_tensor
from tiops._dispatch.kinds.reduction import check_not_empty
from tiops._dtypes import DType, DTypeLike
from tiops._ops.elementwise.checks import checked
from tiops._ops.elementwise.comparison import where
from tiops._ops.reduce import extremes, scans, sums
from tiops._shapes import AxisLike
from tiops._tensor.tensor import Tensor, TensorLike
from tiops._transforms.jit.function import jit

_ALL_NAN = "a slice holds nothing but NaNs"


def _filled(x: Tensor, value: float) -> Tensor:
    return where(x == x, x, value) if _dtypes.is_inexact(x.dtype) else x


def _parsed(op: str, x: TensorLike, axis: AxisLike, dtype: DTypeLike | None) -> tuple[Tensor, Any, DType | None]:
    tensor = as_tensor(op, x, dtype)
    return tensor, _shapes.parse_axes(op, axis, tensor.ndim), None if dtype is None else _dtypes.parse(op, dtype)


@jit
def _folded(fold: Callable[..., Tensor], neutral: int, x: Tensor, axes: Any, dtype: Any, keepdims: bool) -> Tensor:
    return fold(_filled(x, neutral), axes, dtype, keepdims=keepdims)


def nansum(
    x: TensorLike, /, axis: AxisLike = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Tensor:
    """Return `sum`, with NaNs taken as 0."""
    return _folded(sums.sum, 0, *_parsed("nansum", x, axis, dtype), bool(keepdims))


def nanprod(
    x: TensorLike, /, axis: AxisLike = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Tensor:
    """Return `prod`, with NaNs taken as 1."""
    return _folded(scans.prod, 1, *_parsed("nanprod", x, axis, dtype), bool(keepdims))


def nancumsum(x: TensorLike, /, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """Return `cumsum`, with NaNs taken as 0."""
    return scans.cumsum(_filled(as_tensor("nancumsum", x, dtype), 0), axis, dtype)


def nancumprod(x: TensorLike, /, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """Return `cumprod`, with NaNs taken as 1."""
    return scans.cumprod(_filled(as_tensor("nancumprod", x, dtype), 1), axis, dtype)


def nanmean(
    x: TensorLike, /, axis: AxisLike = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Tensor:
    """Return `mean` of the elements that are not NaN, or NaN if there are none."""
    return sums.averaged(NANMEAN, x, axis, dtype, keepdims)


@jit
def _extreme(op: str, x: Tensor, axes: tuple[int, ...], keepdims: bool) -> Tensor:
    check_not_empty(op, x.shape, axes)
    fold, weakest = (extremes.max, -math.inf) if op.endswith("max") else (extremes.min, math.inf)
    best = fold(_filled(x, weakest), axes, keepdims=keepdims)
    return where(extremes.any(x == x, axes, keepdims=keepdims), best, math.nan) if _dtypes.is_inexact(x.dtype) else best


def _checked_extreme(op: str, x: TensorLike, axis: AxisLike, keepdims: bool) -> Tensor:
    tensor, axes, _ = _parsed(op, as_real(op, x), axis, None)
    return _extreme(op, tensor, axes, bool(keepdims))


def nanmax(x: TensorLike, /, axis: AxisLike = None, *, keepdims: bool = False) -> Tensor:
    """Return `max` of the elements that are not NaN, or NaN if there are none."""
    return _checked_extreme("nanmax", x, axis, keepdims)


def nanmin(x: TensorLike, /, axis: AxisLike = None, *, keepdims: bool = False) -> Tensor:
    """Return `min` of the elements that are not NaN, or NaN if there are none."""
    return _checked_extreme("nanmin", x, axis, keepdims)


def _locate(op: str, x: TensorLike, axis: int | None, keepdims: bool) -> Tensor:
    tensor = as_tensor(op, x).detach()
    at = None if axis is None else _shapes.parse_axis(op, axis, tensor.ndim)
    best = _checked_extreme(op, tensor, at, True)
    return extremes.argmax(tensor == checked(op, _ALL_NAN, best == best, best), at, keepdims=keepdims)


def nanargmax(x: TensorLike, /, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """Return `argmax` among the elements that are not NaN. If there are none, that is a ValueError."""
    return _locate("nanargmax", x, axis, keepdims)


def nanargmin(x: TensorLike, /, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """Return `argmin` among the elements that are not NaN. If there are none, that is a ValueError."""
    return _locate("nanargmin", x, axis, keepdims)
