"""Floats of 96 bits, for an exponent or a phase, whose whole part uses up digits."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tiops._runtime.codegen import ir
from tiops._scalar.double.parts import SPARE, ZERO, Parts, from_fixed
from tiops._scalar.double.uint64 import (
    flipped,
    full_product,
    high,
    joined,
    leading,
    low,
    product,
    window,
    word,
    words_of,
)
from tiops._scalar.double.unpacked import UnpackedFloat
from tiops._scalar.pairs import Pair
from tiops._scalar.values import Bool, Int, Value, integer, select

if TYPE_CHECKING:
    from typing_extensions import Self


@dataclass(frozen=True, eq=False, repr=False)
class Extended(Value):
    """A finite value, and the next 32 bits of its significand. That of a product may start with a zero or two."""

    head: Parts
    tail: Int

    def parts(self) -> list[Int | Bool]:
        return [*self.head.parts(), self.tail]

    def rebuilt(self, parts: Iterator[ir.Expr]) -> "Self":
        return type(self)(self.head.rebuilt(parts), self.tail.rebuilt(parts))

    def constant(self, number: Any) -> "Self":
        """It must be from 1/2 to 1."""
        first, second, third = map(word, words_of(number, 3))
        return type(self)(Parts(word(0), integer(-1), joined(first, second), finite=True), third)

    def words(self) -> list[Int]:
        return [high(self.head.significand), low(self.head.significand), self.tail]

    def pair(self) -> Pair:
        spare = joined(low(self.head.significand) & (1 << SPARE) - 1, self.tail)
        rest = from_fixed(spare, 95 - self.head.exponent, sign=self.head.sign)
        return Pair(UnpackedFloat(self.head.shortened()), UnpackedFloat(rest))


def extended(x: Parts) -> Extended:
    return Extended(x, word(0))


def times(a: Extended, b: Extended) -> Extended:
    upper, lower = full_product(a.head.significand, b.head.significand)
    below = lower >> 32
    for first, second in (a, b), (b, a):
        if first.tail.known != 0:
            below += product(first.tail, high(second.head.significand)) >> 32
    exponent = (a.head.exponent + b.head.exponent + 1).at_least(ZERO)
    return Extended(Parts(a.head.sign ^ b.head.sign, exponent, upper + (below >> 32), finite=True), low(below))


def plus(a: Extended, b: Extended) -> Extended:
    """Add, within 2**-90 of the larger operand, or 2**-62 where the sum is smaller than that."""
    swap = a.head.exponent < b.head.exponent
    larger, smaller = select(swap, b, a), select(swap, a, b)
    opposed = a.head.sign ^ b.head.sign
    first = window(larger.words(), word(2), 3)
    second = window(smaller.words(), (larger.head.exponent - smaller.head.exponent + 2).unsigned(), 3)
    below = (first[2] ^ (opposed.signed() >> 31).unsigned()).to("u64") + second[2].to("u64")
    above = flipped(joined(*first[:2]), opposed) + joined(*second[:2]) + (below >> 32)
    negative = (high(above).signed() >> 31).unsigned()
    words, zeros = leading([item ^ negative for item in (high(above), low(above), low(below))], 3)
    exponent = select(words[0] == 0, ZERO, larger.head.exponent + 2 - zeros)
    return Extended(Parts(smaller.head.sign ^ negative, exponent, joined(*words[:2]), finite=True), words[2])
