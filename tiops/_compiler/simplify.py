"""Drops dead and repeated work from a graph."""

from collections.abc import Hashable

from tiops._compiler.graph import Graph, Node, Var
from tiops._compiler.primitives import COPY, Alias, Pointwise, Reducer, owner_of
from tiops._errors import TraceError
from tiops._tensor.tensor import Layout


def check_closed(graph: Graph) -> None:
    if any(node.op is None for node in graph.nodes):
        raise TraceError("jit: a traced number was kept after its trace had ended; return it instead")


def _densely(op: Pointwise, var: Var, like: Var) -> Node:
    return Node(op, [var], [Layout.dense(*like.layout[:3])], (var.dtype,), device=var.layout.device)


def simplified(graph: Graph) -> Graph:
    """Return a graph in which equal calls are one. Results that had memory of their own still do."""
    check_closed(graph)
    returned = {owner_of(output) for output in graph.outputs if output.is_tensor}
    taken: set[Var] = set()
    first: dict[Hashable, Node] = {}
    original: dict[Var, Var] = {}  # of each copy that was made here

    def shared(node: Node) -> Node:
        return first.setdefault(node.key(node.inputs), node)

    def fusible(var: Var) -> Var:
        """Return a view as a pointwise op if it has one, since a view would end a fusion group."""
        op = var.node.op
        if not isinstance(op, Alias) or op.pointwise is None:
            return var
        return shared(_densely(op.pointwise, var.node.inputs[0], var)).result

    def own_memory(var: Var) -> Var:
        if var not in taken:
            taken.add(var)
            return var
        original[copy := _densely(COPY, var, var).result] = var
        return copy

    def rule(node: Node, inputs: list[Var]) -> list[Var]:
        if not isinstance(node.op, Alias):
            inputs = [original.get(var, var) for var in inputs]
        if isinstance(node.op, Pointwise | Reducer):
            inputs = [*map(fusible, inputs)]
        pairs = zip(node.results, shared(node.on(inputs)).results, strict=True)
        return [own_memory(new) if old in returned else new for old, new in pairs]

    return graph.rewritten(rule)
