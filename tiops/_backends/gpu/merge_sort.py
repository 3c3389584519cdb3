"""A stable merge sort of rows on a GPU, in passes. In each, a workgroup makes a tile of the result in shared memory.

The first pass sorts tiles, each of which holds a part of a long row or many short rows. Each later pass doubles the
sorted runs. A merge is shared out by bisection, among groups and then among lanes: each finds how many of the elements
before its own come from either run (the merge path of Odeh and others, 2012), and merges on from there.

Passes hand on elements and their first positions. Keys exist only in a tile, and all other memory is walked in order.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from tiops._backends.gpu.workgroup import LANES, Workgroup, loop, plan_groups
from tiops._backends.sort_keys import bisect, key_of, less
from tiops._backends.walk import Job, Launch, Operand
from tiops._dtypes import DType, int64, uint16
from tiops._runtime.codegen import ir
from tiops._scalar.control import Variable, repeat, when
from tiops._scalar.formats import format_of
from tiops._scalar.values import Bool, Int, integer, select

# Elements a lane. An odd number spreads the lanes over the banks of shared memory, and this one leaves little padding
# after a row whose length is a power of two.
_ITEMS = 9
_VALUES, _POSITIONS, _NEW_VALUES, _NEW_POSITIONS = range(4)  # the operands

Key: TypeAlias = Sequence[Int]
Place: TypeAlias = Callable[[Int], tuple[Bool, Int]]  # whether a tile's slot has an element in memory, and where


def _lanes(dtype: DType) -> int:
    """A tile then takes 14 to 23 KB."""
    return LANES if dtype.itemsize <= 4 else LANES // 2


def _chosen(condition: Bool, yes: Key, no: Key) -> Key:
    return [select(condition, a, b) for a, b in zip(yes, no, strict=True)]


def _split(key: Callable[[Int], Key], left: Int, right: Int, end: Int, at: Int, bits: int) -> tuple[Int, Int]:
    """Return where the runs [left, right) and [right, end) stand when their merge has filled [left, at).

    The shorter run has fewer than `2**bits` elements.
    """
    total = at + right
    last = total - 1
    i = bisect((total - end).at_least(left), at.at_most(right), lambda i: ~less(key(last - i), key(i)), bits)
    return i, total - i


class _Tile:
    """A group's keys, and beside each the slot that it was loaded into. A lane sorts `_ITEMS` neighbouring slots."""

    def __init__(self, group: Workgroup, dtype: DType, flags: Sequence[Int]) -> None:
        self._group, self._format = group, format_of(dtype)
        self._reversal, self._has_positions, self._gives_values, self._gives_positions = flags
        self.size, self.first = group.lanes * _ITEMS, group.lane * _ITEMS
        word = integer(0, self._format.word)
        self._keys = [group.shared(word, self.size + 1) for _ in range(self._format.word_count)]  # a merge looks ahead
        self._origins = group.shared(integer(0), self.size)

    def _words(self, at: Int) -> list[Int]:
        return self._group.formats[_VALUES].encode(self._group.load(_VALUES, at))

    def key_in_memory(self, at: Int) -> Key:
        return [word ^ self._reversal.to(word.type) for word in key_of(self._format.decode(self._words(at)))]

    def _key(self, slot: Int) -> Key:
        return [array[slot] for array in self._keys]

    def _put(self, slot: Int, words: Key) -> None:
        for array, word in zip(self._keys, words, strict=False):
            array[slot] = word.to(self._format.word)

    @contextmanager
    def _each(self, place: Place) -> Iterator[tuple[Int, Int]]:
        """Repeat a block for each slot that has an element. Neighbouring lanes take neighbouring slots."""
        with repeat(_ITEMS) as turn:
            slot = self._group.lane + turn * self._group.lanes
            filled, at = place(slot)
            with when(filled):
                yield slot, at
        self._group.barrier()

    def load(self, source: Place) -> None:
        """An empty slot gets the largest key. The sort is stable, so it stays behind the elements before it."""
        with repeat(_ITEMS) as turn:
            slot = self._group.lane + turn * self._group.lanes
            filled, at = source(slot)
            self._put(slot, [select(filled, word, -1) for word in self.key_in_memory(select(filled, at, 0))])
            self._origins[slot] = slot
        self._group.barrier()

    def sort_own(self, wanted: Bool) -> None:
        """Sort the lane's own slots, by counting the keys that each must pass."""
        with when(wanted):
            slots = [self.first + item for item in range(_ITEMS)]
            keys, targets = [*map(self._key, slots)], slots.copy()
            for i, j in itertools.combinations(range(_ITEMS), 2):
                passes = less(keys[j], keys[i]).to("i32")
                targets[i], targets[j] = targets[i] + passes, targets[j] - passes
            for slot, key, target in zip(slots, keys, targets, strict=True):
                self._put(target, key)
                self._origins[target] = slot
        self._group.barrier()

    def merge(self, left: Int, right: Int, end: Int, wanted: Bool) -> None:
        """Fill the lane's own slots from the merge of the runs [left, right) and [right, end), which holds them."""
        blank = [*[integer(0, self._format.word)] * len(self._keys), integer(0)]
        held = [[*map(Variable, blank)] for _ in range(_ITEMS)]
        with when(wanted):
            i, j = _split(self._key, left, right, end, self.first, (self.size // 2).bit_length())
            a, b = self._key(i), self._key(j)
            for item in held:
                from_right = (i >= right) | ((j < end) & less(b, a))
                taken = select(from_right, j, i)
                for variable, word in zip(item, [*_chosen(from_right, b, a), self._origins[taken]], strict=True):
                    variable.value = word
                following = taken + 1
                i, *a = _chosen(from_right, [i, *a], ahead := [following, *self._key(following)])
                j, *b = _chosen(from_right, ahead, [j, *b])
        self._group.barrier()
        with when(wanted):
            for offset, (*key, origin) in enumerate(held):
                self._put(slot := self.first + offset, [variable.value for variable in key])
                self._origins[slot] = origin.value
        self._group.barrier()

    def store(self, source: Place, target: Place, first_position: Callable[[Int], Int]) -> None:
        """Write the elements and their positions in the keys' order. They are moved through the keys' memory."""
        group = self._group
        with when(self._gives_values != 0):
            with self._each(source) as (slot, at):
                self._put(slot, self._words(at))
            with self._each(target) as (slot, at):
                group.store(_NEW_VALUES, group.formats[_NEW_VALUES].decode(self._key(self._origins[slot])), at)
        with when((self._gives_positions & self._has_positions) != 0), self._each(source) as (slot, at):
            self._put(slot, group.formats[_POSITIONS].encode(group.load(_POSITIONS, at)))
        with when(self._gives_positions != 0), self._each(target) as (slot, at):
            origin = self._origins[slot]
            position = select(self._has_positions != 0, self._keys[0][origin].to("i32"), first_position(origin))
            group.store(_NEW_POSITIONS, position.unsigned().to("i64"), at)


@dataclass(frozen=True)
class _SortTiles:
    """Sorts each part of each row, and keeps its first `kept` elements. A part has `2**levels` lanes."""

    dtype: DType

    @ir.traced
    def compute(self, group: Workgroup) -> None:
        rows, pitch, length, parts, levels, kept, new_length, *flags = map(group.number, range(11))
        tile, span = _Tile(group, self.dtype, flags), integer(_ITEMS) << levels
        band, part = (number.signed() for number in divmod(group.index().unsigned(), parts.unsigned()))
        first_row, start = band * (integer(group.lanes) >> levels), part * tile.size
        filled = (length - start).at_most(span)

        def row_and_column(slot: Int) -> tuple[Int, Int]:
            row = (slot * -(-(1 << 16) // _ITEMS) >> 16) >> levels  # the quotient is exact for slots under 2^15
            return first_row + row, slot - row * span

        def place(pitch: Int, start: Int, count: Int) -> Place:
            def locate(slot: Int) -> tuple[Bool, Int]:
                row, column = row_and_column(slot)
                return (row < rows) & (column < count), row * pitch + start + column

            return locate

        source = place(pitch, start, filled)
        tile.load(source)
        has_elements, _ = source(tile.first)
        tile.sort_own(has_elements)
        reach = tile.first - kept  # a merge that starts here or before needs nothing of this lane
        with loop(levels) as level:
            left, width = (group.lane & integer(-2) << level) * _ITEMS, integer(_ITEMS) << level
            tile.merge(left, left + width, left + width + width, has_elements & (left > reach))
        target = place(new_length, part * kept, filled.at_most(kept))
        tile.store(source, target, lambda slot: start + row_and_column(slot)[1])


@dataclass(frozen=True)
class _MergeRuns:
    """Merges each row's runs of `width` tiles in pairs, and keeps the row's first `new_length` elements."""

    dtype: DType

    @ir.traced
    def compute(self, group: Workgroup) -> None:
        length, parts, width, new_length, *flags = map(group.number, range(8))
        tile, bounds = _Tile(group, self.dtype, flags), group.shared(integer(0), 4)
        row, part = (number.signed() for number in divmod(group.index().unsigned(), parts.unsigned()))
        base, start, left = row * length, part * tile.size, (part & -(width + width)) * tile.size
        right = (left + width * tile.size).at_most(length)
        end = (right + width * tile.size).at_most(length)
        with when(group.lane < 2):  # one finds where the tile starts in each run, and the other where it ends
            edge = (start + group.lane * tile.size).at_most(end)
            i, j = _split(
                tile.key_in_memory, base + left, base + right, base + end, base + edge, 29
            )  # a GPU sorts under 2^29 elements
            bounds[group.lane], bounds[group.lane + 2] = i, j
        group.barrier()
        i, j = bounds[0], bounds[2]
        middle, filled = bounds[1] - i, (new_length - start).at_most(tile.size)
        loaded, j_shift = middle + bounds[3] - j, j - middle

        def source(slot: Int) -> tuple[Bool, Int]:
            return slot < loaded, slot + select(slot < middle, i, j_shift)

        tile.load(source)
        tile.merge(integer(0), middle, integer(tile.size), tile.first < filled)
        tile.store(source, lambda slot: (slot < filled, row * new_length + start + slot), lambda slot: slot)


class Pass(NamedTuple):
    work: type[_SortTiles | _MergeRuns]
    groups: int
    numbers: Sequence[int]
    length: int  # of the dense rows that it makes
    cost: int = 1


def passes(dtype: DType, rows: int, pitch: int, length: int, count: int) -> Iterator[Pass]:
    """Yield the passes that find the first `count` in order of each row. Rows are dense, and start `pitch` apart."""
    lanes = _lanes(dtype)
    tile = lanes * _ITEMS
    while True:
        # The first `count` of a row are among the first `count` of its parts. Where that halves it, sort those again.
        parts, levels = -(-length // tile), ((min(length, tile) - 1) // _ITEMS).bit_length()
        kept = count if parts == 1 or count <= tile // 2 else tile
        new_length = (parts - 1) * kept + min(length - (parts - 1) * tile, kept)
        groups = -(-rows // (lanes >> levels)) * parts
        yield Pass(_SortTiles, groups, (rows, pitch, length, parts, levels, kept), new_length, max(levels, 1))
        if parts == 1 or kept == tile:
            break
        pitch = length = new_length
    for level in range((parts - 1).bit_length()):
        new_length = length if 2 << level < parts else count
        new_parts = -(-new_length // tile)
        yield Pass(_MergeRuns, rows * new_parts, (length, new_parts, 1 << level), new_length)


def plan_pass(
    device: str, dtype: DType, step: Pass, *, descending: bool, first: bool, values: bool, positions: bool
) -> Launch:
    """Return a launch that takes elements and their int64 positions, and then memory for each.

    The `first` pass reads no positions, and `values` and `positions` say which a pass writes. Any buffer can stand for
    an unused one.
    """
    stored = uint16 if dtype.itemsize == 2 else dtype  # so that a 16-bit float is moved without being converted
    operands = [Operand(stored, (0,)), Operand(int64, (0,))] * 2
    numbers = [*step.numbers, step.length, -descending, int(not first), int(values), int(positions)]
    return plan_groups(device, Job(step.work(dtype), (step.groups,), operands, numbers, step.cost, lanes=_lanes(dtype)))
