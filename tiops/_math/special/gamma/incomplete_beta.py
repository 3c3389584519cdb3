"""The regularised incomplete beta function, by the method of `incomplete`."""

import math
from collections.abc import Callable
from typing import NamedTuple

from tiops._math.elementary.exp import exp, exp_pair_parts
from tiops._math.special.gamma.incomplete import are_large, continued_fraction, probability, stretch
from tiops._math.special.gamma.logarithms import LARGE, Rise, is_small, logarithms, small_log1p
from tiops._math.special.gamma.ratios import lifted
from tiops._math.special.gamma.saddlepoint import of_beta
from tiops._scalar.constants import LN2
from tiops._scalar.control import Variable, rarely, when
from tiops._scalar.floats import Float
from tiops._scalar.pairs import Pair, as_pair, exact_sum, ordered_sum
from tiops._scalar.values import Bool, Int, integer, select


def _ordinary(a: Float, b: Float, x: Float) -> tuple[Bool, Float, Float, Float]:
    """Return whether the method applies, and arguments on which it is safe and quick where it does not."""
    ordinary = (a > 0.0) & a.is_finite() & (b > 0.0) & b.is_finite() & (x > 0.0) & (x < 1.0) & ~are_large(a, b)
    return ordinary, select(ordinary, a, 1.0), select(ordinary, b, 1.0), select(ordinary, x, 0.5)


def capped(parameter: Float) -> tuple[Float, Int]:
    """Return a parameter over a power of two that keeps the fraction from overflowing, and that exponent.

    So far beyond the other parameter, the distribution is a gamma one, and this one only sets its scale.
    """
    shift = (parameter.split()[1] - 2 * parameter.precision.digits).at_least(0)
    return select(shift > 0, parameter * parameter.power_of_two(-shift), parameter), shift


def _rescaled(a: Float, b: Float, x: Pair, rest: Pair) -> tuple[Float, Float, Pair, Pair, Int]:
    """Return `capped` parameters, the point that has the same tails, 1 less that, and the exponent of its scale."""
    if not a.overflows:
        return a, b, x, rest, integer(0)
    (p, p_shift), (q, q_shift) = capped(a), capped(b)
    shift, high = p_shift + q_shift, p_shift > 0
    near = as_pair(select(high, rest.high, x.high).ldexp(shift).within(0.5))
    far = ordered_sum(a.constant(1.0), -near.high)
    x, rest = (select(shift > 0, select(high, u, v), old) for u, v, old in ((far, near, x), (near, far, rest)))
    return p, q, x, rest, shift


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


def with_log_beta(a: Float, b: Float, plain: list[Pair]) -> list[Pair]:
    """Return the logarithms of some numbers, and then that of beta(a, b)."""
    a, b, log_scale = lifted(a, b)
    less, more = select(a < b, a, b), select(a < b, b, a)
    *results, of_less, rise = logarithms(plain, [as_pair(less)], Rise(as_pair(more), exact_sum(a, b), less))
    return [*results, of_less - rise if log_scale is None else of_less - rise + log_scale]


def _refined(logarithm: Pair, rest: Pair, power: Float) -> Pair:
    """Return the logarithm of `1 - rest`, with the digits that a large power of that needs."""
    return rarely((power > LARGE) & is_small(rest.high), lambda: small_log1p(-rest.high), logarithm)


def _fraction(a: Float, b: Float, x: Float, shortfall: Float) -> Float:
    """Return the leading factor over `a / (a + 1)` times the tail below x, given `shortfall` = a - (a + b) x.

    This is the even part of the usual fraction, in DiDonato and Morris's arrangement. All of the cancellation
    near the mean is in the shortfall, which the caller forms from pairs.
    """

    total, first, width = a + b, shortfall + 1.0, 2.0 - x
    unit = a.power_of_two(-a.split()[1].at_least(0))

    def scaled(factor: Float) -> Float:
        """The terms grow as a**3."""
        return factor * unit if a.overflows else factor

    def terms(step: Int) -> tuple[Float, Float, Float]:
        k = x.from_integer(step)
        m = k + 1.0
        odd = k + m
        below, above = a + odd, a + (odd + 2.0)
        common, middle, lower = m * scaled(above), (b - m) * x, scaled(below)
        numerator = scaled(select(step == 0, 1.0, a + k)) * ((total + k) * x) * middle * common
        denominator = lower * (lower * (a + m)).mul_add(m.mul_add(width, first), common * (below + middle))
        return numerator, denominator, lower * lower * above

    return continued_fraction(first, a + 1.0, terms)


