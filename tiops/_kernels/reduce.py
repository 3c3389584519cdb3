"""The reduction kernels. Each output element folds a few evenly spaced input elements, in order.

A long axis takes several passes (`_core/passes.py`), so no thread walks it, and the order of the additions
is the same on every device and for any number of threads.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from tiops._kernels import cpu, gpu
from tiops._kernels.map import ScalarFunction
from tiops._kernels.walk import Job, Launch, Operand, Walk
from tiops._math.control import Variable
from tiops._math.values import Int, Value, integer, select
from tiops._runtime import ir
from tiops._runtime.bindings import ti
from tiops._runtime.engine import engine_for
from tiops._runtime.ir import Template
from tiops._shapes import Shape, Strides

_TILE = 512  # output elements that a CPU thread folds at once; their states stay in its first-level cache


class Arity(NamedTuple):
    terms: int  # values that a step takes
    scalars: int
    outputs: int


class Fold(Protocol):
    """A reduction, as scalar code. Equal folds share a compiled kernel."""

    @property
    def arity(self) -> Arity: ...

    def start(self) -> Sequence[Value]: ...

    def step(self, state: Sequence[Value], terms: Sequence[Value]) -> Sequence[Value]: ...

    def finish(self, state: Sequence[Value], scalars: Sequence[Value]) -> Sequence[Value]: ...


class _State:
    """A fold's state for one output element."""

    def __init__(self, initial: Sequence[Value]) -> None:
        self._variables = [Variable(value) for value in initial]

    def get(self, j: Any) -> list[Value]:
        return [variable.value for variable in self._variables]

    def set(self, j: Any, state: Sequence[Value]) -> None:
        for variable, value in zip(self._variables, state, strict=True):
            variable.value = value


class _TileState:
    """A fold's states for a tile of output elements."""

    def __init__(self, initial: Sequence[Value]) -> None:
        self._models = initial
        self._arrays = [ir.local_array(part.type, _TILE) for value in initial for part in value.parts()]

    def get(self, j: Any) -> list[Value]:
        parts = (ir.read(ir.element(array, j.ptr)) for array in self._arrays)
        return [model.rebuilt(parts) for model in self._models]

    def set(self, j: Any, state: Sequence[Value]) -> None:
        for array, part in zip(self._arrays, (part for value in state for part in value.parts()), strict=True):
            ir.assign(ir.element(array, j.ptr), part.expr)


@dataclass(frozen=True)
class Folding:
    """What a reduction kernel does. Its operands are the function's inputs, a counter of the terms if any input is
    scattered, the folds' scalars, the outputs that are stored at every term, and the folds' outputs.
    """

    function: ScalarFunction  # gives the folds' terms, then the values to store
    inputs: int
    folds: tuple[Fold, ...]
    scattered: tuple[int, ...] = ()  # inputs that are not evenly spaced along the axis, so are found from the counter

    @property
    def arity(self) -> Arity:
        return Arity(*map(sum, zip(*(fold.arity for fold in self.folds), strict=True)))


