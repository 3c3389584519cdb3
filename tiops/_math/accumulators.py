"""What reductions and scans compute, as scalar code: a state that takes in terms one by one."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np

from tiops import _dtypes
from tiops._dtypes import DType
from tiops._math import summation
from tiops._math.complexes import Complex
from tiops._math.floats import Float
from tiops._math.formats import format_of
from tiops._math.values import Bool, Int, Value, integer, select

State: TypeAlias = Sequence[Any]

MOST_TERMS = 64  # that one state takes in before it is finished or merged into another
_FAR = 1 << 20  # an exponent beyond which every product is zero or infinite


@dataclass(frozen=True)
class Accumulator(ABC):
    dtype: DType  # in which it computes, so never a 16-bit float

    @abstractmethod
    def start(self) -> State: ...

    @abstractmethod
    def step(self, state: State, terms: Sequence[Any]) -> State: ...

    @abstractmethod
    def finish(self, state: State) -> Value: ...


class Mergeable(Accumulator):
    """Its state can be stored, and joined to another, without the loss that finishing it would bring."""

    @property
    @abstractmethod
    def parts(self) -> tuple[DType, ...]:
        """The dtypes in which the state is stored."""

    @abstractmethod
    def merge(self, state: State, later: State) -> State: ...


class Sum(Mergeable):
    """A compensated sum. A narrow integer wraps when it is stored."""

    @property
    def parts(self) -> tuple[DType, ...]:
        return (self.dtype,) * (2 if _dtypes.is_inexact(self.dtype) else 1)

    def start(self) -> State:
        return summation.start(format_of(self.dtype).zero())

    def step(self, state: State, terms: Sequence[Any]) -> State:
        return summation.step(tuple(state), terms[0])

    def merge(self, state: State, later: State) -> State:
        total, *lost = self.step(state, later)
        return total, *(one + other for one, other in zip(lost, later[1:], strict=True))

    def finish(self, state: State) -> Value:
        return summation.finish(tuple(state))


def _normalised(x: Float | Complex) -> tuple[Any, Int]:
    """Return `m`, from 1 to 3 in size, and `e` with `x == m * 2**e`. A zero, an infinity or a NaN is its own `m`."""
    near_one: Any
    if isinstance(x, Complex):
        near_one, exponent = x.normalised()
    else:
        size, exponent = x.split()
        near_one = size.with_sign_of(x)
    ordinary = x.is_finite() & ~x.is_zero()
    return select(ordinary, near_one, x), select(ordinary, exponent, 0).to("i64")


def _scaled(x: Float | Complex, exponent: Int) -> Any:
    exponent = exponent.clamp(-_FAR, _FAR).to("i32")
    return x.scaled(exponent) if isinstance(x, Complex) else x.ldexp(exponent)


class Product(Mergeable):
    """Floats keep their exponent apart, so that no order of the factors overflows or underflows on the way.

    Each factor's mantissa is under 2**1.5, so `MOST_TERMS` of them fit a float32.
    """

    @property
    def parts(self) -> tuple[DType, ...]:
        return (self.dtype, _dtypes.int64) if _dtypes.is_inexact(self.dtype) else (self.dtype,)

    def start(self) -> State:
        return (format_of(self.dtype).zero().constant(1), integer(0, "i64"))[: 1 + _dtypes.is_inexact(self.dtype)]

    def step(self, state: State, terms: Sequence[Any]) -> State:
        if isinstance(terms[0], Int):
            return (state[0] * terms[0],)
        mantissa, exponent = _normalised(terms[0])
        return state[0] * mantissa, state[1] + exponent

    def merge(self, state: State, later: State) -> State:
        mantissa, *exponent = self.step(state, later)
        return mantissa, *(one + other for one, other in zip(exponent, later[1:], strict=True))

    def finish(self, state: State) -> Value:
        return state[0] if len(state) == 1 else _scaled(*state)  # type: ignore[no-any-return]


class Recurrence(Mergeable):
    """Takes terms `a` and `b`, and gives `h = a * h + b`, from 0. A zero `h` stays so even if `a` is infinite."""

    @property
    def parts(self) -> tuple[DType, ...]:
        return self.dtype, *Product(self.dtype).parts

    def start(self) -> State:
        return format_of(self.dtype).zero(), *Product(self.dtype).start()

    def step(self, state: State, terms: Sequence[Any]) -> State:
        (h, *factor), (a, b) = state, terms
        return select(h.is_zero(), b, a * h + b), *Product(self.dtype).step(factor, [a])

    def merge(self, state: State, later: State) -> State:
        (h, *factor), (b, *a), product = state, later, Product(self.dtype)
        carried: Any = product.finish(product.step(a, [h]))
        return select(h.is_zero(), b, carried + b), *product.merge(factor, a)

    def finish(self, state: State) -> Value:
        return state[0]  # type: ignore[no-any-return]


def _ordered(bits: Int) -> Int:
    """Map a float's bits to a signed integer that is ordered as the float is, with -0.0 below 0.0; and back."""
    signed = bits.signed()
    return signed ^ (signed >> bits.width - 1) & (1 << bits.width - 1) - 1


