"""Variances, from the distances to a mean that is found first."""

import math
import numbers
from typing import Any

from tiops import _dtypes, _shapes
from tiops._composite.parts import fused, widened
from tiops._core.apply import as_tensor
from tiops._core.reduction import check_kind, reduced_shape
from tiops._core.tensor import Tensor, TensorLike
from tiops._dtypes import DType, DTypeLike
from tiops._ops import reduction
from tiops._ops.comparison import where
from tiops._ops.conversion import astype
from tiops._ops.powers import sqrt
from tiops._shapes import AxisLike
from tiops._symbols import Symbol, compute


def _freedom(count: int, correction: float) -> float:
    return float(count - correction) if count > correction else math.nan


@fused
def _spread(
    x: Tensor, axes: tuple[int, ...], dtype: DType | None, correction: float, keepdims: bool, root: bool, skip: bool
) -> Tensor:
    freedom: Any
    if dtype is not None:
        x = astype(x, _dtypes.complex_of(dtype) if x.dtype.kind == "c" else dtype, copy=False)
    x, dtype = widened(x)
    if skip:
        present = x == x
        x, count = where(present, x, 0), reduction.sum(present, axes, _dtypes.real_of(x.dtype), keepdims=True)
        distance = where(present, x - reduction.sum(x, axes, keepdims=True) / where(count == 0, 1, count), 0)
        freedom = where(count > correction, count - correction, math.nan)
    else:
        distance = x - reduction.mean(x, axes, keepdims=True)
        freedom = compute(_freedom, math.prod(x.shape[axis] for axis in axes), correction)
    parts = (distance.real, distance.imag) if x.dtype.kind == "c" else (distance,)
    first, *rest = (part * part for part in parts)
    result = reduction.sum(sum(rest, first), axes, keepdims=True) / freedom
    if root:  # with no gradient where all are equal, rather than 0 / 0
        result = where(result == 0, 0, sqrt(where(result == 0, 1, result)))
    return astype(result, _dtypes.real_of(dtype), copy=False).reshape(reduced_shape(x.shape, axes, keepdims))


def _moment(
    op: str, x: TensorLike, axis: AxisLike, dtype: DTypeLike | None, correction: Any, ddof: Any, keepdims: bool
) -> Tensor:
    tensor, chosen = as_tensor(op, x), None if dtype is None else _dtypes.parse(op, dtype)
    if chosen is not None:
        check_kind(op, chosen, "fc")
    if ddof is not None:
        if isinstance(correction, Symbol) or correction != 0:
            raise ValueError(f"{op}: ddof and correction are one argument; give only one of them")
        correction = ddof
    if not isinstance(correction, Symbol | numbers.Real):
        raise TypeError(f"{op}: correction must be a real number, got {correction!r}")
    axes, correction = _shapes.parse_axes(op, axis, tensor.ndim), compute(float, correction)
    return _spread(tensor, axes, chosen, correction, bool(keepdims), op.endswith("std"), op.startswith("nan"))


def var(
    x: TensorLike,
    /,
    axis: AxisLike = None,
    dtype: DTypeLike | None = None,
    *,
    correction: float = 0.0,
    ddof: float | None = None,
    keepdims: bool = False,
) -> Tensor:
    """Return the variance over some axes, or all of them. It is real, and integers give the default float.

    The divisor is the count less `correction`, which NumPy calls `ddof`. Unless that is positive, the result is NaN.
    """
    return _moment("var", x, axis, dtype, correction, ddof, keepdims)


def std(
    x: TensorLike,
    /,
    axis: AxisLike = None,
    dtype: DTypeLike | None = None,
    *,
    correction: float = 0.0,
    ddof: float | None = None,
    keepdims: bool = False,
) -> Tensor:
    """Return the square root of `var`. Where it is 0, so is its gradient."""
    return _moment("std", x, axis, dtype, correction, ddof, keepdims)


def nanvar(
    x: TensorLike,
    /,
    axis: AxisLike = None,
    dtype: DTypeLike | None = None,
    *,
    correction: float = 0.0,
    ddof: float | None = None,
    keepdims: bool = False,
) -> Tensor:
    """Return `var` of the elements that are not NaN."""
    return _moment("nanvar", x, axis, dtype, correction, ddof, keepdims)


def nanstd(
    x: TensorLike,
    /,
    axis: AxisLike = None,
    dtype: DTypeLike | None = None,
    *,
    correction: float = 0.0,
    ddof: float | None = None,
    keepdims: bool = False,
) -> Tensor:
    """Return `std` of the elements that are not NaN."""
    return _moment("nanstd", x, axis, dtype, correction, ddof, keepdims)
