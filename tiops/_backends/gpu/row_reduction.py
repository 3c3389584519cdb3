"""The GPU kernel in which a workgroup finishes the reductions of a few rows, and computes what follows from them.

A row is the terms of one result. A lane folds one partial result of its first pass, and the later passes fold those in
shared memory. They are the passes that `reduce.py` would launch one by one, so the bits are the same.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import NamedTuple

from tiops._backends.gpu.divisors import quotient, reciprocal
from tiops._backends.gpu.workgroup import LANES, Workgroup, loop, plan_groups, put
from tiops._backends.reduce import Fold
from tiops._backends.walk import Job, Launch, Operand, ScalarFunction
from tiops._dtypes import DType
from tiops._runtime.codegen import ir
from tiops._scalar import target
from tiops._scalar.control import Variable, Variables, when
from tiops._scalar.formats import format_of
from tiops._scalar.values import Int, Value, select
from tiops._shapes import Shape, Strides, merge_axes

_MOST_ROWS = LANES // 2  # of a group whose rows take several passes


def shared_bytes(parts: Sequence[DType]) -> int:
    """Return the most shared memory that a reduction takes, if its partial results have parts of these dtypes."""
    return (LANES + _MOST_ROWS) * sum(max(dtype.itemsize, 4) for dtype in parts)


def rows_of_group(partials: int) -> int:
    """Return how many rows a group takes, if each has so many results after its first pass."""
    return LANES >> (partials - 1).bit_length()


class Part(NamedTuple):
    """A piece of the kernel's scalar code. Values have numbers, of which the first are the slots of the inputs."""

    function: ScalarFunction
    reads: tuple[int, ...]


class Chain(NamedTuple):
    """One reduction."""

    folds: tuple[Fold, ...]  # for each pass
    dtypes: tuple[tuple[DType, ...], ...]  # of what each of them gives
    scalars: tuple[int, ...]  # the slots of those that the last takes
    gives: tuple[int, ...]


class Phase(NamedTuple):
    """What can be computed once the reductions of the earlier phases are known."""

    once: Part  # for each row
    gives: tuple[tuple[int, DType], ...]
    each: Part  # at each element: the chains' terms, and then the values to store
    chains: tuple[Chain, ...]
    stores: tuple[int, ...]  # slots


@dataclass(frozen=True)
class RowProgram:
    phases: tuple[Phase, ...]
    stores: tuple[tuple[int, int], ...]  # the slot of each output that has one element a row, and its value


class _Axes:
    """Finds some operands' elements from a position in C order over the kept axes, or the reduced ones."""

    def __init__(self, numbers: Iterator[Int], rank: int, slots: Sequence[int]) -> None:
        self._divisors = [[*itertools.islice(numbers, 3)] for _ in range(rank - 1)]
        self._strides = {slot: [*itertools.islice(numbers, rank)] for slot in slots}

    @staticmethod
    def numbers(shape: Shape, strides: Sequence[Strides]) -> list[int]:
        divisors = [number for size in shape[:0:-1] for number in (size, *reciprocal(size))]
        return [*divisors, *(stride for view in strides for stride in view[::-1])]

    def shifts(self, position: Int, starts: dict[int, Int]) -> dict[int, Int]:
        coordinates = []
        for size, *divisor in self._divisors:
            rest = quotient(position, *divisor)
            coordinates.append(position - rest * size)
            position = rest
        return {
            slot: sum(map(Int.__mul__, [*coordinates, position], strides), starts.get(slot, position.constant(0)))
            for slot, strides in self._strides.items()
        }


class _Pass(NamedTuple):
    """Each of a row's `results` folds `fewest` terms, and the first `longer` of them one more."""

    results: Int
    fewest: Int
    longer: Int

    def terms(self, result: Int) -> Int:
        return select(result < self.results, self.fewest + (result < self.longer).to("i32"), 0)


