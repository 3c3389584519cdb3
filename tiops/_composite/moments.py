"""Variances and covariances, from the distances to a mean that is found first. Scaled rows lose no square."""

import math
import numbers
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tiops import _dtypes, _shapes
from tiops._composite.parts import widened
from tiops._composite.scaling import from_parts, parts_of, unit_of, with_slopes
from tiops._dispatch.apply import as_tensor, promote_device
from tiops._dispatch.kinds.reduction import check_kind, reduced_shape
from tiops._dispatch.symbols import Symbol, compute
from tiops._dtypes import DType, DTypeLike
from tiops._math.reduce.accumulators import RoughSum
from tiops._ops.create.conversion import asarray, astype
from tiops._ops.elementwise.checks import checked
from tiops._ops.elementwise.clipping import clip, maximum, minimum
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.powers import sqrt
from tiops._ops.index.masked import Masked
from tiops._ops.linalg.matmul import hermitian
from tiops._ops.reduce import extremes, sums
from tiops._ops.shape.assembling import atleast_2d
from tiops._ops.shape.joining import as_tensors, concat
from tiops._ops.shape.views import broadcast_to, diagonal
from tiops._shapes import AxisLike
from tiops._tensor.tensor import Tensor, TensorLike
from tiops._transforms.autograd import escapes
from tiops._transforms.autograd.custom import custom_vjp
from tiops._transforms.jit.function import jit

Axes = tuple[int, ...]

ROUGH_SUM = replace(sums.SUM, accumulator=RoughSum, kinds="f")


def _freedom(count: int, correction: float) -> float:
    return float(count - correction) if count > correction else math.nan


def recentring(distance: Tensor, centre: Tensor, axes: Axes, count: Any) -> tuple[Any, Tensor, Tensor]:
    """Given the distances to a rounded mean, return the way to the true one in two steps, and the sum of squares there.

    The rounding matters where the mean is far larger than the spread. The sums then are of small multiples of its last
    place. float64 holds their products exactly. In float32 they first move, exactly, to the float nearest the true
    mean, and from there at most half of the squares cancels.
    """
    first = sums.reduce_with(ROUGH_SUM, distance, axes, None, True)
    second, offset = sums.sum(distance * distance, axes, keepdims=True), first / count
    if distance.dtype == _dtypes.float64:
        return 0, offset, (second * count - first * first) / count
    step = (centre + offset.detach()) - centre
    rest = first - step * count
    return step, rest / count, (second - step * (first + rest)) - rest * (rest / count)


class _Deviations(NamedTuple):
    """Each row's distances to its mean, and the sum of their squared sizes, both in the row's own unit."""

    parts: list[Tensor]
    squares: Tensor
    unit: Tensor
    count: Any


def _deviations(x: Tensor, axes: Axes, chosen: Tensor | None = None, mean: Tensor | None = None) -> _Deviations:
    def kept(values: Tensor) -> Tensor:
        return values if chosen is None else where(chosen, values, 0)

    size = math.prod(x.shape[axis] for axis in axes)
    count = size if chosen is None else sums.sum(chosen, axes, _dtypes.real_of(x.dtype), keepdims=True)
    parts = [*map(kept, parts_of(x))]
    centres = [part.detach().mean(axes, keepdims=True) for part in parts] if mean is None else parts_of(mean)
    unit = unit_of(
        parts if mean is None else [*parts, *(kept(broadcast_to(centre, x.shape)) for centre in centres)], axes
    )
    scale, found, squares = 1 / unit, [], []
    for part, centre in zip(parts, centres, strict=True):
        centre = centre * scale if chosen is None or mean is not None else centre * scale * (size / count)
        distance = kept(part * scale - centre)
        if mean is None:
            step, rest, total = recentring(distance, centre, axes, count)
            distance = (distance if distance.dtype == _dtypes.float64 else distance - step) - rest
        else:
            total = sums.sum(distance * distance, axes, keepdims=True)
        found.append(kept(distance))
        squares.append(total)
    total = sum(squares[1:], squares[0])
    return _Deviations(found, where(total < 0, 0, total), unit, count)


