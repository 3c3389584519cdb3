"""Numbers held as an unevaluated sum of two floats, with about twice the digits of one.

The methods are Dekker's and Knuth's. They assume finite values, and products that neither overflow nor underflow.
"""

from __future__ import annotations

from collections.abc import Iterator
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

from tiops._runtime.codegen import ir
from tiops._scalar.floats import Float, overloadable
from tiops._scalar.values import Bool, Int, Value, select

if TYPE_CHECKING:
    from typing_extensions import Self


class Pair(Value):
    """`high + low`, where `low` is a few ULP of `high` at most."""

    def __init__(self, high: Float, low: Float) -> None:
        self.high = high
        self.low = low

    def parts(self) -> list[Int | Bool]:
        return self.high.parts() + self.low.parts()

    def rebuilt(self, parts: Iterator[ir.Expr]) -> Self:
        return type(self)(self.high.rebuilt(parts), self.low.rebuilt(parts))

    def __repr__(self) -> str:
        return f"Pair({self.high!r})"

    def _chosen(self, condition: Bool, other: Self) -> Self:
        return type(self)(select(condition, self.high, other.high), select(condition, self.low, other.low))

    def constant(self, number: Any) -> Self:
        high = float(np.array(float(number), f"f{self.high.precision.width // 8}"))
        return type(self)(self.high.constant(high), self.high.constant(Fraction(number) - Fraction(high)))

    def value(self) -> Float:
        return self.high + self.low

    def __neg__(self) -> Pair:
        return Pair(-self.high, -self.low)

    def __add__(self, other: Pair | Float | Fraction | float) -> Pair:
        """Add. The error is small beside the operands, so it may not be beside a sum that cancels."""
        if isinstance(other, Float):
            total = exact_sum(self.high, other)
            return ordered_sum(total.high, total.low + self.low)
        that = self.lift(other)
        total = exact_sum(self.high, that.high)
        return ordered_sum(total.high, total.low + (self.low + that.low))

    def __sub__(self, other: Pair | Float | Fraction | float) -> Pair:
        return self + -other

    def plus_smaller(self, other: Pair) -> Pair:
        """Add, in fewer steps, a pair that is no larger than this one. This one may also be zero."""
        total = ordered_sum(self.high, other.high)
        return Pair(total.high, total.low + (self.low + other.low))

    def __mul__(self, other: Pair | Float | Fraction | float) -> Pair:
        if isinstance(other, Float):
            product = exact_product(self.high, other)
            return Pair(product.high, self.low.mul_add(other, product.low))
        that = self.lift(other)
        product = exact_product(self.high, that.high)
        return Pair(product.high, self.high.mul_add(that.low, self.low.mul_add(that.high, product.low)))

    def __truediv__(self, other: Pair) -> Pair:
        """Divide by a pair whose size is within 2**-126 to 2**126."""
        reciprocal = other.high.constant(1.0).rough_divide(other.high)
        quotient = (self.high * reciprocal).shortened()
        product = other * quotient
        return Pair(quotient, (((self.high - product.high) - product.low) + self.low) * reciprocal)


def as_pair(x: Float) -> Pair:
    return Pair(x, x.constant(0.0))


@overloadable
def exact_sum(a: Float, b: Float) -> Pair:
    total = a + b
    b_part = total - a
    return Pair(total, (a - (total - b_part)) + (b - b_part))


@overloadable
def ordered_sum(larger: Float, smaller: Float) -> Pair:
    """Add exactly, in half the steps of `exact_sum`, when `larger` is zero or has no lower an exponent."""
    total = larger + smaller
    return Pair(total, smaller - (total - larger))


def exact_product(a: Float, b: Float) -> Pair:
    return Pair(*a.split_product(b))