class _Folding:
    """The running states of some chains in one pass."""

    def __init__(self, chains: Sequence[Chain], number: int) -> None:
        self._chains, self._number = chains, number
        self._states = [Variables(chain.folds[number].start()) for chain in chains]

    def step(self, terms: Iterator[Value]) -> None:
        for chain, state in zip(self._chains, self._states, strict=True):
            fold = chain.folds[self._number]
            state.values = fold.step(state.values, [*itertools.islice(terms, fold.arity.terms)])

    def finish(self, group: Workgroup) -> Iterator[Value]:
        """Yield the parts of all results, as they would be after a store and a load."""
        for chain, state in zip(self._chains, self._states, strict=True):
            fold = chain.folds[self._number]
            scalars = [group.load(slot) for slot in chain.scalars[: fold.arity.scalars]]
            parts = fold.finish(state.values, scalars)
            for dtype, part in zip(chain.dtypes[self._number], parts, strict=True):
                yield format_of(dtype).reloaded(part)


class _Lane:
    """One thread's work, as the kernel is traced."""

    def __init__(self, group: Workgroup, work: "_Rows") -> None:
        self._group, self._varying = group, work.varying
        # In variables, or each turn of a loop would load them again.
        numbers = (Variable(group.number(which)).value for which in itertools.count())
        last_row, self._row_bits, row_shift, place_shift = itertools.islice(numbers, 4)
        self._passes = [_Pass(*itertools.islice(numbers, 3)) for _ in range(work.passes)]
        kept, self._reduced = _Axes(numbers, work.kept, work.views), _Axes(numbers, work.reduced, work.varying)
        rows = last_row.constant(1) << self._row_bits
        self._row = group.lane >> row_shift & rows - 1
        self._place = group.lane >> place_shift & (last_row.constant(LANES) >> self._row_bits) - 1
        # Lanes past the last row repeat it, so that they read and write nothing else, and fault no more than it does.
        self._starts = kept.shifts(((group.index() << self._row_bits) + self._row).at_most(last_row), {})
        self._known: dict[int, Value] = {}  # the values that are the same all along the row

    def _of_row(self, number: int) -> Value:
        if number not in self._known:
            self._known[number] = self._group.load(number, self._starts.get(number))
        return self._known[number]

    def run(self, phase: Phase) -> None:
        values = phase.once.function(self._row, [*map(self._of_row, phase.once.reads)])
        for (number, dtype), value in zip(phase.gives, values, strict=True):
            self._known[number] = format_of(dtype).reloaded(value)
        self._group.report_faults()
        if phase.chains or phase.stores:
            results = self._sweep(phase)
            if phase.chains and len(self._passes) > 1:
                results = self._combine(phase.chains, results)
            self._known.update(zip((number for chain in phase.chains for number in chain.gives), results, strict=True))

    def _sweep(self, phase: Phase) -> list[Value]:
        """Go through this lane's elements, and return its results of the first pass."""
        group, first, folding = self._group, self._passes[0], _Folding(phase.chains, 0)
        fixed = {n: self._of_row(n) for n in phase.each.reads if n in self._known or n not in self._varying}
        with _turns(first.terms(self._place)) as turn:
            shifts = self._reduced.shifts(turn * first.results + self._place, self._starts)
            inputs = [fixed[slot] if slot in fixed else group.load(slot, shifts[slot]) for slot in phase.each.reads]
            values = iter(phase.each.function(self._row, inputs))
            folding.step(values)
            for slot, value in zip(phase.stores, values, strict=True):
                group.store(slot, value, shifts[slot])
            group.report_faults()
        return [*folding.finish(group)]

    def _combine(self, chains: Sequence[Chain], partials: Sequence[Value]) -> list[Value]:
        """Make the later passes, and return the results of this lane's row.

        Here neighbouring lanes take neighbouring rows, so that few SIMD groups are busy. A lane is the only one to read
        the place that it then writes.
        """
        group, lane = self._group, self._group.lane
        arrays = [group.shared(part, LANES) for part in partials]
        put(arrays, (self._place << self._row_bits) + self._row, partials)
        for number, step in enumerate(self._passes[1:], 1):
            group.barrier()
            folding, spacing = _Folding(chains, number), step.results << self._row_bits
            with _turns(step.terms(lane >> self._row_bits)) as turn:
                folding.step(array[turn * spacing + lane] for array in arrays)
            if step is self._passes[-1]:
                dtypes = (dtype for chain in chains for dtype in chain.dtypes[-1])
                arrays = [group.shared(format_of(dtype).zero(), _MOST_ROWS) for dtype in dtypes]
            with when(lane < spacing):
                put(arrays, lane, [*folding.finish(group)])
        group.barrier()
        return [array[self._row] for array in arrays]

    def store(self, stores: Sequence[tuple[int, int]]) -> None:
        values = [self._of_row(number) for _, number in stores]
        with when(self._place == 0):
            for (slot, _), value in zip(stores, values, strict=True):
                self._group.store(slot, value, self._starts[slot])


