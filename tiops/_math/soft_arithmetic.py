"""IEEE 754 float64 arithmetic on the bits, in integers, for GPUs that have no float64.

Each function rounds once, to nearest even, and keeps subnormals. A NaN result is the default quiet one.
"""

from typing import NamedTuple

from tiops._math.floats import Float
from tiops._math.hardware import GuardedFloat
from tiops._math.precision import DOUBLE, round_to, shift_right_sticky, unpack
from tiops._math.values import Bool, Int, integer, select

_SIGN, _INFINITY, _NAN, _ONE = DOUBLE.sign, DOUBLE.infinity, DOUBLE.nan, DOUBLE.smallest_normal
_LOW = 0xFFFFFFFF


class _Wide(NamedTuple):
    """A 128-bit integer."""

    high: Int
    low: Int


def _choose(condition: Bool, yes: _Wide, no: _Wide) -> _Wide:
    return _Wide(select(condition, yes.high, no.high), select(condition, yes.low, no.low))


def _negated(value: _Wide) -> _Wide:
    return _Wide(~value.high + (value.low == 0).to("u64"), -value.low)


def _shifted_right(value: _Wide, count: Int) -> _Wide:
    """Shift by any count >= 0, setting the lowest bit if a one fell off. The top bit must be clear."""
    count = count.at_most(127)
    far, near = count >= 64, (count & 63).to("u64")
    high, low = select(far, 0, value.high), select(far, value.high, value.low)
    lost = select(far, value.low, 0) | (low << 1) << (near ^ 63)  # two shifts, since one of 64 is undefined
    return _Wide(high >> near, low >> near | (high << 1) << (near ^ 63) | (lost != 0).to("u64"))


def _fields(magnitude: Int) -> tuple[Int, Int]:
    """Return a significand and a biased exponent. A subnormal is left as it is, with the exponent 1."""
    field = (magnitude >> 52).to("i32").at_least(1)
    return magnitude - ((field - 1).to("u64") << 52), field


def _product(a: Int, b: Int) -> _Wide:
    """Multiply integers of up to 63 bits."""
    a_low, a_high, b_low, b_high = a & _LOW, a >> 32, b & _LOW, b >> 32
    lowest = a_low * b_low
    middle = a_low * b_high + a_high * b_low + (lowest >> 32)
    return _Wide(a_high * b_high + (middle >> 32), middle << 32 | lowest & _LOW)


def _rounded(value: _Wide, exponent: Int) -> Int:
    """Return the bits of the float nearest to `value * 2**(exponent - 127)`, for a value that is not zero."""
    short = value.high == 0
    high, low = select(short, value.low, value.high), select(short, 0, value.low)
    zeros = high.leading_zeros() & 63
    shift = zeros.to("u64")
    top = high << shift | (low >> 1) >> (shift ^ 63)
    significand = top >> 1 | ((top & 1 | low << shift) != 0).to("u64")
    return round_to(DOUBLE, significand, 62, exponent - zeros - (short.to("i32") << 6))


def add(a: Int, b: Int) -> Int:
    swap = (a & ~_SIGN) < (b & ~_SIGN)
    a, b = select(swap, b, a), select(swap, a, b)
    a_size, b_size, opposed = a & ~_SIGN, b & ~_SIGN, (a ^ b).signed() < 0
    (larger, exponent), (smaller, smaller_exponent) = _fields(a_size), _fields(b_size)
    smaller = shift_right_sticky(smaller << 9, exponent - smaller_exponent)
    total = (larger << 9) + select(opposed, -smaller, smaller)
    shift = (total.leading_zeros() - 1) & 63
    bits = round_to(DOUBLE, total << shift, 62, exponent - shift + (1 - DOUBLE.bias)) | a & _SIGN
    bits = select(total == 0, a & b & _SIGN, bits)
    invalid = (a_size > _INFINITY) | ((b_size == _INFINITY) & opposed)
    return select(invalid, _NAN, select(a_size == _INFINITY, a, bits))


def multiply(a: Int, b: Int) -> Int:
    a_size, b_size = a & ~_SIGN, b & ~_SIGN
    (x, x_exponent), (y, y_exponent) = _fields(a_size), _fields(b_size)
    bits = _rounded(_product(x, y), x_exponent + y_exponent + (23 - 2 * DOUBLE.bias))
    zero, largest = a_size.at_most(b_size) == 0, a_size.at_least(b_size)
    bits = select(largest == _INFINITY, _INFINITY, select(zero, 0, bits)) | (a ^ b) & _SIGN
    return select((largest > _INFINITY) | ((largest == _INFINITY) & zero), _NAN, bits)


