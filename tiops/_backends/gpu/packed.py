"""A GPU walk over dense views of narrow elements, in which a thread takes four neighbours, in words of up to 8 bytes.

Each view must start at a multiple of four elements. It may end anywhere, since a buffer's block holds whole fours.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import or_

from tiops._backends.gpu.schedule import GpuWalk
from tiops._backends.walk import ScalarFunction
from tiops._runtime.codegen import ir
from tiops._scalar.control import only_where, rarely
from tiops._scalar.values import Bool, Int, Value, select

MOST_ITEMSIZE = 4


def _split(word: Int, bits: int) -> list[Int]:
    """Return the fields of a word as uint32s, lowest first."""
    if word.width == 64:
        return [*_split(word.to("u32"), bits), *_split((word >> 32).to("u32"), bits)]
    return [word] if bits == 32 else [word >> low & (1 << bits) - 1 for low in range(0, 32, bits)]


def _joined(fields: Sequence[Int], bits: int) -> Int:
    if len(fields) * bits == 64:
        low, high = (_joined(half, bits).to("u64") for half in (fields[: 32 // bits], fields[32 // bits :]))
        return high << 32 | low
    return reduce(or_, ((field & (1 << bits) - 1) << at * bits for at, field in enumerate(fields)))


class PackedWalk(GpuWalk):
    """The walk of a job with `together=4`. Its one number is the count of elements."""

    def _word(self, slot: int) -> ir.Type:
        return "u32" if self.formats[slot].word_bits == 8 else "u64"

    def _words(self, slot: int) -> list[ir.Expr]:
        at = self._at[slot]
        positions = [at + at, at + at + 1] if self.formats[slot].word_bits == 32 else [at]
        return [ir.element(self._arrays[slot], position.expr) for position in positions]

    def _fields(self, slot: int, word: ir.Expr) -> list[Int]:
        return _split(Int(ir.read(word), self._word(slot)), self.formats[slot].word_bits)

    def holds(self, place: int) -> Bool:
        """Return whether one of the four is an element of the job, and not past its end."""
        return self.number(0) - (self.index() << 2) > place

    def load_four(self, slot: int) -> list[Value]:
        if slot in self._scalars:
            return [self.load(slot)] * 4
        if slot in self.counters:  # its position has moved by one a step
            return [self._at[slot] + self.index() * 3 + place for place in range(4)]
        return [self.formats[slot].decode([field]) for word in self._words(slot) for field in self._fields(slot, word)]

    def store_four(self, slot: int, values: Sequence[Value]) -> None:
        self.written.add(slot)
        stored, words = self.formats[slot], self._words(slot)
        fields, count = [stored.encode(value)[0] for value in values], 4 // len(words)

        def keeping_the_rest(word: ir.Expr, first: int) -> Int:
            before = enumerate(self._fields(slot, word), first)
            return _joined([select(self.holds(place), fields[place], old) for place, old in before], stored.word_bits)

        for word, first in zip(words, range(0, 4, count), strict=True):
            whole = _joined(fields[first : first + count], stored.word_bits)
            ir.assign(word, rarely(~self.holds(3), partial(keeping_the_rest, word, first), whole).expr)


@dataclass(frozen=True)
class PackedMap:
    function: ScalarFunction
    inputs: int

    @ir.traced
    def compute(self, walk: PackedWalk) -> None:
        fours, results = [walk.load_four(slot) for slot in range(self.inputs)], []
        for place in range(4):
            with only_where(walk.holds(place)):
                results.append(self.function(walk.index() << 2 | place, [four[place] for four in fours]))
        for slot, values in enumerate(zip(*results, strict=True), len(walk.formats) - len(results[0])):
            walk.store_four(slot, values)
        walk.report_faults()
