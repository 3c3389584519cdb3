"""Remainders and floor division of floats, over the whole range, subnormals included."""

import math

from tiops._scalar.control import Variable, leave_if, repeat
from tiops._scalar.floats import Float
from tiops._scalar.hardware import GuardedFloat
from tiops._scalar.precision import unpack
from tiops._scalar.rounding import floor
from tiops._scalar.values import Bool, integer, select


def fmod(x: Float, y: Float) -> Float:
    """x - y trunc(x / y), exactly, by long division of the significands.

    Each step brings down as many bits as the word has to spare: at most 35 steps in float32 and 191 in float64.
    """
    precision = x.precision
    spare = precision.width - precision.digits
    (top, top_exponent), (bottom, exponent) = unpack(precision, x.magnitude), unpack(precision, y.magnitude)
    bottom = bottom | precision.smallest_normal  # never zero, which would kill a CPU process
    undefined = ~x.is_finite() | y.is_nan() | y.is_zero()
    smaller = x.magnitude < y.magnitude
    rest, gap = Variable(top), Variable(select(undefined | smaller, 0, top_exponent - exponent))
    widest_gap = 2 * precision.bias + precision.fraction_bits
    # From 16 bits of each side, a quotient is at most 1 too low. A GPU takes hundreds of instructions over a true one.
    inverse, _ = divmod(integer(1 << 31, "u32"), (bottom >> precision.digits - 16).to("u32") + 1)
    with repeat(math.ceil(widest_gap / spare)):
        step = gap.value.at_most(spare)
        raised = rest.value * (integer(1, "u32") << step.unsigned()).to(bottom.type)
        quotient = (raised >> precision.width - 16).to("u32") * inverse >> 31 - spare
        left = raised - quotient.to(bottom.type) * bottom
        rest.value = select((left - bottom >> precision.width - 32).to("i32") < 0, left, left - bottom)
        gap.value = gap.value - step
        leave_if(gap.value == 0)
    size = x.from_integer(rest.value.signed()).scaled(exponent - precision.fraction_bits)
    return select(undefined, math.nan, select(smaller, x, size.with_sign_of(x)))


def _sum(larger: Float, smaller: Float) -> Float:
    """Add with one rounding. Where a GPU's addition would flush subnormals, both are scaled first."""
    if not isinstance(larger, GuardedFloat):
        return larger + smaller
    _, exponent = larger.split()
    return (larger.ldexp(-exponent) + smaller.ldexp(-exponent)).ldexp(exponent)


def _overshoots(rest: Float, y: Float) -> Bool:
    """Whether the quotient that left this remainder was rounded up."""
    return ~rest.is_zero() & (rest.sign_bit() ^ y.sign_bit())


def remainder(x: Float, y: Float) -> Float:
    """x - y floor(x / y), correctly rounded. It is exact unless the signs differ and |x| < |y|."""
    rest = fmod(x, y)
    return select(_overshoots(rest, y), _sum(y, rest), rest).with_sign_of(y)


def floor_divide(x: Float, y: Float) -> Float:
    """The quotient that goes with `remainder`, as Python defines it: (x - remainder) / y, rounded to an integer.

    That is the floor of the true quotient while it is under 2**(digits - 2), and within 2 ULP of it beyond.
    With an infinite operand it is x / y.
    """
    rest = fmod(x, y)
    rest = select(rest.is_nan() | y.is_infinite(), 0.0, rest)
    quotient = _sum(x, -rest) / y
    quotient = select(_overshoots(rest, y), quotient - 1.0, quotient)
    whole = floor(quotient)
    whole = select(quotient - whole > 0.5, whole + 1.0, whole)
    return whole.with_sign_of(x.with_bits(x.bits ^ y.bits))
