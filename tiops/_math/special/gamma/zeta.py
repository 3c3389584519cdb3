"""The zeta functions and polygamma: a few terms of the sum, and Euler and Maclaurin's series for the rest.

After n terms, that series can reach a relative error of exp(-2 pi n), whatever the arguments are.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import cache

from tiops._math.coefficients import log as fitted
from tiops._math.elementary.exp import exp, exp_pair_parts, exp_parts
from tiops._math.elementary.log import log, log1p, log_pair
from tiops._math.special.gamma.digamma import bernoulli, digamma
from tiops._math.special.gamma.gamma import is_odd, is_whole, log_gamma_or_log, sine_over_pi
from tiops._scalar.constants import LN2
from tiops._scalar.control import Variable, fold, rarely, repeat
from tiops._scalar.double.unpacked import UnpackedFloat
from tiops._scalar.floats import Float, overloadable
from tiops._scalar.pairs import Pair, as_pair
from tiops._scalar.precision import DOUBLE, SINGLE
from tiops._scalar.values import Int, select

_LOG_TWO_PI = Fraction("1.83787706640934548356065947281123527972279494727557")
_TERMS = {SINGLE: 3, DOUBLE: 6}
_CORRECTIONS = {SINGLE: 8, DOUBLE: 17}
_RIEMANN_TERMS = {SINGLE: 3, DOUBLE: 8}  # those at composite numbers are products
_RIEMANN_CORRECTIONS = {SINGLE: 4, DOUBLE: 10}
_STEEPEST = 8.0  # from this s / w on, the series diverges, and the term that it multiplies is negligible


@cache
def _coefficient(j: int) -> Fraction:
    return bernoulli(2 * j) / math.factorial(2 * j)


def _corrections(s: Float, inverse: Float, count: int) -> Float:
    """Return zeta(s, w) w**s - w / (s - 1), given 1 / w."""
    ratio, series = (s * inverse).within(_STEEPEST), s.constant(_coefficient(count))
    for j in range(count - 1, 0, -1):
        factor = inverse.mul_add(2 * j - 1, ratio) * inverse.mul_add(2 * j, ratio)
        series = series.mul_add(factor, _coefficient(j))
    return series.mul_add(ratio, 0.5)


@overloadable
def _falling_power(y: Float, s: Float) -> Float:
    """Return (1 + y)**-s for y >= 0, within a few ULP of 1. It has none of the special cases of `exp` and `log1p`."""
    y = y.within(2.0 ** (y.precision.bias - 1))
    mantissa, e = (y + 1.0).split(math.sqrt(0.5))
    f = select(y < 0.4, y, mantissa - 1.0)
    t = f.rough_divide(f + 2.0)
    logarithm = y.from_integer(e).mul_add(LN2, t * (t * t).polynomial((2.0, *fitted.LOG[y.precision])))
    power, n = exp_parts(-(s * logarithm).within(0.69 * (y.precision.bias - 2)))
    return power * y.power_of_two(n)


@_falling_power.on(UnpackedFloat)
def _(y: Float, s: Float) -> Float:
    return exp(-s * log1p(y))


def _hurwitz(s: Float, q: Float, log_scale: Pair | None = None) -> Float:
    """Return zeta(s, q) exp(log_scale), for s > 1 and a finite q that is no pole. If q < 0, s must be whole.

    Each term is taken as a share of the largest, whose base is `nearest` to 0. Only that power needs a pair.
    """
    terms, negative, s = _TERMS[s.precision], q.sign_bit(), s.within(2.0**100)
    r = select(negative, q - q.rounded(), q)
    r = select(abs(q) < 0.5, q, r)  # a GPU would flush it
    nearest, size = abs(r), select(q > 1.0, q, 1.0)
    # The bases are `nearest + offset + k` on each side of 0. The negative side has `count` of them.
    across = nearest.mul_add(-2.0, 1.0)
    right, left = select(r.sign_bit(), across, 0.0), select(r.sign_bit(), 0.0, across)
    count, flips = (r - q) + select(r.sign_bit(), s.constant(1.0), 0.0), negative & is_odd(s)
    inverse, unit = 1.0 / nearest.within(2.0**126 if s.precision is SINGLE else math.inf), 1.0 / size

    def share(offset: Float) -> Float:
        return select(offset.is_zero(), 1.0, _falling_power(offset * inverse, s))

    def rest(offset: Float) -> Float:
        w = nearest + offset
        corrections = _corrections(s, 1.0 / w, _CORRECTIONS[s.precision])
        return share(offset) * corrections.mul_add(unit, w / size / (s - 1.0))

    # The two sides are added in step, since for an odd s they can cancel exactly.
    def add_term(step: Int, total: Float) -> list[Float]:
        k, zero = s.from_integer(terms - 1 - step), s.constant(0.0)
        mirrored = rarely(negative & (k < count), lambda: share(left + k).negated_if(flips), zero)
        return [(share(right + k) + mirrored).mul_add(unit, total)]

    def add_left(k: Int, total: Float) -> list[Float]:
        return [total + rest(left + select(k == 0, terms, count)).negated_if(flips ^ (k != 0))]

    tail = rest(right + terms)
    tail = rarely(negative & (count > terms), lambda: fold(2, add_left, tail)[0], tail)
    [total] = fold(terms, add_term, tail)

    log_nearest = log_pair(nearest)
    logarithm = select(q > 1.0, log_nearest, 0.0) - log_nearest * s
    mantissa, n = exp_pair_parts(logarithm if log_scale is None else logarithm + log_scale)
    product: Float = mantissa.value() * total
    return product.ldexp(n)


def hurwitz(s: Float, q: Float) -> Float:
    """Within 32 ULP; for a negative q, 32 ULP of the largest term."""
    value = select(q.is_infinite(), 0.0, _hurwitz(s, q))
    value = select((q < 0.0) & ~is_whole(s), math.nan, value)
    return select((s >= 1.0) & ~q.is_nan(), select((s == 1.0) | ((q <= 0.0) & is_whole(q)), math.inf, value), math.nan)


def polygamma(n: Float, x: Float) -> Float:
    """(-1)**(n + 1) n! zeta(n + 1, x), with the bound of `hurwitz`, and `digamma` for n = 0."""
    s = n + 1.0
    size = _hurwitz(s, x, log_gamma_or_log(as_pair(s.within(2.0**100)), n.is_nan().constant(False)))
    size = select((x <= 0.0) & is_whole(x), math.inf, select(x.is_infinite(), 0.0, size))
    value = rarely(n.is_zero(), lambda: digamma(x), size.negated_if(~is_odd(n)))
    return select((n >= 0.0) & n.is_finite() & is_whole(n) & ~x.is_nan(), value, math.nan)


def riemann(s: Float) -> Float:
    """Within 16 ULP. Under 1/2, zeta(s) = (2 pi)**s sin(pi s / 2) / pi * gamma(-s) * -s zeta(1 - s)."""
    precision, reflected = s.precision, s < 0.5
    excess = select(reflected, -s, s - 1.0).within(60.0)  # of the sum's argument over 1
    x, w = excess + 1.0, _RIEMANN_TERMS[precision] + 1
    powers: dict[int, Float] = {}
    for k in range(2, w + 1):
        factor = next(p for p in range(2, k + 1) if k % p == 0)
        if factor == k:
            mantissa, n = exp_parts(x * -math.log(k))
        powers[k] = mantissa * s.power_of_two(n) if factor == k else powers[factor] * powers[k // factor]
    total = powers[w] * _corrections(x, s.constant(Fraction(1, w)), _RIEMANN_CORRECTIONS[precision])
    for k in range(w - 1, 1, -1):
        total = total + powers[k]
    value = (total + powers[w] * w / excess) + 1.0

    def by_reflection() -> Float:
        t = s.within(4096.0)
        logarithm = log_gamma_or_log(as_pair(-t), reflected.constant(False)) + as_pair(t).constant(_LOG_TWO_PI) * t
        mantissa, n = exp_pair_parts(logarithm)
        whole = (s * 0.5).rounded()
        sine = sine_over_pi(s * 0.5 - whole).negated_if(is_odd(whole))
        result = select(sine.is_zero(), 0.0, (mantissa.value() * sine * (value * abs(t))).scaled(n))
        return select(abs(s) < 2.0 ** -(precision.digits + 2), -0.5, select(s.is_infinite(), math.nan, result))

    return select(s.is_nan(), s, rarely(reflected, by_reflection, value))


def _times_line(jet: Sequence[Float], value: Float, slope: Float) -> list[Float]:
    """Multiply a truncated power series by `value + slope * t`."""
    return [jet[0] * value, *(jet[i].mul_add(value, jet[i - 1] * slope) for i in range(1, len(jet)))]


def derivative(order: int, s: Float, q: Float) -> Float:
    """The derivative of zeta(s, q) in s, for s > -1 and q > 0. It carries the series as a power series in s."""
    terms, count = _TERMS[s.precision] + 2, _RIEMANN_CORRECTIONS[s.precision] + 2
    w, s = q + terms, select(s > 2.0**100, 2.0**100, s)
    inverse, log_w = 1.0 / w, -log(w)
    ratio = select(s > w * _STEEPEST, _STEEPEST, s * inverse)
    jet = [s.constant(0.0)] * (order + 1)
    for j in range(count, 0, -1):
        jet[0] = jet[0] + _coefficient(j)
        for k in (2 * j - 2, 2 * j - 3)[: 1 + (j > 1)]:
            jet = _times_line(jet, inverse.mul_add(k, ratio), inverse)
    jet[0] = jet[0] + 0.5
    pole, rest = 1.0 / (s - 1.0), s.constant(0.0)
    for i, coefficient in enumerate(jet):  # Horner's rule, for the product with w**-s
        rest = rest.mul_add(log_w * (1 / (order + 1 - i)), coefficient.mul_add(inverse, pole))
        pole = pole / (1.0 - s)
    total = Variable(rest * math.factorial(order) * exp(log_w * (s - 1.0)))
    with repeat(terms) as term:
        logarithm = -log(q + s.from_integer(terms - 1 - term))
        total.value = total.value + math.prod([logarithm] * order, start=exp(logarithm * s))
    return select(q.is_infinite() & (s > 1.0), 0.0, total.value)
