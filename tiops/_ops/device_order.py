"""Stable sorts along the last axis on a GPU. No tape or graph sees them."""

import itertools
import math
from collections.abc import Callable
from functools import lru_cache

from tiops import _shapes
from tiops._core.tensor import Layout, Tensor, view
from tiops._core.views import write
from tiops._dtypes import int64
from tiops._kernels import merge_sort
from tiops._runtime import engine
from tiops._runtime.buffers import allocate, check_addressable, check_fits


@lru_cache(maxsize=256)
def plan_sort(
    op: str, x: Layout, count: int, *, descending: bool = False, values: bool = True, positions: bool = True
) -> Callable[[Tensor], list[Tensor]]:
    """Return a function that gives the first `count` elements in order of each row, their positions, or both.

    Neither the input nor the result may be empty.
    """
    device, dtype, (*batch, length), (*strides, stride) = x
    rows, (merged, (pitches,)) = math.prod(batch), _shapes.merge_axes(tuple(batch), [tuple(strides)])
    in_place = len(merged) == 1 and (stride == 1 or length == 1)  # or else a copy, so that loads are coalesced
    steps = [*merge_sort.passes(dtype, rows, pitches[0] if in_place else length, length, count)]
    made = [(step, values or step is not steps[-1]) for step in steps]

    check_addressable(op, device, int64, rows * length)
    sizes = [0 if in_place else length * dtype.itemsize]
    sizes += [step.length * (keeps * dtype.itemsize + positions * int64.itemsize) for step, keeps in made]
    result = int64 if positions else dtype
    peak = rows * max(map(sum, itertools.pairwise(sizes)))
    check_fits(op, device, result, rows * count, peak - rows * count * result.itemsize)

    launches = [
        merge_sort.plan_pass(
            device, dtype, step, descending=descending, first=step is steps[0], values=keeps, positions=positions
        )
        for step, keeps in made
    ]
    dtypes = [[dtype] * keeps + [int64] * positions for _, keeps in made]
    dense, layouts = (
        Layout.dense(device, dtype, x.shape),
        [Layout.dense(device, d, (*batch, count)) for d in dtypes[-1]],
    )

    def run(tensor: Tensor) -> list[Tensor]:
        if not in_place:
            source, tensor = tensor, view(allocate(device, dtype, rows * length), dense)
            write(tensor, source)
        given = [tensor._buffer.at(tensor._offset)] * 2
        del tensor  # a copy's memory is free after the first pass
        for launch, step, outputs in zip(launches, steps, dtypes, strict=True):
            buffers = [allocate(device, output, rows * step.length) for output in outputs]
            launch(*given, *(new := [buffers[0].at(0), buffers[-1].at(0)]))
            given = new
        return [*map(view, buffers, layouts)]

    return run


engine.on_stop.append(plan_sort.cache_clear)
