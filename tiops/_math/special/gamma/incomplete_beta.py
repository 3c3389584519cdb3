"""The regularised incomplete beta function, by the method of `incomplete`."""

import math
from collections.abc import Callable

from tiops._math.elementary.exp import exp_pair_parts
from tiops._math.special.gamma.incomplete import (
    LARGEST_PARAMETER,
    are_large,
    continued_fraction,
    logarithms,
    probability,
    stretch,
)
from tiops._math.special.gamma.saddlepoint import of_beta
from tiops._scalar.constants import LN2
from tiops._scalar.control import rarely
from tiops._scalar.floats import Float
from tiops._scalar.pairs import Pair, as_pair, exact_sum, ordered_sum
from tiops._scalar.precision import SINGLE
from tiops._scalar.values import Bool, Int, integer, select

_LIFT = 48


def _ordinary(a: Float, b: Float, x: Float) -> tuple[Bool, Float, Float, Float]:
    """Return whether the method applies, and arguments on which it is safe and quick where it does not."""
    largest = LARGEST_PARAMETER[a.precision]
    ordinary = (a > 0.0) & (a <= largest) & (b > 0.0) & (b <= largest) & (x > 0.0) & (x < 1.0) & ~are_large(a, b)
    return ordinary, select(ordinary, a, 1.0), select(ordinary, b, 1.0), select(ordinary, x, 0.5)


def _limit(a: Float, b: Float, x: Float) -> Float:
    """Return the result where the method does not apply: 0, 1 or NaN."""
    all_at_zero, all_at_one = a.is_zero() | b.is_infinite(), b.is_zero() | a.is_infinite()
    valid = (a >= 0.0) & (b >= 0.0) & (x >= 0.0) & (x <= 1.0) & ~(all_at_zero & all_at_one)
    none, whole = x.is_zero() | (all_at_one & (x < 1.0)), (x == 1.0) | (all_at_zero & ~x.is_zero())
    return select(valid & (none | whole), select(whole, x.constant(1.0), 0.0), math.nan)


def _unless_large(a: Float, b: Float, x: Float, method: Callable[[Pair, Pair], Float], result: Float) -> Float:
    """The method takes x and 1 - x."""
    applies = are_large(a, b) & (x > 0.0) & (x < 1.0)
    return rarely(applies, lambda: method(as_pair(x), ordered_sum(x.constant(1.0), -x)), result)


def _logarithms(a: Float, b: Float, plain: list[Pair]) -> list[Pair]:
    """Return the logarithms of some numbers, and then that of beta(a, b)."""
    # A GPU would flush subnormal float32 parameters out of their sum. For tiny ones, beta(a, b) = 1 / a + 1 / b.
    tiny = (a < 2.0 ** (-2 * _LIFT)) & (b < 2.0 ** (-2 * _LIFT))
    if a.precision is SINGLE:
        a, b = (select(tiny, parameter.ldexp(integer(_LIFT)), parameter) for parameter in (a, b))
    *results, of_a, of_b, of_sum = logarithms(plain, [as_pair(a), as_pair(b), exact_sum(a, b)])
    log_beta = of_a + of_b - of_sum
    return [*results, select(tiny, log_beta + _LIFT * LN2, log_beta) if a.precision is SINGLE else log_beta]


def _fraction(a: Float, b: Float, x: Float, shortfall: Float) -> Float:
    """Return the leading factor over `a / (a + 1)` times the tail below x, given `shortfall` = a - (a + b) x.

    This is the even part of the usual fraction, in DiDonato and Morris's arrangement. All of the cancellation
    near the mean is in the shortfall, which the caller forms from pairs.
    """

    def terms(step: Int) -> tuple[Float, Float, Float]:
        k = x.from_integer(step)
        m = k + 1.0
        odd = k + m
        below, above = a + odd, a + (odd + 2.0)
        common, middle = m * above, (b - m) * x
        numerator = select(step == 0, 1.0, a + k) * (a + b + k) * x * middle * common
        denominator = below * (below * (a + m)).mul_add(m.mul_add(2.0 - x, shortfall + 1.0), common * (below + middle))
        return numerator, denominator, below * below * above

    return continued_fraction(shortfall + 1.0, a + 1.0, terms)


