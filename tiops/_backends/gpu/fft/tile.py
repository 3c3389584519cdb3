"""Transforms the rows of a workgroup's shared memory, by Stockham's method, which leaves them in order.

Term k of row r is at slot `k * rows + r`, so a stage takes all the rows as if they were one. Each lane computes its
results into registers, and stores them after a barrier, so one array serves.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from tiops._backends.gpu.fft.terms import Term
from tiops._backends.gpu.workgroup import LANES, Workgroup, loop
from tiops._scalar.control import Variable, Variables, repeat, when
from tiops._scalar.values import Int, integer, select

ITEMS = 8  # slots a lane
SLOTS = LANES * ITEMS  # in float64 they fill the shared memory
LANE_BITS = LANES.bit_length() - 1
RADIX_BITS = 5


class Stages(NamedTuple):
    """A tile's shape, as integers on the host and as Ints in the kernel."""

    length: Any
    row_bits: Any  # a tile has 2**row_bits rows, and at most one a lane
    twos: Any  # how many stages have radix 2, which is at most one
    fours: Any
    odds: Any
    odd_radices: Any  # in fields of RADIX_BITS, the first lowest

    @staticmethod
    def of(length: int, radices: Sequence[int]) -> "Stages":
        odd = [radix for radix in radices if radix % 2]
        row_bits = min((SLOTS // length).bit_length() - 1, LANE_BITS)
        fields = sum(radix << RADIX_BITS * at for at, radix in enumerate(odd))
        return Stages(length, row_bits, radices.count(2), radices.count(4), len(odd), fields)


class Held:
    """A term for each of a lane's slots, in a queue, since registers cannot be indexed."""

    def __init__(self, kind: type[Term]) -> None:
        self._items = Variables([kind.zero()] * ITEMS)

    @property
    def terms(self) -> list[Term]:
        return self._items.values

    def push(self, term: Term) -> None:
        self._items.values = [*self.terms[1:], term]


class Tile:
    def __init__(self, group: Workgroup, kind: type[Term], stages: Stages, root: Callable[[Int], Term]) -> None:
        """`root(k)` is `exp(-2 pi i k / length)`."""
        self._group, self._kind, self._stages, self._root = group, kind, stages, root
        self._arrays = [group.shared(word, SLOTS) for word in kind.zero().packed()]
        self._filled = stages.length << stages.row_bits

    def __getitem__(self, slot: Int) -> Term:
        at = _banked(slot)
        return self._kind.unpacked([array[at] for array in self._arrays])

    def __setitem__(self, slot: Int, term: Term) -> None:
        at = _banked(slot)
        for array, word in zip(self._arrays, term.packed(), strict=True):
            array[at] = word

    @contextmanager
    def each_slot(self) -> Iterator[Int]:
        with repeat(ITEMS) as turn:
            yield self._group.lane + turn * LANES
        self._group.barrier()

    def row_sizes(self, slot: Int, size: Int, rows: Sequence[Int]) -> list[Int]:
        """Merge the sizes that the lanes give for the first slots, and return those of some rows."""
        lane, array = self._group.lane, self._arrays[0]
        array[slot] = size.to("u64")
        self._group.barrier()
        with loop(LANE_BITS - self._stages.row_bits) as level:
            with when(lane < (width := integer(LANES // 2) >> level)):
                array[lane] = self._kind.merged(array[lane].to("u32"), array[lane + width].to("u32")).to("u64")
            self._group.barrier()
        sizes = [array[row].to("u32") for row in rows]
        self._group.barrier()
        return sizes

    def even_stages(self) -> None:
        """Between stages, a row holds transforms of its subsequences, each of which covers a `span` of slots."""
        stages = self._stages
        with loop(stages.twos):
            self._butterflies(2, integer(1) << stages.row_bits, lambda _, terms: _radix_2(*(x.shrunk() for x in terms)))
        with loop(stages.fours) as stage:
            bits = stages.twos + stage + stage
            step = stages.length >> bits + 2

            def twiddled(place: Int, terms: Sequence[Term]) -> Sequence[Term]:
                angle = (place >> stages.row_bits) * step
                others = (terms[k].shrunk_product(self._root(angle * k)) for k in (1, 2, 3))
                return _radix_4(terms[0].shrunk(), *others)

            self._butterflies(4, integer(1) << stages.row_bits + bits, twiddled)

    def odd_stages(self) -> None:
        stages = self._stages
        span = Variable(integer(1) << stages.row_bits + stages.twos + stages.fours + stages.fours)
        with loop(stages.odds) as stage:
            radix = stages.odd_radices >> stage * RADIX_BITS & (1 << RADIX_BITS) - 1
            self._sums(radix, span.value)
            span.value *= radix

    def _butterflies(self, radix: int, span: Int, butterfly: Callable[[Int, Sequence[Term]], Sequence[Term]]) -> None:
        """Make a stage whose radix and span are powers of two."""
        count, last = self._filled >> radix.bit_length() - 1, span - 1
        firsts = [self._group.lane + turn * LANES for turn in range(ITEMS // radix)]
        results = [butterfly(first & last, [self[first + count * k] for k in range(radix)]) for first in firsts]
        self._group.barrier()
        for first, terms in zip(firsts, results, strict=True):
            with when(first < count):
                start = first + (first & ~last) * (radix - 1)
                for k, term in enumerate(terms):
                    self[start + span * k] = term
        self._group.barrier()

    def _sums(self, radix: Int, span: Int) -> None:
        """Make a stage of any radix, with each result as a sum of its own."""
        length, row_bits, held = self._stages.length, self._stages.row_bits, Held(self._kind)
        count, _ = _divided(self._filled, radix)
        step, _ = _divided(count, span)
        with self.each_slot() as slot:
            block, place = _divided(slot.at_most(self._filled - 1), span * radix)
            first, angle = block * span + _divided(place, span)[1], (place >> row_bits) * step
            state = Variables([self[first].shrunk(), first, angle])
            with loop(radix - 1):
                total, at, turn = state.values
                at, following = at + count, turn + angle
                total += self[at].shrunk_product(self._root(turn))
                state.values = total, at, select(following < length, following, following - length)
            held.push(state.values[0])
        for turn, term in enumerate(held.terms):
            self[self._group.lane + turn * LANES] = term
        self._group.barrier()


def _banked(slot: Int) -> Int:
    """Spread slots that are a small power of two apart over the 32 banks of shared memory."""
    return slot ^ (slot.unsigned() >> 3 & 31).signed()


def _divided(a: Int, b: Int) -> tuple[Int, Int]:
    quotient, remainder = divmod(a.unsigned(), b.unsigned())
    return quotient.signed(), remainder.signed()


def _radix_2(a: Term, b: Term) -> tuple[Term, Term]:
    return a + b, a - b


def _radix_4(a: Term, b: Term, c: Term, d: Term) -> Sequence[Term]:
    (even, left), (odd, right) = _radix_2(a, c), _radix_2(b, d)
    (first, third), (second, fourth) = _radix_2(even, odd), left.turned_both_ways(right)
    return first, second, third, fourth