class _Method(NamedTuple):
    """How the tail below a point is found. The pivot is 1 less a power of two near 1 / p, and at least 1/2."""

    swapped: Bool  # whether it is 1 less the tail above
    pivoted: Bool
    places: Int  # of that power of two
    at: Pair  # the point or the pivot
    rest: Pair  # 1 less that
    low: Float  # where the stretch starts

    @staticmethod
    def of(p: Float, q: Float, z: Pair, beyond: Pair) -> "_Method":
        one, places = p.constant(1.0), p.split(math.sqrt(0.5))[1].at_least(1).at_most(p.precision.bias - 1)
        margin, above = p.power_of_two(-places), beyond.high
        # A parameter under 1 counts as 1 in the mean, which keeps x away from the end where the fraction is slow.
        swapped = (z.high * q > above * select(p < 1.0, one, p)) & (q >= 1.0)
        pivoted = (above < margin) & (q < 1.0)
        at, rest = select(pivoted, ordered_sum(one, -margin), z), select(pivoted, as_pair(margin), beyond)
        return _Method(swapped, pivoted, places, at, rest, select(pivoted, above * p.power_of_two(places), one))

    def fraction(self, p: Float, q: Float) -> tuple[Float, Float]:
        """Return the continued fraction, and its first parameter."""
        swapped, at, rest = self.swapped, self.at, self.rest
        first, shortfall = select(swapped, q, p), (rest * p - at * q).value().negated_if(swapped)
        return _fraction(first, select(swapped, p, q), select(swapped, rest.high, at.high), shortfall), first


def _below(a: Float, b: Float, z: Pair, beyond: Pair) -> Float:
    """The tail below z, given 1 - z too."""
    p, q, z, beyond, _ = _rescaled(a, b, z, beyond)
    swapped, pivoted, _, at, rest, low = method = _Method.of(p, q, z, beyond)
    log_at, log_rest, log_low, log_beta = with_log_beta(p, q, [at, rest, as_pair(low)])
    mantissa, n = exp_pair_parts(_refined(log_at, rest, p) * p + _refined(log_rest, at, q) * q - log_beta)
    fraction, first = method.fraction(p, q)

    step = select(pivoted, rest.high, 0.0)
    integral, at_one = stretch(q, low, log_low.high, p * step, step)
    power = select(pivoted, at_one * at.high, 1.0)  # at**p, which the leading factor has and the stretch has not
    factor = (integral * first).mul_add(fraction, power * (first + 1.0))
    tail = probability(mantissa.value() * factor, n, fraction * power, first)
    return select(swapped, 1.0 - tail, tail)


def tail_over_density(p: Float, q: Float, z: Pair, beyond: Pair, log_z: Float, log_beyond: Pair) -> tuple[Float, Bool]:
    """Return a tail over z (1 - z) times the density, and whether it is the upper one. 1 less it does not cancel."""
    method = _Method.of(p, q, z, beyond)
    fraction, first = method.fraction(p, q)
    share = Variable((first + 1.0) / (fraction * first))
    with when(method.pivoted):
        margin, log_low = method.rest.high, (log_beyond + log_beyond.constant(LN2) * p.from_integer(method.places)).high
        integral, at_one = stretch(q, method.low, log_low, p * margin, margin)
        share.value = share.value.mul_add(at_one * method.at.high, integral) * exp(-p.mul_add(log_z, q * log_low))
    return share.value, method.swapped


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
    p, q, at, rest, shift = _rescaled(p, q, as_pair(z), ordered_sum(x.constant(1.0), -z))
    log_at, log_rest, log_beta = with_log_beta(p, q, [at, rest])
    log_at, log_rest = _refined(log_at, rest, p), _refined(log_rest, at, q)
    mantissa, n = exp_pair_parts((log_at * p - log_at) + (log_rest * q - log_rest) - log_beta)
    own, other = select(x.is_zero(), a, b), select(x.is_zero(), b, a)
    at_end = select(own < 1.0, math.inf, select(own == 1.0, other, 0.0))
    edge = select(_limit(a, b, x).is_nan(), math.nan, select(x.is_zero() | (x == 1.0), at_end, 0.0))
    result = select(ordinary, mantissa.value().ldexp(n + shift), edge)
    return _unless_large(a, b, x, lambda *ends: of_beta(a, b, *ends).density(), result)
