"""Real and integer powers."""

import math
from functools import singledispatch

from tiops._math.control import Variable, leave_if, repeat, require
from tiops._math.exp import exp_pair_parts
from tiops._math.floats import Float
from tiops._math.log import log_pair
from tiops._math.values import Int, select

NEGATIVE_EXPONENT = "an integer to a negative integer power is not an integer; make the base or the exponent a float"


@singledispatch
def power(x: Float, y: Float) -> Float:
    """exp(y log |x|), within 2 ULP, with C99's special cases.

    An error in the product is a relative error of the result, and the product reaches 745. So the logarithm
    and the product are kept in pairs. A result that the format holds exactly, such as 3**2, comes out exactly.
    """
    # |log x| is 0 or at least 2**-digits, so with a larger y the result is already 0, 1 or infinite.
    mantissa, n = exp_pair_parts(log_pair(x) * y.within(2.0 ** (x.precision.digits + 12)))
    size = mantissa.value().scaled(n)
    extreme = x.is_zero() | x.is_infinite()
    size = select(extreme, select(x.is_zero() ^ y.sign_bit(), x.constant(0.0), math.inf), size)

    whole = y.rounded() == y
    half = y * 0.5
    odd = whole & (half.rounded() != half)
    undefined = x.is_nan() | y.is_nan() | (x.sign_bit() & ~extreme & ~whole)
    result = select(undefined, math.nan, size.negated_if(x.sign_bit() & odd))
    return select(y.is_zero() | (x.bits == x.precision.one), 1.0, result)


def integer_power(x: Int, y: Int) -> Int:
    """Square and multiply, wrapping as NumPy does."""
    if y.is_signed:
        require(y >= 0, NEGATIVE_EXPONENT)
    result, base, bits = Variable(x.unsigned().constant(1)), Variable(x.unsigned()), Variable(y.unsigned())
    with repeat(y.width):
        leave_if(bits.value == 0)
        result.value = select((bits.value & 1) != 0, result.value * base.value, result.value)
        base.value = base.value * base.value
        bits.value = bits.value >> 1
    return result.value.to(x.type)
