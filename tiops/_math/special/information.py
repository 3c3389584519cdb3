"""The logit, and products with a logarithm."""

import math

from tiops._math.coefficients.special import information as fitted
from tiops._math.elementary.log import finite_log1p, log, log1p
from tiops._scalar.constants import LN2
from tiops._scalar.floats import Float, times
from tiops._scalar.pairs import as_pair
from tiops._scalar.values import integer, select


def logit(p: Float) -> Float:
    """Within 4 ULP. Its size is log1p((1 - 2q) / q), where q, the lesser of p and 1 - p, is exact."""
    digits = p.precision.digits
    below_half = p < 0.5
    q = select(below_half, p, 1.0 - p)
    subnormal = q.magnitude < p.precision.smallest_normal  # the quotient could overflow
    divisor = select(subnormal, q.ldexp(integer(digits)), q)
    size = log1p(q.mul_add(-2.0, 1.0) / abs(divisor)) + select(subnormal, p.constant(digits * LN2), 0.0)
    return select(q >= 0.0, size.negated_if(below_half), math.nan)


def xlogy(x: Float, y: Float) -> Float:
    """x log(y), within 4 ULP, and 0 where x is 0 and y is not NaN."""
    return select(x.is_zero() & ~y.is_nan(), 0.0, times(x, log(y)))


def xlog1py(x: Float, y: Float) -> Float:
    """x log(1 + y), within 4 ULP, and 0 where x is 0 and y is not NaN."""
    logarithm = log1p(y)
    ordinary = logarithm.is_finite() & ~logarithm.is_zero()
    mantissa, exponent = logarithm.split()  # it can be subnormal
    factor = select(ordinary, mantissa.with_sign_of(logarithm), logarithm)
    return select(x.is_zero() & ~y.is_nan(), 0.0, times(x, factor, select(ordinary, exponent, 0)))


def _finite_log_ratio(x: Float, y: Float) -> Float:
    """The exponents are set apart, so the quotient neither overflows nor loses x - y."""
    (top, above), (bottom, below) = x.split(), y.split()
    gap = above - below
    kept = select((gap >= -1) & (gap <= 1), gap, 0)
    return finite_log1p(as_pair((top * x.power_of_two(kept) - bottom) / bottom), gap - kept)


def log_ratio(x: Float, y: Float) -> Float:
    """log(x / y), for numbers that are not negative."""
    ordinary = (x > 0.0) & (y > 0.0) & x.is_finite() & y.is_finite()
    limit = select(x > y, math.inf, x.constant(-math.inf))
    return select(ordinary, _finite_log_ratio(x, y), select((x >= 0.0) & (y >= 0.0) & (x != y), limit, math.nan))


def rel_entr(x: Float, y: Float) -> Float:
    """x log(x / y), within 8 ULP."""
    positive = select(x.is_infinite(), x, select(y.is_infinite(), -y, times(x, _finite_log_ratio(x, y))))
    value = select((x > 0.0) & (y > 0.0), positive, select(x.is_zero() & (y >= 0.0), x.constant(0.0), math.inf))
    return select(x.is_nan() | y.is_nan() | ((x == math.inf) & (y == math.inf)), math.nan, value)


def kl_div(x: Float, y: Float) -> Float:
    """x log(x / y) - x + y, within 16 ULP.

    Within a factor of 2 its terms cancel. There it is (x - y) s + 2 x (atanh(s) - s), with s = (x - y) / (x + y).
    """
    (top, above), (bottom, below) = x.split(), y.split()
    exponent, least = above.at_least(below), -x.precision.digits - 16
    a, b = (m * x.power_of_two((e - exponent).at_least(least)) for m, e in ((top, above), (bottom, below)))
    difference, total = a - b, a + b
    near = abs(difference) * 3.0 < total
    s = select(near, difference, top - bottom) / select(near, total, bottom)
    series = ((a + a) * s * (s * s)).mul_add((s * s).polynomial(fitted.ATANH[x.precision]), difference * s)
    positive = select(near, series, a.mul_add(finite_log1p(as_pair(s), above - below), -difference)).scaled(exponent)
    positive = select(x.is_finite() & y.is_finite(), positive, math.nan)  # as in SciPy
    value = select((x > 0.0) & (y > 0.0), positive, select(x.is_zero() & (y >= 0.0), y, math.inf))
    return select(x.is_nan() | y.is_nan(), math.nan, value)


def entr(x: Float) -> Float:
    """-x log(x), within 4 ULP: 0 at 0, and -inf for a negative x."""
    return select(x < 0.0, -math.inf, select(x.is_zero(), 0.0, times(-x, log(x))))
