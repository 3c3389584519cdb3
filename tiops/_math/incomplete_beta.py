"""The regularised incomplete beta function, by the method of `incomplete`."""

import math

from tiops._math.constants import LN2
from tiops._math.exp import exp_pair_parts, exp_parts
from tiops._math.floats import Float
from tiops._math.gamma import log_gamma_pair
from tiops._math.incomplete import LARGEST_PARAMETER, continued_fraction, each, probability, stretch
from tiops._math.log import log_pair
from tiops._math.pairs import Pair, as_pair, exact_product, exact_sum, ordered_sum
from tiops._math.precision import SINGLE
from tiops._math.values import Bool, Int, integer, select

_LIFT = 48


def _ordinary(a: Float, b: Float, x: Float) -> tuple[Bool, Float, Float, Float]:
    """Return whether the method applies, and arguments on which it is safe and quick where it does not."""
    ordinary = (a > 0.0) & (a <= LARGEST_PARAMETER) & (b > 0.0) & (b <= LARGEST_PARAMETER) & (x > 0.0) & (x < 1.0)
    return ordinary, select(ordinary, a, 1.0), select(ordinary, b, 1.0), select(ordinary, x, 0.5)


def _limit(a: Float, b: Float, x: Float) -> Float:
    """Return the result where the method does not apply: 0, 1 or NaN."""
    all_at_zero, all_at_one = a.is_zero() | b.is_infinite(), b.is_zero() | a.is_infinite()
    valid = (a >= 0.0) & (b >= 0.0) & (x >= 0.0) & (x <= 1.0) & ~(all_at_zero & all_at_one)
    none, whole = x.is_zero() | (all_at_one & (x < 1.0)), (x == 1.0) | (all_at_zero & ~x.is_zero())
    return select(valid & (none | whole), select(whole, x.constant(1.0), 0.0), math.nan)


def _log(x: Pair) -> Pair:
    return log_pair(x.high) + x.low / x.high


def _log_beta(a: Float, b: Float) -> Pair:
    if a.precision is not SINGLE:
        return _plain_log_beta(a, b)
    # A GPU would flush subnormal parameters out of their sum. For ones this small, beta(a, b) = 1 / a + 1 / b.
    tiny = (a < 2.0 ** (-2 * _LIFT)) & (b < 2.0 ** (-2 * _LIFT))
    lift = select(tiny, integer(_LIFT), 0)
    lifted = _plain_log_beta(a.ldexp(lift), b.ldexp(lift))
    return select(tiny, lifted + _LIFT * LN2, lifted)


def _plain_log_beta(a: Float, b: Float) -> Pair:
    of_a, of_b, of_sum = each(lambda z: log_gamma_pair(z.high, z.low), [as_pair(a), as_pair(b), exact_sum(a, b)])
    return of_a + of_b - of_sum


def _fraction(a: Float, b: Float, x: Float, shortfall: Float) -> Float:
    """Return the leading factor over `a` times the tail below x, given `shortfall` = a - (a + b) x.

    This is the even part of the usual fraction, in DiDonato and Morris's arrangement. All of the cancellation
    near the mean is in the shortfall, which the caller forms from pairs.
    """

    def terms(step: Int) -> tuple[Float, Float]:
        k = x.from_integer(step)
        m = k + 1.0
        odd = k + m
        below, above = a + odd, a + (odd + 2.0)
        share, weight = x.rough_divide(below), (a + m).rough_divide(above)
        middle = m * (b - m) * share
        numerator = select(step == 0, 1.0, a + k) * (a + b + k) * share * middle
        return numerator, weight.mul_add(m.mul_add(2.0 - x, shortfall + 1.0), m + middle)

    return continued_fraction((shortfall + 1.0).rough_divide(a + 1.0), terms)


def betainc(a: Float, b: Float, x: Float) -> Float:
    """The tail below x. The pivot is the mean, with any parameter under 1 taken as 1."""
    ordinary, p, q, z = _ordinary(a, b, x)
    one = x.constant(1.0)
    p_or_one = select(p < 1.0, one, p)
    pivot = p_or_one / (p_or_one + select(q < 1.0, one, q))
    beyond = z > pivot
    pivoted, swapped = beyond & (q < 1.0), beyond & (q >= 1.0)
    at = select(pivoted, pivot, z)
    rest = ordered_sum(one, -at)
    low = select(pivoted, (1.0 - z) / rest.high, one)

    log_at, log_rest, log_low = each(_log, [as_pair(at), rest, as_pair(low)])
    log_power = log_at * p
    mantissa, n = exp_pair_parts(log_power + log_rest * q - _log_beta(p, q))
    shortfall = (rest * p - exact_product(q, at)).value().negated_if(swapped)
    first = select(swapped, q, p)
    fraction = _fraction(first, select(swapped, p, q), select(swapped, rest.high, at), shortfall)

    step = select(pivoted, rest.high, 0.0)
    scale, scale_exponent = exp_parts(select(pivoted, -log_power.high, 0.0))
    extra = stretch(q, low, log_low.high, p * step, step) * scale * x.power_of_two(scale_exponent)
    tail = probability(mantissa.value() * extra.mul_add(first, 1.0 / fraction), n, first)
    return select(ordinary, select(swapped, 1.0 - tail, tail), _limit(a, b, x))


def density(a: Float, b: Float, x: Float) -> Float:
    """x**(a - 1) (1 - x)**(b - 1) / beta(a, b), the tail's slope. It is NaN where the tail is."""
    ordinary, p, q, z = _ordinary(a, b, x)
    log_z, log_rest = each(_log, [as_pair(z), ordered_sum(x.constant(1.0), -z)])
    mantissa, n = exp_pair_parts((log_z * p - log_z) + (log_rest * q - log_rest) - _log_beta(p, q))
    own, other = select(x.is_zero(), a, b), select(x.is_zero(), b, a)
    at_end = select(own < 1.0, math.inf, select(own == 1.0, other, 0.0))
    edge = select(_limit(a, b, x).is_nan(), math.nan, select(x.is_zero() | (x == 1.0), at_end, 0.0))
    return select(ordinary, mantissa.value().scaled(n), edge)
