"""The gamma function and its logarithm.

Both come from log gamma(x) as a pair. Under 5.5, gamma(x + 1) = x gamma(x) moves x to within 1/2 of 2, where a
polynomial serves; from there on, Stirling's series does. Under -1/2, gamma(x) gamma(-x) = -pi / (x sin(pi x)).
"""

import math
from fractions import Fraction

from tiops._math.coefficients import gamma as fitted
from tiops._math.elementary.exp import exp_pair_parts
from tiops._math.elementary.log import log_pair
from tiops._scalar.floats import Float
from tiops._scalar.pairs import Pair, as_pair
from tiops._scalar.values import Bool, integer, select

_STIRLING_FROM = 5.5
_HALF_LOG_TWO_PI = Fraction("0.91893853320467274178032973640561763986139747363778")


def _huge(x: Float) -> float:
    """Return a size from which log gamma(x) rounds to x (log x - 1)."""
    return 2.0 ** (x.precision.digits + 4)


def log_gamma_or_log(x: Pair, wants_log: Bool) -> Pair:
    """Return log |gamma(x)| for a non-zero x from -1/2 to `_huge`, or else log x, by the same instructions.

    A kernel that needs several of each can then loop over one copy. The absolute error of log gamma is a few ULP
    of 1, and beyond that about x / 4,000 of them. Under 1/2, the low part of x is ignored.
    """
    high = x.high
    large = high >= _STIRLING_FROM
    small = high.within(_STIRLING_FROM)
    n = sum(((small > k + 0.5).to("i32") for k in range(5)), integer(0))  # the nearest integer
    t = small - small.from_integer(n)
    near_two = t * t.polynomial(fitted.LOG_GAMMA_NEAR_TWO[high.precision])
    # An unused factor is 1.
    falling = (select(n > 2, small, 2.0) - 1.0) * (select(n > 3, small, 3.0) - 2.0) * (select(n > 4, small, 4.0) - 3.0)
    steps = select(n > 1, falling, small * (small + 1.0))
    logarithm = log_pair(select(wants_log | large | (n == 1) | (abs(high) < 1 / _huge(high)), high, steps))

    r = high.constant(1.0).rough_divide(select(high >= 0.5, high, 1.0))
    rest = x.low.mul_add(logarithm.high, r * (r * r).polynomial(fitted.STIRLING[high.precision]))
    stirling = logarithm * (high - 0.5) - high + _HALF_LOG_TWO_PI
    leading = select(large & ~wants_log, stirling, select(wants_log | (n > 1), logarithm, -logarithm))
    return leading + select(wants_log, x.low * r, select(large, rest, near_two))


def is_whole(x: Float) -> Bool:
    """The infinities count as whole."""
    return x.rounded() == x


def is_odd(whole: Float) -> Bool:
    return ~is_whole(whole * 0.5)


def sine_over_pi(r: Float) -> Float:
    """Return sin(pi r) / pi for |r| <= 1/2."""
    square = r * r
    return (r * square).mul_add(square.polynomial(fitted.SINC[r.precision]), r)


def _parts(x: Float) -> tuple[Pair, Float, Bool]:
    """Return `l` and `d` with |gamma(x)| = exp(l) / d, and whether x is a negative integer or -inf."""
    reflected = x < -0.5
    bounded = x.within(_huge(x))
    size = abs(bounded)
    r = size - size.rounded()
    logarithm = log_gamma_or_log(as_pair(select(reflected, size, bounded)), reflected.constant(False))
    divisor = select(reflected, size * sine_over_pi(abs(r)), 1.0)
    return select(reflected, -logarithm, logarithm), divisor, reflected & r.is_zero()


def gamma(x: Float) -> Float:
    """Within 8 ULP, and exact at the integers whose factorial the format holds."""
    logarithm, divisor, pole = _parts(x)
    mantissa, n = exp_pair_parts(logarithm)
    size = select(x.is_zero(), math.inf, (mantissa.value() / divisor).scaled(n))
    negative = x.sign_bit() & ((abs(x).truncated_to("i64") & 1) == 0)
    return select(x.is_nan() | pole, math.nan, size.negated_if(negative))


def gammaln(x: Float) -> Float:
    """Within 8 ULP; for a negative x, 8 ULP of 1 where the result is smaller than that."""
    logarithm, divisor, pole = _parts(x)
    huge = x >= _huge(x)
    second = log_pair(select(huge, x, divisor))
    result = select(huge, x * (second.high - 1.0), (logarithm - second).value())
    return select(x.is_finite(), select(pole | x.is_zero(), math.inf, result), x)


def positive_gammaln(x: Float) -> Float:
    """`gammaln` for a positive x, in half the steps."""
    huge = x >= _huge(x)
    logarithm = log_gamma_or_log(as_pair(x), huge).value()
    return select(x.is_finite(), select(huge, x * (logarithm - 1.0), logarithm), x)


def gammasgn(x: Float) -> Float:
    whole = x.rounded()
    negative = x.sign_bit() & (is_odd(whole) ^ (x <= whole))
    return select(x.is_nan() | ((x < 0.0) & (x == whole)), math.nan, x.constant(1.0).negated_if(negative))