def _turns(count: Int) -> AbstractContextManager[Int]:
    target.current().iterations += 1  # since the job's cost is that of the longest loop, not of them all
    return loop(count)


@dataclass(frozen=True)
class _Rows:
    program: RowProgram
    passes: int
    kept: int  # ranks
    reduced: int
    views: tuple[int, ...]  # the slots of the operands that are not scalars
    varying: tuple[int, ...]  # and of those that change along a row

    @ir.traced
    def compute(self, group: Workgroup) -> None:
        lane = _Lane(group, self)
        for phase in self.program.phases:
            lane.run(phase)
        lane.store(self.program.stores)


def varies(operand: Operand, shape: Shape, axes: Sequence[int]) -> bool:
    """Return whether an operand changes along a row."""
    return operand.strides is not None and any(operand.strides[axis] for axis in axes if shape[axis] > 1)


def plan_rows(
    device: str,
    program: RowProgram,
    shape: Shape,
    axes: Sequence[int],
    operands: Sequence[Operand],
    partials: Sequence[int],
) -> Launch:
    """Return a launch for operands that have strides over a shape. Its passes leave so many `partials` of a row."""
    views = {slot: operand.strides for slot, operand in enumerate(operands) if operand.strides is not None}
    varying = tuple(slot for slot in views if varies(operands[slot], shape, axes))

    def merged(over: Sequence[int], slots: Sequence[int]) -> tuple[Shape, list[Strides]]:
        return merge_axes(tuple(shape[a] for a in over), [tuple(views[slot][a] for a in over) for slot in slots])

    kept, reduced = merged([a for a in range(len(shape)) if a not in axes], [*views]), merged(axes, varying)
    rows, row_bits = math.prod(kept[0]), rows_of_group(partials[0]).bit_length() - 1
    # Neighbouring lanes take neighbouring rows if the inputs have those closer together than a row's elements.
    between = {slot: abs(strides[-1]) for slot, strides in zip(views, kept[1], strict=True)}
    steps = [(between[slot], abs(strides[-1])) for slot, strides in zip(varying, reduced[1], strict=True)]
    across = rows > 1 and next((step < along for step, along in steps if step and along), False)
    numbers = [rows - 1, row_bits, *((0, row_bits) if across else (LANES.bit_length() - 1 - row_bits, 0))]
    lengths = [*itertools.pairwise([math.prod(reduced[0]), *partials])]
    numbers += [number for length, results in lengths for number in (results, *divmod(length, results))]
    numbers += [*_Axes.numbers(*kept), *_Axes.numbers(*reduced)]
    work = _Rows(program, len(partials), len(kept[0]), len(reduced[0]), tuple(views), varying)
    whole = [Operand(operand.dtype, None if operand.strides is None else (0,)) for operand in operands]
    cost = max(-(-length // results) for length, results in lengths)
    return plan_groups(device, Job(work, (-(-rows >> row_bits),), whole, numbers, cost, lanes=LANES))
