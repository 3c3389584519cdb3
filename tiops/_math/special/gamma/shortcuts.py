"""The quantiles at ordinary arguments, without a loop, so that the CPU vectorises them. Elsewhere each gives NaN.

A tail is found once, at a guess, from a continued fraction of fixed length. The density's power series about the guess
then gives the rest of the way. Each step estimates its own error, and `quantiles` takes the elements that fail.
"""

import math
from collections.abc import Sequence

from tiops._math.elementary.exp import exp_pair_parts
from tiops._math.elementary.log import log_pair
from tiops._math.special.erfinv import ndtri
from tiops._math.special.gamma.logarithms import logarithms
from tiops._math.special.gamma.quantiles import t_guess
from tiops._scalar.floats import Float
from tiops._scalar.pairs import Pair, as_pair, exact_sum, ordered_sum
from tiops._scalar.precision import DOUBLE, SINGLE
from tiops._scalar.values import Bool, select

_STEPS = {SINGLE: 24, DOUBLE: 52}
_TERMS = {SINGLE: 10, DOUBLE: 20}
_TURNS = {SINGLE: 2, DOUBLE: 3}
_MOST_GAIN = 5.0  # by which the way from a tail to its point may magnify a rounding


def _is_ordinary(mass: Float, *parameters: Float) -> Bool:
    ordinary = (mass > 2.0**-60) & (mass < 1.0)
    for parameter in parameters:
        ordinary &= (parameter >= 0.125) & (parameter <= 2000.0)
    return ordinary


def _fraction(first: Float, rise: Float, odd: Sequence[Float], even: Sequence[Float]) -> tuple[Float, Bool]:
    """Return 1 / (b0 + a1 / (b1 + a2 / ...)), and whether it has settled. It runs backward, without a division.

    `bj` is `first + rise * j`. The `aj` are quadratics in j // 2, and the even ones have no constant.
    """
    steps = _STEPS[first.precision]
    unit = first.power_of_two(-rise.mul_add(steps / 3, first).split()[1])  # keeps the terms near 1
    first, rise = first * unit, rise * unit
    odd, even = ([c * unit * unit for c in coefficients] for coefficients in (odd, even))

    def numerator(j: int) -> Float:
        m = j // 2
        return odd[2].mul_add(m, odd[1]).mul_add(m, odd[0]) if j % 2 else even[1].mul_add(m, even[0]) * m

    top, bottom = rise.mul_add(steps, first), first.constant(1.0)
    doubt = numerator(steps + 1) * 2.0 / top  # what is cut off, and then its effect
    for j in range(steps, 0, -1):
        a = numerator(j)
        top, bottom, doubt = rise.mul_add(j - 1, first).mul_add(top, a * bottom), top, doubt * a
    return bottom * unit / top, (abs(doubt / top) < bottom * 2.0**-first.precision.digits) & top.is_finite()


