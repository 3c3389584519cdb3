"""A float64 with IEEE 754's bits after every operation."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from tiops._runtime.codegen import ir
from tiops._scalar.double import arithmetic
from tiops._scalar.double.parts import SIGN, Parts, pack, rounded, unpack
from tiops._scalar.double.uint64 import word
from tiops._scalar.double.unpacked import UnpackedFloat
from tiops._scalar.floats import Float, Real
from tiops._scalar.precision import DOUBLE, integer_to_bits
from tiops._scalar.rounding import nearest
from tiops._scalar.values import Int

if TYPE_CHECKING:
    from typing_extensions import Self

T = TypeVar("T")


class _Lazy(Generic[T]):
    """A value whose statements are emitted at its first use, and again once the block that holds them has ended."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make, self._block = make, object()

    def __call__(self) -> T:
        if not ir.is_open(self._block):
            self._value, self._block = self._make(), ir.current_block()
        return self._value


class SoftFloat(Float):
    """Has its bits, or else a result that is not yet rounded.

    The next operation takes that rounded but still apart, so a chain of them packs only what leaves it.
    """

    precision = DOUBLE

    def __init__(self, source: Int | Parts) -> None:
        self._source = source
        if isinstance(source, Int):
            self._bits: Callable[[], Int] = lambda: source
            self._value: Callable[[], Parts] = _Lazy(lambda: unpack(source))
        else:
            self._bits, self._value = _Lazy(lambda: pack(source)), _Lazy(lambda: rounded(source))

    @property
    def bits(self) -> Int:  # type: ignore[override]
        return self._bits()

    @property
    def value(self) -> Parts:
        return self._value()

    @classmethod
    def exactly(cls, value: Parts) -> SoftFloat:
        """Return a number that needs no rounding."""
        result = cls(value)
        result._value = lambda: value
        return result

    def constant(self, number: Any) -> Self:
        value = super().constant(number)
        # Drivers rewrite a select between constants such as -1.0 and 0.0 as a float one, which loses the zero's sign.
        result = self.with_bits(value.bits.pinned()) if number == 0 else value
        result._value = lambda: Parts.of(float(number))
        return result

    def widened(self) -> Float:
        return UnpackedFloat(self.value, self._source if isinstance(self._source, Int) else None)

    def narrowed(self, result: Float) -> Float:
        assert isinstance(result, UnpackedFloat)
        return SoftFloat(result.value)

    def _with_sign(self, bits: Callable[[Int], Int], sign: Callable[[Int], Int]) -> Float:
        source = self._source
        result = SoftFloat(bits(source) if isinstance(source, Int) else source.signed_by(sign(source.sign)))
        result._value = lambda: (value := self.value).signed_by(sign(value.sign))
        return result

    def __neg__(self) -> Float:
        return self._with_sign(lambda bits: bits ^ DOUBLE.sign, lambda sign: sign ^ SIGN)

    def __abs__(self) -> Float:
        return self._with_sign(lambda bits: bits & ~DOUBLE.sign, lambda sign: word(0))

    def __add__(self, other: Real) -> Float:
        return SoftFloat(arithmetic.add(self.value, self.lift(other).value, exact=True))

    def __mul__(self, other: Real) -> Float:
        return SoftFloat(arithmetic.multiply(self.value, self.lift(other).value, exact=True))

    def __truediv__(self, other: Real) -> Float:
        return SoftFloat(arithmetic.divide(self.value, self.lift(other).value, exact=True))

    def sqrt(self) -> Float:
        return SoftFloat(arithmetic.sqrt(self.value, exact=True))

    def from_integer(self, value: Int) -> Float:
        return SoftFloat(integer_to_bits(value, DOUBLE))

    def rounded(self) -> Float:
        return nearest(self)
