"""From a graph to a function that runs it: simplify, fuse, assign buffers, and make the launch list."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tiops._compiler.buffers import BufferAssignment
from tiops._compiler.fusion import fused
from tiops._compiler.graph import Graph, Node, Var
from tiops._compiler.group import Group
from tiops._compiler.lowering import add_group
from tiops._compiler.primitives import Alias, PythonCall, base_at_start, is_step
from tiops._compiler.simplify import simplified
from tiops._runtime import engine
from tiops._runtime.process.locks import once
from tiops._tensor.tensor import Tensor


def _add_launch(node: Node, launch: Callable[..., object], buffers: BufferAssignment) -> None:
    buffers.launches.call(launch, *map(buffers.argument, node.inputs), *map(buffers.output, node.results))


def _adders(groups: Sequence[Group], exposed: set[Var]) -> list[Callable[[BufferAssignment], None]]:
    """Choose how each group joins the launch list, and add to `exposed` the variables that must then be Tensors."""
    adders: list[Callable[[BufferAssignment], None]] = []
    for group in reversed(groups):
        node = group.nodes[0]
        if group.shape is not None:
            adders.append(partial(add_group, group))
        elif node.result not in exposed and (base := base_at_start(node)) is not None:
            adders.append(partial(BufferAssignment.alias, view=node.result, base=base))
        elif (launch := node.op.plan_launch(node)) is not None:
            adders.append(partial(_add_launch, node, launch))
        else:
            adders.append(partial(BufferAssignment.call, node=node))
            exposed.update(group.reads)
    return adders[::-1]


class Compiled:
    """`run` takes a list of the graph's inputs, and returns one of its outputs."""

    def __init__(self, graph: Graph) -> None:
        graph = simplified(graph)
        for node in graph.nodes:  # the first use of a GPU changes how the CPU's ops run, so it comes first
            if is_step(node) and node.layout.device != "cpu" and not isinstance(node.op, Alias):
                engine.engine_for(node.layout.device)
        graph, self.groups = fused(graph)
        adders = _adders(self.groups, exposed := set(graph.outputs))
        buffers = BufferAssignment(graph.inputs, exposed)
        for node in graph.nodes:  # numbers come first, so that an error in one of them launches nothing
            if isinstance(node.op, PythonCall):
                buffers.call(node)
        for node in (node for group in self.groups for node in group.writes):
            node.op.check_room(node.device, [layout[1:3] for layout in node.specs])
        with engine.lock:
            for group, add in zip(self.groups, adders, strict=True):
                buffers.launches.begin_group(group.name)
                add(buffers)
        self._launches, self._outputs = buffers.launches, [*map(buffers.value, graph.outputs)]
        self.run = self._launches.function(self._outputs)

    @once
    def profiled(self) -> Callable[[Sequence[Any]], Any]:
        return self._launches.profiled(self._outputs)


def compile_node(node: Node) -> Callable[[Sequence[Any]], Tensor] | None:
    """Return the launch list of an eager call, if it is a kernel. One node has nothing to simplify or to fuse."""
    group = Group.of(node)
    if group.shape is None:
        return None
    group.reads, group.writes = node.tensors, [node]
    add_group(group, buffers := BufferAssignment(node.inputs, [node.result]))
    return buffers.launches.function([buffers.value(node.result)], lone=True)