def _as_floats(x: Tensor, dtype: DType | None, axes: Axes | None, chosen: Tensor | None = None) -> tuple[Tensor, DType]:
    """As `widened`, for a dtype if one is asked for. 64-bit integers are measured from their least along some axes."""
    if _dtypes.is_inexact(x.dtype):
        return widened(
            x if dtype is None else astype(x, _dtypes.complex_of(dtype) if x.dtype.kind == "c" else dtype, copy=False)
        )
    dtype = sums.mean_dtype(x.dtype) if dtype is None else dtype
    if x.itemsize == 8 and x.size and axes is not None:
        counted = x if chosen is None else where(chosen, x, np.iinfo(x.dtype).max)
        x = astype(x - extremes.min(counted, axes, keepdims=True), _dtypes.uint64, copy=False)
    return astype(x, _dtypes.promote("var", [dtype, _dtypes.holding(x.dtype)])), dtype


@jit
def spread(
    x: Tensor,
    axes: Axes,
    dtype: DType | None,
    correction: float,
    keepdims: bool,
    root: bool,
    skip: bool,
    chosen: Tensor | None = None,
    mean: Tensor | None = None,
) -> Tensor:
    """Return a variance, or its root. It may skip NaNs, take the elements of a mask, and be given the mean."""
    freedom: Any
    x, dtype = _as_floats(x, dtype, axes if mean is None else None, chosen)
    if skip:
        chosen = x == x if chosen is None else chosen & (x == x)
    parts, squares, unit, count = _deviations(x, axes, chosen, mean)
    if chosen is None:
        freedom = compute(_freedom, count, correction)
    else:
        freedom = where(count > correction, count - correction, math.nan)
    variance = squares / freedom
    result = (sqrt(variance) * unit if root else variance * unit * unit).detach()
    if x._tracked or (mean is not None and mean._tracked):
        if root:  # with no gradient where all are equal, rather than 0 / 0
            factor = where(variance == 0, 0, 1 / (sqrt(where(variance == 0, 1, variance)) * freedom))
        slope = from_parts([part * factor if root else part * (2 / freedom) * unit for part in parts])
        slope = slope if chosen is None else where(chosen, slope, 0)
        result = with_slopes(result, [x if mean is None else x - mean], [slope])
    return astype(result, _dtypes.real_of(dtype), copy=False).reshape(reduced_shape(x.shape, axes, keepdims))


@custom_vjp
def _as_covariance(value: Tensor, rows: Tensor, shares: Tensor) -> Tensor:
    """As `with_slopes`. The shares are the distances to the means, over the degrees of freedom."""
    return value


_as_covariance.defvjp(
    lambda value, rows, shares: (value, shares), lambda shares, g: (None, (g + hermitian(g)) @ shares, None)
)


@jit
def _covariance(rows: Tensor, correction: float, dtype: DType | None = None) -> Tensor:
    """Return the covariance of each pair of a matrix's rows."""
    rows, dtype = _as_floats(rows, dtype, (1,))
    parts, _, unit, count = _deviations(rows, (1,))
    distances, freedom = from_parts(parts), compute(max, count - correction, 0.0)
    products = parts_of((distances @ hermitian(distances)).detach())
    value = from_parts([part / freedom * minimum(unit, unit.T) * maximum(unit, unit.T) for part in products])
    if rows._tracked:
        value = _as_covariance(value, rows, from_parts([part / freedom * unit for part in parts]))
    return astype(value, dtype, copy=False)


@jit
def _correlation(rows: Tensor, dtype: DType | None = None) -> Tensor:
    """Return Pearson's coefficient for each pair of a matrix's rows."""
    rows, dtype = _as_floats(rows, dtype, (1,))
    distances = from_parts(_deviations(rows, (1,)).parts)
    products = distances @ hermitian(distances)
    lengths = sqrt(diagonal(products).real)
    parts = [clip(part / lengths[:, None] / lengths, -1, 1) for part in parts_of(products)]
    return astype(from_parts(parts), dtype, copy=False)


