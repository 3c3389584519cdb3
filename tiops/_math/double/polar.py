"""The angle of a point, and the complex logarithms and power."""

import math
from dataclasses import replace
from fractions import Fraction

from tiops._math.coefficients import double as fitted
from tiops._math.complex import polar
from tiops._math.double.exponential import extended_exp
from tiops._math.double.logarithm import logarithm
from tiops._math.double.trigonometric import cis_reduced
from tiops._math.elementary import inverse_trigonometric
from tiops._math.elementary.quadrants import LONG_PI
from tiops._scalar.complexes import Complex
from tiops._scalar.control import Variable, repeat
from tiops._scalar.double.extended import Extended, extended, plus, times
from tiops._scalar.double.fixed import horner, series, squared
from tiops._scalar.double.parts import SIGN, Parts, from_fixed
from tiops._scalar.double.uint64 import TOP, high, joined, product, shifted_right, window, word
from tiops._scalar.double.unpacked import UnpackedFloat
from tiops._scalar.floats import Float
from tiops._scalar.precision import DOUBLE
from tiops._scalar.values import Int, integer, select

_TAN_SIXTEENTH_TURN = int((math.sqrt(2) - 1) * 2**32)


def _parts(x: Float) -> Parts:
    assert isinstance(x, UnpackedFloat)
    return x.value


def _ordered(z: Complex) -> tuple[Float, Float, Int]:
    """Return the smaller and the larger size of a part, and the right angles to the nearest axis."""
    steep = z.real.is_smaller(z.imag)
    axis = select(steep, 1, select(z.real.sign_bit(), integer(2), 0))
    return abs(select(steep, z.real, z.imag)), abs(select(steep, z.imag, z.real)), axis


def _angle(z: Complex) -> tuple[Int, Float]:
    """Return the size of z's angle, as a number of eighths of a turn, which is exact, and radians under pi / 8."""
    small, large, axis = _ordered(z)
    gap = (_parts(large).exponent - _parts(small).exponent + 1).unsigned()
    rise = select(small.is_finite(), shifted_right(_parts(small).significand, gap), TOP >> 1)
    run = select(large.is_finite(), _parts(large).significand >> 1, TOP >> 1)
    diagonal = high(rise) > high(product(high(run), _TAN_SIXTEENTH_TURN))
    top = select(diagonal, UnpackedFloat(from_fixed(run - rise, 0, sign=word(SIGN))), small)
    bottom = select(diagonal, UnpackedFloat(from_fixed(run + rise, 0, TOP >> 1)), select(large.is_zero(), 1.0, large))
    t = replace(_parts(top / bottom), finite=True)
    slope = from_fixed(horner(squared(t), series(fitted.ATAN[DOUBLE], 63)), 63, TOP >> 1)
    backward = (axis == 1) ^ z.real.sign_bit()
    eighths = axis * 2 + select(diagonal, select(backward, integer(-1), 1), 0)
    return eighths, (UnpackedFloat(t) * UnpackedFloat(slope)).negated_if(backward)


def _radians(eighths: Int, rest: Float) -> Float:
    return UnpackedFloat(from_fixed(eighths.unsigned().to("u64") * int(LONG_PI * 2**59), 61)) + rest


@inverse_trigonometric.atan2.on(UnpackedFloat)
def _atan2(y: Float, x: Float) -> Float:
    return select(x.is_nan() | y.is_nan(), math.nan, _radians(*_angle(Complex(x, y))).with_sign_of(y))


@polar.log_in_base.on(UnpackedFloat)
def _(z: Complex, log_of_base: Fraction) -> Complex:
    """Near the unit circle, |z|**2 - 1 comes from exact squares."""
    small, large, _ = _ordered(z)
    (first, first_rest), (second, second_rest) = (
        size.split_product(size) for size in (UnpackedFloat(replace(_parts(x), finite=True)) for x in (large, small))
    )
    rest = abs(first_rest) + abs(second_rest)
    excess = first - 1.0 + second + rest
    size = UnpackedFloat(logarithm(_parts(abs(first) + abs(second) + abs(rest)), excess=_parts(excess)).head.scaled(-1))
    result = Complex(polar.with_special_sizes(z, size), _atan2(z.imag, z.real))
    return result if log_of_base == 1 else Complex(result.real * (1 / log_of_base), result.imag * (1 / log_of_base))


def _quarter_turns(x: Extended) -> Int:
    """Return |x| modulo 4, with 62 bits after the point."""
    return joined(*window([*x.words(), word(0), word(0)], (97 - x.head.exponent).unsigned(), 2))


def _cis(eighths: Int, factor: Parts, radians: Extended) -> Complex:
    """Return cos + i sin of `eighths * factor * pi / 4 + radians`. Whole right angles cost a small rest no digits."""
    exact = _quarter_turns(extended(factor.scaled(-1))) * eighths.unsigned().to("u64")
    exact = select(factor.sign_bit(), -exact, exact)
    rest = _quarter_turns(times(radians, radians.constant(2 / LONG_PI)))
    total = select(radians.head.sign_bit(), exact - rest, exact + rest)
    fraction = total << 2
    r = UnpackedFloat(from_fixed(abs(fraction.signed()).unsigned(), 64, sign=high(fraction))) * (LONG_PI / 2)
    beside_axis = (exact << 2 == 0) & (radians.head.exponent < -1)
    return cis_reduced(select(beside_axis, radians.head, r.value), high(total) + (1 << 29) >> 30)


@polar.finite_power.on(UnpackedFloat)
def _(x: Complex, y: Complex) -> tuple[Complex, Float]:
    """It works on whichever of x and its conjugate is above the real axis."""
    a, b, real, imag = (UnpackedFloat(replace(_parts(part), finite=True)) for part in (x.real, x.imag, y.real, y.imag))
    log_norm = logarithm(_parts(a * a + b * b), extend=True)
    log_size = replace(log_norm, head=log_norm.head.scaled(-1))
    eighths, rest = _angle(Complex(a, b))
    turn = imag.negated_if(b.sign_bit())
    # Two turns of one loop give the exponent's real and imaginary parts, so that the code fits an M1's cache.
    first, second, angle = Variable[Float](real), Variable(-turn), Variable(_radians(eighths, rest))
    earlier, latest = Variable(log_size), Variable(log_size)
    with repeat(2):
        earlier.value = latest.value
        by_size, by_angle = times(log_size, extended(_parts(first.value))), _parts(angle.value * second.value)
        latest.value = plus(by_size, extended(by_angle))
        first.value, second.value, angle.value = turn, real, rest
    growth, phase = earlier.value, latest.value
    unit, size = _cis(eighths, real.value, phase), extended_exp(growth)
    across = (size * unit.imag).negated_if(b.sign_bit())
    across = across.with_sign_of(select(unit.imag.is_zero(), polar.real_zero(x, y), across))
    return Complex(size * unit.real, across), UnpackedFloat(log_size.head)
