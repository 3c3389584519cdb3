"""Sums of exponentials, with SciPy's arguments. The largest exponent is taken out first, so none overflows."""

import math
from typing import Any, Literal, overload

from tiops import _dtypes, _shapes
from tiops._composite.parts import as_real, beside, fused, widened
from tiops._core.reduction import reduced_shape
from tiops._core.tensor import Tensor, TensorLike
from tiops._ops import extremes, reduction
from tiops._ops.comparison import where
from tiops._ops.conversion import astype
from tiops._ops.exponential import exp
from tiops._ops.floating import isfinite
from tiops._ops.logarithm import log, log1p
from tiops._ops.parts import sign
from tiops._shapes import AxisLike

_MOST_EXPONENT = 80.0  # whose exponential fits a float32


def _peak(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    """Return the largest elements, off the tape: no result depends on what is taken out."""
    return (extremes.max if x.size else reduction.sum)(x.detach(), axes, keepdims=True)


def _finite_peak(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    peak = _peak(x, axes)
    return where(isfinite(peak), peak, 0)


def _shifted_again(x: Tensor, peak: Tensor) -> Tensor:
    """Return `x - peak` as other ops. A graph would store equal ones between kernels, which costs more than they do."""
    return -(peak - x)


def _log_total(shifted: Tensor, axes: tuple[int, ...]) -> Tensor:
    """Return `log(sum(exp(shifted)))`. Terms of 1 are counted apart, so that tiny others keep their digits."""
    ones = astype(shifted == 0, shifted.dtype)
    rest = reduction.sum(exp(shifted) - ones, axes, keepdims=True) + (reduction.sum(ones, axes, keepdims=True) - 1)
    return where(rest == -1, -math.inf, log1p(where(rest == -1, 0, rest)))


def log_shares(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    """Return `log_softmax` of a float32 or float64 tensor."""
    peak = _finite_peak(x, axes)
    return (x - peak) - _log_total(_shifted_again(x, peak), axes)


@fused
def _softmax(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    x, dtype = widened(x)
    peak = _peak(x, axes)
    total = reduction.sum(exp(_shifted_again(x, peak)), axes, keepdims=True)
    return astype(exp(x - peak) / total, dtype, copy=False)


def softmax(x: TensorLike, axis: AxisLike = None) -> Tensor:
    """Return `exp(x) / sum(exp(x))` over some axes, or all of them. It is NaN where all are -inf."""
    tensor = as_real("softmax", x)
    return _softmax(tensor, _shapes.parse_axes("softmax", axis, tensor.ndim))


@fused
def _log_softmax(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    x, dtype = widened(x)
    return astype(log_shares(x, axes), dtype, copy=False)


def log_softmax(x: TensorLike, axis: AxisLike = None) -> Tensor:
    """Return `log(softmax(x))` over some axes, or all of them, accurate for shares near 0 and near 1."""
    tensor = as_real("log_softmax", x)
    return _log_softmax(tensor, _shapes.parse_axes("log_softmax", axis, tensor.ndim))


@fused
def _logsumexp(a: Tensor, b: Tensor | None, axis: Any, keepdims: bool, signed: bool) -> Any:
    shape = a.shape if b is None else _shapes.broadcast("logsumexp", [a.shape, b.shape])
    axes = _shapes.parse_axes("logsumexp", axis, len(shape))
    a, dtype = widened(a if b is None else astype(a, _dtypes.promote("logsumexp", [a.dtype, b.dtype]), copy=False))
    if b is None:
        peak = _finite_peak(a, axes)
        size = _log_total(a - peak, axes)
        total = where(size == size, astype(size > -math.inf, a.dtype), math.nan)  # of the right sign
    else:
        peak = _finite_peak(where(b == 0, -math.inf, a), axes)
        shifted = where((b != 0) | (a - peak < _MOST_EXPONENT), a - peak, -math.inf)  # 0 * inf would be NaN
        total = reduction.sum(astype(b, a.dtype, copy=False) * exp(shifted), axes, keepdims=True)
        size = where(total == 0, -math.inf, log(where(total == 0, 1, abs(total) if signed else total)))
    results: Any = (size + peak, sign(total.detach())) if signed else (size + peak,)
    results = tuple(astype(x, dtype, copy=False).reshape(reduced_shape(shape, axes, keepdims)) for x in results)
    return results if signed else results[0]


@overload
def logsumexp(
    a: TensorLike,
    axis: AxisLike = None,
    b: TensorLike | None = None,
    keepdims: bool = False,
    return_sign: Literal[False] = False,
) -> Tensor: ...
@overload
def logsumexp(
    a: TensorLike,
    axis: AxisLike = None,
    b: TensorLike | None = None,
    keepdims: bool = False,
    *,
    return_sign: Literal[True],
) -> tuple[Tensor, Tensor]: ...
def logsumexp(
    a: TensorLike, axis: AxisLike = None, b: TensorLike | None = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    """Return `log(sum(b * exp(a)))` over some axes, or all of them. Where the sum is 0, the gradient is too.

    A negative sum gives NaN, unless `return_sign` asks for the log of its size and its sign.
    """
    tensor = as_real("logsumexp", a)
    weights = None if b is None else as_real("logsumexp", beside("logsumexp", b, tensor))
    axes = None if axis is None else _shapes.integers("logsumexp", "axis", axis)
    return _logsumexp(tensor, weights, axes, bool(keepdims), bool(return_sign))
