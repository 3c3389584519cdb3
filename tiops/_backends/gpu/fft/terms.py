"""The complex numbers of a transform in progress. Those of a row share one exponent, so nothing overflows on the way.

A transform's error is relative to its row's norm. So float64 needs no exponent for each number, and works in 64-bit
fixed point, where a sum is one instruction and not fifty.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from tiops import _dtypes
from tiops._dtypes import DType
from tiops._runtime.codegen import ir
from tiops._scalar.control import rarely
from tiops._scalar.double.parts import SPARE, from_fixed, pack
from tiops._scalar.double.uint64 import TOP, high, joined, low, product, shifted_right
from tiops._scalar.floats import bits_of
from tiops._scalar.hardware import GuardedFloat, HardwareFloat
from tiops._scalar.precision import DOUBLE, SINGLE, Precision
from tiops._scalar.values import Bool, Int, Value, integer, select

if TYPE_CHECKING:
    from typing_extensions import Self


class Term(Value):
    """Two words, which hold a term, a factor from a table, or the bits of floats on their way in or out.

    A row's size is a uint32 that is `merged` from the `size_of` each of its floats, and gives its exponent.
    """

    precision: ClassVar[Precision]
    shift: ClassVar[int]  # the bits by which `shrunk` and `shrunk_product` scale down

    def __init__(self, real: Int, imag: Int) -> None:
        self.real, self.imag = real, imag

    def parts(self) -> list[Int | Bool]:
        return [self.real, self.imag]

    def rebuilt(self, parts: Iterator[ir.Expr]) -> Self:
        return self.each(lambda word: word.rebuilt(parts))

    def each(self, change: Callable[[Int], Int]) -> Self:
        return type(self)(change(self.real), change(self.imag))

    def packed(self) -> list[Int]:
        """Return the term in uint64s, the widest that a GPU loads or stores at once."""
        return [joined(self.imag, self.real)] if self.real.width == 32 else [self.real, self.imag]

    @classmethod
    def unpacked(cls, words: Sequence[Int]) -> Self:
        return cls(low(words[0]), high(words[0])) if len(words) == 1 else cls(*words)

    @classmethod
    def zero(cls) -> Self:
        return cls(*[integer(0, cls.precision.word)] * 2)

    def constant(self, number: Any) -> Self:
        return type(self)(*(self.real.constant(bits_of(part, self.precision)) for part in (number.real, number.imag)))

    def __add__(self, other: Term) -> Self:
        return type(self)(self._add(self.real, other.real), self._add(self.imag, other.imag))

    def __sub__(self, other: Term) -> Self:
        return type(self)(self._subtract(self.real, other.real), self._subtract(self.imag, other.imag))

    def turned_both_ways(self, other: Term) -> tuple[Self, Self]:
        """Return `self - i * other` and `self + i * other`."""
        kind, a, b = type(self), self, other
        return (
            kind(self._add(a.real, b.imag), self._subtract(a.imag, b.real)),
            kind(self._subtract(a.real, b.imag), self._add(a.imag, b.real)),
        )

    def __mul__(self, factor: Term) -> Self:
        result = self.shrunk_product(factor)
        return result + result if self.shift else result

    @abstractmethod
    def shrunk_product(self, factor: Term) -> Self: ...

    @abstractmethod
    def shrunk(self) -> Self:
        """Return the `shrunk_product` with 1."""

    @abstractmethod
    def from_floats(self, exponent: Int) -> Self:
        """Return floats over `2**exponent`, as a term."""

    @abstractmethod
    def to_floats(self, factor: Int, exponent: Int) -> Self:
        """Return a term times a real factor and `2**exponent`, as floats."""

    @staticmethod
    @abstractmethod
    def _add(a: Int, b: Int) -> Int: ...

    @staticmethod
    @abstractmethod
    def _subtract(a: Int, b: Int) -> Int: ...

    @staticmethod
    @abstractmethod
    def encode(factors: NDArray[np.float64]) -> NDArray[Any]:
        """Return the words for some real factors, none larger than 1."""

    @staticmethod
    @abstractmethod
    def size_of(bits: Int) -> Int: ...

    @staticmethod
    @abstractmethod
    def merged(a: Int, b: Int) -> Int: ...

    @staticmethod
    @abstractmethod
    def exponent(size: Int) -> Int: ...

    @staticmethod
    @abstractmethod
    def is_finite(size: Int) -> Bool: ...


_PLAIN_EXPONENT = 80  # up to which the subnormals that a GPU flushes are far below a row's error


class FloatTerm(Term):
    """float32, scaled so that the row's largest is near 1. All is finite, so it needs no guard against fast math."""

    precision, shift = SINGLE, 0

    def shrunk_product(self, factor: Term) -> Self:
        a, b, c, d = map(HardwareFloat, (self.real, self.imag, factor.real, factor.imag))
        return type(self)((a * c - b * d).bits, (a * d + b * c).bits)

    def shrunk(self) -> Self:
        return self

    def _times(self, factor: Int) -> Self:
        return self.each(lambda bits: (HardwareFloat(bits) * HardwareFloat(factor)).bits)

    def _scaled(self, exponent: Int) -> Self:
        usual = self._times(HardwareFloat(self.real).power_of_two(exponent).bits)
        is_extreme = (exponent + _PLAIN_EXPONENT).unsigned() > 2 * _PLAIN_EXPONENT
        return rarely(is_extreme, lambda: self.each(lambda bits: GuardedFloat(bits).ldexp(exponent).bits), usual)

    def from_floats(self, exponent: Int) -> Self:
        return self._scaled(-exponent)

    def to_floats(self, factor: Int, exponent: Int) -> Self:
        return self._times(factor)._scaled(exponent)

    @staticmethod
    def _add(a: Int, b: Int) -> Int:
        return (HardwareFloat(a) + HardwareFloat(b)).bits

    @staticmethod
    def _subtract(a: Int, b: Int) -> Int:
        return (HardwareFloat(a) - HardwareFloat(b)).bits

    @staticmethod
    def encode(factors: NDArray[np.float64]) -> NDArray[Any]:
        return factors.astype(np.float32)

    @staticmethod
    def size_of(bits: Int) -> Int:
        return bits & SINGLE.sign - 1

    @staticmethod
    def merged(a: Int, b: Int) -> Int:
        return a.at_least(b)

    @staticmethod
    def exponent(size: Int) -> Int:
        return select(size == 0, 0, (size >> SINGLE.fraction_bits).signed() - SINGLE.bias)

    @staticmethod
    def is_finite(size: Int) -> Bool:
        return size < SINGLE.infinity


