"""What the two methods for any order share.

Both find the functions of the first and the second kind, J and Y or I and K, at an order that is not negative. Each
public function is a weighted sum of those two, whose sizes may be far outside the format's range.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from tiops._math.elementary.turns import cis_pi, cis_rounded
from tiops._runtime.codegen import ir
from tiops._scalar.complexes import Complex
from tiops._scalar.constants import PI
from tiops._scalar.control import Variables, when
from tiops._scalar.floats import Float
from tiops._scalar.pairs import as_pair
from tiops._scalar.values import Bool, Int, Value, integer, select

if TYPE_CHECKING:
    from typing_extensions import Self

_LOWEST = -(1 << 27)  # the exponent of zero


def rough_cis(x: Float) -> Complex:
    """Return cos + i sin. It is off by |x| ULP of 1, or by one where multiply-adds are fused and |x| < 2**22."""
    quarter = as_pair(x).constant(PI / 2)
    whole, quadrant = x.nearest_integer(2 / PI)
    return cis_rounded(whole.mul_add(-quarter.low, whole.mul_add(-quarter.high, x)), quadrant)


class Kind(NamedTuple):
    """A public function."""

    modified: bool  # I or K, and not J or Y
    second: bool  # Y or K
    rate: int = 0  # it is scaled by exp(rate * x)
    whole: bool = False  # whether it truncates its order
    moderate: bool = False  # whether the order is known to be so small that the recurrence serves

    @property
    def is_k(self) -> bool:
        """K is the only one that has no share of the other kind at a negative order."""
        return self.modified and self.second


class Order(NamedTuple):
    """An order of size `whole + fraction`."""

    whole: Int  # if it is huge, only its last two bits are right
    fraction: Float  # at most 1/2 in size
    negative: Bool

    def shifted(self, step: Int) -> Order:
        """Add an integer to the order, which is exact in this form."""
        whole = select(self.negative, -self.whole, self.whole) + step
        fraction = self.fraction.negated_if(self.negative)
        negative = select(whole == 0, fraction < 0.0, whole < 0)
        return Order(abs(whole), fraction.negated_if(negative), negative)

    def weights(self, kind: Kind) -> tuple[Float, Float]:
        """Return the shares of the two kinds, by the reflection formulas. Each is exactly 0 where it should be."""
        zero, one = self.fraction.constant(0.0), self.fraction.constant(1.0)
        if kind.is_k:
            return zero, one
        sides = Variables([zero, one])
        if not kind.whole:
            with when(self.negative & ~self.fraction.is_zero()):
                unit = cis_pi(self.fraction)
                sides.values = unit.imag, unit.real
        sine, cosine = (side.negated_if(self.negative & ((self.whole & 1) != 0)) for side in sides.values)
        if kind.modified:
            return one, sine * (2 / PI)
        return (sine, cosine) if kind.second else (cosine, -sine)


class Scaled(Value):
    """`mantissa * 2**exponent`, where the mantissa is zero or normal."""

    def __init__(self, mantissa: Float, exponent: Int) -> None:
        self.mantissa = mantissa
        self.exponent = exponent

    def parts(self) -> list[Int | Bool]:
        return [*self.mantissa.parts(), self.exponent]

    def rebuilt(self, parts: Iterator[ir.Expr]) -> Self:
        return type(self)(self.mantissa.rebuilt(parts), self.exponent.rebuilt(parts))

    def constant(self, number: Any) -> Self:
        return type(self)(self.mantissa.constant(number), integer(0))

    def _normalised(self) -> Scaled:
        """The mantissa must be finite."""
        (size, own), zero = self.mantissa.split(), self.mantissa.is_zero()
        return Scaled(select(zero, 0.0, size.with_sign_of(self.mantissa)), select(zero, _LOWEST, self.exponent + own))

    def __add__(self, other: Scaled) -> Scaled:
        a, b = self._normalised(), other._normalised()
        larger, smaller = select(a.exponent < b.exponent, b, a), select(a.exponent < b.exponent, a, b)
        gap = (smaller.exponent - larger.exponent).at_least(-2 * a.mantissa.precision.digits)
        return Scaled(smaller.mantissa.mul_add(a.mantissa.power_of_two(gap), larger.mantissa), larger.exponent)

    def value(self) -> Float:
        return self.mantissa.ldexp(self.exponent)
