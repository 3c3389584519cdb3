"""The elementwise kernels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from tiops._kernels import cpu, gpu
from tiops._kernels.tiling import Part, crossing_axis, tiled
from tiops._kernels.walk import Job, Launch, Operand, Walk, shifted
from tiops._math.values import Int, Value
from tiops._runtime import ir
from tiops._runtime.bindings import ti
from tiops._runtime.engine import engine_for
from tiops._runtime.ir import Template
from tiops._shapes import Shape, contiguous_strides

_LEAST_IN_FOURS = 1 << 14  # elements; for fewer it is not worth a second kernel


class ScalarFunction(Protocol):
    """Maps an element's position and its inputs to its outputs. Equal functions share a compiled kernel."""

    def __call__(self, index: Int, inputs: Sequence[Value]) -> Sequence[Value]: ...


def pass_through(index: Int, inputs: Sequence[Value]) -> Sequence[Value]:
    return inputs


@dataclass(frozen=True)
class _Map:
    function: ScalarFunction
    inputs: int
    counted: bool = False  # whether the walk is out of order, so that a first operand counts the elements

    @ir.traced
    def compute(self, walk: Walk) -> None:
        index, first = (walk.position(0, None), 1) if self.counted else (walk.index(), 0)
        values = self.function(index, [walk.load(first + slot) for slot in range(self.inputs)])
        for slot, value in enumerate(values, first + self.inputs):
            walk.store(slot, value)
        walk.report_faults()


@dataclass(frozen=True)
class _MapInFours:
    """A block of Philox serves up to four elements. With all four in one step, LLVM computes it once."""

    function: ScalarFunction
    inputs: int

    @ir.traced
    def compute(self, walk: Walk) -> None:
        for place in map(walk.index().constant, range(4)):
            values = self.function(walk.index() << 2 | place, [walk.load(slot, place) for slot in range(self.inputs)])
            for slot, value in enumerate(values, self.inputs):
                walk.store(slot, value, place)
        walk.report_faults()


@ti.kernel
def map_on_cpu(walk: Template, work: Template):  # type: ignore[no-untyped-def]
    walk.declare()
    for _ in range(1):
        walk.begin_stream()
        while walk.next_streamed_run():
            j = 0
            while True:
                walk.move_to(j)
                work.compute(walk)
                j += 1
                if not walk.run_includes(j, walk.run_length()):
                    break
            walk.end_run()
        walk.end()


@ti.kernel
def map_on_gpu(walk: Template, work: Template):  # type: ignore[no-untyped-def]
    walk.declare()
    ti.loop_config(block_dim=gpu.BLOCK)
    for i in range(walk.count()):
        walk.move_to(i)
        work.compute(walk)
    walk.end()


def plan_map(
    device: str,
    function: ScalarFunction,
    shape: Shape,
    inputs: Sequence[Operand],
    outputs: Sequence[Operand],
    *,
    in_fours: bool = False,
) -> Launch:
    """Return a launch that applies a function at every element of a shape that is not empty."""
    job = Job(_Map(function, len(inputs)), shape, [*inputs, *outputs])
    shape, operands = job.merged()
    if device != "cpu":
        return plan_work(device, job)
    counted, counter = _Map(function, len(inputs), counted=True), Operand(None, contiguous_strides(shape))
    if in_fours and shape[0] >= _LEAST_IN_FOURS and all(o.strides in (None, (1,)) for o in operands):
        steps, rest = divmod(shape[0], 4)
        spaced = [Operand(o.dtype, o.strides and (4,)) for o in operands]
        fours = plan_work(device, Job(_MapInFours(function, len(inputs)), (steps,), spaced, together=4))
        if not rest:
            return fours
        skips = [4 * steps * o.itemsize if o.strides else 0 for o in (counter, *operands)]
        last = _plan_parts(counted, [Part((rest,), [counter, *operands], skips)])

        def launch(*arguments: object) -> None:
            fours(*arguments)
            last(*arguments)

        return launch
    if (axis := crossing_axis(shape, operands)) is None:
        return plan_work(device, job)
    return _plan_parts(counted, tiled(shape, [counter, *operands], 1 + len(inputs), axis))


def _plan_parts(work: _Map, parts: Iterable[Part]) -> Launch:
    launches = [(plan_work("cpu", Job(work, p.shape, p.operands, staged=p.staged)), p.skips) for p in parts]

    def launch(*arguments: object) -> None:
        for run, skips in launches:
            run(*map(shifted, (0, *arguments), skips))

    return launch


def plan_work(device: str, job: Job) -> Launch:
    """Return a launch that calls the traced `job.work.compute(walk)` at every element of a shape that is not empty.

    It may load and store anywhere, with shifts, but never read what the same launch writes. The last operand must
    be a view, and `job.cost` must bound the work's loops.
    """
    engine = engine_for(device)
    return cpu.plan(engine, map_on_cpu, job) if device == "cpu" else gpu.plan(engine, map_on_gpu, job)
