"""A sum with what it rounds off, which is read from the significands. Knuth's method would take six additions."""

from dataclasses import replace

from tiops._scalar import pairs
from tiops._scalar.double import arithmetic
from tiops._scalar.double.parts import NAN, SPARE, Parts, from_fixed
from tiops._scalar.double.soft import SoftFloat
from tiops._scalar.double.uint64 import high, joined, low, window, word
from tiops._scalar.double.unpacked import UnpackedFloat
from tiops._scalar.floats import Float, Real
from tiops._scalar.pairs import Pair
from tiops._scalar.precision import DOUBLE
from tiops._scalar.values import Int, select

_APART = DOUBLE.digits + 2  # from this difference of exponents, the smaller term leaves the larger as it is
_FRACTION = 50  # bits under the last of a 64-bit sum that an unpacked remainder keeps


def _signed_as(x: Int, sign: Int) -> Int:
    return select(sign.signed() < 0, -x, x)


def _remainder(units: Int, point: Int, sign: Int) -> Parts:
    """Return `units / 2**point` for units in two's complement, times a sign."""
    return from_fixed(_signed_as(units, high(units)), point, sign=sign ^ high(units))


@pairs.exact_sum.on(SoftFloat)
def _(a: SoftFloat, b: SoftFloat) -> Pair:
    """The remainder is under 2**55 of the smaller term's last places, so it is enough to count those modulo 2**64."""
    larger, smaller = arithmetic.by_size(a.value, b.value)
    result = SoftFloat(arithmetic.add_smaller(larger, smaller, exact=True))
    total = result.value
    gap, rise = larger.exponent - smaller.exponent, total.exponent - smaller.exponent
    units = (larger.significand >> SPARE << (gap & 63)) - (total.significand >> SPARE << (rise & 63))
    units += _signed_as(smaller.significand >> SPARE, larger.sign ^ smaller.sign)
    near = _remainder(select(rise > 0, units, 0), DOUBLE.fraction_bits - smaller.exponent, larger.sign)
    rest = select(gap < _APART, near, smaller)
    sign, exponent = select(rest.is_zero(), 0, rest.sign), select(total.is_finite(), rest.exponent, NAN)
    return Pair(result, SoftFloat.exactly(Parts(sign, exponent, rest.significand)))


@pairs.exact_sum.on(UnpackedFloat)
@pairs.ordered_sum.on(UnpackedFloat)
def _(a: Float, b: Real) -> Pair:
    """The remainder is the sum's spare bits, and those that fell off the terms as `add` lined them up."""
    assert isinstance(a, UnpackedFloat)
    larger, smaller = arithmetic.by_size(a.value, a.lift(b).value)
    total = arithmetic.add_smaller(larger, smaller)
    gap, shift = larger.exponent - smaller.exponent, larger.exponent + 1 - total.exponent
    spare = (low(total.significand) & (1 << SPARE) - 1) >> shift.unsigned().at_most(SPARE)
    digits = [high(smaller.significand), low(smaller.significand), word(0), word(0)]
    fallen = joined(*window(digits, (gap + 1).unsigned(), 2)) >> 64 - _FRACTION
    units = (spare << 1 | low(larger.significand) & 1).to("u64") << _FRACTION - 1
    near = _remainder(
        units + _signed_as(fallen, larger.sign ^ smaller.sign), 62 + _FRACTION - larger.exponent, larger.sign
    )
    whole = (gap >= _APART - 1) & (low(larger.significand) << 32 - SPARE == 0)
    leading = replace(total, significand=select(whole, larger.significand, total.shortened().significand))
    leading = replace(leading, exponent=select(whole, larger.exponent, total.exponent))
    return Pair(UnpackedFloat(leading), UnpackedFloat(select(whole, smaller, near)))
