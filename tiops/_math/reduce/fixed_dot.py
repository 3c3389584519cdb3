"""Sums of float64 products in fixed point, for GPUs that have no float64.

The terms are taken a few at a time. A first pass finds the largest one's exponent, and a second adds them as 64-bit
integers at that scale. So the scale follows each sum's own terms, whatever the range of a row or a column.

Let u be 2**-53, and S the sum of the terms' sizes. With up to 16 terms at a time, the unit is at most u S / 8. A term
loses under 1.2 units, and an addition of two `FixedSum`s at most 1.5. With the one rounding at the end, the error of n
terms is under (1 + 0.35 n) u S, which from n = 2 is under n u S. A result that is subnormal adds 2**-1075 to that.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NoReturn

from tiops._runtime.codegen import ir
from tiops._scalar.control import rarely
from tiops._scalar.floats import Float
from tiops._scalar.formats import float_from_bits
from tiops._scalar.precision import DOUBLE, round_to, unpack
from tiops._scalar.values import Bool, Int, Value, integer, select

if TYPE_CHECKING:
    from typing_extensions import Self

# Stand-ins for an exponent, so far apart that the sum of two exponents tells what kind of number their product is.
_ZERO, _INFINITE, _NAN = -1 << 14, 1 << 20, 1 << 24
NO_TERMS = 2 * _ZERO  # no product has a lower exponent
_UNIT = 2 * DOUBLE.bias + 60  # the top 62 bits of a product count units of 2**(its exponent - _UNIT)
_PLUS_INFINITY, _MINUS_INFINITY, _NOT_A_NUMBER = 1, 2, 3  # the `or` of two of these is that of their sum
SPECIAL_BITS = 2


def _top(wide: Int) -> Int:
    return (wide >> 32).to("u32")


class _Integers(Value):
    """A dataclass whose fields are integers."""

    def parts(self) -> list[Int | Bool]:
        return [*vars(self).values()]

    def rebuilt(self, parts: Iterator[ir.Expr]) -> Self:
        return type(self)(*(part.rebuilt(parts) for part in self.parts()))

    def constant(self, number: Any) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} is not made from a number")


@dataclass(frozen=True, eq=False, repr=False)
class Factor(_Integers):
    """A float64 taken apart."""

    high: Int  # the significand's top 31 bits, from its leading one, which a subnormal has too
    low: Int
    exponent: Int  # biased
    negative: Int

    @staticmethod
    def of(x: Float) -> Factor:
        top, bottom = _top(x.bits), x.bits.to("u32")
        field, negative, zero = (top >> 20 & 0x7FF).signed(), top >> 31, (top << 1 | bottom) == 0
        high = select(zero, 0, (top & 0xFFFFF | 1 << 20) << 10 | bottom >> 22)
        usual = Factor(high, bottom << 10, select(zero, _ZERO, field), negative)

        def unusual() -> Factor:
            significand, exponent = unpack(DOUBLE, x.magnitude)
            exponent = select(x.is_nan(), _NAN, select(field == 0, exponent + DOUBLE.bias, _INFINITE))
            return Factor((significand >> 22).to("u32"), significand.to("u32") << 10, exponent, negative)

        return rarely(select(zero, 0, (field - 1).unsigned()) >= 0x7FE, unusual, usual)

    def __neg__(self) -> Factor:
        return replace(self, negative=self.negative ^ 1)


def scale_for(largest: Int, terms: int) -> Int:
    """Return the exponent at which some products add up to under 2**62, given the largest of their exponents."""
    return largest + (terms - 1).bit_length()


def product_size(x: Factor, y: Factor, scale: Int) -> Int:
    """Return the digits of `abs(x * y)` at a scale, cut short. A product of 53 bits loses only those below the unit."""
    x_high, y_high = x.high.to("u64"), y.high.to("u64")
    product = x_high * y_high + (_top(x_high * y.low.to("u64")) + _top(x.low.to("u64") * y_high)).to("u64")
    # In words, since a GPU's own 64-bit shift takes twice the instructions.
    distance = (scale - (x.exponent + y.exponent)).unsigned().at_most(63)
    high, low, near = _top(product), product.to("u32"), distance & 31
    high, low = high >> near, low >> near | (high + high) << (near ^ 31)
    return select(distance < 32, high.to("u64") << 32 | low.to("u64"), high.to("u64"))


def is_special(exponent: Int) -> Bool:
    """Return whether a product with an exponent is infinite or NaN."""
    return exponent > _INFINITE // 2


def special_bits(x: Factor, y: Factor) -> Int:
    """Return 0 for a product of finite numbers, and otherwise which infinity it is, or that it is NaN."""
    exponent = x.exponent + y.exponent
    invalid = (exponent > _NAN // 2) | (exponent < _INFINITE + _ZERO // 2)
    infinity = select(x.negative == y.negative, integer(_PLUS_INFINITY, "u32"), _MINUS_INFINITY)
    return select(is_special(exponent), select(invalid, _NOT_A_NUMBER, infinity), 0)


@dataclass(frozen=True, eq=False, repr=False)
class FixedSum(_Integers):
    digits: Int  # an int64 in [-2**62, 2**62)
    scale: Int
    special: Int  # the `or` of its terms' `special_bits`; unless that is 0, the digits mean nothing

    @staticmethod
    def zero() -> FixedSum:
        return FixedSum(integer(0, "i64"), integer(NO_TERMS), integer(0, "u32"))

    def __add__(self, other: FixedSum) -> FixedSum:
        swap = self.scale < other.scale
        coarse, fine = select(swap, other, self), select(swap, self, other)
        distance = (coarse.scale - fine.scale).unsigned().at_most(63)
        digits = coarse.digits + (((fine.digits + fine.digits) >> distance) + 1 >> 1)
        full = (_top(digits) + (1 << 30)).signed() < 0
        return FixedSum(select(full, digits >> 1, digits), coarse.scale + full.to("i32"), self.special | other.special)

    def rounded(self) -> Float:
        size = abs(self.digits).unsigned()
        shift = size.leading_zeros() - 1
        bits = select(size == 0, 0, round_to(DOUBLE, size << shift, 62, self.scale - shift + (62 - _UNIT)))
        finite = self.special == 0
        bits = select(finite, bits, select(self.special == _NOT_A_NUMBER, integer(DOUBLE.nan, "u64"), DOUBLE.infinity))
        negative = select(finite, self.digits < 0, self.special == _MINUS_INFINITY)
        return float_from_bits(select(negative, bits | DOUBLE.sign, bits))