def _below(p: Float, q: Float, z: Pair, beyond: Pair) -> Float:
    """The tail below z, given 1 - z too. The pivot is 1 less a power of two near 1 / p, and at least 1/2."""
    one, places = p.constant(1.0), p.split(math.sqrt(0.5))[1].at_least(1)
    margin, above = p.power_of_two(-places), beyond.high
    stretched = above * p.power_of_two(places)
    # A parameter under 1 counts as 1 in the mean, which keeps x away from the end where the fraction is slow.
    swapped = (z.high * q > above * select(p < 1.0, one, p)) & (q >= 1.0)
    pivoted = (above < margin) & (q < 1.0)
    at, low = select(pivoted, as_pair(1.0 - margin), z), select(pivoted, stretched, one)
    rest = select(pivoted, as_pair(margin), beyond)

    log_at, log_rest, log_low, log_beta = _logarithms(p, q, [at, rest, as_pair(low)])
    mantissa, n = exp_pair_parts(log_at * p + log_rest * q - log_beta)
    shortfall = (rest * p - at * q).value().negated_if(swapped)
    first = select(swapped, q, p)
    fraction = _fraction(first, select(swapped, p, q), select(swapped, rest.high, at.high), shortfall)

    step = select(pivoted, margin, 0.0)
    integral, at_one = stretch(q, low, log_low.high, p * step, step)
    power = select(pivoted, at_one * at.high, one)  # at**p, which the leading factor has and the stretch has not
    factor = (integral * first).mul_add(fraction, power * (first + 1.0))
    tail = probability(mantissa.value() * factor, n, fraction * power, first)
    return select(swapped, 1.0 - tail, tail)


def betainc(a: Float, b: Float, x: Float) -> Float:
    """The tail below x."""
    ordinary, p, q, z = _ordinary(a, b, x)
    tail = select(ordinary, _below(p, q, as_pair(z), ordered_sum(x.constant(1.0), -z)), _limit(a, b, x))
    return _unless_large(a, b, x, lambda *ends: of_beta(a, b, *ends).tail(), tail)


def from_either_end(flipped: Bool, a: Float, b: Float, x: Float) -> Float:
    """The tail below x, or if `flipped` that below 1 - x, which is not rounded."""
    ordinary, p, q, z = _ordinary(a, b, x)
    near, far = as_pair(z), ordered_sum(x.constant(1.0), -z)
    tail = _below(p, q, select(flipped, far, near), select(flipped, near, far))
    # The limits tell only the two ends from what lies between them.
    at_end = x.is_zero() | (x == 1.0)
    tail = select(ordinary, tail, _limit(a, b, select(flipped & at_end, 1.0 - x, x)))
    return _unless_large(a, b, x, lambda u, v: of_beta(a, b, select(flipped, v, u), select(flipped, u, v)).tail(), tail)


def density(a: Float, b: Float, x: Float) -> Float:
    """x**(a - 1) (1 - x)**(b - 1) / beta(a, b), the tail's slope. It is NaN where the tail is."""
    ordinary, p, q, z = _ordinary(a, b, x)
    log_z, log_rest, log_beta = _logarithms(p, q, [as_pair(z), ordered_sum(x.constant(1.0), -z)])
    mantissa, n = exp_pair_parts((log_z * p - log_z) + (log_rest * q - log_rest) - log_beta)
    own, other = select(x.is_zero(), a, b), select(x.is_zero(), b, a)
    at_end = select(own < 1.0, math.inf, select(own == 1.0, other, 0.0))
    edge = select(_limit(a, b, x).is_nan(), math.nan, select(x.is_zero() | (x == 1.0), at_end, 0.0))
    result = select(ordinary, mantissa.value().scaled(n), edge)
    return _unless_large(a, b, x, lambda *ends: of_beta(a, b, *ends).density(), result)
