"""The inverse trigonometric and hyperbolic functions of a complex number, each within 8 ULP of the modulus.

The work is done in the first quadrant, where no sum cancels, and the signs are put back last. So the sign of a zero
chooses the side of a branch cut. The formulas are Kahan's, from "Branch Cuts for Complex Elementary Functions".
"""

import math

from tiops._math.elementary import inverse_hyperbolic
from tiops._math.elementary.inverse_hyperbolic import far_exponent
from tiops._math.elementary.inverse_trigonometric import atan2
from tiops._math.elementary.log import finite_log1p, is_tiny
from tiops._scalar.complexes import Complex
from tiops._scalar.constants import PI
from tiops._scalar.floats import Float
from tiops._scalar.pairs import as_pair
from tiops._scalar.values import Int, select


def _with_signs(real: Float, imag: Float, z: Complex) -> Complex:
    """Finish an odd function with slope 1 at 0, given its value in the first quadrant."""
    return select(is_tiny(z.real) & is_tiny(z.imag), z, Complex(real.with_sign_of(z.real), imag.with_sign_of(z.imag)))


def _drawn_in(z: Complex) -> tuple[Float, Float, Int]:
    """Return |x| and |y| over 2**shift, and the shift: 0, or what leaves them far out but safe to square."""
    _, exponent = z.larger().split()
    shift = (exponent - far_exponent(z.real.precision)).at_least(0)
    factor = z.real.power_of_two(-shift)
    return abs(z.real) * factor, abs(z.imag) * factor, shift


def _arcsine(z: Complex) -> tuple[Float, Float]:
    """Return `c` and `v`, both positive, with asin(|x| + i|y|) = atan2(|x|, c) + iv.

    c is the real part of sqrt(1 - z) sqrt(1 + z), and sinh v the imaginary part of conj(sqrt(1 - z)) sqrt(1 + z).
    """
    x, y, shift = _drawn_in(z)
    height, square = select(shift == 0, abs(z.imag), y), y * y  # the select keeps a subnormal
    above, gap = x + 1.0, abs(x - 1.0)
    # sqrt(2 (1 + z)) = p + iq, and sqrt(2 (1 - z)) = a - ib.
    p = (above.mul_add(above, square).sqrt() + above).sqrt()
    q = height / p
    larger = select(gap.is_zero(), height, gap.mul_add(gap, square).sqrt() + gap).sqrt()
    smaller = select(gap.is_zero(), larger, height / larger)
    a, b = select(x < 1.0, larger, smaller), select(x < 1.0, smaller, larger)
    c = select(shift == 0, a.mul_add(p, b * q) * 0.5, abs(z.imag))
    v = inverse_hyperbolic.asinh(a.mul_add(q, b * p) * 0.5, shift)
    return select(z.real.is_zero(), 1.0, c), select(z.is_infinite(), math.inf, v)


def asin(z: Complex) -> Complex:
    c, v = _arcsine(z)
    return _with_signs(atan2(z.real, c), v, z)


def acos(z: Complex) -> Complex:
    c, v = _arcsine(z)
    return Complex(atan2(c, z.real), -v.with_sign_of(z.imag))


def asinh(z: Complex) -> Complex:
    return asin(z.swapped()).swapped()


def acosh(z: Complex) -> Complex:
    c, v = _arcsine(z)
    return Complex(v, atan2(c, z.real).with_sign_of(z.imag))


def atanh(z: Complex) -> Complex:
    """log1p(4x / |1 - z|**2) / 4 + i atan2(2y, 1 - |z|**2) / 2."""
    x, y, shift = _drawn_in(z)
    # Beside the pole y**2 would underflow. There y is scaled up, and the logarithm makes up for it.
    _, exponent = z.imag.split()
    on_pole_line = abs(z.real) == 1.0
    lift = select(on_pole_line, (-exponent - far_exponent(x.precision)).at_least(0), 0)
    y = select(lift == 0, y, abs(z.imag).ldexp(lift))
    gap, square = 1.0 - x, y * y
    real = finite_log1p(as_pair(x * 4.0 / gap.mul_add(gap, square)), lift << 1) * 0.25 * x.power_of_two(-shift)
    at_pole = on_pole_line & z.imag.is_zero()
    real = select(at_pole, math.inf, select(z.is_nan(), math.nan, real))
    # At the pole 1 - |z|**2 is a zero, whose sign fast math may turn.
    imag = select(at_pole, 0.0, atan2(y + y, gap.mul_add(x + 1.0, -square)) * 0.5)
    imag = select(z.is_infinite() & ~z.imag.is_nan(), float(PI / 2), imag)
    return _with_signs(select(z.is_infinite() | z.real.is_zero(), 0.0, real), imag, z)


def atan(z: Complex) -> Complex:
    return atanh(z.swapped()).swapped()
