"""A float64 taken apart, and put together again."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from tiops._runtime.codegen import ir
from tiops._scalar.control import rarely
from tiops._scalar.double.uint64 import TOP, high, jammed_right, joined, long, low, normalised, word
from tiops._scalar.precision import DOUBLE
from tiops._scalar.values import Bool, Int, Value, integer, select

if TYPE_CHECKING:
    from typing_extensions import Self

# Exponents so far from those of numbers, and from each other, that adding any of those leaves a value in its class.
# So ordering by exponent puts the special values where a sum needs them.
ZERO, INFINITE, NAN = -(1 << 29), 1 << 29, 1 << 30
FARTHEST = 1 << 28

SIGN = 1 << 31
_LOWEST = 1 - DOUBLE.bias  # of a normal float64
_NORMAL_EXPONENTS = 2 * DOUBLE.bias
SPARE = 64 - DOUBLE.digits  # bits of a significand that a float64 does not keep


@dataclass(frozen=True, eq=False, repr=False)
class Parts(Value):
    """`significand * 2**(exponent - 63)`. The significand has its top bit set, but is 0 for zero, and any for NaN."""

    sign: Int  # a word, of which only the top bit counts
    exponent: Int
    significand: Int
    finite: bool = False  # whether that is known as the kernel is traced, which spares instructions

    def parts(self) -> list[Int | Bool]:
        return [high(self.significand), low(self.significand), self.exponent, self.sign]  # words need fewer moves

    def __repr__(self) -> str:
        return "Parts"

    def rebuilt(self, parts: Iterator[ir.Expr]) -> "Self":
        upper, lower, exponent, sign = (Int(next(parts), type_) for type_ in ("u32", "u32", "i32", "u32"))
        return type(self)(sign, exponent, joined(upper, lower))

    @classmethod
    def of(cls, number: Any) -> "Self":
        sign = word(SIGN if math.copysign(1, number) < 0 else 0)
        if not math.isfinite(number):
            return cls(sign, integer(NAN if math.isnan(number) else INFINITE), long(TOP))
        if not number:
            return cls(sign, integer(ZERO), long(0), finite=True)
        size = abs(number) if isinstance(number, Fraction) else Fraction(abs(float(number)))
        exponent = math.frexp(size)[1] - 1
        exponent -= size < Fraction(2) ** exponent
        significand = min(round(size * Fraction(2) ** (63 - exponent)), 2 * TOP - 1)
        return cls(sign, integer(exponent), long(significand), finite=True)

    def constant(self, number: Any) -> "Self":
        return self.of(number)

    def _chosen(self, condition: Bool, other: "Self") -> "Self":
        return type(self)(
            select(condition, self.sign, other.sign),
            select(condition, self.exponent, other.exponent),
            select(condition, self.significand, other.significand),
            self.finite and other.finite,
        )

    def sign_bit(self) -> Bool:
        return self.sign.signed() < 0

    def is_zero(self) -> Bool:
        return self.exponent < -FARTHEST

    def is_finite(self) -> Bool:
        return self.sign_bit().constant(True) if self.finite else self.exponent < FARTHEST

    def is_nan(self) -> Bool:
        return self.sign_bit().constant(False) if self.finite else self.exponent > INFINITE + FARTHEST

    def signed_by(self, sign: Int) -> "Parts":
        return replace(self, sign=sign)

    def scaled(self, exponent: Int | int) -> "Parts":
        return replace(self, exponent=self.exponent + exponent)

    def shortened(self) -> "Parts":
        """Truncate to the digits of a float64."""
        return replace(self, significand=self.significand & -(1 << SPARE))


def from_fixed(x: Int, point: Int | int, least: int = 0, sign: Int | None = None) -> Parts:
    """Return `x / 2**point` for an unsigned x, which is at `least` so much."""
    significand, shift = normalised(x, least)
    exponent = (63 - point) - shift
    exponent = exponent if least else select(high(significand) == 0, ZERO, exponent)
    return Parts(word(0) if sign is None else sign, exponent, significand, finite=True)


def unpack(bits: Int) -> Parts:
    upper, field = high(bits), high(bits) >> 20 & 0x7FF
    zero = (upper & SIGN - 1 | low(bits)) == 0
    significand = joined(select(zero, 0, high(bits << SPARE) | SIGN), low(bits) << SPARE)
    usual = Parts(upper, select(zero, ZERO, field.signed() - DOUBLE.bias), significand)
    extreme = (usual.exponent + (DOUBLE.bias + 1) & _NORMAL_EXPONENTS) == 0  # the field is all zeros or all ones
    return rarely(extreme, lambda: _unpack_any(bits), usual).signed_by(upper)


def _unpack_any(bits: Int) -> Parts:
    field, fraction = high(bits) >> 20 & 0x7FF, bits << SPARE & TOP - 1
    number = from_fixed(select(field == 0, fraction, fraction | TOP), 63 + DOUBLE.bias - field.signed().at_least(1))
    special = select(fraction == 0, integer(INFINITE), NAN)
    return Parts(high(bits), select(field == 0x7FF, special, number.exponent), number.significand)


def pack(x: Parts) -> Int:
    """Return the bits of the nearest float64, ties to even. A NaN is the default quiet one, with either sign."""
    field = select(x.is_zero(), 0, x.exponent - _LOWEST)  # one short: adding the leading one completes it
    usual = replace(x, exponent=field)
    return _encoded(rarely(field.unsigned() >= _NORMAL_EXPONENTS, lambda: _in_range(x), usual).signed_by(x.sign))


def unpack_flushed(bits: Int) -> Parts:
    """As `unpack`, but a subnormal is zero. There is no rare path, which would use up lavapipe's loop iterations."""
    field, fraction = (high(bits) >> 20 & 0x7FF).signed(), bits << SPARE & TOP - 1
    special = select(fraction == 0, integer(INFINITE), NAN)
    exponent = select(field == 0, ZERO, select(field == 0x7FF, special, field - DOUBLE.bias))
    return Parts(high(bits), exponent, select(field == 0, 0, fraction | TOP))


