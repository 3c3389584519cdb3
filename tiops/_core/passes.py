"""Plans the passes of reductions.

Neighbouring axes are folded as one. A pass turns an axis of n elements into m partial results, of which the j-th
folds elements j, j + m, j + 2m ..., so that neighbouring threads or vector lanes read neighbouring memory. The
passes follow from the shape alone, so strides, threads, devices and fusion do not change a result's bits.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from tiops import _shapes
from tiops._core.tensor import Layout, Tensor, view
from tiops._dtypes import DType
from tiops._kernels.map import ScalarFunction, pass_through
from tiops._kernels.reduce import Fold, Folding, plan_reduce
from tiops._kernels.walk import Operand, shifted
from tiops._math.accumulators import MOST_TERMS
from tiops._runtime.buffers import allocate, check_fits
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
    out: Layout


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


def launch_counts(shape: Shape, axes: Sequence[int]) -> list[int]:
    """Return how many launches each pass takes."""
    return [2 if step.shape[step.axis] % step.result[step.axis] else 1 for step in _passes(shape, axes)]


Run = Callable[[Sequence[Any]], list[Tensor]]


def _plan_pass(
    name: str,
    device: str,
    step: _Pass,
    function: ScalarFunction,
    inputs: Sequence[Operand],
    stored: Sequence[DType],
    stages: Sequence[Stage],
    scatter: dict[int, Strides],
    whole: Shape,
) -> Run:
    """Return a function from the launch arguments of the inputs and of the stored outputs to the partial results."""
    shape, axis, result = step
    dense = _shapes.contiguous_strides(shape)
    results = [Layout.dense(device, dtype, result) for stage in stages for dtype in stage.dtypes]
    for layout in results:  # these may be larger than both the input, if that is narrow, and the output
        check_fits(name, device, layout.dtype, math.prod(result))
    scalars = [scalar for stage in stages for scalar in stage.scalars]
    inserted = [*([0] if scatter else []), *(value for _, value in scalars)]
    operands = [
        *inputs,
        *([Operand(None, dense)] if scatter else []),
        *(Operand(dtype, None) for dtype, _ in scalars),
        *(Operand(dtype, dense) for dtype in stored),
        *(Operand(layout.dtype, layout.strides) for layout in results),
    ]
    folding = Folding(function, len(inputs), tuple(stage.fold for stage in stages), tuple(scatter))
    scattering = _shapes.merge_axes(whole, list(scatter.values())) if scatter else ((), [])
    along = [0 if operand.strides is None else operand.strides[axis] for operand in operands]
    spacings = [stride * result[axis] for stride in along]

    # The first `longer` partial results have one term more than the rest, so each lot gets a launch.
    terms, longer = divmod(shape[axis], result[axis])
    launches = []
    for first, lot, lot_terms in (0, longer, terms + 1), (longer, result[axis] - longer, terms):
        if lot:
            part = _resized(result, axis, lot)
            launch = plan_reduce(device, folding, part, operands, lot_terms, spacings, scattering)
            skips = [first * stride * operand.itemsize for stride, operand in zip(along, operands, strict=True)]
            launches.append((launch, skips if first else None))
    size, count = math.prod(result), len(inputs)

    def run(given: Sequence[Any]) -> list[Tensor]:
        tensors = [view(allocate(device, layout.dtype, size), layout) for layout in results]
        arguments = [*given[:count], *inserted, *given[count:], *[tensor._buffer.at(0) for tensor in tensors]]
        for launch, skips in launches:
            launch(*(arguments if skips is None else map(shifted, arguments, skips)))
        return tensors

    return run


def plan_passes(
    name: str,
    device: str,
    function: ScalarFunction,
    shape: Shape,
    axes: Sequence[int],
    inputs: Sequence[Operand],
    stored: Sequence[DType],
    wanted: Sequence[Wanted],
) -> Run:
    """Plan some reductions over the same axes of a shape that is not empty. They share their first pass.

    There `function` makes their terms from the inputs, and the elements of dense outputs of the `stored` dtypes.
    """
    first, *rest = _passes(shape, axes)
    runs, count = _runs(shape, axes), math.prod(shape[axis] for axis in axes)
    operands, scatter = [], {}
    for slot, (dtype, strides) in enumerate(inputs):
        merged = None if strides is None else _strides_over(runs, shape, strides)
        if strides is not None and merged is None:
            scatter[slot], merged = strides, (0,) * len(runs)
        operands.append(Operand(dtype, merged))
    stages = [op.stage((term,), out.dtype, count, first=True, last=not rest) for op, term, out in wanted]
    start = _plan_pass(name, device, first, function, operands, stored, stages, scatter, shape)

    chains = []
    for (op, _, out), stage in zip(wanted, stages, strict=True):
        chain, parts = [], len(stage.dtypes)
        for step in rest:
            source = [Operand(dtype, _shapes.contiguous_strides(step.shape)) for dtype in stage.dtypes]
            stage = op.stage(stage.dtypes, out.dtype, count, first=False, last=step is rest[-1])
            chain.append(_plan_pass(name, device, step, pass_through, source, [], [stage], {}, step.shape))
        chains.append((parts, chain, out))

    def run(arguments: Sequence[Any]) -> list[Tensor]:
        results, partials = [], start(arguments)
        for parts, chain, out in chains:
            tensors, partials = partials[:parts], partials[parts:]
            for later in chain:
                tensors = later([tensor._buffer.at(0) for tensor in tensors])
            results.append(view(tensors[0]._buffer, out))
        return results

    return run
