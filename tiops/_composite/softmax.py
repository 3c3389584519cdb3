"""Sums of exponentials, with SciPy's arguments. The largest exponent is taken out first, so none overflows."""

import math
from collections.abc import Callable
from typing import Any, Literal, overload

from tiops import _dtypes, _shapes
from tiops._composite.moments import ROUGH_SUM
from tiops._composite.parts import as_real, beside, widened
from tiops._composite.scaling import afresh, with_slopes
from tiops._dispatch.apply import as_tensor
from tiops._dispatch.kinds.reduction import reduced_shape
from tiops._ops.create.conversion import astype
from tiops._ops.create.filled import positions
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.exponential import exp
from tiops._ops.elementwise.floating import isfinite
from tiops._ops.elementwise.logarithm import log, log1p
from tiops._ops.elementwise.parts import adjoint, sign
from tiops._ops.reduce import extremes, sums
from tiops._ops.shape.views import broadcast_to
from tiops._shapes import AxisLike
from tiops._tensor.tensor import Tensor, TensorLike
from tiops._transforms.autograd.custom import custom_vjp
from tiops._transforms.jit.function import jit

_LARGEST_EXPONENT = {_dtypes.float32: 128, _dtypes.float64: 1024}


def _peak(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    """Return the largest elements, off the tape: no result depends on what is taken out."""
    return (extremes.max if x.size else sums.sum)(x.detach(), axes, keepdims=True)


def _finite_peak(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    peak = _peak(x, axes)
    return where(isfinite(peak), peak, 0)


def _shifted_again(x: Tensor, peak: Tensor) -> Tensor:
    """Return `x - peak` as other ops. A graph would store equal ones between kernels, which costs more than they do."""
    return -(peak - x)


def _surplus(shifted: Tensor, axes: tuple[int, ...]) -> Tensor:
    """Return `sum(exp(shifted)) - 1`. Terms of 1 are counted apart, so that tiny others keep their digits."""
    ones = astype(shifted == 0, shifted.dtype)
    return sums.sum(exp(shifted) - ones, axes, keepdims=True) + (sums.sum(ones, axes, keepdims=True) - 1)


def _log_total(surplus: Tensor) -> Tensor:
    return where(surplus == -1, -math.inf, log1p(where(surplus == -1, 0, surplus)))


# The chain rule would give a share near 1 the gradient `1 - share`, which cancels. These rules take the 1 off first.


def _log_shares(x: Tensor, axes: tuple[int, ...]) -> tuple[Tensor, Any]:
    peak = _finite_peak(x, axes)
    surplus = _surplus(_shifted_again(x, peak), axes)
    return (x - peak) - _log_total(surplus), (x, peak, surplus, axes)


def _pulled_back(x: Tensor, peak: Tensor, surplus: Tensor, g: Tensor, total: Tensor) -> Tensor:
    """Return the gradient of the log shares, given the `total` of g in each row."""
    ones = astype(x == peak, x.dtype)
    return (g - total * ones) - total / (1 + surplus) * ((exp(x - peak) - ones) - ones * surplus)


def _log_shares_gradient(kept: Any, g: Tensor) -> tuple[Tensor, None]:
    x, peak, surplus, axes = kept
    return _pulled_back(x, peak, surplus, g, g.sum(axes, keepdims=True)), None


def picked(x: Tensor, labels: Tensor, axis: int) -> Tensor:
    """Return each row's element at its label, or 0 if that is out of range. The axis is kept, as in the labels."""
    return sums.reduce_with(ROUGH_SUM, where(is_labelled(x, labels, axis), x, 0), axis, None, True)


def is_labelled(x: Tensor, labels: Tensor, axis: int) -> Tensor:
    return labels == positions((x.shape[axis], *[1] * (x.ndim - axis - 1)), labels.dtype, x.device)


def _log_share_at(x: Tensor, labels: Tensor, axis: int) -> tuple[Tensor, Any]:
    peak = _finite_peak(x, (axis,))
    surplus = _surplus(_shifted_again(x, peak), (axis,))
    out = (picked(x, labels, axis) - peak) - _log_total(surplus)
    return where(labels < 0, 0, out), (x, peak, surplus, labels, axis)


def _log_share_at_gradient(kept: Any, g: Tensor) -> tuple[Tensor, None, None]:
    x, peak, surplus, labels, axis = kept
    labels = afresh(labels, 0)
    return (
        where(labels < 0, 0, _pulled_back(x, peak, surplus, where(is_labelled(x, labels, axis), g, 0), g)),
        None,
        None,
    )


def _shares(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    peak = _peak(x, axes)
    return exp(x - peak) / sums.sum(exp(_shifted_again(x, peak)), axes, keepdims=True)


def _kept_shares(x: Tensor, axes: tuple[int, ...]) -> tuple[Tensor, Any]:
    """The same bits, with the terms stored. Among a gradient's passes, that costs less than a second `exp`."""
    terms = exp(x - _peak(x, axes))
    shares = terms / sums.sum(terms, axes, keepdims=True)
    return shares, (shares, axes)


def _shares_gradient(kept: Any, g: Tensor) -> tuple[Tensor, None]:
    """The shares add up to 1, so any constant may be taken off g. This is g at the one that is most of its row."""
    shares, axes = kept
    most = sums.reduce_with(ROUGH_SUM, where(shares > 0.75, g, 0), axes, None, True)
    return shares * ((afresh(g, 0) - most) - (shares * (g - most)).sum(axes, keepdims=True)), None


def _with_rule(forward: Any, backward: Any, plain: Any = None) -> Callable[..., Tensor]:
    function = custom_vjp(plain or (lambda *arguments: forward(*arguments)[0]))
    function.defvjp(forward, backward)
    return function


# `log_softmax` and `softmax`, of a float32 or float64 tensor.
log_shares = _with_rule(_log_shares, _log_shares_gradient)
_plain_shares = _with_rule(_kept_shares, _shares_gradient, _shares)
# `picked(log_shares(x))`, which stores nothing of x's size. A row with a negative label gives 0, and gets no gradient.
log_share_at = _with_rule(_log_share_at, _log_share_at_gradient)


@jit
def _softmax(x: Tensor, axes: tuple[int, ...], logs: bool) -> Tensor:
    x, dtype = widened(x)
    return astype((log_shares if logs else _plain_shares)(x, axes), dtype, copy=False)


def softmax(x: TensorLike, axis: AxisLike = None) -> Tensor:
    """Return `exp(x) / sum(exp(x))` over some axes, or all of them. It is NaN where all are -inf."""
    tensor = as_real("softmax", x)
    return _softmax(tensor, _shapes.parse_axes("softmax", axis, tensor.ndim), False)


def log_softmax(x: TensorLike, axis: AxisLike = None) -> Tensor:
    """Return `log(softmax(x))` over some axes, or all of them, accurate for shares near 0 and near 1."""
    tensor = as_real("log_softmax", x)
    return _softmax(tensor, _shapes.parse_axes("log_softmax", axis, tensor.ndim), True)


def _weighted(a: Tensor, b: Tensor, axes: tuple[int, ...], signed: bool) -> tuple[Tensor, Tensor]:
    """Return `log(sum(b * exp(a)))`, and a number with the sum's sign.

    Only a huge or a tiny weight has a say in what is taken out, so that ordinary ones that cancel do so exactly.
    """
    most = _LARGEST_EXPONENT[a.dtype] * math.log(2)
    size, limit = abs(b.detach()), math.exp(most / 4)
    say = astype(size > limit, a.dtype) - astype(size < 1 / limit, a.dtype)
    peak = _finite_peak(where(b == 0, -math.inf, a), axes)
    extra = _finite_peak(where(b == 0, -math.inf, (a - peak) + say * (most * 0.625)), axes)
    shifted = (a - peak) - extra
    root = exp(where((b == 0) & ~(shifted < 1.9 * most), 1.9 * most, shifted) * 0.5)  # 0 * inf would be NaN
    terms, is_one = b * root * root, shifted == 0
    at_peak, rest = (sums.sum(where(chosen, terms, 0), axes, keepdims=True) for chosen in (is_one, ~is_one))
    total = at_peak + rest
    turn = sign(total.detach()) if signed else 1
    value = where(abs(total * turn - 1) < 0.5, log1p((at_peak * turn - 1) + rest * turn), log(total * turn))
    value = ((value + extra) + peak).detach()
    if a._tracked or b._tracked:
        divisor = where(total == 0, math.inf, total)
        value = with_slopes(value, [a, b], [adjoint(terms / divisor), adjoint(root / divisor * root)])
    return value, total


def _complex(a: Tensor, b: Tensor | None, axes: tuple[int, ...], signed: bool) -> tuple[Tensor, ...]:
    """The phases join the weights. Infinite terms count as 1 beside 0s, since a complex product of one is NaN."""
    turns = exp(a.imag * 1j)
    weights = turns if b is None else b * turns
    is_infinite = (a.real == math.inf) & (weights != 0)
    overflows = extremes.any(is_infinite, axes, keepdims=True)
    sizes = where(is_infinite, 0, where(overflows & (a.real < math.inf), -math.inf, a.real))
    value, total = _weighted(sizes, weights, axes, False)
    value = where(overflows, value + math.inf, value)
    return (value.real, where(total == 0, 0, exp(value.imag * 1j))) if signed else (value,)


@jit
def _logsumexp(a: Tensor, b: Tensor | None, axis: Any, keepdims: bool, signed: bool) -> Any:
    shape = a.shape if b is None else _shapes.broadcast("logsumexp", [a.shape, b.shape])
    axes = _shapes.parse_axes("logsumexp", axis, len(shape))
    a, dtype = widened(a if b is None else astype(a, _dtypes.promote("logsumexp", [a.dtype, b.dtype]), copy=False))
    if dtype.kind == "c":
        results: Any = _complex(broadcast_to(a, shape), b, axes, signed)
    else:
        if b is None:
            peak = _finite_peak(a, axes)
            size = _log_total(_surplus(a - peak, axes))
            value = size + peak
            total = where(size == size, astype(size > -math.inf, a.dtype), math.nan)  # of the right sign
        else:
            value, total = _weighted(broadcast_to(a, shape), astype(b, a.dtype, copy=False), axes, signed)
        results = [astype(x, dtype, copy=False) for x in ((value, sign(total.detach())) if signed else (value,))]
    results = tuple(x.reshape(reduced_shape(shape, axes, keepdims)) for x in results)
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

    A negative real sum gives NaN, unless `return_sign` asks for the log of its size and its sign.
    """
    tensor = as_tensor("logsumexp", a)
    weights = None if b is None else beside("logsumexp", b, tensor)
    axes = None if axis is None else _shapes.integers("logsumexp", "axis", axis)
    return _logsumexp(tensor, weights, axes, bool(keepdims), bool(return_sign))