_SQUARES_BITS, _SQUARES_POINT = 21, 6  # of the lower part of a size, which holds 4,096 squares under 4
_SQUARES = (1 << _SQUARES_BITS) - 1


class FixedTerm(Term):
    """int64, scaled so that the row's 2-norm just fits. A stage of radix 4 halves its terms, and so keeps that norm.

    A size is the largest exponent field, and below it a bound on the sum of the squares at that scale. A factor is its
    magnitude times 2**63, with the sign in its last bit.
    """

    precision, shift = DOUBLE, 1

    def shrunk_product(self, factor: Term) -> Self:
        def times(x: tuple[Int, Int], y: tuple[Int, Int], flip: int = 0) -> Int:
            return _negated(_half_product(x[0], y[0]), x[1] ^ y[1] ^ flip)

        a, b = ((_negated(word, sign := _sign(word)), sign) for word in (self.real, self.imag))
        c, d = ((word & -2, -(low(word) & 1)) for word in (factor.real, factor.imag))
        return type(self)(times(a, c) + times(b, d, -1), times(a, d) + times(b, c))

    def shrunk(self) -> Self:
        return self.each(lambda word: (word.signed() >> 1).unsigned() | word & 1)  # a bias would pile up in one term

    def from_floats(self, exponent: Int) -> Self:
        def convert(bits: Int) -> Int:
            field = (high(bits) >> 20 & 0x7FF).signed()
            significand = select(field == 0, bits << SPARE, bits << SPARE | TOP)
            twice = shifted_right(significand, (exponent + (DOUBLE.bias + 62) - field.at_least(1)).unsigned())
            return _negated(twice + 1 >> 1, _sign(bits))

        return self.each(convert)

    def to_floats(self, factor: Int, exponent: Int) -> Self:
        def convert(word: Int) -> Int:
            size = _half_product(_negated(word, _sign(word)), factor)
            return pack(from_fixed(size, -1 - exponent, sign=high(word)))

        return self.each(convert)

    @staticmethod
    def _add(a: Int, b: Int) -> Int:
        return a + b

    @staticmethod
    def _subtract(a: Int, b: Int) -> Int:
        return a + ~b + 1  # Mesa makes fewer instructions of this than of a difference

    @staticmethod
    def encode(factors: NDArray[np.float64]) -> NDArray[Any]:
        return np.asarray(np.rint(np.abs(factors) * 2.0**62).astype(np.uint64) * 2 + (factors < 0))

    @staticmethod
    def size_of(bits: Int) -> Int:
        field, fraction = high(bits) >> 20 & 0x7FF, high(bits) >> 20 - _SQUARES_POINT & (1 << _SQUARES_POINT) - 1
        return (field.at_least(1) << _SQUARES_BITS) + fraction * 3 + ((1 << _SQUARES_POINT) + 3)  # (1 + f)^2 < 1 + 3 f

    @staticmethod
    def merged(a: Int, b: Int) -> Int:
        larger, smaller = a.at_least(b), a.at_most(b)
        gap = (larger >> _SQUARES_BITS) - (smaller >> _SQUARES_BITS)
        return larger + ((smaller & _SQUARES) >> (gap + gap).at_most(31)) + 1

    @staticmethod
    def exponent(size: Int) -> Int:
        root_bits = (33 - _SQUARES_POINT) - (size & _SQUARES).leading_zeros() >> 1
        return (size >> _SQUARES_BITS).signed() + root_bits - (DOUBLE.bias + 63)

    @staticmethod
    def is_finite(size: Int) -> Bool:
        return size < 0x7FF << _SQUARES_BITS


def _sign(word: Int) -> Int:
    """Return a uint32 of all ones for a negative number, and otherwise 0."""
    return (high(word).signed() >> 31).unsigned()


def _negated(word: Int, sign: Int) -> Int:
    mask = joined(sign, sign)
    return word + mask ^ mask


def _half_product(a: Int, b: Int) -> Int:
    """Return `a * b / 2**64` for factors up to 2**63: within 1, without bias, and exact if it is whole."""
    middle = product(high(a), low(b)) + product(low(a), high(b)) + (3 << 30)  # the low words' product averages 1/4
    return product(high(a), high(b)) + (middle >> 32)


def term_for(dtype: DType) -> type[Term]:
    return FixedTerm if _dtypes.real_of(dtype) is _dtypes.float64 else FloatTerm
