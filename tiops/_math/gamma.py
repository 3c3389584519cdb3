"""The gamma function and its logarithm.

Both come from log gamma(x) as a pair. Under 5.5, gamma(x + 1) = x gamma(x) moves x to within 1/2 of 2, where a
polynomial serves; from there on, Stirling's series does. Under -1/2, gamma(x) gamma(-x) = -pi / (x sin(pi x)).
"""

import math
from fractions import Fraction

from tiops._math.coefficients import gamma as fitted
from tiops._math.exp import exp_pair_parts
from tiops._math.floats import Float
from tiops._math.log import log_pair
from tiops._math.pairs import Pair
from tiops._math.values import Bool, select

_STIRLING_FROM = 5.5
_HALF_LOG_TWO_PI = Fraction("0.91893853320467274178032973640561763986139747363778")


def _huge(x: Float) -> float:
    """Return a size from which log gamma(x) rounds to x (log x - 1)."""
    return 2.0 ** (x.precision.digits + 4)


def log_gamma_pair(x: Float, low: Float | None = None) -> Pair:
    """Return log |gamma(x + low)| for a non-zero x from -1/2 to `_huge`, and a `low` under its ULP.

    The absolute error is a few ULP of 1, and beyond that about x / 4,000 of them.
    """
    large = x >= _STIRLING_FROM
    small = x.within(_STIRLING_FROM)
    whole, n = small.nearest_integer()
    t = small - whole
    near_two = t * t.polynomial(fitted.LOG_GAMMA_NEAR_TWO[x.precision])
    # An unused factor is 1. Choosing operands, not results, keeps this one run of arithmetic.
    falling = (select(n > 2, small, 2.0) - 1.0) * (select(n > 3, small, 3.0) - 2.0) * (select(n > 4, small, 4.0) - 3.0)
    steps = select(n > 1, falling, small * (small + 1.0))
    logarithm = log_pair(select(large | (n == 1) | (abs(x) < 1 / _huge(x)), x, steps))

    r = x.constant(1.0).rough_divide(select(large, x, 1.0))
    rest = r * (r * r).polynomial(fitted.STIRLING[x.precision])
    if low is not None:
        rest = low.mul_add(logarithm.high, rest)
    stirling = logarithm * (x - 0.5) - x + _HALF_LOG_TWO_PI
    return select(large, stirling, select(n > 1, logarithm, -logarithm)) + select(large, rest, near_two)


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
    logarithm = log_gamma_pair(select(reflected, size, bounded))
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
