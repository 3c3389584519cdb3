"""Complex exponentials: exp(a + ib) = exp(a) (cos b + i sin b).

The power of two in exp(a) is applied last, so a part overflows or underflows only if its true value does.
"""

import math

from tiops._math.elementary import exp as real_math
from tiops._math.elementary.circular import cis
from tiops._math.elementary.quadrants import LONG_LN2
from tiops._scalar.complexes import Complex
from tiops._scalar.constants import LN2
from tiops._scalar.floats import Float
from tiops._scalar.values import Int, select


def scaled_product(x: Float, y: Float, exponent: Int) -> Float:
    """Return `x * y * 2**exponent` for finite or NaN factors, subnormal ones too, and any exponent.

    Zero times NaN is zero, as the special cases of complex functions have it: exp(NaN + 0j) is NaN + 0j.
    """
    (x_mantissa, x_exponent), (y_mantissa, y_exponent) = x.split(), y.split()
    limit = 2 * x.precision.bias - 2
    size = (x_mantissa * y_mantissa).scaled((exponent + x_exponent + y_exponent).clamp(-limit, limit))
    size = select(x.is_zero() | y.is_zero(), 0.0, select(x.is_nan() | y.is_nan(), math.nan, size))
    return size.negated_if(x.sign_bit() ^ y.sign_bit())


def _from_polar(z: Complex, sizes: tuple[Float, Float], n: Int, unit: Complex) -> Complex:
    """Multiply each part of `unit` by its size and 2**n, and settle the special cases of an exponential of z."""
    real_size, imag_size = (select(z.real.is_nan(), math.nan, size) for size in sizes)
    result = Complex(scaled_product(real_size, unit.real, n), scaled_product(imag_size, unit.imag, n))
    zero = z.real.constant(0.0)
    limit = select(z.real.sign_bit(), Complex(zero, zero.with_sign_of(z.imag)), complex(math.inf, math.nan))
    return select(z.real.is_infinite() & ~z.imag.is_finite(), limit, result)


def _exp(z: Complex, unit: Complex) -> Complex:
    size, n = real_math.exp_parts(z.real.within(float(real_math.widest_exponent(z.real) * LN2)))
    return _from_polar(z, (size, size), n, unit)


def exp(z: Complex) -> Complex:
    """Within 4 ULP of the modulus."""
    return _exp(z, cis(z.imag))


def exp2(z: Complex) -> Complex:
    """Within 4 ULP of the modulus. The angle b ln 2 is reduced without being rounded, so b may have any size."""
    size, n = real_math.exp2_parts(z.real.within(real_math.widest_exponent(z.real)))
    return _from_polar(z, (size, select(real_math.is_tiny(z.imag), size * LN2, size)), n, cis(z.imag, LONG_LN2))


def expm1(z: Complex) -> Complex:
    """Within 6 ULP of the modulus. Near the zeros the real part is expm1(a) cos b - sin(b)**2 / (1 + cos b)."""
    unit, growth = cis(z.imag), real_math.expm1(z.real)
    result, cosine, sine = _exp(z, unit), unit.real, unit.imag
    near = growth.mul_add(cosine, -(sine * sine).rough_divide(abs(cosine) + 1.0))
    real = select((abs(z.real) < 1.0) & (cosine > 0.5), near, result.real - 1.0)
    # Where the sine's square underflows it is left out, so that no arithmetic flushes a subnormal a.
    on_axis = abs(z.imag) < 2.0 ** -(z.real.precision.bias // 2)
    return Complex(select(on_axis, select(z.real.is_zero(), 0.0, growth), real), result.imag)