@dataclass(unsafe_hash=True)
class _Reduce:
    """The numbers are the terms' count, each operand's spacing, and what `_shifts` needs for each axis."""

    folding: Folding
    rank: int  # of the shape over which the scattered inputs have strides
    multiplies: bool
    narrow: bool  # whether runs are short and ragged: what does not fill the widest vectors would go one by one

    @ir.traced
    def hold(self, tiled: bool) -> None:
        self._states: list[_State | _TileState] = [
            (_TileState if tiled else _State)(fold.start()) for fold in self.folding.folds
        ]

    @ir.traced
    def terms(self, walk: Walk) -> ir.Expr:
        return walk.number(0).to("i32").expr

    @ir.traced
    def start(self, j: Any) -> None:
        for state, fold in zip(self._states, self.folding.folds, strict=True):
            state.set(j, fold.start())

    @ir.traced
    def look_ahead(self, walk: cpu.CpuWalk, k: Any) -> None:
        """Ask for a later term of each element of a run: the next one, or one further on if the run is short."""
        ahead = select(Int(walk.run_length().ptr, "i32") > _TILE // 4, integer(1), 8)
        steps = (Int(k.ptr, "i32") + ahead).to("i64")
        for slot in range(self.folding.inputs):
            walk.prefetch_run(slot, steps * walk.number(1 + slot))

    @ir.traced
    def goes_on(self, walk: cpu.CpuWalk, j: Any) -> ir.Expr:
        return walk.run_includes(j, self.narrow).ptr

    @ir.traced
    def step(self, walk: Walk, j: Any, k: Any) -> None:
        folding, (count, _, outputs) = self.folding, self.folding.arity
        steps = Int(k.ptr, "i32").to(walk.number(0).type)
        shifts = [steps * walk.number(1 + slot) for slot in range(len(walk.formats) - outputs)]
        if folding.scattered:
            position = walk.position(folding.inputs, shifts[folding.inputs])
            for slot, shift in zip(folding.scattered, self._shifts(walk, position), strict=True):
                shifts[slot] = shift
        values = folding.function(walk.index(), [walk.load(slot, shifts[slot]) for slot in range(folding.inputs)])
        for slot, value in enumerate(values[count:], len(walk.formats) - outputs - len(values[count:])):
            walk.store(slot, value, shifts[slot])
        terms = iter(values)
        for state, fold in zip(self._states, folding.folds, strict=True):
            state.set(j, fold.step(state.get(j), [*itertools.islice(terms, fold.arity.terms)]))
        walk.report_faults()

    def _shifts(self, walk: Walk, position: Int) -> list[Int]:
        """Return where each scattered input has the term at a position, by taking that apart, last axis first."""
        numbers = map(walk.number, range(1 + len(walk.formats), walk.number_count))
        shifts = [position.constant(0)] * len(self.folding.scattered)
        for axis in range(self.rank):
            coordinate = position
            if axis < self.rank - 1:
                size = next(numbers)
                if self.multiplies:
                    position = (position.unsigned() * next(numbers).unsigned() >> next(numbers)).signed()
                else:
                    position = divmod(position.unsigned(), size.unsigned())[0].signed()
                coordinate -= position * size
            shifts = [shift + coordinate * next(numbers) for shift in shifts]
        return shifts

    @ir.traced
    def finish(self, walk: Walk, j: Any) -> None:
        folding = self.folding
        slots = itertools.count(folding.inputs + bool(folding.scattered))
        outputs = itertools.count(len(walk.formats) - folding.arity.outputs)
        for state, fold in zip(self._states, folding.folds, strict=True):
            for value in fold.finish(state.get(j), [walk.load(next(slots)) for _ in range(fold.arity.scalars)]):
                walk.store(next(outputs), value)


@ti.kernel
def reduce_on_cpu(walk: Template, work: Template):  # type: ignore[no-untyped-def]
    walk.declare()
    ti.loop_config(block_dim=1)
    for task in range(walk.tasks):
        walk.begin(task)
        work.hold(True)
        while walk.next_run(_TILE):
            for j in range(walk.run_length()):
                work.start(j)
            for k in range(work.terms(walk)):
                work.look_ahead(walk, k)
                at = 0
                while True:  # innermost, so that it is vectorised
                    walk.move_to(at)
                    work.step(walk, at, k)
                    at += 1
                    if not work.goes_on(walk, at):
                        break
            for j in range(walk.run_length()):
                walk.move_to(j)
                work.finish(walk, j)
        walk.end()


@ti.kernel
def reduce_on_gpu(walk: Template, work: Template):  # type: ignore[no-untyped-def]
    walk.declare()
    ti.loop_config(block_dim=gpu.BLOCK)
    for i in range(walk.count()):
        walk.move_to(i)
        work.hold(False)
        for k in range(work.terms(walk)):
            work.step(walk, i, k)
        work.finish(walk, i)
    walk.end()


def plan_reduce(
    device: str,
    folding: Folding,
    shape: Shape,
    operands: Sequence[Operand],
    terms: int,
    spacings: Sequence[int],
    scatter: tuple[Shape, Sequence[Strides]] = ((), ()),
) -> Launch:
    """Return a launch that, at each element of a shape, folds `terms` terms, which lie `spacings` apart.

    `scatter` is the shape of all the terms, and each scattered input's strides over it.
    """
    sizes, strides = scatter
    multiplies = device == "cpu" and math.prod(sizes) <= 2**31  # since no CPU divides a vector of integers
    numbers = [terms, *spacings]
    for axis in reversed(range(len(sizes))):
        if axis:
            bits = 31 + (sizes[axis] - 1).bit_length()
            numbers += [sizes[axis], -(-(1 << bits) // sizes[axis]), bits] if multiplies else [sizes[axis]]
        numbers += [view[axis] for view in strides]
    run = next((size for size in reversed(shape) if size > 1), 1)
    narrow = device == "cpu" and math.prod(shape) * terms >= cpu.PARALLEL_SIZE and run < _TILE and run % 64 > 0
    job = Job(_Reduce(folding, len(sizes), multiplies, narrow), shape, operands, numbers, terms)
    engine = engine_for(device)
    return cpu.plan(engine, reduce_on_cpu, job) if device == "cpu" else gpu.plan(engine, reduce_on_gpu, job)
