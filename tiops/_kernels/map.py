"""The elementwise kernels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from tiops._kernels import cpu, gpu
from tiops._kernels.tiling import crossing_axis, tiled
from tiops._kernels.walk import Job, Launch, Operand, Walk, shifted
from tiops._math.values import Int, Value
from tiops._runtime import ir
from tiops._runtime.bindings import ti
from tiops._runtime.engine import engine_for
from tiops._runtime.ir import Template
from tiops._shapes import Shape, contiguous_strides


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


@ti.kernel
def map_on_cpu(walk: Template, work: Template):  # type: ignore[no-untyped-def]
    walk.declare()
    ti.loop_config(block_dim=1)
    for task in range(walk.tasks):
        walk.begin(task)
        while walk.next_streamed_run():
            j = 0
            while True:
                walk.move_to(j)
                work.compute(walk)
                j += 1
                if not walk.run_includes(j):
                    break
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
) -> Launch:
    """Return a launch that applies a function at every element of a shape that is not empty."""
    job = Job(_Map(function, len(inputs)), shape, [*inputs, *outputs])
    shape, operands = job.merged()
    if device != "cpu" or (axis := crossing_axis(shape, operands)) is None:
        return plan_work(device, job)
    work, counter = _Map(function, len(inputs), counted=True), Operand(None, contiguous_strides(shape))
    parts = [
        (plan_work(device, Job(work, part.shape, part.operands)), part.skips)
        for part in tiled(shape, [counter, *operands], axis)
    ]

    def launch(*arguments: object) -> None:
        for run, skips in parts:
            run(*map(shifted, (0, *arguments), skips))

    return launch


def plan_work(device: str, job: Job) -> Launch:
    """Return a launch that calls the traced `job.work.compute(walk)` at every element of a shape that is not empty.

    It may load and store anywhere, with shifts, but never read what the same launch writes. The last operand must
    be a view, and `job.cost` must bound the work's loops.
    """
    engine = engine_for(device)
    return cpu.plan(engine, map_on_cpu, job) if device == "cpu" else gpu.plan(engine, map_on_gpu, job)