class Largest(Accumulator):
    """It compares integers, in which a NaN is beyond all else. So it is exact, and no order changes its bits."""

    largest: ClassVar[bool] = True

    def key(self, term: Value) -> Int:
        if isinstance(term, Float):
            key = _ordered(term.bits)
            return select(term.is_nan(), ~self._weakest(key), key)
        assert isinstance(term, Int | Bool)
        return term.to("i32") if isinstance(term, Bool) else term

    def _weakest(self, model: Int) -> Int:
        lowest = model.constant(-(1 << model.width - 1) if model.is_signed else 0)
        return lowest if self.largest else ~lowest

    def start(self) -> State:
        return (self._weakest(self.key(format_of(self.dtype).zero())),)

    def step(self, state: State, terms: Sequence[Any]) -> State:
        key = self.key(terms[0])
        return (key.at_least(state[0]) if self.largest else key.at_most(state[0]),)

    def finish(self, state: State) -> Value:
        stored = format_of(self.dtype)
        if self.dtype.kind != "f":
            return stored.convert(state[0])
        value: Any = stored.decode([_ordered(state[0]).unsigned()])
        return select(value.is_nan(), float("nan"), value)  # type: ignore[no-any-return]


class Smallest(Largest):
    largest = False


@dataclass(frozen=True)
class Location(Mergeable):
    """Takes a term and its position, and gives the first position of the extreme. Its dtype is that of a position.

    The state starts at position 0, which is right if no term beats the weakest key.
    """

    extreme: Largest

    @property
    def parts(self) -> tuple[DType, ...]:
        terms = self.extreme.dtype
        return np.dtype(f"{'u' if terms.kind == 'u' else 'i'}{max(terms.itemsize, 4)}"), self.dtype

    def start(self) -> State:
        return *self.extreme.start(), format_of(self.dtype).zero()

    def _beats(self, key: Int, best: Int) -> Bool:
        return key > best if self.extreme.largest else key < best

    def step(self, state: State, terms: Sequence[Any]) -> State:
        """Positions must rise."""
        (best, first), (term, position) = state, terms
        key = self.extreme.key(term)
        if isinstance(term, Float):
            key = select(key == -1, 0, key)  # the two zeros tie
        wins = self._beats(key, best)
        return select(wins, key, best), select(wins, position.to(first.type), first)

    def merge(self, state: State, later: State) -> State:
        (best, first), (key, position) = state, later
        wins = select(key == best, position < first, self._beats(key, best))
        return select(wins, key, best), select(wins, position, first)

    def finish(self, state: State) -> Value:
        return state[1].to("i64")  # type: ignore[no-any-return]


def as_term(value: Value, stored: DType, dtype: DType) -> Value:
    """Convert a loaded value to a dtype. A 16-bit float is already held as the float32 that it accumulates in."""
    return value if stored is dtype else format_of(dtype).convert(value)
