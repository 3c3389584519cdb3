"""The complex logarithms and power, by way of the polar form."""

import math
from fractions import Fraction

from tiops._math.elementary import turns
from tiops._math.elementary.exp import exp_pair_parts
from tiops._math.elementary.inverse_trigonometric import atan2
from tiops._math.elementary.log import finite_log1p, is_tiny, log_pair
from tiops._scalar.complexes import Complex
from tiops._scalar.constants import LN2, LN10, PI
from tiops._scalar.floats import Float, overloadable
from tiops._scalar.pairs import Pair, exact_product
from tiops._scalar.values import Bool, select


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


def with_special_sizes(z: Complex, log_size: Float) -> Float:
    """Replace log |z| where z is zero or not finite."""
    return select(z.is_infinite(), math.inf, select(z.is_zero(), -math.inf, select(z.is_nan(), math.nan, log_size)))


def _is_beside_one(z: Complex) -> Bool:
    """Find where the angle is the imaginary part, and so small that a GPU may flush it in `_polar`."""
    return (z.real == 1.0) & is_tiny(z.imag) & ~z.imag.is_zero()


@overloadable
def log_in_base(z: Complex, log_of_base: Fraction) -> Complex:
    log_size, angle = _polar(z)
    small = z.imag
    if log_of_base != 1:
        mantissa, exponent = z.imag.split()
        log_size, angle = log_size * (1 / log_of_base), angle * (1 / log_of_base)
        small = (mantissa * (1 / log_of_base)).scaled(exponent).with_sign_of(z.imag)
    imag = select(z.is_nan(), math.nan, (angle * PI).value().with_sign_of(z.imag))
    return Complex(with_special_sizes(z, log_size.value()), select(_is_beside_one(z), small, imag))


def log(z: Complex) -> Complex:
    """Within 2 ULP of the modulus."""
    return log_in_base(z, Fraction(1))


def log2(z: Complex) -> Complex:
    """Within 2 ULP of the modulus."""
    return log_in_base(z, LN2)


def log10(z: Complex) -> Complex:
    """Within 2 ULP of the modulus."""
    return log_in_base(z, LN10)


def log1p(z: Complex) -> Complex:
    """The real part is log1p(|1 + z|**2 - 1) / 2, within 4 ULP of the modulus.

    Near 0 that argument is summed as 2x + x**2 + y**2, in pairs. Elsewhere the rounding of 1 + x does no harm.
    """
    precision, shifted = z.real.precision, Complex(z.real + 1.0, z.imag)
    larger = z.larger()
    near = larger < 0.5
    near_one, exponent = shifted.normalised()
    w = select(near, z, near_one)
    excess = exact_product(w.real, w.real) + exact_product(w.imag, w.imag) + select(near, z.real * 2.0, -1.0)
    real = finite_log1p(excess, select(near, 0, exponent << 1)) * 0.5
    real = select(shifted.is_zero(), -math.inf, select(z.is_nan(), math.nan, real))
    result = Complex(select(z.is_infinite(), math.inf, real), atan2(z.imag, shifted.real))
    return select(larger < 2.0 ** (2 * precision.digits - precision.bias), z, result)


def real_zero(x: Complex, y: Complex) -> Float:
    """Return the imaginary part of a power that is real, with the sign that makes conjugates symmetric."""
    return x.imag.constant(0.0).negated_if(x.imag.sign_bit() ^ y.real.sign_bit())


@overloadable
def finite_power(x: Complex, y: Complex) -> tuple[Complex, Float]:
    """Return exp(y log x) and log |x|, for finite operands and an x that is not zero."""
    log_size, angle = _polar(x)
    # Beyond this the products below would overflow, and the phase has lost all meaning long before.
    limit = 2.0 ** (x.real.precision.bias // 2)
    real, imag = y.real.within(limit), y.imag.within(limit)
    size, n = exp_pair_parts(log_size * real - angle * PI * imag)
    unit = turns.cis(angle * real + log_size * (1 / PI) * imag)
    result = Complex((size * unit.real).value(), (size * unit.imag).value()).scaled(n)
    return Complex(result.real, select(unit.imag.is_zero(), real_zero(x, y), result.imag)), log_size.high


def _special_power(x: Complex, y: Complex, log_size: Float) -> Complex:
    """Return what the limit of `log |x| * real(y) - angle * imag(y)` makes of the power."""
    extreme = x.is_zero() | x.is_infinite()
    by_size, by_angle = extreme | y.real.is_infinite(), y.imag.is_infinite()
    level = ~x.real.sign_bit() & (x.imag.is_zero() | (x.real.is_infinite() & x.imag.is_finite()))
    shrinks = select(extreme, x.is_zero(), log_size.sign_bit()) ^ y.real.sign_bit()
    turns_down = ~(x.imag.sign_bit() ^ y.imag.sign_bit())
    undefined = y.is_nan() | (x.is_nan() & ~(extreme & y.imag.is_zero()))
    undefined |= by_size & (y.real.is_zero() | (~extreme & log_size.is_zero()))
    undefined |= by_angle & (level | (by_size & (shrinks ^ turns_down)))
    limit = select(select(by_size, shrinks, turns_down), 0.0, x.constant(complex(math.inf, math.nan)))
    return select(undefined, complex(math.nan, math.nan), limit)


def power(x: Complex, y: Complex) -> Complex:
    """The logarithm has extra digits, so the error is only about 2 + |y| / 16 ULP of the modulus."""
    result, log_size = finite_power(x, y)
    finite = x.is_finite() & y.is_finite() & ~x.is_zero()
    return select(y.is_zero(), 1.0, select(finite, result, _special_power(x, y, log_size)))
