"""The complex sigmoid, silu and logaddexp. Only exponentials of size 1 or less are formed, so nothing overflows."""

import math

from tiops._math.complex import polar
from tiops._math.elementary.circular import cis
from tiops._math.elementary.exp import exp_pair_parts, exp_parts, expm1, widest_exponent
from tiops._math.elementary.inverse_trigonometric import atan2
from tiops._scalar.complexes import Complex
from tiops._scalar.constants import LN2
from tiops._scalar.pairs import exact_sum
from tiops._scalar.values import Int, select


def _sigmoid_parts(z: Complex) -> tuple[Complex, Int]:
    """Return `m` and `n` with sigmoid(z) = m * 2**n. Near a pole, 1 + exp(a) cos(b) is summed from positive terms."""
    negative, a = z.real.sign_bit(), -abs(z.real).within(float(widest_exponent(z.real) * LN2))
    turn = cis(z.imag.negated_if(~negative))
    (mantissa, n), cosine, sine = exp_parts(a), turn.real, turn.imag
    size = mantissa.ldexp(n)
    near_pole = expm1(a).mul_add(cosine, (sine * sine).rough_divide(abs(cosine) + 1.0))
    below = Complex(select(cosine < 0.0, near_pole, size.mul_add(cosine, 1.0)), size * sine)
    quotient = select(negative, Complex(mantissa * cosine, mantissa * sine), 1.0) / below
    return select(z.is_nan(), complex(math.nan, math.nan), quotient), select(negative, n, 0)


def sigmoid(z: Complex) -> Complex:
    """Within 8 ULP of the modulus."""
    mantissa, n = _sigmoid_parts(z)
    return select(z.real.is_infinite(), select(z.real.sign_bit(), 0.0, z.constant(1.0)), mantissa.scaled(n))


def silu(z: Complex) -> Complex:
    """Within 8 ULP of the modulus."""
    (mantissa, n), (near_one, exponent) = _sigmoid_parts(z), z.normalised()
    value = (mantissa * near_one).scaled(n + exponent)
    return select(z.real.is_infinite(), select(z.real.sign_bit(), 0.0, z), value)


def logaddexp(x: Complex, y: Complex) -> Complex:
    """The principal logarithm. The two phases are never subtracted, so they may have any size."""
    swap = y.real > x.real
    larger, smaller = select(swap, y, x), select(swap, x, y)
    mantissa, n = exp_pair_parts(exact_sum(smaller.real, -larger.real))
    size = select(smaller.real == larger.real, 1.0, mantissa.value().scaled(n))
    leading, turn = cis(larger.imag), cis(smaller.imag)
    other = Complex(size * turn.real, size * turn.imag)
    total, excess = leading + other, polar.log1p(other * leading.conjugate()).real
    value = Complex(select(larger.real.is_infinite(), larger.real, larger.real + excess), atan2(total.imag, total.real))
    return select(x.is_nan() | y.is_nan(), complex(math.nan, math.nan), value)
