"""Floats whose arithmetic the device does: strictly on the CPU, and under guard on GPUs."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from tiops._math import target
from tiops._math.floats import Float, Real, bits_of
from tiops._math.precision import DOUBLE, round_to, unpack
from tiops._math.values import Bool, Int, integer, select
from tiops._runtime import intrinsics, ir

if TYPE_CHECKING:
    from typing_extensions import Self


class HardwareFloat(Float):
    @property
    def type(self) -> ir.Type:
        return f"f{self.precision.width}"

    @property
    def native(self) -> ir.Expr:
        return ir.bit_cast(self.bits.expr, self.type)

    def from_native(self, expr: ir.Expr) -> Self:
        return self.with_bits(Int(ir.bit_cast(expr, self.precision.word), self.precision.word))

    def _compute(self, operation: str, *others: Real) -> Self:
        return self.from_native(ir.compute(operation, self.native, *(self.lift(other).native for other in others)))

    def __add__(self, other: Real) -> Float:
        return self._compute("add", other)

    def __sub__(self, other: Real) -> Float:
        return self._compute("sub", other)

    def __mul__(self, other: Real) -> Float:
        return self._compute("mul", other)

    def __truediv__(self, other: Real) -> Float:
        return self._compute("div", other)

    def sqrt(self) -> Float:
        return self._compute("sqrt")

    def from_integer(self, value: Int) -> Float:
        return self.from_native(ir.cast(value.expr, self.type))


class StrictFloat(HardwareFloat):
    """The CPU's float: IEEE 754 throughout, with a fused multiply-add."""

    def __neg__(self) -> Float:
        return self._compute("neg")  # unlike a flip of the bit, this folds into a multiply-add

    def mul_add(self, factor: Real, term: Real) -> Float:
        operands = self.native, self.lift(factor).native, self.lift(term).native
        return self.from_native(intrinsics.fma(self.precision.width, *operands))

    def product_error(self, other: Float, product: Float) -> Float:
        return self.mul_add(other, -product)

    def _compare(self, operation: str, other: Real) -> Bool:
        return Bool(ir.compute(operation, self.native, self.lift(other).native))

    def is_nan(self) -> Bool:
        return self != self

    def _without_subnormals(self) -> tuple[Int, Int]:
        precision, size = self.precision, abs(self)
        subnormal = size.bits < precision.smallest_normal
        bits = select(subnormal, size * 2.0**precision.digits, size).bits
        return bits, select(subnormal, integer(-precision.digits), 0)

    def scaled(self, exponent: Int) -> Float:
        half = exponent >> 1
        return self * self.power_of_two(half) * self.power_of_two(exponent - half)


class GuardedFloat(HardwareFloat):
    """A GPU's float, guarded against the fast math that Metal's compiler always applies.

    That compiler reorders arithmetic, and assumes that no value is NaN, infinite or a signed zero. So each
    result is pinned: its bits are XORed with a kernel argument that is zero, after which the compiler knows
    nothing about it. Metal's float32 division and square root are inexact, so integer code corrects them.
    """

    def _pinned(self, bits: Int) -> Self:
        return self.with_bits(bits.pinned())

    def pinned_again(self) -> Self:
        """Pin a value that may be pinned already. This adds the zero, since a second XOR would cancel the first."""
        return self.with_bits(self.bits + Int(target.current().zero, "u32").to(self.bits.type))

    def apart(self, place: int) -> Self:
        """Return the operand at a place in a form that the others do not have, or `x - x` would become 0."""
        if not place or self.bits.known is not None:
            return self
        return self.with_bits(self.bits | (Int(target.current().zero, "u32") << place).to(self.bits.type))

    def from_native(self, expr: ir.Expr) -> Self:
        return self._pinned(super().from_native(expr).bits)

    def constant(self, number: Any) -> Self:
        value = super().constant(number)
        # Arithmetic on a visible zero, infinity or NaN would be simplified away.
        special = not 0 < bits_of(abs(number), self.precision) < self.precision.infinity
        return self._pinned(value.bits) if special else value

    def mul_add(self, factor: Real, term: Real) -> Float:
        product = ir.compute("mul", self.native, self.lift(factor).native)
        return self.from_native(ir.compute("add", product, self.lift(term).native))

    def plus_share(self, share: Float) -> Float:
        mantissa, exponent = self.split()
        return select(self.is_zero(), self, mantissa.mul_add(share, mantissa).scaled(exponent).with_sign_of(self))

    def rough_divide(self, other: Float) -> Float:
        return super().__truediv__(other)

    def rough_sqrt(self) -> GuardedFloat:
        """Return the hardware's root of a normal number, which is a few ULP off."""
        return self._compute("sqrt")

    def _estimate(self) -> Int:
        """Truncate a value that is known to fit an int32."""
        return Int(ir.cast(self.native, "i32"), "i32")

    def _steps(self, remainder: Int) -> Int:
        """Return an integer within 1 of `remainder / self`, which must be under 32 in size."""
        return self.lift(self.from_integer(remainder).rough_divide(self) + 32.5)._estimate() - 32

    def __truediv__(self, other: Real) -> Float:
        precision, divisor = self.precision, self.lift(other)
        if precision is DOUBLE:  # only CUDA has it, and rounds it correctly
            return super().__truediv__(divisor)
        (a, a_exponent), (b, b_exponent) = unpack(precision, self.magnitude), unpack(precision, divisor.magnitude)
        smaller = (a < b).to("i32")
        a, b = a.signed() << smaller, b.signed() | precision.smallest_normal
        b_float = self.lift(self.from_integer(b))
        # The hardware's 25-bit quotient is a few units off, so the remainder fits 32 bits though the products wrap.
        quotient = self.lift(self.from_integer(a).rough_divide(b_float) * 2.0**24)._estimate()
        remainder = ((a.unsigned() << 24) - quotient.unsigned() * b.unsigned()).signed()
        steps = b_float._steps(remainder)
        bits = self._round(quotient + steps, remainder - steps * b, a_exponent - b_exponent - smaller)
        zero, infinite = self.is_zero() | divisor.is_infinite(), self.is_infinite() | divisor.is_zero()
        bits = select(infinite, precision.infinity, select(zero, 0, bits))
        bits = select(self.is_nan() | divisor.is_nan() | (zero & infinite), precision.nan, bits)
        return self.with_bits(bits | (self.bits ^ divisor.bits) & precision.sign)

    def sqrt(self) -> Float:
        precision = self.precision
        if precision is DOUBLE:
            return super().sqrt()
        significand, exponent = unpack(precision, self.magnitude)
        significand = (significand | precision.smallest_normal) << (exponent & 1)
        rough = self.lift(self.from_integer(significand.signed()) * 2.0**25).rough_sqrt()
        root = rough._estimate()
        root = root + self.lift(rough * 2.0)._steps(((significand << 25) - root.unsigned() * root.unsigned()).signed())
        bits = self._round(root, ((significand << 25) - root.unsigned() * root.unsigned()).signed(), exponent >> 1)
        result = select(self.sign_bit(), math.nan, self.with_bits(bits))
        return select(self.is_zero() | self.is_nan() | (self.bits == precision.infinity), self, result)

    def _round(self, nearest: Int, remainder: Int, exponent: Int) -> Int:
        """Round a 25-bit result that is within 1 of the true one, given a remainder with the sign of the rest."""
        floor = nearest - (remainder < 0).to("i32")
        return round_to(self.precision, (floor << 1 | (remainder != 0).to("i32")).unsigned(), 25, exponent)
