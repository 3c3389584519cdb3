"""Lambert's W on any branch: a first guess, and Fritsch's iteration, which is of the fourth order.

The lower half plane mirrors the upper one, on the opposite branch. Near the branch point at -1/e the iteration would
lose digits, and a series in p = sqrt(2 (e z + 1)) takes its place.
"""

import math
from fractions import Fraction
from functools import cache

from tiops._math.elementary.exp import is_tiny
from tiops._math.elementary.inverse_trigonometric import atan2
from tiops._math.elementary.log import log
from tiops._math.elementary.roots import complex_sqrt
from tiops._scalar.complexes import Complex
from tiops._scalar.constants import LN2, PI
from tiops._scalar.control import fold
from tiops._scalar.floats import Float
from tiops._scalar.pairs import as_pair
from tiops._scalar.precision import DOUBLE, SINGLE
from tiops._scalar.values import select

_INVERSE_E = Fraction("0.36787944117144232159552377016146086744581113103177")
_TERMS = {SINGLE: 15, DOUBLE: 33}  # for |p| < 1/2
_STEPS = {SINGLE: 2, DOUBLE: 3}  # the worst guess is half off, and then 1e-2 and 1e-9


@cache
def _series(terms: int) -> list[Fraction]:
    """Return W's coefficients in p, by the recurrence of Corless and others (1996)."""
    mu, alpha = [Fraction(-1), Fraction(1)], [Fraction(2), Fraction(-1)]
    for k in range(2, terms):
        alpha.append(sum((mu[j] * mu[k + 1 - j] for j in range(2, k)), Fraction(0)))
        mu.append(Fraction(k - 1, k + 1) * (mu[k - 2] / 2 + alpha[k - 2] / 4) - alpha[k] / 2 - mu[k - 1] / (k + 1))
    return mu


def _norm(z: Complex) -> Float:
    return z.real.mul_add(z.real, z.imag * z.imag)


def _times(z: Complex, factor: Float | Fraction | float) -> Complex:
    return Complex(z.real * factor, z.imag * factor)


def _plus(z: Complex, term: Float | Fraction | float) -> Complex:
    return Complex(z.real + term, z.imag)


# These two are for numbers of a moderate size, and take a fraction of the steps of those for any.


def _over(a: Complex, b: Complex) -> Complex:
    return _times(a * b.conjugate(), a.real.constant(1.0).rough_divide(_norm(b).within(2.0**120)))


def _log(z: Complex) -> Complex:
    return Complex(log(_norm(z)) * 0.5, atan2(z.imag, z.real))


def _polynomial(p: Complex, coefficients: list[Fraction]) -> Complex:
    """Divide by the real quadratic that has the root p, as Goertzel did, in half the steps of Horner's rule."""
    trace, norm = p.real + p.real, -_norm(p)
    a, b = p.real.constant(coefficients[-1]), p.real.constant(coefficients[-2])
    for coefficient in reversed(coefficients[:-2]):
        a, b = trace.mul_add(a, b), norm.mul_add(a, coefficient)
    return _plus(_times(p, a), b)


def _refined(w: Complex, z: Complex, log_scale: Float) -> Complex:
    """Take a step toward w = log(z / w) + log_scale. Whole turns are taken off the residual, so w keeps its branch."""
    # Near the branch point the residual's error grows, so z / w is not formed: the root halves that of this quotient.
    turn, size = z * w.conjugate(), log(_norm(z) / _norm(w)) * 0.5
    r = Complex(size + log_scale, atan2(turn.imag, turn.real)) - w
    r = Complex(r.real, (r.imag * (1 / (2 * PI))).rounded().mul_add(-2 * PI, r.imag))
    u = _plus(w, 1.0)
    newton = _over(r, u)
    q = u + _times(r, Fraction(2, 3))
    return w + w * newton * _over(q - _times(newton, 0.5), q - newton)


def lambertw(k: Float, z: Complex) -> Complex:
    """Within 8 ULP of the modulus."""
    precision, branch_point = k.precision, as_pair(k).constant(_INVERSE_E)
    beyond = (z.real + branch_point.high) + branch_point.low
    is_real = z.imag.is_zero() & ~beyond.sign_bit() & (k.is_zero() | ((k == -1.0) & z.real.sign_bit()))
    mirrored = z.imag.sign_bit() & ~(is_real & (k == -1.0))
    z, k = Complex(z.real, abs(z.imag)), k.negated_if(mirrored)
    principal, larger = k.is_zero(), z.larger()

    p = complex_sqrt(_times(Complex(beyond, z.imag), 2 / _INVERSE_E))
    touches = (principal | (k == -1.0)) & (larger < 1.0)
    series = _polynomial(select(principal, p, -p), _series(_TERMS[precision]))
    # exp(1 + W) is 1 + p + p**2 / 6 - p**3 / 72 + ..., and W is z over exp(W).
    rational = _over(_times(z, 1 / _INVERSE_E), _plus(p + _over(p * p, _plus(_times(p, 0.5), 6.0)), 1.0))
    # Any scale serves for a z of moderate size, and that of 1 keeps the digits of a small w.
    near_one, exponent = z.normalised()
    is_small = principal & (larger < 12.0)
    scaled, log_scale = select(is_small, z, near_one), select(is_small, 0.0, k.from_integer(exponent) * LN2)
    first = _log(near_one) + Complex(log_scale, k * (2 * PI))
    bounded = Complex(first.real, first.imag.within(2.0**58))
    second = _log(bounded)
    asymptotic = first - (second - _over(second, bounded))
    is_far = abs(k) > 2.0**20  # where that guess is as good as the format
    guess = select(is_small, rational, select(touches & (_norm(p) < 1.0), series, asymptotic))

    (w,) = fold(_STEPS[precision], lambda _, w: [_refined(w, scaled, log_scale)], guess)
    w = select(touches & (_norm(p) < 0.25), series, select(is_far, asymptotic, w))
    w = select(principal & is_tiny(larger), z, Complex(w.real, select(is_real, 0.0, w.imag)))
    at_infinity = Complex(k.constant(math.inf), k.mul_add(2 * PI, atan2(z.imag, z.real)))
    w = select(z.is_infinite(), at_infinity, select(z.is_zero() & ~principal, -math.inf, w))
    return select(z.is_nan() | k.is_nan(), complex(math.nan, math.nan), Complex(w.real, w.imag.negated_if(mirrored)))
