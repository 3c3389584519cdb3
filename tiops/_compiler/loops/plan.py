"""The plans of loops and branches."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from tiops._compiler.graph import Graph, Spec
from tiops._compiler.loops.steps import Loop, step_of
from tiops._compiler.pipeline import Compiled
from tiops._compiler.primitives import COPY, densely
from tiops._runtime.memory.buffers import allocate
from tiops._tensor import host
from tiops._tensor.copies import dense_copy
from tiops._tensor.tensor import Layout, Tensor, view

Plan = Callable[[Sequence[Any]], list[Tensor]]


def _empty(layout: Layout) -> Tensor:
    return view(allocate(layout.device, layout.dtype, math.prod(layout.shape)), layout)


def plan_loop(device: str, loop: Loop, specs: Sequence[Spec]) -> Plan:
    """Each of the carry that is not updated in place has two buffers, which change roles at each step."""
    graph, stored = step_of(loop)
    count, given, layouts = loop.carries, len(specs), [Layout.dense(device, *result) for result in loop.results()]
    compiled = Compiled(graph, {*range(count), *range(given, len(graph.inputs))})
    swaps = [(at, slot) for slot, at in enumerate(stored, given) if at < count]
    stacked = [*range(count, count + loop.rows), *range(given + len(swaps), len(graph.inputs))]

    def run(inputs: Sequence[Any]) -> list[Tensor]:
        values = [*map(dense_copy, inputs[:count]), *inputs[count:], *(_empty(layouts[at]) for at in stored)]
        ys, moves = values[given + len(swaps) :], []
        for slot in stacked:
            whole, stride = values[slot], values[slot].strides[0]
            offset = whole._offset + stride * ((loop.length or 0) - 1) * loop.reverse
            values[slot] = view(whole._buffer, graph.inputs[slot].layout, offset)
            moves.append((slot, -stride if loop.reverse else stride))
        done = 0
        while host.to_array(values[0]) if loop.length is None else done < loop.length:
            compiled.run(values)
            done += 1
            for slot, skip in moves:
                values[slot]._offset += skip
            for one, other in swaps:
                values[one], values[other] = values[other], values[one]
        return [*values[:count], *ys]

    return run


def plan_branches(branches: Sequence[Graph]) -> Plan:
    """Each result is a copy, since a branch may give an input, or a view, or one tensor twice."""
    compiled = [
        Compiled(Graph(graph.inputs, [densely(COPY, var, var).result for var in graph.outputs])) for graph in branches
    ]
    if len(compiled) == 1:
        return compiled[0].run
    middle = 1 + len(branches[0].inputs)
    return lambda inputs: (
        compiled[0].run(inputs[1:middle]) if host.to_array(inputs[0]) else compiled[1].run(inputs[middle:])
    )
