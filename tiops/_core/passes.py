"""Plans the passes of reductions.

Neighbouring axes are folded as one. A pass turns an axis of n elements into m partial results, of which the j-th
folds elements j, j + m, j + 2m ..., so that neighbouring threads or vector lanes read neighbouring memory. The
passes follow from the shape alone, so strides, threads, devices and fusion do not change a result's bits.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from tiops import _shapes
from tiops._core.op import Plan
from tiops._core.script import Register, Script
from tiops._core.tensor import Layout
from tiops._dtypes import DType
from tiops._kernels.map import ScalarFunction, pass_through
from tiops._kernels.reduce import Fold, Folding, Terms, plan_reduce
from tiops._kernels.walk import Operand
from tiops._math.accumulators import MOST_TERMS
from tiops._runtime.buffers import check_fits
from tiops._shapes import Shape, Strides

_LANES = 64  # a pass keeps this many neighbouring results, if it can, to fill vectors


class Stage(NamedTuple):
    """One reduction's part in one pass."""

    fold: Fold
    dtypes: tuple[DType, ...]  # of the parts of a partial result
    scalars: Sequence[tuple[DType, bytes]] = ()


class Reducer(Protocol):
    def stage(self, stored: tuple[DType, ...], dtype: DType, count: int, *, first: bool, last: bool) -> Stage:
        """Return how a pass folds `stored` values, toward a result in `dtype` that has `count` terms in all."""


class Wanted(NamedTuple):
    op: Reducer
    term: DType
    dtype: DType
    out: Register  # of the dense result's launch argument


def _runs(shape: Shape, axes: Sequence[int]) -> list[tuple[bool, list[int]]]:
    """Return the axes that are left once each run of reduced ones is one: whether it is reduced, and its parts."""
    runs: list[tuple[bool, list[int]]] = []
    for reduced, run in itertools.groupby((axis for axis, size in enumerate(shape) if size != 1), axes.__contains__):
        parts = list(run)
        runs += [(True, parts)] if reduced else [(False, [axis]) for axis in parts]
    return runs if any(reduced for reduced, _ in runs) else [*runs, (True, [])]


def _strides_over(runs: Sequence[tuple[bool, list[int]]], shape: Shape, strides: Strides) -> Strides | None:
    """Return a view's stride along each run, or None if it is not evenly spaced along one."""
    steps = []
    for _, run in runs:
        sizes, (merged,) = _shapes.merge_axes(tuple(shape[a] for a in run), [tuple(strides[a] for a in run)])
        if len(sizes) > 1:
            return None
        steps.append(merged[0])
    return tuple(steps)


