"""The scan kernels. A thread takes one block of the axis, in order, from the state that the blocks before it left."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar, Literal

from tiops._backends.gpu.workgroup import Shared, Workgroup, plan_groups, put
from tiops._backends.map import plan_work
from tiops._backends.walk import Job, Launch, Operand, Walk
from tiops._dtypes import DType
from tiops._math.reduce.accumulators import MOST_TERMS, Mergeable, State, as_term
from tiops._runtime.codegen import ir
from tiops._scalar.control import Variable, Variables, leave_if, repeat, when
from tiops._scalar.formats import format_of
from tiops._scalar.values import Int, Value
from tiops._shapes import Shape

_BLOCK_BITS = MOST_TERMS.bit_length() - 1


@dataclass(frozen=True)
class Scanning:
    """What a launch computes of each span of the axis: a block, or a tile of blocks.

    The operands are the inputs, a counter at the span's first position, any starting state, and the outputs. The
    numbers are the axis's length, and each operand's stride along it.
    """

    accumulator: Mergeable
    inputs: tuple[DType, ...]
    term: DType | None  # to which the inputs are converted; None if they are states
    carried: bool  # whether there is a starting state
    # The state after the span, the state before each element, or the result after each.
    gives: Literal["total", "starts", "results"]

    def outputs(self, walk: Walk) -> range:
        return range(len(self.inputs) + 1 + self.carried * len(self.accumulator.parts), len(walk.formats))

    def left(self, walk: Walk) -> Int:
        """Return how many elements there are from the span's first to the end of the axis."""
        return walk.number(0) - walk.position(len(self.inputs), None)

    def start(self, walk: Walk) -> State:
        start = self.accumulator.start()
        if not self.carried:
            return start
        return self.accumulator.merge(start, [walk.load(len(self.inputs) + 1 + k) for k in range(len(start))])

    def load(self, walk: Walk, place: Int) -> list[Value]:
        values = [walk.load(slot, place * walk.number(1 + slot)) for slot in range(len(self.inputs))]
        return values if self.term is None else [*map(as_term, values, self.inputs, itertools.repeat(self.term))]

    def step(self, state: State, values: Sequence[Value]) -> State:
        return self.accumulator.merge(state, values) if self.term is None else self.accumulator.step(state, values)

    def given(self, before: State, after: State) -> Sequence[Value]:
        return before if self.gives == "starts" else [self.accumulator.finish(after)]

    def store(self, walk: Walk, values: Sequence[Value], place: Int | None = None) -> None:
        for slot, value in zip(self.outputs(walk), values, strict=True):
            walk.store(slot, value, None if place is None else place * walk.number(1 + slot))


@dataclass(frozen=True)
class ScanBlock:
    """A thread takes a block."""

    scan: Scanning
    span: ClassVar[int] = MOST_TERMS

    def plan(self, device: str, shape: Shape, operands: Sequence[Operand], numbers: Sequence[int]) -> Launch:
        return plan_work(device, Job(self, shape, operands, numbers, min(numbers[0], MOST_TERMS)))

    @ir.traced
    def compute(self, walk: Walk) -> None:
        scan = self.scan
        running, left = Variables(scan.start(walk)), scan.left(walk)
        with repeat(MOST_TERMS) as turn:
            place = turn.to(left.type)
            leave_if(place >= left)
            before = running.values
            after = scan.step(before, scan.load(walk, place))
            if scan.gives != "total":
                scan.store(walk, scan.given(before, after), place)
            running.values = after
        if scan.gives == "total":
            scan.store(walk, running.values)
        walk.report_faults()


class _Strips:
    """Takes each lane through its block, a strip of a few elements at a time.

    The strips pass through shared memory, so that neighbouring lanes load and store neighbouring elements.
    """

    def __init__(self, group: Workgroup, scan: Scanning) -> None:
        self._group, self._scan, self._left = group, scan, Variable(scan.left(group)).value
        dtypes = scan.inputs if scan.term is None else (scan.term,) * len(scan.inputs)
        self._bits = 4 if sum(max(dtype.itemsize, 4) for dtype in dtypes) <= 8 else 3  # 23 KB at most
        self._width = 1 << self._bits
        # One spare element a strip keeps the lanes in different banks.
        size = group.lanes * (self._width + 1)
        self._arrays: list[Shared[Value]] = [group.shared(format_of(dtype).zero(), size) for dtype in dtypes]

    @contextmanager
    def _moves(self, first: Int) -> Iterator[tuple[Int, Int]]:
        """Loop over the elements that this lane moves, and yield their places in the tile and in shared memory."""
        lane, blocks = self._group.lane, self._group.lanes >> self._bits  # that move in one turn
        block, column = lane >> self._bits, lane & self._width - 1
        place, at = Variable((block << _BLOCK_BITS) + first + column), Variable(lane + block)
        with repeat(self._width):
            leave_if(place.value >= self._left)
            yield place.value, at.value
            place.value += blocks * MOST_TERMS
            at.value += blocks * (self._width + 1)

    def sweep(self, start: State, *, stores: bool) -> State:
        """Return the state after this lane's block."""
        group, scan, running = self._group, self._scan, Variables(start)
        left, strip = Variable(self._left - (group.lane << _BLOCK_BITS)), Variable(group.lane * (self._width + 1))
        results = self._arrays[: len(scan.outputs(group))]  # each takes the place of its input
        with repeat(MOST_TERMS // self._width) as turn:
            first = turn << self._bits
            with self._moves(first) as (place, at):
                put(self._arrays, at, scan.load(group, place))
            group.barrier()
            with repeat(self._width) as column:
                leave_if(first + column >= left.value)
                before, at = running.values, strip.value + column
                after = scan.step(before, [array[at] for array in self._arrays])
                if stores:
                    put(results, at, scan.given(before, after))
                running.values = after
            group.barrier()
            if stores:
                with self._moves(first) as (place, at):
                    scan.store(group, [array[at] for array in results], place)
        return running.values


@dataclass(frozen=True)
class ScanTile:
    """A workgroup takes a tile: a block for each lane, and the block of their totals.

    It does what launches of `ScanBlock` would at those two levels, in the same order, so the bits are the same.
    """

    scan: Scanning
    span: ClassVar[int] = MOST_TERMS**2

    def plan(self, device: str, shape: Shape, operands: Sequence[Operand], numbers: Sequence[int]) -> Launch:
        return plan_groups(device, Job(self, shape, operands, numbers, lanes=MOST_TERMS))

    @ir.traced
    def compute(self, group: Workgroup) -> None:
        scan, accumulator, lane = self.scan, self.scan.accumulator, group.lane
        strips = _Strips(group, scan)
        totals: list[Shared[Value]] = [group.shared(part, group.lanes) for part in accumulator.start()]
        put(totals, lane, self._handed_on(strips.sweep(accumulator.start(), stores=False)))
        group.barrier()
        running = Variables(scan.start(group))
        blocks = (scan.left(group) - 1 >> _BLOCK_BITS) + 1
        merged = Variable(blocks if scan.gives == "total" else lane.at_most(blocks))
        with repeat(MOST_TERMS) as block:
            leave_if(block >= merged.value)
            running.values = accumulator.merge(running.values, [array[block] for array in totals])
        if scan.gives == "total":
            with when(lane == 0):
                scan.store(group, running.values)
        else:
            strips.sweep(accumulator.merge(accumulator.start(), self._handed_on(running.values)), stores=True)

    def _handed_on(self, state: State) -> State:
        parts = zip(self.scan.accumulator.parts, state, strict=True)
        return [format_of(dtype).reloaded(part) for dtype, part in parts]
