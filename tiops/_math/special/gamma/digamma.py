"""The first and second derivatives of log gamma, and differences of the first."""

import math
from fractions import Fraction
from functools import cache

from tiops._math.coefficients import gamma as fitted
from tiops._math.elementary.log import log1p, log_pair
from tiops._math.special.gamma.gamma import is_whole, sine_over_pi
from tiops._scalar.control import fold, rarely
from tiops._scalar.floats import Float
from tiops._scalar.pairs import as_pair
from tiops._scalar.precision import DOUBLE, SINGLE
from tiops._scalar.values import Int, select

_ROOT = Fraction("1.46163214496836234126265954232572132846819620400645")
_TAIL_FROM = 6
_TRIGAMMA_STEPS = 4
_RISE_FROM = {SINGLE: 4, DOUBLE: 10}
_RISE_TERMS = {SINGLE: 5, DOUBLE: 8}


@cache
def bernoulli(n: int) -> Fraction:
    return Fraction(int(n == 0)) - sum((math.comb(n + 1, k) * bernoulli(k) for k in range(n)), Fraction()) / (n + 1)


def _digamma_near_root(t: Float) -> Float:
    """Return digamma(1 + t) for t in [0, 1], with a small relative error even at its zero."""
    root = as_pair(t).constant(_ROOT - 1)
    return ((t - root.high) - root.low) * (t - 0.5).polynomial(fitted.DIGAMMA_NEAR_ROOT[t.precision])


def digamma(x: Float) -> Float:
    """Within 8 ULP; for a negative x, 8 ULP of 1 where the result is smaller than that.

    Under 6, digamma(x + 1) = digamma(x) + 1 / x moves x into [1, 2); from there on, the asymptotic series serves.
    For a negative x it is digamma(1 - x) - pi cot(pi x). Those cancel at every zero, so they are added as pairs.
    """
    size, one = abs(x), x.constant(1.0)
    tiny = size < 2.0 ** -(x.precision.digits + 4)
    reflected, large = x.sign_bit() & ~tiny, size >= _TAIL_FROM

    small = size.within(_TAIL_FROM)
    whole = small.truncated_to("i32")
    t, n = small - x.from_integer(whole), whole + reflected.to("i32")
    top, bottom = x.constant(0.0), one  # the sum of 1 / (t + k) for k under n, as one fraction
    for k in range(1, _TAIL_FROM):
        factor = select(n > k, t, 1.0 - k) + k
        top, bottom = top.mul_add(factor, bottom * select(n > k, one, 0.0)), bottom * factor
    steps = select(n == 0, -1.0, top) / select(n == 0, x, bottom)

    inverse = one.rough_divide(select(large, size.within(2.0**60), 1.0))
    square = inverse * inverse
    tail = square.mul_add(
        square.polynomial(fitted.DIGAMMA_TAIL[x.precision]), inverse * select(reflected, x.constant(0.5), -0.5)
    )
    positive = select(large, log_pair(size), as_pair(steps)) + select(large, tail, _digamma_near_root(t))

    r = size - size.rounded()
    cotangent = as_pair(one) / as_pair(r) + r * (r * r).polynomial(fitted.COTANGENT[x.precision])
    result = (positive + select(reflected, cotangent, 0.0)).value()
    undefined = x.is_nan() | (reflected & (r.is_zero() | x.is_infinite()))
    return select(undefined, math.nan, select(tiny, steps, select(x.is_infinite(), x, result)))


def trigamma(x: Float) -> Float:
    """Within 8 ULP: four terms of the sum of 1 / (x + k)**2, and the asymptotic series for the rest.

    For a negative x it is (pi / sin(pi x))**2 - trigamma(1 - x), and the second term is under a sixth of the first.
    """
    size, reflected = abs(x), x.sign_bit()
    y = select(reflected, size + 1.0, x)
    inverse = 1.0 / (y + _TRIGAMMA_STEPS)
    square = inverse * inverse
    total = square.mul_add(inverse.mul_add(square.polynomial(fitted.TRIGAMMA_TAIL[x.precision]), 0.5), inverse)
    for k in reversed(range(_TRIGAMMA_STEPS)):
        term = 1.0 / (y + k)
        total = term.mul_add(term, total)
    cosecant = 1.0 / sine_over_pi(select(x.is_finite(), size - size.rounded(), 0.0))
    return select(reflected, cosecant.mul_add(cosecant, -total), total)


def rise_parts(z: Float, m: Float) -> tuple[Float, Float]:
    """Return `w` and the positive `rest` with digamma(z + m) - digamma(z) = log(1 + m / w) + rest, for z > 0, m >= 0.

    The recurrence and the asymptotic series are both subtracted term by term, so nothing cancels. m may be infinite.
    """
    steps, inverse = _RISE_FROM[z.precision], 1.0 / m
    w = select(z < steps, z + steps, z)

    def gap(y: Float) -> Float:
        return 1.0 / (y * y.mul_add(inverse, 1.0))  # 1 / y - 1 / (y + m)

    def add_step(k: Int, total: Float) -> list[Float]:
        return [total + select(z < steps, gap(z + z.from_integer(steps - 1 - k)), 0.0)]

    i, j = 1.0 / w, 1.0 / (w + m)
    series, quotient = z.constant(0.0), z.constant(0.0)  # a polynomial at i**2, and its divided difference to j**2
    for k in range(_RISE_TERMS[z.precision], 0, -1):
        series = series.mul_add(i * i, bernoulli(2 * k) / (2 * k))
        quotient = quotient.mul_add(j * j, series)
    return w, fold(steps, add_step, gap(w) * (i + j).mul_add(quotient, 0.5))[0]


def digamma_rise(z: Float, m: Float) -> Float:
    """digamma(z + m) - digamma(z). It keeps its digits if both are positive, or both negative and m is whole."""
    mirrored = (z <= 0.0) & (z + m <= 0.0) & is_whole(m)
    start, steps = select(mirrored, 1.0 - z, z), m.negated_if(mirrored)
    low = select(steps.sign_bit(), start + steps, start)
    w, rest = rise_parts(low, abs(m))
    rise = (log1p(abs(m) / w) + rest).with_sign_of(steps)

    def subtract(k: Int, last: Float) -> list[Float]:
        return [digamma(select(k == 0, z, z + m)) - last]

    return rarely(~(low > 0.0), lambda: fold(2, subtract, z.constant(0.0))[0], rise)
