"""The reduction kernels. Each output element folds a few evenly spaced input elements, in order.

A long axis takes several passes (`_core/reduction.py`), so no thread walks it, and the order of the additions
is the same on every device and for any number of threads.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from tiops._kernels import cpu, gpu
from tiops._kernels.walk import Job, Launch, Operand, Walk
from tiops._math.control import Variable
from tiops._math.values import Int, Value
from tiops._runtime import ir
from tiops._runtime.bindings import ti
from tiops._runtime.engine import engine_for
from tiops._runtime.ir import Template
from tiops._shapes import Shape

_TILE = 512  # output elements that a CPU thread folds at once; their states stay in its first-level cache


class Fold(Protocol):
    """A reduction, as scalar code. Equal folds share a compiled kernel."""

    def start(self) -> Sequence[Value]: ...

    def step(self, state: Sequence[Value], term: Value) -> Sequence[Value]: ...

    def finish(self, state: Sequence[Value], scalars: Sequence[Value]) -> Value: ...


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


@dataclass(unsafe_hash=True)
class _Reduce:
    """The operands are the array, then scalars, then the output. The numbers are the terms' count and spacing."""

    fold: Fold

    @ir.traced
    def hold_one(self) -> None:
        self._state: _State | _TileState = _State(self.fold.start())

    @ir.traced
    def hold_tile(self) -> None:
        self._state = _TileState(self.fold.start())

    @ir.traced
    def terms(self, walk: Walk) -> ir.Expr:
        return walk.number(0).to("i32").expr

    @ir.traced
    def start(self, j: Any) -> None:
        self._state.set(j, self.fold.start())

    @ir.traced
    def step(self, walk: Walk, j: Any, k: Any) -> None:
        spacing = walk.number(1)
        term = walk.load(0, Int(k.ptr, "i32").to(spacing.type) * spacing)
        self._state.set(j, self.fold.step(self._state.get(j), term))

    @ir.traced
    def finish(self, walk: Walk, j: Any) -> None:
        scalars = [walk.load(slot) for slot in range(1, len(walk.formats) - 1)]
        walk.store([self.fold.finish(self._state.get(j), scalars)])


@ti.kernel
def reduce_on_cpu(walk: Template, work: Template):  # type: ignore[no-untyped-def]
    walk.declare()
    ti.loop_config(serialize=walk.serial, block_dim=1)
    for task in range(walk.tasks):
        walk.begin(task)
        work.hold_tile()
        while walk.next_run(_TILE):
            for j in range(walk.run_length()):
                work.start(j)
            for k in range(work.terms(walk)):
                for j in range(walk.run_length()):  # innermost, so that it is vectorised
                    walk.move_to(j)
                    work.step(walk, j, k)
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
        work.hold_one()
        for k in range(work.terms(walk)):
            work.step(walk, i, k)
        work.finish(walk, i)
    walk.end()


def plan_reduce(
    device: str, name: str, fold: Fold, shape: Shape, operands: Sequence[Operand], terms: int, spacing: int
) -> Launch:
    """Return a launch that, at each element of a shape, folds `terms` input elements that lie `spacing` apart."""
    job = Job(name, _Reduce(fold), shape, operands, numbers=(terms, spacing), cost=terms)
    engine = engine_for(device)
    return cpu.plan(engine, reduce_on_cpu, job) if device == "cpu" else gpu.plan(engine, reduce_on_gpu, job)
