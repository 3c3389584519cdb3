"""Rounding to whole numbers. It is done on the bits, so it is exact, and a subnormal is not taken for zero."""

from tiops._scalar.floats import Float
from tiops._scalar.precision import Precision
from tiops._scalar.values import Bool, Int, select


def _fraction(bits: Int, precision: Precision) -> tuple[Int, Int]:
    """Return the exponent, and a mask of the bits after the point."""
    exponent = ((bits & precision.sign - 1) >> precision.fraction_bits).to("i32") - precision.bias
    return exponent, bits.constant(precision.smallest_normal - 1) >> exponent.clamp(0, precision.fraction_bits)


def _to_whole(x: Float, outward: Bool | None) -> Float:
    """Round toward zero, or away from it where `outward` holds."""
    precision = x.precision
    bits, under_one = x.bits, x.bits & precision.sign
    exponent, fraction = _fraction(bits, precision)
    if outward is not None:
        bits = select(outward, bits + fraction, bits)  # a carry out of the significand raises the exponent
        under_one = select(outward & ~x.is_zero(), under_one | precision.one, under_one)
    return x.with_bits(select(exponent < 0, under_one, bits & ~fraction))


def trunc(x: Float) -> Float:
    return _to_whole(x, None)


def floor(x: Float) -> Float:
    return _to_whole(x, x.sign_bit())


def ceil(x: Float) -> Float:
    return _to_whole(x, ~x.sign_bit())


def nearest(x: Float) -> Float:
    """Round to the nearest whole number, and a tie to the even one."""
    precision, bits = x.precision, x.bits
    exponent, fraction = _fraction(bits, precision)
    half = (fraction >> 1) + ((bits & fraction + 1) != 0).to(bits.type) & fraction
    over_half = (bits & precision.sign - 1) > precision.one - precision.smallest_normal
    under_one = bits & precision.sign | select(over_half, bits.constant(precision.one), 0)
    return x.with_bits(select(exponent < 0, under_one, bits + half & ~fraction))
