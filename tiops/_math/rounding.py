"""Rounding in one direction. It is done on the bits, so it is exact, and a subnormal is not taken for zero."""

from tiops._math.floats import Float
from tiops._math.values import Bool, select


def _to_whole(x: Float, outward: Bool | None) -> Float:
    """Round toward zero, or away from it where `outward` holds."""
    precision = x.precision
    exponent = (x.magnitude >> precision.fraction_bits).to("i32") - precision.bias
    fraction = x.bits.constant(precision.smallest_normal - 1) >> exponent.clamp(0, precision.fraction_bits)
    bits, under_one = x.bits, x.bits & precision.sign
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