def _partials(shape: Shape, axis: int) -> int:
    """Return how long an axis is after a pass."""
    length, inner = shape[axis], math.prod(shape[axis + 1 :])
    if length <= MOST_TERMS:
        return 1
    return max(-(-length // MOST_TERMS), min(_LANES // inner, length // 4))


def _resized(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


class _Pass(NamedTuple):
    shape: Shape
    axis: int
    result: Shape


def _passes(shape: Shape, axes: Sequence[int]) -> Iterator[_Pass]:
    runs = _runs(shape, axes)
    shape = tuple(math.prod(shape[axis] for axis in run) for _, run in runs)
    for axis in reversed([axis for axis, (reduced, _) in enumerate(runs) if reduced]):
        while True:
            yield _Pass(shape, axis, shape := _resized(shape, axis, _partials(shape, axis)))
            if shape[axis] == 1:
                break


def count_passes(shape: Shape, axes: Sequence[int]) -> int:
    return len([*_passes(shape, axes)])


class Argument(NamedTuple):
    """An operand, and the register of its launch argument."""

    operand: Operand
    register: Register


def _partial_results(name: str, device: str, step: _Pass, stage: Stage, script: Script) -> list[Argument]:
    found = []
    for dtype in stage.dtypes:
        layout = Layout.dense(device, dtype, step.result)
        check_fits(name, device, dtype, math.prod(step.result))  # they may be larger than a narrow input
        found.append(Argument(Operand(dtype, layout.strides), script.scratch(layout)))
    return found


def _add_pass(
    script: Script,
    device: str,
    step: _Pass,
    folding: Folding,
    stages: Sequence[Stage],
    inputs: Sequence[Argument],
    outputs: Sequence[Argument],
    scattering: tuple[Shape, Sequence[Strides]] = ((), ()),
) -> None:
    shape, axis, result = step
    counter = [(Operand(None, _shapes.contiguous_strides(shape)), 0)] if folding.scattered else []
    scalars = [(Operand(dtype, None), value) for stage in stages for dtype, value in stage.scalars]
    fixed = (Argument(operand, script.constant(value)) for operand, value in (*counter, *scalars))
    operands, registers = zip(*inputs, *fixed, *outputs, strict=True)
    spacings = [0 if operand.strides is None else operand.strides[axis] * result[axis] for operand in operands]
    fewest, longer = divmod(shape[axis], result[axis])
    terms = Terms(fewest, longer * math.prod(result[axis + 1 :]), math.prod(result[axis if longer else 0 :]))
    script.call(plan_reduce(device, folding, result, operands, terms, spacings, scattering), *registers)


def add_passes(
    script: Script,
    name: str,
    device: str,
    function: ScalarFunction,
    shape: Shape,
    axes: Sequence[int],
    inputs: Sequence[Argument],
    stored: Sequence[Argument],
    wanted: Sequence[Wanted],
) -> None:
    """Add some reductions over the same axes of a shape that is not empty. They share their first pass.

    There `function` makes their terms from the inputs, and the elements of the `stored` outputs, which are dense.
    """
    first, *rest = passes = [*_passes(shape, axes)]
    runs, count = _runs(shape, axes), math.prod(shape[axis] for axis in axes)

    def plan(step: _Pass, one: Wanted, terms: tuple[DType, ...]) -> tuple[Stage, list[Argument]]:
        stage = one.op.stage(terms, one.dtype, count, first=step is first, last=step is passes[-1])
        if step is not passes[-1]:
            return stage, _partial_results(name, device, step, stage, script)
        return stage, [Argument(Operand(one.dtype, _shapes.contiguous_strides(step.result)), one.out)]

    sources, scatter = [], {}
    for slot, ((dtype, strides), register) in enumerate(inputs):
        merged = None if strides is None else _strides_over(runs, shape, strides)
        if strides is not None and merged is None:
            scatter[slot], merged = strides, (0,) * len(runs)
        sources.append(Argument(Operand(dtype, merged), register))
    stages, results = zip(*(plan(first, one, (one.term,)) for one in wanted), strict=True)
    dense = _shapes.contiguous_strides(first.shape)
    outputs = [*(Argument(Operand(o.dtype, dense), register) for o, register in stored), *itertools.chain(*results)]
    folding = Folding(function, len(inputs), tuple(stage.fold for stage in stages), tuple(scatter))
    scattering = _shapes.merge_axes(shape, list(scatter.values())) if scatter else ((), [])
    _add_pass(script, device, first, folding, stages, sources, outputs, scattering)

    for one, stage, parts in zip(wanted, stages, results, strict=True):
        for step in rest:
            sources, (stage, parts) = parts, plan(step, one, stage.dtypes)
            _add_pass(script, device, step, Folding(pass_through, len(sources), (stage.fold,)), [stage], sources, parts)


def plan_reduction(
    name: str,
    op: Reducer,
    function: ScalarFunction,
    shape: Shape,
    axes: Sequence[int],
    operands: Sequence[Operand],
    term: DType,
    out: Layout,
) -> Plan:
    """Plan one reduction. Its operands are those of the tensors that it takes, and then any counters, from 0."""
    script = Script(sum(operand.dtype is not None for operand in operands))
    registers = [*map(script.argument, script.inputs), *(script.constant(0) for _ in operands[len(script.inputs) :])]
    result = script.tensor(out)
    wanted = [Wanted(op, term, out.dtype, script.argument(result))]
    add_passes(script, name, out.device, function, shape, axes, [*map(Argument, operands, registers)], [], wanted)
    run = script.finished([result])
    return lambda inputs: run(inputs)[0]