def fused_multiply_add(a: Int, b: Int, c: Int) -> Int:
    """Return `a * b + c`. The sum has 128 bits, enough that no subnormal operand needs normalising."""
    a_size, b_size, c_size = a & ~_SIGN, b & ~_SIGN, c & ~_SIGN
    (x, x_exponent), (y, y_exponent), (z, z_exponent) = _fields(a_size), _fields(b_size), _fields(c_size)
    zero, largest, sign = a_size.at_most(b_size) == 0, a_size.at_least(b_size), (a ^ b) & _SIGN
    # Both terms have their unit at bit 124.
    product, term = _product(x << 10, y << 10), _Wide(z << 8, z.constant(0))
    exponent = select(zero, 0, x_exponent + y_exponent - DOUBLE.bias)
    swap = exponent < z_exponent
    first, second = _choose(swap, term, product), _choose(swap, product, term)
    second = _shifted_right(second, abs(exponent - z_exponent))
    opposed = (sign ^ c).signed() < 0
    second = _choose(opposed, _negated(second), second)
    low = first.low + second.low
    total = _Wide(first.high + second.high + (low < first.low).to("u64"), low)
    crossed = total.high.signed() < 0
    total = _choose(crossed, _negated(total), total)
    bits = _rounded(total, exponent.at_least(z_exponent) + (3 - DOUBLE.bias))
    bits |= select(swap ^ crossed, c & _SIGN, sign)
    bits = select((total.high | total.low) == 0, sign & c, bits)

    infinite, c_infinite = largest == _INFINITY, c_size == _INFINITY
    bits = select(infinite, sign | _INFINITY, select(c_infinite, c, bits))
    return select((largest.at_least(c_size) > _INFINITY) | (infinite & (zero | (c_infinite & opposed))), _NAN, bits)


def _single(value: Int, dropped: int) -> Float:
    """Return `value / 2**dropped` as a float32, roughly. That must fit an int32."""
    return GuardedFloat(integer(0, "u32")).from_integer((value.signed() >> dropped).to("i32"))


def _round_inexact(nearest: Int, remainder: Int, exponent: Int) -> Int:
    """Round a 55-bit result that is within 1 of the true one, given a remainder with the sign of the rest."""
    floor = nearest - (remainder >> 63)
    return round_to(DOUBLE, floor << 1 | (remainder != 0).to("u64"), 55, exponent)


def divide(a: Int, b: Int) -> Int:
    """Long division with three digits of 18 bits, each guessed in float32. A digit that is off mends the next."""
    a_size, b_size = a & ~_SIGN, b & ~_SIGN
    (remainder, a_exponent), (divisor, b_exponent) = unpack(DOUBLE, a_size), unpack(DOUBLE, b_size)
    smaller = (remainder < divisor).to("i32")
    remainder, quotient = remainder << smaller, a.constant(0)
    rough = _single(divisor | _ONE, 24)
    scale = rough.constant(2.0**18).rough_divide(rough)
    for _ in range(3):
        digit = _single(remainder, 24).nearest_integer(scale)[1].to("u64")
        remainder, quotient = (remainder << 18) - digit * divisor, (quotient << 18) + digit
    bits = _round_inexact(quotient, remainder, a_exponent - b_exponent - smaller)
    zero, infinite = (a_size == 0) | (b_size == _INFINITY), (a_size == _INFINITY) | (b_size == 0)
    bits = select(infinite, _INFINITY, select(zero, 0, bits)) | (a ^ b) & _SIGN
    return select((a_size.at_least(b_size) > _INFINITY) | (zero & infinite), _NAN, bits)


def sqrt(a: Int) -> Int:
    """As `divide`: the root in float32 gives 18 bits, and each of two remainders 18 more."""
    size = a & ~_SIGN
    square, exponent = unpack(DOUBLE, size)
    square = (square | _ONE) << (exponent & 1)
    rough = _single(square, 24)
    assert isinstance(rough, GuardedFloat)
    rough = rough.rough_sqrt()  # the root, in [1, 2), times 2**14
    inverse = rough.constant(1.0).rough_divide(rough)
    root = rough.nearest_integer(2.0**4)[1].to("u64")
    root = (root << 18) + _single(square - (root * root << 16), 8).nearest_integer(inverse * 2.0**5)[1].to("u64")
    root = (root << 18) + _single((square << 20) - root * root, 8).nearest_integer(inverse * 2.0**3)[1].to("u64")
    bits = _round_inexact(root, (square << 56) - root * root, exponent >> 1)
    return select((size == 0) | (a == _INFINITY), a, select(a > _INFINITY, _NAN, bits))
