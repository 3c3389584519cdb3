"""The float in which a function works, between unpacking its float64 inputs and rounding its result."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tiops._runtime.codegen import ir
from tiops._scalar.constants import Polynomial
from tiops._scalar.double import arithmetic, fixed
from tiops._scalar.double.parts import FARTHEST, SIGN, Parts, from_fixed, pack, unpack
from tiops._scalar.double.uint64 import TOP, long, low, word
from tiops._scalar.floats import Float, Real, bits_of
from tiops._scalar.precision import DOUBLE
from tiops._scalar.rounding import nearest
from tiops._scalar.values import Bool, Int, select

if TYPE_CHECKING:
    from typing_extensions import Self


class UnpackedFloat(Float):
    """Each operation is within 2**-60, and none overflows or underflows. Reading `bits` rounds to a float64.

    A sum takes about 50 instructions and a product 16, and neither has a rare path.
    """

    precision = DOUBLE
    overflows = False

    def __init__(self, value: Parts, packed: Int | None = None) -> None:
        self.value = value
        self._packed = packed  # its bits, if they are at hand

    @property
    def bits(self) -> Int:  # type: ignore[override]
        return pack(self.value) if self._packed is None else self._packed

    def parts(self) -> list[Int | Bool]:
        return self.value.parts()

    def rebuilt(self, parts: Iterator[ir.Expr]) -> Self:
        return type(self)(self.value.rebuilt(parts))

    def __repr__(self) -> str:
        return "unpacked float64"

    def with_bits(self, bits: Int) -> Self:
        return type(self)(unpack(bits), bits)

    def constant(self, number: Any) -> Self:
        exact = float(number) == number or number != number
        packed = long(bits_of(number, DOUBLE))
        packed = packed if number else packed.pinned()  # see SoftFloat
        return type(self)(Parts.of(number), packed if exact else None)

    def _chosen(self, condition: Bool, other: Self) -> Self:
        packed = None if self._packed is None or other._packed is None else select(condition, self.bits, other.bits)
        return type(self)(select(condition, self.value, other.value), packed)

    # Arithmetic

    def __add__(self, other: Real) -> UnpackedFloat:
        return UnpackedFloat(arithmetic.add(self.value, self.lift(other).value))

    def __mul__(self, other: Real) -> UnpackedFloat:
        if isinstance(other, float) and math.frexp(other)[0] == 0.5:
            return UnpackedFloat(self.value.scaled(math.frexp(other)[1] - 1))
        return UnpackedFloat(arithmetic.multiply(self.value, self.lift(other).value))

    def __truediv__(self, other: Real) -> UnpackedFloat:
        return UnpackedFloat(arithmetic.divide(self.value, self.lift(other).value))

    def __rtruediv__(self, other: Any) -> UnpackedFloat:
        inverse = UnpackedFloat(arithmetic.reciprocal(self.value))
        return inverse if other == 1 else inverse * other

    def sqrt(self) -> UnpackedFloat:
        return UnpackedFloat(arithmetic.sqrt(self.value))

    def from_integer(self, value: Int) -> Float:
        sign = (value >> value.width - 32).to("u32") if value.is_signed else word(0)
        return UnpackedFloat(from_fixed(abs(value).unsigned().to("u64"), 0, sign=sign))

    def polynomial(self, coefficients: Sequence[float]) -> Float:
        if not isinstance(coefficients, Polynomial):
            return super().polynomial(coefficients)
        return UnpackedFloat(fixed.polynomial(self.value, coefficients))

    def shortened(self) -> Float:
        return self if self._packed is not None else UnpackedFloat(self.value.shortened())

    def split_product(self, other: Float) -> tuple[Float, Float]:
        leading, rest = arithmetic.split_product(self.value, self.lift(other).value)
        return UnpackedFloat(leading), UnpackedFloat(rest)

    # Signs and classes

    def _signed_by(self, sign: Int) -> UnpackedFloat:
        packed = None if self._packed is None else self._packed & TOP - 1 | (sign & SIGN).to("u64") << 32
        return UnpackedFloat(self.value.signed_by(sign), packed)

    def __neg__(self) -> UnpackedFloat:
        return self._signed_by(self.value.sign ^ SIGN)

    def __abs__(self) -> UnpackedFloat:
        return self._signed_by(word(0))

    def with_sign_of(self, other: Float) -> Float:
        return self._signed_by(self.lift(other).value.sign)

    def negated_if(self, condition: Bool) -> Float:
        return self._signed_by(select(condition, self.value.sign ^ SIGN, self.value.sign))

    def sign_bit(self) -> Bool:
        return self.value.sign_bit()

    def is_nan(self) -> Bool:
        return self.value.is_nan()

    def is_infinite(self) -> Bool:
        return ~(self.is_finite() | self.is_nan())

    def is_finite(self) -> Bool:
        return self.value.is_finite()

    def is_zero(self) -> Bool:
        return self.value.is_zero()

    # Comparisons

    def _canonical(self) -> Parts:
        """Return parts that are the same for all zeros, and for all infinities."""
        value = self.value
        significand = value.significand if value.finite else select(value.is_finite(), value.significand, TOP)
        return replace(value, exponent=value.exponent.clamp(-FARTHEST - 1, FARTHEST), significand=significand)

    def is_smaller(self, other: Float) -> Bool:
        that = self.lift(other)
        return select(self.is_finite(), ~that.is_zero(), that.is_nan()) & arithmetic.is_smaller(self.value, that.value)

    def _compare(self, operation: str, other: Real) -> Bool:
        that = self.lift(other)
        a, b = (
            (that._canonical(), self._canonical()) if operation in _MIRRORED else (self._canonical(), that._canonical())
        )
        return _COMPARISONS[_MIRRORED.get(operation, operation)](a, b) & ~(self.is_nan() | that.is_nan())

    def within(self, limit: float) -> Float:
        end = self.constant(limit)._signed_by(self.value.sign)
        limited = select(arithmetic.is_smaller(self.value, end.value), self, end)
        return UnpackedFloat(replace(limited.value, finite=True), limited._packed)

    # Exponents and integers

    def split(self, lowest: float = 1.0) -> tuple[Float, Int]:
        value, start = self.value, Parts.of(lowest)
        own = start.exponent + ((value.significand | TOP) < start.significand).to("i32")
        # A zero or a special value gets the exponent that its bits would give.
        exponent = select(value.is_zero(), -DOUBLE.bias - DOUBLE.fraction_bits, value.exponent)
        exponent = select(value.is_finite(), exponent, DOUBLE.bias + 1)
        return UnpackedFloat(Parts(word(0), own, value.significand | TOP, finite=True)), exponent - own

    def scaled(self, exponent: Int) -> UnpackedFloat:
        return UnpackedFloat(self.value.scaled(exponent))

    def ldexp(self, exponent: Int) -> Float:
        return self.scaled(exponent)

    def power_of_two(self, exponent: Int) -> Float:
        return self.constant(1.0).scaled(exponent)

    def nearest_integer(self, factor: Real = 1.0) -> tuple[Float, Int]:
        scaled = self.lift(self * factor)
        size = (low(fixed.to_fixed(scaled.value, 1)) + 1 >> 1).signed()
        whole = select(scaled.sign_bit(), -size, size)
        return self.from_integer(whole), whole

    def rounded(self) -> Float:
        return nearest(self)


def _is_less(a: Parts, b: Parts) -> Bool:
    below_positive = ~b.sign_bit() & arithmetic.is_smaller(a, b)
    return select(
        a.sign_bit(), select(b.sign_bit(), arithmetic.is_smaller(b, a), ~(a.is_zero() & b.is_zero())), below_positive
    )


def _is_equal(a: Parts, b: Parts) -> Bool:
    alike = ((a.sign ^ b.sign).signed() >= 0) | a.is_zero()
    return (a.exponent == b.exponent) & (a.significand == b.significand) & alike


_COMPARISONS: dict[str, Callable[[Parts, Parts], Bool]] = {
    "cmp_eq": _is_equal,
    "cmp_lt": _is_less,
    "cmp_le": lambda a, b: ~_is_less(b, a),
}
_MIRRORED = {"cmp_gt": "cmp_lt", "cmp_ge": "cmp_le"}
