"""Drops dead and repeated work from a graph."""

from collections.abc import Hashable

from tiops._compiler.graph import Graph, Node, Var
from tiops._compiler.primitives import COPY, Alias, Pointwise, Reducer, Update, Window, densely, owner_of
from tiops._errors import TraceError


def check_closed(graph: Graph) -> None:
    if any(node.op is None for node in graph.nodes):
        raise TraceError("jit: a traced number was kept after its trace had ended; return it instead")


def simplified(graph: Graph) -> Graph:
    """Return a graph in which equal calls are one, and a call reads any view as a window.

    Results that had memory of their own still do.
    """
    check_closed(graph)
    returned = {owner_of(output) for output in graph.outputs if output.is_tensor}
    taken: set[Var] = set()
    first: dict[Hashable, Node] = {}
    original: dict[Var, Var] = {}  # of each copy that was made here

    def shared(node: Node) -> Node:
        return node if isinstance(node.op, Update) else first.setdefault(node.key(node.inputs), node)

    def fusible(var: Var) -> Var:
        """Return a view as a pointwise op if it has one, since a view would end a fusion group."""
        op = var.node.op
        if not isinstance(op, Alias) or op.pointwise is None:
            return var
        return shared(densely(op.pointwise, window(var.node.inputs[0]), var)).result

    windows: dict[Var, Var] = {}

    def window(var: Var) -> Var:
        if not isinstance(var.node.op, Alias):
            return var
        if var not in windows:
            skip, owner = 0, var
            while isinstance(owner.node.op, Alias):
                skip, owner = skip + owner.node.op.offset(owner.node), owner.node.inputs[0]
            is_whole = not skip and var.spec == owner.spec
            windows[var] = owner if is_whole else shared(Node(Window(skip), [owner], [var.spec])).result
        return windows[var]

    def own_memory(var: Var) -> Var:
        if var not in taken:
            taken.add(var)
            return var
        original[copy := densely(COPY, var, var).result] = var
        return copy

    def rule(node: Node, inputs: list[Var]) -> list[Var]:
        if isinstance(node.op, Pointwise | Reducer):
            inputs = [*map(fusible, inputs)]
        if not isinstance(node.op, Alias):
            inputs = [window(var if isinstance(node.op, Update) else original.get(var, var)) for var in inputs]
        pairs = zip(node.results, shared(node.on(inputs)).results, strict=True)
        return [own_memory(new) if old in returned else new for old, new in pairs]

    return graph.rewritten(rule)
