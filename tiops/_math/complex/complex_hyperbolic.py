"""Complex hyperbolic functions of z = a + ib, and the circular ones, which are the same turned by a right angle.

Each is computed for |a| and |b| and then given its signs, so the symmetries hold to the bit.
"""

import math

from tiops._math.complex.complex_exp import scaled_product
from tiops._math.elementary.circular import cis
from tiops._math.elementary.exp import expm1, is_tiny
from tiops._math.elementary.hyperbolic import decay_parts, sinh_cosh_parts
from tiops._scalar.complexes import Complex
from tiops._scalar.floats import Float
from tiops._scalar.values import select


def _as_odd(z: Complex, real: Float, imag: Float) -> Complex:
    return Complex(real.negated_if(z.real.sign_bit()), imag.negated_if(z.imag.sign_bit()))


def _as_even(z: Complex, real: Float, imag: Float) -> Complex:
    return Complex(real, imag.negated_if(z.real.sign_bit() ^ z.imag.sign_bit()))


def _infinite_without_angle(z: Complex, real: Float) -> Float:
    return select(z.real.is_infinite() & ~z.imag.is_finite(), math.inf, real)


def sinh(z: Complex) -> Complex:
    """sinh a cos b + i cosh a sin b, within 4 ULP of the modulus."""
    (sine, cosine, n), unit = sinh_cosh_parts(z.real), cis(abs(z.imag))
    real = _infinite_without_angle(z, scaled_product(sine, unit.real, n))
    return _as_odd(z, real, scaled_product(cosine, unit.imag, n))


def cosh(z: Complex) -> Complex:
    """cosh a cos b + i sinh a sin b, within 4 ULP of the modulus."""
    (sine, cosine, n), unit = sinh_cosh_parts(z.real), cis(abs(z.imag))
    real = _infinite_without_angle(z, scaled_product(cosine, unit.real, n))
    return _as_even(z, real, scaled_product(sine, unit.imag, n))


class _DampedCosh:
    """The pieces of 2 exp(-|a|) cosh z = (2 - u) cos b + i u sin b, where q = exp(-2 |a|) and u = 1 - q.

    Its squared modulus is u**2 + 4 q cos(b)**2, which never overflows, and does not cancel near cosh's zeros.
    """

    def __init__(self, z: Complex) -> None:
        self.unit = cis(abs(z.imag))
        self.mantissa, n = decay_parts(z.real)
        self.exponent = n + 2  # 4 q = mantissa * 2**exponent
        self.u = -expm1(abs(z.real).within(z.real.precision.digits) * -2.0)
        self.weighted_cosine = self.mantissa * self.unit.real
        self.norm = self.u.mul_add(self.u, (self.weighted_cosine * self.unit.real).scaled(self.exponent))
        self.undefined = z.real.is_nan() | ~z.imag.is_finite()

    def over_norm(self, x: Float) -> Float:
        return select(self.undefined, math.nan, x / self.norm)


def tanh(z: Complex) -> Complex:
    """(u (2 - u) + 4 i q sin b cos b) / norm, in the terms of `_DampedCosh`. Within 8 ULP of the modulus."""
    damped, tiny, infinite = _DampedCosh(z), is_tiny(z.real), z.real.is_infinite()
    # For a tiny a, u is 2 |a|, which a GPU may have flushed.
    real = scaled_product(select(tiny, abs(z.real), damped.u), damped.over_norm(2.0 - damped.u), tiny.to("i32"))
    imag = scaled_product(damped.unit.imag, damped.over_norm(damped.weighted_cosine), damped.exponent)
    return _as_odd(z, select(infinite, 1.0, real), select(infinite, 0.0, imag))


def tanh_slope(z: Complex) -> Complex:
    """1 / cosh(z)**2, which is 4 q over the square of `_DampedCosh`. Within 16 ULP of the modulus."""
    damped = _DampedCosh(z)
    x, y = damped.over_norm((2.0 - damped.u) * damped.unit.real), damped.over_norm(damped.u * damped.unit.imag)
    real = scaled_product((x - y) * (x + y), damped.mantissa, damped.exponent)
    imag = scaled_product(x * y, -damped.mantissa, damped.exponent + 1)
    return select(z.real.is_infinite(), 0.0, _as_even(z, real, imag))


def sin(z: Complex) -> Complex:
    return sinh(z.swapped()).swapped()


def cos(z: Complex) -> Complex:
    return cosh(z.swapped()).conjugate()


def tan(z: Complex) -> Complex:
    return tanh(z.swapped()).swapped()


def tan_slope(z: Complex) -> Complex:
    return tanh_slope(z.swapped()).conjugate()
