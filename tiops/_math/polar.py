"""The complex logarithms and power, by way of the polar form."""

import math
from fractions import Fraction

from tiops._math import turns
from tiops._math.complexes import Complex
from tiops._math.constants import LN2, LN10, PI
from tiops._math.exp import exp_pair_parts
from tiops._math.floats import Float
from tiops._math.inverse_trigonometric import atan2
from tiops._math.log import finite_log1p, is_tiny, log_pair
from tiops._math.pairs import Pair, exact_product
from tiops._math.values import Bool, select


def _direction(part: Float) -> Float:
    return select(part.is_infinite(), part.constant(1.0), 0.0).with_sign_of(part)


def _polar(z: Complex) -> tuple[Pair, Pair]:
    """Return log |z|, if z is finite and not zero, and the angle in half turns, if z has no NaN."""
    near_one, exponent = z.normalised()
    norm = exact_product(near_one.real, near_one.real) + exact_product(near_one.imag, near_one.imag)
    log_size = (log_pair(norm.high, exponent << 1) + norm.low.rough_divide(norm.high)) * Fraction(1, 2)
    near_one = select(z.is_infinite(), Complex(_direction(z.real), _direction(z.imag)), near_one)
    near_one = select(z.is_zero(), Complex(z.real.constant(1.0).with_sign_of(z.real), z.imag), near_one)
    return log_size, turns.angle(near_one)


def _rounded_log(z: Complex, log_size: Pair, angle: Pair) -> Complex:
    real = select(z.is_zero(), -math.inf, select(z.is_nan(), math.nan, log_size.value()))
    imag = select(z.is_nan(), math.nan, (angle * PI).value().with_sign_of(z.imag))
    return Complex(select(z.is_infinite(), math.inf, real), imag)


def _is_beside_one(z: Complex) -> Bool:
    """Find where the angle is the imaginary part, and so small that a GPU may flush it in `_polar`."""
    return (z.real == 1.0) & is_tiny(z.imag) & ~z.imag.is_zero()


def log(z: Complex) -> Complex:
    """Within 2 ULP of the modulus."""
    result = _rounded_log(z, *_polar(z))
    return Complex(result.real, select(_is_beside_one(z), z.imag, result.imag))


def _log_in_base(z: Complex, log_of_base: Fraction) -> Complex:
    log_size, angle = _polar(z)
    result = _rounded_log(z, log_size * (1 / log_of_base), angle * (1 / log_of_base))
    mantissa, exponent = z.imag.split()
    small = (mantissa * (1 / log_of_base)).scaled(exponent).with_sign_of(z.imag)
    return Complex(result.real, select(_is_beside_one(z), small, result.imag))


def log2(z: Complex) -> Complex:
    """Within 2 ULP of the modulus."""
    return _log_in_base(z, LN2)


def log10(z: Complex) -> Complex:
    """Within 2 ULP of the modulus."""
    return _log_in_base(z, LN10)


def log1p(z: Complex) -> Complex:
    """The real part is log1p(|1 + z|**2 - 1) / 2, within 4 ULP of the modulus.

    Near 0 that argument is summed as 2x + x**2 + y**2, in pairs. Elsewhere the rounding of 1 + x does no harm.
    """
    precision, shifted = z.real.precision, Complex(z.real + 1.0, z.imag)
    larger = z.real.with_bits(z.real.magnitude.at_least(z.imag.magnitude))
    near = larger < 0.5
    near_one, exponent = shifted.normalised()
    w = select(near, z, near_one)
    excess = exact_product(w.real, w.real) + exact_product(w.imag, w.imag) + select(near, z.real * 2.0, -1.0)
    real = finite_log1p(excess, select(near, 0, exponent << 1)) * 0.5
    real = select(shifted.is_zero(), -math.inf, select(z.is_nan(), math.nan, real))
    result = Complex(select(z.is_infinite(), math.inf, real), atan2(z.imag, shifted.real))
    return select(larger < 2.0 ** (2 * precision.digits - precision.bias), z, result)


def power(x: Complex, y: Complex) -> Complex:
    """exp(y log x). The logarithm is kept in pairs, so the error is only about 2 + |y| / 16 ULP of the modulus."""
    log_size, angle = _polar(x)
    # Beyond this the products below would overflow, and the phase has lost all meaning long before.
    limit = 2.0 ** (x.real.precision.bias // 2)
    real, imag = y.real.within(limit), y.imag.within(limit)
    size, n = exp_pair_parts(log_size * real - angle * PI * imag)
    unit = turns.cis(angle * real + log_size * (1 / PI) * imag)
    result = Complex((size * unit.real).value(), (size * unit.imag).value()).scaled(n)
    # Where an exact zero comes out of the pairs, its sign means nothing. Give it that of the conjugate symmetry.
    imag_zero = x.imag.with_bits((x.imag.bits ^ y.real.bits) & x.imag.precision.sign)
    result = Complex(result.real, select(unit.imag.is_zero(), imag_zero, result.imag))

    logarithm = _rounded_log(x, log_size, angle)
    growth = logarithm.real * y.real - select(y.imag.is_zero(), 0.0, logarithm.imag * y.imag)
    special = select(growth == math.inf, x.constant(complex(math.inf, math.nan)), complex(math.nan, math.nan))
    special = select(growth == -math.inf, 0.0, special)
    return select(y.is_zero(), 1.0, select(x.is_finite() & y.is_finite() & ~x.is_zero(), result, special))