def _stretch(area: Float, slope: Float, pull: Float, r: Float) -> tuple[Float, Bool]:
    """Return the t up to which f has some area, and whether it is sure.

    f(0) = 1, and (1 + t) (1 - r t) f'(t) = (slope - pull t) f(t).
    """
    precision, rest = area.precision, r - 1.0
    c = [area.constant(1.0), slope]
    for k in range(1, _TERMS[precision]):
        c.append(rest.mul_add(k, slope).mul_add(c[k], r.mul_add(k - 1, -pull) * c[k - 1]) * (1 / (k + 1)))
    shares = [term * (1 / (k + 1)) for k, term in enumerate(c)]
    t = area / (slope * area).mul_add(0.5, 1.0)
    for _ in range(_TURNS[precision]):
        mean, height = shares[-1], c[-1]
        for share, term in zip(shares[-2::-1], c[-2::-1], strict=True):
            mean, height = mean.mul_add(t, share), height.mul_add(t, term)
        miss = mean.mul_add(-t, area)
        step = miss / (slope * miss).mul_add(0.5, height)
        t = t + step
    left_out = abs(c[-1] * t) + abs(c[-2])
    for _ in range(_TERMS[precision] // 2):
        left_out = left_out * (t * t)
    return t, (step * step).mul_add(abs(slope) + 1.0, left_out * 0.125) < 2.0**-precision.digits


def _area(mass: Float, log_density: Pair, share: Float, lower: Bool) -> Float:
    """Return what the lower tail lacks, over the density, given the mass that the computed tail should have."""
    inverse, n = exp_pair_parts(-log_density)
    return inverse.value().scaled(n).mul_add(mass, -share).negated_if(~lower)


def _is_stable(share: Float, first: Float) -> Bool:
    """The fraction's first step cancels, by its parameter times the share."""
    return (share > 0.0) & (share < _MOST_GAIN) & ((first - 1.0) * share * share < _MOST_GAIN)


def _gamma_quantile(a: Float, given: Float, *, of_upper: bool) -> Float:
    ninth, zero, score = 1 / 9 / a, a.constant(0.0), ndtri(given)
    base = (-score if of_upper else score).mul_add(ninth.sqrt(), 1.0 - ninth)
    x = a * base * base * base  # Wilson and Hilferty's
    [log_gamma] = logarithms([], [as_pair(a)], vectorised=True)

    lower = x < a + 1.0  # the fraction is the incomplete beta function's limit, or else Legendre's
    odd = select(lower, -a * x, a - 1.0), select(lower, -x, a.mul_add(2.0, -4.0)), select(lower, zero, -4.0)
    even = select(lower, x, a + a), odd[2]
    share, settled = _fraction(select(lower, a, (x - a) + 1.0), select(lower, zero + 1.0, 2.0), odd, even)
    mass = select(~lower if of_upper else lower, given, 1.0 - given)
    t, sure = _stretch(_area(mass, log_pair(x) * a - x - log_gamma, share, lower), (a - x) - 1.0, x, zero)
    return select(_is_ordinary(given, a) & (x > 0.0) & settled & sure & _is_stable(share, a), x.plus_share(t), math.nan)


def gammaincinv(a: Float, mass: Float) -> Float:
    return _gamma_quantile(a, mass, of_upper=False)


def gammainccinv(a: Float, mass: Float) -> Float:
    return _gamma_quantile(a, mass, of_upper=True)


def _beta_quantile(a: Float, b: Float, given: Float, odds: Float) -> tuple[Float, Bool]:
    """Return x, or 1 - x where the guessed odds are over 1, and whether it was the latter."""
    flipped, one = odds > 1.0, a.constant(1.0)
    p, q, x = select(flipped, b, a), select(flipped, a, b), select(flipped, one, odds) / (odds + 1.0)
    y, total = ordered_sum(one, -x), exact_sum(a, b)
    r = x / y.high
    of_a, of_b, of_total = logarithms([], [as_pair(a), as_pair(b), total], vectorised=True)
    log_density = log_pair(x) * p + (log_pair(y.high) + y.low.mul_add(r, y.low)) * q + (of_total - of_a - of_b)

    lower = x * (total.high + 2.0) < p + 1.0
    first, second, z = select(lower, p, q), select(lower, q, p), select(lower, x, y.high)
    odd = -z * first * total.high, -z * (first + total.high), -z
    share, settled = _fraction(first, one, odd, (z * second, -z))
    area = _area(select(lower ^ flipped, given, 1.0 - given), log_density, share, lower) * y.high
    t, sure = _stretch(area, (1.0 - q).mul_add(r, p - 1.0), (total.high - 2.0) * r, r)
    sure &= _is_ordinary(given, a, b) & (odds > 0.0) & (x > 2.0**-100) & settled & _is_stable(share, first)
    return select(sure, x.plus_share(t), math.nan), flipped


def betaincinv(a: Float, b: Float, given: Float) -> Float:
    """The guess is Paulson's, in which the cube roots of two gamma variates are normal."""
    i, j, score = 1 / 9 / a, 1 / 9 / b, ndtri(given)
    u, v = 1.0 - i, 1.0 - j
    divisor = v * v - score * score * j
    root = score.mul_add(i.mul_add(divisor, j * u * u).sqrt(), u * v) / divisor
    x, flipped = _beta_quantile(a, b, given, a / b * root * root * root)
    return select((a == b) & (given == 0.5), math.nan, select(flipped, 1.0 - x, x))


def stdtrit(df: Float, given: Float) -> Float:
    tail = select(given < 0.5, given, 1.0 - given)
    x, flipped = _beta_quantile(df * 0.5, df.constant(0.5), tail + tail, 1.0 / t_guess(df, tail))
    return (df * select(flipped, x, 1.0 - x) / select(flipped, 1.0 - x, x)).sqrt().negated_if(given < 0.5)
