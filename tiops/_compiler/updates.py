"""Lets each update of a graph run in place.

A graph's values never change: an update gives a new version of its root. Here a version that is still read after its
update gets a copy, so that from now on all versions of a root can share its memory.
"""

from collections import defaultdict
from collections.abc import Collection

from tiops import _shapes
from tiops._compiler.graph import Graph, Node, Var
from tiops._compiler.primitives import (
    CLONE,
    COPY,
    STORE,
    Alias,
    Pointwise,
    Reducer,
    Update,
    densely,
    is_step,
    owner_of,
)
from tiops._tensor.tensor import Layout


def may_overlap(x: Var, y: Var) -> bool:
    """Return whether two variables, each a window or a whole, may share a byte."""
    spans = ((getattr(var.node.op, "skip", 0), var.dtype.itemsize, *var.layout[2:]) for var in (x, y))
    return owner_of(x) == owner_of(y) and _shapes.may_overlap(*spans)


def _rebased(var: Var, root: Var) -> Var:
    """Return the same view of another version."""
    return var.node.on([_rebased(var.node.inputs[0], root)]).result if isinstance(var.node.op, Alias) else root


def _clone(var: Var) -> Var:
    if var.layout == Layout.dense(*var.layout[:3]):
        return densely(COPY, var, var).result
    return Node(CLONE, [var], [var.spec], device=var.layout.device).result


def _without_dead_stores(graph: Graph) -> Graph:
    """In `x[i] += a; x[i] *= b`, store only the product."""
    uses: dict[Var, list[tuple[Node | None, Var]]] = defaultdict(list)
    for node in graph.nodes:
        for var in () if isinstance(node.op, Alias) else node.inputs[isinstance(node.op, Update) :]:
            uses[owner_of(var)].append((node, var))
    for var in graph.outputs:
        uses[owner_of(var)].append((None, var))

    def place(var: Var) -> object:
        return var.node.op if isinstance(var.node.op, Alias) else None, var.spec

    def is_dead(store: Node) -> bool:
        _, target, values = store.inputs
        return isinstance(values.node.op, Pointwise) and all(
            user and (user.op is STORE or isinstance(user.op, Pointwise | Reducer)) and place(var) == place(target)
            for user, var in uses[store.result]
        )

    dead = {node.result for node in graph.nodes if node.op is STORE and is_dead(node)}
    stored: dict[Var, Var] = {}

    def rule(node: Node, inputs: list[Var]) -> list[Var]:
        for slot in range(len(inputs) if isinstance(node.op, Alias) else 2 * isinstance(node.op, Update), len(inputs)):
            inputs[slot] = stored.get(owner_of(node.inputs[slot]), inputs[slot])
        if node.result not in dead:
            return node.on(inputs).results
        stored[node.result] = inputs[2]
        return inputs[:1]

    return graph.rewritten(rule) if dead else graph


def in_place(graph: Graph, donated: Collection[int]) -> Graph:
    """Take a simplified graph in program order. Of its inputs, only the `donated` ones may be written to."""
    graph = _without_dead_stores(graph)
    last_read = {
        owner_of(var): node.serial for node in graph.nodes if not isinstance(node.op, Alias) for var in node.inputs
    }
    returned = set(map(owner_of, graph.outputs))
    kept = {var for at, var in enumerate(graph.inputs) if at not in donated}
    moved: dict[Var, Var] = {}

    def current(var: Var) -> Var:
        while (owner := owner_of(var)) in moved:
            var = _rebased(var, moved[owner])
        return var

    def rule(node: Node, inputs: list[Var]) -> list[Var]:
        if not isinstance(node.op, Alias):
            inputs = [*map(current, inputs)]
        if not isinstance(node.op, Update):
            return node.on(inputs).results
        (root, target, *others), old = inputs, node.inputs[0]
        if old in kept or not (old.node.op is None or is_step(old.node)):
            target = _rebased(target, root := _clone(root))
        elif old in returned or last_read[old] > node.serial:
            moved[root] = _clone(root)
        others = [densely(COPY, var, var).result if may_overlap(var, target) else var for var in others]
        return node.on([root, target, *others]).results

    graph = graph.rewritten(rule)
    return Graph(graph.inputs, map(current, graph.outputs)).in_program_order()
