"""The regularised incomplete gamma functions, by the method of `incomplete`. The pivot is 1."""

import math
from collections.abc import Callable

from tiops._math.elementary.exp import exp, exp_pair_parts
from tiops._math.special.gamma.incomplete import (
    LARGEST_PARAMETER,
    are_large,
    continued_fraction,
    probability,
    stretch,
)
from tiops._math.special.gamma.logarithms import logarithms
from tiops._math.special.gamma.saddlepoint import Saddle, of_gamma
from tiops._scalar.control import Variable, rarely, when
from tiops._scalar.floats import Float
from tiops._scalar.pairs import as_pair
from tiops._scalar.values import Bool, Int, select

_SATURATED = 16  # times the largest parameter, an x from which the upper tail underflows


def _ordinary(a: Float, x: Float) -> tuple[Bool, Float, Float]:
    """Return whether the method applies, and arguments on which it is safe and quick where it does not."""
    largest = LARGEST_PARAMETER[a.precision]
    ordinary = (a > 0.0) & (a <= largest) & ~are_large(a) & (x > 0.0) & x.is_finite()
    return ordinary, select(ordinary, a, 1.0), select(ordinary, x.within(_SATURATED * largest), 2.0)


def _limit(a: Float, x: Float) -> Float:
    """Return the lower tail where the method does not apply: 0, 1 or NaN."""
    none, whole = x.is_zero() | a.is_infinite(), a.is_zero() | x.is_infinite()
    return select((a >= 0.0) & (x >= 0.0) & (none ^ whole), select(whole, x.constant(1.0), 0.0), math.nan)


def _unless_large(a: Float, x: Float, method: Callable[[Saddle], Float], result: Float) -> Float:
    return rarely(are_large(a) & (x > 0.0) & x.is_finite(), lambda: method(of_gamma(a, x)), result)


def _fraction(a: Float, x: Float, lower: Bool) -> Float:
    """Return the leading factor over the upper tail, by Legendre's fraction; or over `a / (a + 1)` times the lower.

    The lower one is the incomplete beta function's, in the limit of a large b. All of its terms are positive.
    """
    one, shortfall = x.constant(1.0), a - x

    def terms(step: Int) -> tuple[Float, Float, Float]:
        k = x.from_integer(step)
        m = k + 1.0
        odd = k + m
        below, above = a + odd, a + (odd + 2.0)
        common = m * above
        numerator = select(step == 0, one, a + k) * common * x * x
        denominator = below * (below * (a + m)).mul_add(shortfall + (odd + 2.0), common * (below + x))
        return (
            select(lower, numerator, m * (a - m)),
            select(lower, denominator, (odd + 2.0) - shortfall),
            select(lower, below * below * above, one),
        )

    return continued_fraction(select(lower, shortfall, -shortfall) + 1.0, select(lower, a + 1.0, one), terms)


def gammainc(a: Float, x: Float) -> Float:
    """The lower tail. It needs no pivot, since it is at least 1/2 beyond the mean."""
    ordinary, p, z = _ordinary(a, x)
    lower = (z < p) | (z < 1.0)
    log_z, log_gamma = logarithms([as_pair(z)], [as_pair(p)])
    mantissa, n = exp_pair_parts(log_z * p - z - log_gamma)
    fraction = _fraction(p, z, lower)
    tail = probability(mantissa.value() * select(lower, p + 1.0, 1.0), n, fraction, select(lower, p, 1.0))
    return _unless_large(a, x, Saddle.tail, select(ordinary, select(lower, tail, 1.0 - tail), _limit(a, x)))


def gammaincc(a: Float, x: Float) -> Float:
    """The upper tail."""
    ordinary, p, z = _ordinary(a, x)
    pivoted = (z < 1.0) & (p < 1.0)
    lower, at = (z < p) & ~pivoted, select(pivoted, 1.0, z)
    log_z, log_gamma = logarithms([as_pair(z)], [as_pair(p)])
    mantissa, n = exp_pair_parts(select(pivoted, 0.0, log_z * p) - at - log_gamma)
    integral, _ = stretch(p, z, log_z.high, select(pivoted, x.constant(1.0), 0.0), x.constant(0.0))
    fraction = _fraction(p, at, lower)
    factor = select(pivoted, fraction.mul_add(integral * math.e, 1.0), select(lower, p + 1.0, 1.0))
    tail = probability(mantissa.value() * factor, n, fraction, select(lower, p, 1.0))
    return _unless_large(a, x, Saddle.upper_tail, select(ordinary, select(lower, 1.0 - tail, tail), 1.0 - _limit(a, x)))


def tail_over_density(a: Float, x: Float, log_x: Float, wants_upper: Bool) -> tuple[Float, Bool]:
    """Return a tail over x times the density, and whether it is the lower one. 1 less it does not cancel."""
    pivoted = wants_upper & (x < 1.0) & (a < 1.0)
    lower = ((x < a) | (x < 1.0)) & ~pivoted
    fraction = _fraction(a, select(pivoted, 1.0, x), lower)
    share = Variable(select(lower, a + 1.0, 1.0) / (fraction * select(lower, a, 1.0)))
    with when(pivoted):
        integral, _ = stretch(a, x, log_x, x.constant(1.0), x.constant(0.0))
        share.value = share.value.mul_add(1 / math.e, integral) * exp(x - a * log_x)
    return share.value, lower


def density(a: Float, x: Float) -> Float:
    """x**(a - 1) exp(-x) / gamma(a), the lower tail's slope. It is NaN where that tail is."""
    ordinary, p, z = _ordinary(a, x)
    log_z, log_gamma = logarithms([as_pair(z)], [as_pair(p)])
    mantissa, n = exp_pair_parts(log_z * p - log_z - z - log_gamma)
    at_zero = select(a < 1.0, math.inf, select(a == 1.0, a, 0.0))
    edge = select(_limit(a, x).is_nan(), math.nan, select(x.is_zero(), at_zero, 0.0))
    return _unless_large(a, x, Saddle.density, select(ordinary, mantissa.value().scaled(n), edge))