def _variables(op: str, x: TensorLike, y: TensorLike | None, rowvar: bool) -> Tensor:
    """Return a matrix with a row for each variable."""
    given = as_tensors(op, [x] if y is None else [x, y])
    if any(item.ndim > 2 for item in given):
        raise ValueError(f"{op}: takes vectors and matrices, got shapes {[item.shape for item in given]}")
    return concat([atleast_2d(item if rowvar else item.T) for item in given])


def _float_dtype(op: str, dtype: DTypeLike | None) -> DType | None:
    if dtype is None:
        return None
    check_kind(op, chosen := _dtypes.parse(op, dtype), "fc")
    return chosen


def _weights(name: str, given: TensorLike | None, rows: Tensor) -> Tensor:
    weights = asarray(1.0 if given is None else given, _dtypes.real_of(rows.dtype), device=rows.device)
    if given is not None and weights.shape != rows.shape[1:]:
        raise ValueError(f"cov: {name} need one number for each of {rows.shape[1]} samples, got shape {weights.shape}")
    if name == "fweights":
        weights = checked("cov", "fweights must be whole numbers", weights == weights.round(), weights)
    return broadcast_to(checked("cov", f"{name} must not be negative", ~(weights < 0), weights), rows.shape[1:])


def cov(
    m: TensorLike,
    y: TensorLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: float | None = None,
    fweights: TensorLike | None = None,
    aweights: TensorLike | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """Return the covariance of each pair of variables, which are the rows of m and y, or without `rowvar` the columns.

    The divisor is the number of samples less `ddof`, which is by default 1, or 0 with `bias`. `fweights` count how
    often each sample occurs, and `aweights` say how much it matters.
    """
    escapes.check("cov: ddof", ddof, "pass a number", on_tape=True)
    correction = float(not bias if ddof is None else ddof)
    rows, chosen = _variables("cov", m, y, rowvar), _float_dtype("cov", dtype)
    if fweights is None and aweights is None:
        return _covariance(rows, correction, chosen).squeeze()
    rows, chosen = _as_floats(promote_device(rows, fweights, aweights), chosen, (1,))
    counts, shares = _weights("fweights", fweights, rows), _weights("aweights", aweights, rows)
    total = (weights := counts * shares).sum()
    distances = rows - (rows * (weights / total)).sum(1, keepdims=True)
    freedom = maximum(total - correction * (weights / total * shares).sum(), 0)
    divisor = where(freedom == 0, 1, freedom)  # with no freedom, a zero weight must not make NaN of an infinity
    products = (distances * (weights / divisor)) @ hermitian(distances)
    return astype(products / astype(freedom != 0, freedom.dtype), chosen, copy=False).squeeze()


def corrcoef(
    x: TensorLike, y: TensorLike | None = None, rowvar: bool = True, *, dtype: DTypeLike | None = None
) -> Tensor:
    """Return Pearson's coefficient for each pair of variables, which are as in `cov`."""
    return _correlation(_variables("corrcoef", x, y, rowvar), _float_dtype("corrcoef", dtype)).squeeze()


def _moment(
    op: str, x: TensorLike, axis: AxisLike, dtype: DTypeLike | None, correction: Any, ddof: Any, keepdims: bool
) -> Tensor:
    tensor, chosen = as_tensor(op, x, dtype), _float_dtype(op, dtype)
    if ddof is not None:
        if isinstance(correction, Symbol) or correction != 0:
            raise ValueError(f"{op}: ddof and correction are one argument; give only one of them")
        correction = ddof
    if not isinstance(correction, Symbol | numbers.Real):
        raise TypeError(f"{op}: correction must be a real number, got {correction!r}")
    axes, correction = _shapes.parse_axes(op, axis, tensor.ndim), compute(float, correction)
    root, skip = op.endswith("std"), op.startswith("nan")
    if isinstance(masked := tensor._buffer, Masked):
        reduce = partial(spread, dtype=chosen, correction=correction, root=root, skip=skip)
        return masked.reduced(reduce, masked.spread(tensor), axes, bool(keepdims))
    return spread(tensor, axes, chosen, correction, bool(keepdims), root, skip)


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