def pack_flushed(x: Parts) -> Int:
    """As `pack`, but what is under the normal range is zero."""
    field = x.exponent - _LOWEST
    beyond = select(x.is_nan(), long(TOP | TOP >> 1), TOP)
    significand = select(field < 0, 0, select(field < _NORMAL_EXPONENTS, x.significand, beyond))
    return _encoded(Parts(x.sign, field.clamp(0, _NORMAL_EXPONENTS), significand))


def _in_range(x: Parts) -> Parts:
    """Return the field and the significand that `_encoded` needs for any value."""
    field = x.exponent - _LOWEST
    significand = jammed_right(x.significand, (-field).at_least(0).unsigned())
    beyond = select(x.is_nan(), long(TOP | TOP >> 1), TOP)
    return Parts(x.sign, field.clamp(0, _NORMAL_EXPONENTS), select(field < _NORMAL_EXPONENTS, significand, beyond))


def _encoded(x: Parts) -> Int:
    kept = x.significand >> SPARE
    up = (low(x.significand) & (1 << SPARE) - 1) + (low(kept) & 1) > 1 << SPARE - 1
    return joined(high(kept) + (x.exponent.unsigned() << 20) | x.sign & SIGN, low(kept)) + up.to("u32").to("u64")


def rounded(x: Parts) -> Parts:
    """Return `unpack(pack(x))`, in half the instructions."""
    total = x.significand + ((low(x.significand) >> SPARE & 1) + ((1 << SPARE - 1) - 1)).to("u64")
    carried = high(total) < high(x.significand)
    upper = select(carried, SIGN, high(total))
    exponent = select(x.is_zero(), ZERO, x.exponent + carried.to("i32"))
    usual = Parts(x.sign, exponent, joined(upper, low(total))).shortened()
    extreme = select(x.is_zero(), 0, x.exponent - _LOWEST).unsigned() >= _NORMAL_EXPONENTS - 1
    return rarely(extreme, lambda: _unpack_any(_encoded(_in_range(x))), usual).signed_by(x.sign)
