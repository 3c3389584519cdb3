"""The tails of the beta, chi-square, F and t distributions, from which tests get their p-values.

They compute in float64 whatever the dtype. Degrees of freedom grow with a sample's size, past what float32's incomplete
functions take, and a far tail magnifies the rounding of their argument by hundreds.
"""

import math
from typing import Any

from tiops import _dtypes
from tiops._dispatch import literals, promotion
from tiops._dispatch.apply import apply
from tiops._dispatch.inputs import as_input, device_of
from tiops._dispatch.kinds.elementwise import FULL, Elementwise, identity
from tiops._dispatch.op import check_call, spec_of
from tiops._dtypes import DType, float64
from tiops._errors import GradientError
from tiops._math.special.gamma.incomplete import LARGEST_PARAMETER
from tiops._ops.create.conversion import astype
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.exponential import exp
from tiops._ops.elementwise.logarithm import log1p
from tiops._ops.elementwise.powers import sqrt
from tiops._ops.elementwise.rules import bounded, differentiated_as
from tiops._ops.special.error_function import ndtr
from tiops._ops.special.incomplete import BETA_DENSITY, BETAINC_FROM_EITHER_END, gammainc, gammaincc
from tiops._scalar.precision import DOUBLE
from tiops._tensor.tensor import Tensor, TensorLike

_MOST_FREEDOM = 2 * LARGEST_PARAMETER[DOUBLE]
_NEAR_ZERO = 2.0**-200


def _in_float64(op: str, *arguments: TensorLike) -> tuple[list[Tensor], DType]:
    """Return the arguments as dense float64 tensors of one shape, and the result's dtype.

    The incomplete functions take seconds to compile, and so one kernel serves every mix of dtypes and numbers.
    """
    device = device_of(arguments)
    ready = [as_input(op, item, device) for item in literals.with_arrays(op, arguments)]
    rules = Elementwise(name=op, promote=promotion.inexact, scalar={"f": identity})
    _, dtype, shape, _ = check_call(rules, device, [spec_of(item) for item in ready], {})
    return [apply(FULL, item, shape=shape, dtype=float64, device=device) for item in ready], dtype


def _share_below(a: Tensor, b: Tensor, part: Any, rest: Any) -> Tensor:
    """Return `betainc(a, b, part / (part + rest))`, from the smaller share, which keeps its digits."""
    flipped = part > rest
    return apply(BETAINC_FROM_EITHER_END, flipped, a, b, where(flipped, rest, part) / (part + rest))


def betaincc(a: TensorLike, b: TensorLike, x: TensorLike) -> Tensor:
    """Return `1 - betainc(a, b, x)` without cancellation, with that function's float64 bounds and limits."""
    (p, q, z), dtype = _in_float64("betaincc", a, b, x)
    flipped = apply(FULL, True, shape=z.shape, dtype=_dtypes.bool_, device=z._layout.device)
    return astype(apply(BETAINC_FROM_EITHER_END, flipped, q, p, z), dtype, copy=False)


def chdtr(v: TensorLike, x: TensorLike) -> Tensor:
    """Return the mass below x of a chi-square distribution with `v` degrees of freedom.

    It has `gammainc`'s float64 bounds and limits, for `a = v / 2`.
    """
    (freedom, z), dtype = _in_float64("chdtr", v, x)
    return astype(gammainc(freedom * 0.5, z * 0.5), dtype, copy=False)


def chdtrc(v: TensorLike, x: TensorLike) -> Tensor:
    """Return `1 - chdtr(v, x)` without cancellation."""
    (freedom, z), dtype = _in_float64("chdtrc", v, x)
    return astype(gammaincc(freedom * 0.5, z * 0.5), dtype, copy=False)


def _f_tail(op: str, dfn: TensorLike, dfd: TensorLike, x: TensorLike, *, upper: bool) -> Tensor:
    (top, bottom, z), dtype = _in_float64(op, dfn, dfd, x)
    a, b, odds = top * 0.5, bottom * 0.5, z * (top / bottom)
    tail = _share_below(b, a, 1.0, odds) if upper else _share_below(a, b, odds, 1.0)
    return astype(where((top > 0) & (bottom > 0) & (z >= 0), tail, math.nan), dtype, copy=False)


def fdtr(dfn: TensorLike, dfd: TensorLike, x: TensorLike) -> Tensor:
    """Return the mass below x of an F distribution with `dfn` and `dfd` degrees of freedom.

    Its relative error is under 1e-12 for degrees of freedom up to 2,000, and grows to 1e-9 at 2e8. More of them give
    NaN, and so does a negative argument. If both are over 8e6, an x close to 1 can too.
    It is differentiable in x only.
    """
    return _f_tail("fdtr", dfn, dfd, x, upper=False)


def fdtrc(dfn: TensorLike, dfd: TensorLike, x: TensorLike) -> Tensor:
    """Return `1 - fdtr(dfn, dfd, x)` without cancellation."""
    return _f_tail("fdtrc", dfn, dfd, x, upper=True)


def _t_gradient(g: Tensor, df: Tensor, t: Tensor) -> Tensor:
    """The density's peak comes from the beta density near 0, since a difference of `gammaln`s would cancel."""
    most, finite = where(df > _MOST_FREEDOM, _MOST_FREEDOM, df), where(df > 1e30, 1e30, df)
    peak = apply(BETA_DENSITY, 0.5, most * 0.5, _NEAR_ZERO) * math.sqrt(_NEAR_ZERO) / sqrt(most)
    rise = 0.25 / most - 0.25 / finite  # of the peak's logarithm, beyond the most
    return g * (peak * exp(rise - log1p(t * t / finite) * (finite + 1) * 0.5))


def _no_gradient_in_df(g: Tensor) -> Tensor:
    raise GradientError("stdtr has no gradient with respect to `df`; detach it")


# Through the incomplete beta function, the slope at 0 would be 0 times infinity.
_as_stdtr = differentiated_as("stdtr", df=_no_gradient_in_df, t=_t_gradient)


def stdtr(df: TensorLike, t: TensorLike) -> Tensor:
    """Return the mass below t of Student's t distribution with `df` degrees of freedom.

    Its relative error is under 1e-12 for `df` up to 2,000, and 1e-9 for any other. Where `t**2 / df` overflows float64
    it is 0 or 1, and it is NaN unless `df` is positive. It is differentiable in t only.
    """
    (freedom, at), dtype = _in_float64("stdtr", df, t)
    n, z = freedom.detach(), at.detach()
    half = apply(FULL, 0.5, shape=z.shape, dtype=float64, device=z._layout.device)
    tail, near = _share_below(n * 0.5, half, 1.0, z * z / n) * 0.5, bounded(z)
    square = near * near
    shift = (((square * 13 + 8) * square + 3) / (n * 96) - (square + 1) * 0.25) / n  # the next term is in 1 / n**3
    nearly_normal = ndtr(near + near * shift)
    value = where(n > _MOST_FREEDOM, nearly_normal, where(z < 0, tail, 1 - tail))
    return astype(_as_stdtr(where(n > 0, value, math.nan), freedom, at), dtype, copy=False)
