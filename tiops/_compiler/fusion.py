"""Divides a graph's nodes into the groups that each run as one kernel.

A group has a shape, over which its kernel walks. It holds pointwise ops of that shape, any of which it may store;
pointwise ops of smaller shapes that only it uses; and reductions of that shape over one set of axes. On a GPU,
`rows.py` then joins groups across their reductions.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from tiops import _shapes
from tiops._backends.cost import Cost, cost_of
from tiops._backends.gpu.row_reduction import shared_bytes
from tiops._compiler.graph import Graph, Node, Var, in_order
from tiops._compiler.group import MOST_BUFFERS, Group, Load
from tiops._compiler.primitives import Pointwise, Reducer, base_at_start, is_step
from tiops._compiler.rows import joined_by_rows
from tiops._compiler.scalar_function import GraphFunction, scalar_input, scalar_node

_REDUCTION_COST = Cost(40, 32)  # with the loops of the later passes that a workgroup makes


def _is_broadcast(node: Node) -> bool:
    if (base := base_at_start(node)) is None:
        return False
    _, _, shape, strides = node.layout
    if not _shapes.broadcasts_to(base.layout.shape, shape):
        return False
    return _shapes.broadcast_strides(*base.layout[2:], shape) == _shapes.broadcast_strides(shape, strides, shape)


def _load(node: Node) -> Load:
    if isinstance(node.op, Reducer):
        partial = node.op.stage((node.inputs[0].dtype,), node.layout.dtype, 1, first=True, last=False).dtypes
        return Load(1, *_REDUCTION_COST, shared_bytes(partial))
    inputs = [*map(scalar_input, node.dtypes)]
    alone = scalar_node(node.op, inputs, node.dtypes, node.layout.dtype)
    return Load(1, *cost_of(node.device, GraphFunction(Graph(inputs, alone.results, [alone])), node.dtypes))


class _Fusion:
    def __init__(self, graph: Graph) -> None:
        self.group_of: dict[Node, Group] = {}
        self.graph = graph.rewritten(self._grouped)
        self.returned = {output.node for output in self.graph.outputs}
        self.nodes = [node for node in self.graph.nodes if node in self.group_of]
        self.loads = {node: self.group_of[node].load for node in self.nodes}
        self.position = {node: number for number, node in enumerate(self.nodes)}
        self.users: dict[Node, list[Node]] = defaultdict(list)
        for node in self.nodes:
            for producer in dict.fromkeys(var.node for var in node.tensors):
                self.users[producer].append(node)

    def _grouped(self, node: Node, inputs: Sequence[Var]) -> list[Var]:
        """Give a node a group of its own."""
        if not is_step(node):
            return node.on(inputs).results
        group = Group.of(node)
        if group.shape is not None:
            group.load, inputs = _load(node), [*map(self._direct, inputs)]
        group.nodes = [new := node.on(inputs)]
        self.group_of[new] = group
        return new.results

    def _direct(self, var: Var) -> Var:
        """Let a kernel read past broadcast views, and give it its own copy of a constant such as `ones`."""
        while _is_broadcast(var.node):
            var = var.node.inputs[0]
        node = var.node
        if isinstance(node.op, Pointwise) and node.op.fills and not node.tensors:
            return self._grouped(node, node.inputs)[0] if self.group_of[node].shape is not None else var
        return var

    def groups(self) -> list[Group]:
        # Users first, so that a small op knows whether all of its users are in one kernel.
        for node in reversed(self.nodes):
            users = self._groups_of(self.users[node])
            if self.group_of[node].axes is None and len(users) > 1:
                self._join_all(users)
            for user in self.users[node]:
                self._join(self.group_of[node], self.group_of[user])
        for users_of_one in list(self.users.values()):  # kernels that read the same tensor can read it once
            self._join_all(self._groups_of(users_of_one))
        groups = self._groups_of(self.nodes)
        for group in groups:
            group.reads, group.writes = self._boundary(group.nodes)
        return in_order(groups, lambda group: self._groups_of(var.node for var in group.reads))

    def _groups_of(self, nodes: Iterable[Node]) -> list[Group]:
        return list(dict.fromkeys(self.group_of[node] for node in nodes if node in self.group_of))

    def _boundary(self, nodes: Sequence[Node]) -> tuple[list[Var], list[Node]]:
        inside = set(nodes)
        reads = dict.fromkeys(var for node in nodes for var in node.tensors if var.node not in inside)
        return list(reads), [node for node in nodes if node in self.returned or not inside.issuperset(self.users[node])]

    def _join_all(self, groups: Sequence[Group]) -> None:
        latest: dict[object, list[Node]] = defaultdict(list)
        for node in [group.nodes[0] for group in groups]:
            earlier = latest[self.group_of[node].shape]
            for other in earlier[:-3:-1]:  # two tries a group, or a tensor with many users would take quadratic time
                self._join(self.group_of[node], self.group_of[other])
            earlier.append(node)

    def _join(self, one: Group, other: Group) -> None:
        """Move one group's nodes into another, if the two can be one kernel."""
        if one is other or one.shape is None or other.shape is None or one.device != other.device:
            return
        axes = other.axes if one.axes is None else one.axes
        load = one.load.plus(other.load)
        if other.axes not in (None, axes) or not load.fits(one.device, reduces=axes is not None):
            return
        nodes = sorted(one.nodes + other.nodes, key=self.position.__getitem__)
        reads, writes = self._boundary(nodes)
        if one.shape != other.shape and (one.axes is not None or not set(one.nodes).isdisjoint(writes)):
            return
        # A reduction's partial results may take two buffers.
        buffers = len(reads) + len(writes) + sum(isinstance(node.op, Reducer) and node.op.merges for node in writes)
        if buffers > MOST_BUFFERS or self._must_finish(one, other) or self._must_finish(other, one):
            return
        other.nodes, other.axes, other.load = nodes, axes, load
        self.group_of.update(dict.fromkeys(one.nodes, other))

    def _must_finish(self, first: Group, then: Group) -> bool:
        """Return whether one group needs a reduction of another, or anything of it by way of a third."""
        seen, stack = {first}, [first]
        while stack:
            group = stack.pop()
            for node in group.nodes:
                for user in self.users[node]:
                    reached = self.group_of[user]
                    if reached is then:
                        if group is not first or isinstance(node.op, Reducer):
                            return True
                    elif reached not in seen:
                        seen.add(reached)
                        stack.append(reached)
        return False


def fused(graph: Graph) -> tuple[Graph, list[Group]]:
    """Return the graph as it is fused, and its groups in the order in which to run them."""
    fusion = _Fusion(graph)
    return fusion.graph, joined_by_rows(fusion.groups(), fusion.graph.outputs, fusion.loads)
