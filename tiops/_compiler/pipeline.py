"""From a graph to a function that runs it: simplify, fuse, assign buffers, and make the launch list."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from tiops._compiler.buffers import BufferAssignment
from tiops._compiler.epilogues import add_with_epilogue, has_epilogue, with_epilogues
from tiops._compiler.fusion import fused
from tiops._compiler.graph import Graph, Node, Var
from tiops._compiler.group import Group
from tiops._compiler.index_maps import Empty, with_index_maps
from tiops._compiler.launch_list import LaunchList
from tiops._compiler.lowering import add_group, add_unfused
from tiops._compiler.primitives import PythonCall, Update, owner_of
from tiops._compiler.simplify import simplified
from tiops._compiler.updates import in_place
from tiops._runtime import engine
from tiops._runtime.process.locks import once


def _assigned(graph: Graph, groups: Sequence[Group], is_private: bool) -> BufferAssignment:
    storage: dict[Var, Var] = {}
    for node in graph.nodes:
        if isinstance(node.op, Update):
            storage[node.result] = storage.get(node.inputs[0], node.inputs[0])
    unfused = {node: node.op.plan_launch(node) for group in groups if group.shape is None for node in group.nodes}
    tensors = (*graph.outputs, *(var for node, launch in unfused.items() if launch is None for var in node.inputs))
    exposed = {storage.get(var, var) for var in map(owner_of, tensors)}
    launches = LaunchList(len(graph.inputs), batched=True)
    buffers = BufferAssignment(launches, graph.inputs, exposed, storage, is_private=is_private)
    for node in graph.nodes:  # numbers come first, so that an error in one of them launches nothing
        if isinstance(node.op, PythonCall):
            buffers.call(node)
    for group in groups:
        if isinstance(group.nodes[0].op, Empty):
            buffers.output(group.nodes[0].result)
            continue
        buffers.launches.begin_section(group.name)
        if has_epilogue(group):
            add_with_epilogue(group, buffers)
        elif group.shape is not None:
            add_group(group, buffers)
        else:
            add_unfused(group, unfused[group.nodes[0]], buffers)
    return buffers


class Compiled:
    """`run` takes a list of the graph's inputs, and returns one of its outputs. It updates the `donated` in place."""

    def __init__(self, graph: Graph, donated: Collection[int] = (), *, is_private: bool = False) -> None:
        """If it `is_private`, those are a loop's own buffers, so a GPU need not check what it writes to them."""
        if any(isinstance(node.op, Update) for node in graph.nodes):
            graph = in_place(simplified(graph.in_program_order()), donated)
        else:
            graph = simplified(graph)
        graph, groups = fused(with_index_maps(graph))
        groups = with_epilogues(groups, graph.outputs)
        self.groups = [group for group in groups if not isinstance(group.nodes[0].op, Empty)]
        for node in (node for group in groups for node in group.writes):
            node.op.check_room(node.device, [layout[1:3] for layout in node.specs])
        with engine.lock:
            buffers = _assigned(graph, groups, is_private)
        self.launches, self._outputs = buffers.launches, [*map(buffers.value, graph.outputs)]
        self.run = self.launches.function(self._outputs)

    @once
    def profiled(self) -> Callable[[Sequence[Any]], Any]:
        return self.launches.profiled(self._outputs)


def compile_node(node: Node) -> Callable[[Sequence[Any]], Any]:
    """Return the launch list of an eager call that is a kernel. One node has nothing to simplify or to fuse."""
    group = Group.of(node)
    group.reads, group.writes, launches = node.tensors, [node], LaunchList(len(node.inputs), batched=False)
    add_group(group, buffers := BufferAssignment(launches, node.inputs, node.results, {}))
    return launches.function([buffers.value(node.result)], lone=True)
