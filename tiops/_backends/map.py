"""The elementwise kernels."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from tiops._backends.cost import cost_of
from tiops._backends.cpu import schedule as cpu
from tiops._backends.cpu.abi import as_long_as, counting
from tiops._backends.cpu.transposed import Part, crossing_axis, tiled
from tiops._backends.gpu import packed, transposed
from tiops._backends.gpu import schedule as gpu
from tiops._backends.walk import Job, Launch, Operand, Walk, shifted
from tiops._backends.walk import ScalarFunction as ScalarFunction
from tiops._dtypes import int32
from tiops._runtime.codegen import ir
from tiops._runtime.engine import engine_for
from tiops._scalar.values import Int, Value
from tiops._shapes import Shape, contiguous_strides

_LEAST_IN_FOURS = 1 << 14  # elements; for fewer it is not worth a second kernel
_MOST_PACKED_OPERATIONS = 400  # an element; four times as many still fit the M1's instruction cache
_MOST_SHARED_ITERATIONS = 1000  # an element, where several share a thread's allowance


def pass_through(index: Int, inputs: Sequence[Value]) -> Sequence[Value]:
    return inputs


@dataclass(frozen=True)
class _Map:
    function: ScalarFunction
    inputs: int
    counted: bool = False  # whether the walk is out of order, so that a first operand counts the elements
    arrays: tuple[int, ...] = ()  # the inputs that the function gets unloaded, as `gather.Load`s

    @ir.traced
    def compute(self, walk: Walk) -> None:
        index, first = (walk.position(0, None), 1) if self.counted else (walk.index(), 0)
        slots = range(first, first + self.inputs)
        inputs: list[Any] = [partial(walk.load, slot) if slot in self.arrays else walk.load(slot) for slot in slots]
        values = self.function(index, inputs)
        for slot, value in enumerate(values, len(walk.formats) - len(values)):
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


def map_on_cpu(walk: cpu.CpuWalk, work: Any) -> None:
    walk.declare()
    walk.begin_stream()
    with as_long_as(walk.next_streamed_run):
        with counting(lambda j: walk.run_includes(j, walk.run_length())) as j:
            walk.move_to(j)
            work.compute(walk)
        walk.end_run()
    walk.end()


def map_on_gpu(walk: gpu.GpuWalk, work: Any) -> None:
    with walk.grid():
        work.compute(walk)


def plan_map(
    device: str,
    function: ScalarFunction,
    shape: Shape,
    inputs: Sequence[Operand],
    outputs: Sequence[Operand],
    in_fours: bool = False,
    arrays: tuple[int, ...] = (),
    is_thin: bool = False,
) -> Launch:
    """Return a launch that applies a function at every element of a shape that is not empty.

    Only where the outputs are in C order may the function use its index. On a GPU it may have more results than
    there are outputs, and then the first of them replace the last inputs. The function loads from the `arrays` itself.
    On the CPU, all shapes that are `is_thin` share a kernel, whatever their strides.
    """
    work = _Map(function, len(inputs), arrays=arrays)
    if arrays or is_thin:
        return plan_work(device, Job(work, shape, [*inputs, *outputs], any_strides=is_thin))
    shape, operands = Job(work, shape, [*inputs, *outputs]).merged()
    if device == "cpu":
        return _plan_on_cpu(work, shape, operands, in_fours)
    return _plan_on_gpu(device, work, shape, operands, in_fours)


def _is_long_and_dense(shape: Shape, operands: Sequence[Operand]) -> bool:
    return shape[0] >= _LEAST_IN_FOURS and all(o.strides in (None, (1,)) for o in operands)


def _in_fours(operands: Sequence[Operand]) -> list[Operand]:
    return [Operand(o.dtype, o.strides and (4,)) for o in operands]


def _plan_on_gpu(device: str, work: _Map, shape: Shape, operands: Sequence[Operand], in_fours: bool) -> Launch:
    def costs_at_most(operations: float) -> bool:
        dtypes = (int32 if o.dtype is None else o.dtype for o in operands[: work.inputs])
        cost = cost_of(device, work.function, tuple(dtypes))
        return cost.operations <= operations and cost.iterations <= _MOST_SHARED_ITERATIONS

    shape, operands = _in_order_of_last(Job(work, shape, operands)).merged()
    widest = max(o.itemsize for o in operands if o.strides)
    packs = widest <= packed.MOST_ITEMSIZE and _is_long_and_dense(shape, operands)
    if packs and (in_fours or (widest <= 2 and costs_at_most(_MOST_PACKED_OPERATIONS))):
        return _plan_packed(device, work, shape, operands)
    axis = crossing_axis(shape, operands)
    if axis is not None and shape[axis] >= transposed.SIDE // 2 and costs_at_most(math.inf):
        counter = Operand(None, contiguous_strides(shape))
        return transposed.plan_tiled(device, work.function, shape, [counter, *operands], work.inputs, axis)
    return plan_work(device, Job(work, shape, operands))


def _in_order_of_last(job: Job) -> Job:
    """Return a job with its axes in the order in which its last operand lies in memory."""
    strides = job.operands[-1].strides or ()
    axes = sorted(range(len(strides)), key=lambda axis: -abs(strides[axis]))
    operands = [Operand(o.dtype, o.strides and tuple(o.strides[axis] for axis in axes)) for o in job.operands]
    return job._replace(shape=tuple(job.shape[axis] for axis in axes), operands=operands)


def _plan_packed(device: str, work: _Map, shape: Shape, operands: Sequence[Operand]) -> Launch:
    """Only a launch knows where its views start. One that cannot be packed has a kernel compiled then."""
    job = Job(
        packed.PackedMap(work.function, work.inputs), (-(-shape[0] // 4),), _in_fours(operands), shape, together=4
    )
    fours = gpu.plan(engine_for(device), map_on_gpu, job, packed.PackedWalk)
    ones = cache(lambda: plan_work(device, Job(work, shape, operands)))
    alignments = [(slot, 4 * o.itemsize) for slot, o in enumerate(operands) if o.dtype is not None and o.strides]

    def launch(*arguments: Any) -> None:
        for slot, alignment in alignments:
            if arguments[slot][1] % alignment:
                return ones()(*arguments)
        return fours(*arguments)

    return launch


def _plan_on_cpu(work: _Map, shape: Shape, operands: Sequence[Operand], in_fours: bool) -> Launch:
    counted, counter = replace(work, counted=True), Operand(None, contiguous_strides(shape))
    if in_fours and _is_long_and_dense(shape, operands):
        steps, rest = divmod(shape[0], 4)
        fours = plan_work(
            "cpu", Job(_MapInFours(work.function, work.inputs), (steps,), _in_fours(operands), together=4)
        )
        if not rest:
            return fours
        skips = [4 * steps * o.itemsize if o.strides else 0 for o in (counter, *operands)]
        last = _plan_parts(counted, [Part((rest,), [counter, *operands], skips)])

        def launch(*arguments: object) -> None:
            fours(*arguments)
            last(*arguments)

        return launch
    if (axis := crossing_axis(shape, operands)) is None:
        return plan_work("cpu", Job(work, shape, operands))
    return _plan_parts(counted, tiled(shape, [counter, *operands], 1 + work.inputs, axis))


def _plan_parts(work: _Map, parts: Iterable[Part]) -> Launch:
    launches = [(plan_work("cpu", Job(work, p.shape, p.operands, staged=p.staged)), p.skips) for p in parts]

    def launch(*arguments: object) -> None:
        for run, skips in launches:
            run(*map(shifted, (0, *arguments), skips))

    return launch


def plan_long_map(
    device: str, function: ScalarFunction, shape: Shape, inputs: Sequence[Operand], outputs: Sequence[Operand]
) -> Launch:
    """As `plan_map`, for a function that a GPU takes seconds to compile: strided layouts of any usual rank share it."""
    return plan_work(device, Job(_Map(function, len(inputs)), shape, [*inputs, *outputs], rank=4))


def plan_work(device: str, job: Job) -> Launch:
    """Return a launch that calls the traced `job.work.compute(walk)` at every element of a shape that is not empty.

    It may load and store anywhere, with shifts, but never read what the same launch writes. The last operand must
    be a view, and `job.cost` must bound the work's loops.
    """
    engine = engine_for(device)
    return cpu.plan(engine, map_on_cpu, job) if device == "cpu" else gpu.plan(engine, map_on_gpu, job)
