"""The multiply of both product kernels: how a thread adds up the terms of its few rows by its few columns.

The terms come in slabs. A complex number is two real ones here, so each complex term is two terms of two real sums.
"""

import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from tiops._backends.gpu import workgroup
from tiops._math.reduce import fixed_dot
from tiops._math.reduce.fixed_dot import Factor, FixedSum
from tiops._scalar.complexes import Complex
from tiops._scalar.control import Variable, rarely
from tiops._scalar.floats import Float
from tiops._scalar.formats import Format, float_from_bits
from tiops._scalar.hardware import HardwareFloat
from tiops._scalar.values import Bool, Int, Value, integer, select

BLOCK = 32  # floats are added in blocks, and then the blocks, so no running sum is longer than this
MOST_TERMS = BLOCK * BLOCK  # of one output, in one thread

Number: TypeAlias = Sequence[Any]  # its real part, and its imaginary part if it has one
# Goes through a slab, perhaps in a run-time loop, and yields the factors of the thread's rows and of its columns.
Slab: TypeAlias = Callable[[], Iterable[tuple[Sequence[Number], Sequence[Number]]]]


def _real_terms(slab: Slab) -> Iterator[tuple[int, Any, Any]]:
    """Yield which real sum each term is for, and its two factors."""
    for rows, columns in slab():
        for output, (x, y) in enumerate(itertools.product(rows, columns)):
            for (i, x_part), (j, y_part) in itertools.product(enumerate(x), enumerate(y)):
                yield output * len(x) + (i ^ j), -x_part if i & j else x_part, y_part


def _parts(value: Value) -> Number:
    if isinstance(value, Complex):
        return value.real, value.imag
    return (value.to("i32") if isinstance(value, Bool) else value,)


@dataclass(frozen=True)
class Sums(ABC):
    outputs: int  # of a thread
    depth: int  # terms of each output in a slab; a power of two

    @abstractmethod
    def factors(self, value: Value) -> Number:
        """Return an operand's element in the form in which it is multiplied."""

    def blank(self, stored: Format) -> Number:
        """Return a number of the type of an operand's `factors`."""
        return self.factors(stored.zero())

    @abstractmethod
    def _add_up(self, zero: Any, parts: int, count: Int, load: Callable[[Int], Slab]) -> list[Any]: ...

    @abstractmethod
    def _rounded(self, total: Any) -> Any: ...

    def add_up(self, stored: Format, count: Int, load: Callable[[Int], Slab]) -> list[Number]:
        """Return each output's sum over some slabs, from an operand's format. Two sums' parts add with `+`."""
        zero = _parts(stored.zero())
        totals = self._add_up(zero[0], len(zero), count, load)
        return [totals[at : at + len(zero)] for at in range(0, len(totals), len(zero))]

    def result(self, total: Number, stored: Format) -> Value:
        """Return a sum as a value to store. Integers wrap, and a count of true terms is true unless it is 0."""
        first, *rest = map(self._rounded, total)
        return Complex(first, *rest) if rest else first if isinstance(first, Float) else stored.convert(first)


def _unpinned(value: Any) -> Any:
    """Return a number whose arithmetic is left to fast math, since a pin on each step would double the work.

    The compiler knows nothing of the operands or of the pinned zero that a sum starts from, so it can fold nothing.
    """
    return HardwareFloat(value.bits) if isinstance(value, HardwareFloat) else value


def _pinned(value: Any) -> Any:
    return float_from_bits(value.bits.pinned()) if isinstance(value, HardwareFloat) else value


class NativeSums(Sums):
    """In the numbers' own arithmetic."""

    def factors(self, value: Value) -> Number:
        return [*map(_unpinned, _parts(value))]

    def _add_up(self, zero: Any, parts: int, count: Int, load: Callable[[Int], Slab]) -> list[Any]:
        start, slabs = _unpinned(zero.constant(0)), BLOCK // self.depth
        totals = [Variable(start) for _ in range(self.outputs * parts)]
        with workgroup.loop(count + (slabs - 1) >> slabs.bit_length() - 1) as block:
            first, sums = block * slabs, [Variable(start) for _ in totals]
            # With a constant bound Mesa unrolls the loop, and compiles for twice as long. A pin would hide that, but
            # lavapipe makes constants of the arguments in a loop's bound, and then no pin in the kernel holds.
            turns = count.at_most(first + slabs) - first
            with workgroup.loop(turns) if slabs > 1 else nullcontext(integer(0)) as turn:
                for which, x, y in _real_terms(load(first + turn)):
                    sums[which].value += x * y
            for total, part in zip(totals, sums, strict=True):
                total.value += part.value
        return [_pinned(total.value) for total in totals]

    def _rounded(self, total: Any) -> Any:
        return total


class FixedSums(Sums):
    """For float64 where the GPU has none. A slab has at most 16 terms of a real sum, and a thread at most 16 sums."""

    def factors(self, value: Value) -> Number:
        return [Factor.of(part) for part in _parts(value)]

    def _add_up(self, zero: Any, parts: int, count: Int, load: Callable[[Int], Slab]) -> list[Any]:
        totals = [Variable(FixedSum.zero()) for _ in range(self.outputs * parts)]
        specials = Variable(integer(0, "u32"))  # a few bits for each sum
        with workgroup.loop(count) as turn:
            slab = load(turn)
            largest = [Variable(integer(fixed_dot.NO_TERMS)) for _ in totals]
            for which, x, y in _real_terms(slab):
                largest[which].value = largest[which].value.at_least(x.exponent + y.exponent)
            scales = [fixed_dot.scale_for(exponent.value, self.depth * parts) for exponent in largest]
            for total, digits, scale in zip(totals, _digits(slab, scales), scales, strict=True):
                total.value += FixedSum(digits, scale, integer(0, "u32"))
            special = fixed_dot.is_special(functools.reduce(Int.at_least, scales))
            specials.value = rarely(special, lambda: _with_specials(specials.value, slab), specials.value)
        width = fixed_dot.SPECIAL_BITS
        return [
            replace(total.value, special=specials.value >> width * which & (1 << width) - 1)
            for which, total in enumerate(totals)
        ]

    def _rounded(self, total: Any) -> Any:
        return total.rounded()


def _digits(slab: Slab, scales: Sequence[Int]) -> list[Int]:
    """Return each sum's digits, as all its terms' sizes less twice the negative ones'. To negate a term costs more."""
    sizes, negative = ([Variable(integer(0, "u64")) for _ in scales] for _ in range(2))
    for which, x, y in _real_terms(slab):
        size = fixed_dot.product_size(x, y, scales[which])
        sizes[which].value += size
        negative[which].value += select(x.negative == y.negative, 0, size)
    return [(size.value - part.value - part.value).signed() for size, part in zip(sizes, negative, strict=True)]


def _with_specials(before: Int, slab: Slab) -> Int:
    found = Variable(before)
    for which, x, y in _real_terms(slab):
        found.value |= fixed_dot.special_bits(x, y) << fixed_dot.SPECIAL_BITS * which
    return found.value
