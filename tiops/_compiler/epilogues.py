"""Lets an op with a kernel of its own go on to the pointwise group that follows, as for a bias and an activation."""

import math
from collections import Counter
from collections.abc import Sequence

from tiops import _shapes
from tiops._backends.walk import Epilogue, Operand
from tiops._compiler.body import Body
from tiops._compiler.buffers import BufferAssignment
from tiops._compiler.graph import Graph, Var
from tiops._compiler.group import MOST_BUFFERS, Group
from tiops._compiler.primitives import Pointwise, Update, may_fault, owner_of
from tiops._compiler.scalar_function import GraphFunction, scalar_input
from tiops._shapes import Strides

# Of an element, with its rare paths. Only a few of a workgroup's lanes have one, and the others wait.
_MOST_OPERATIONS, _MOST_ITERATIONS = 1000, 32


def _merged(group: Group, strides: Strides) -> Strides:
    """Return a view's strides over a group's shape, with as few axes as it allows."""
    assert group.shape is not None
    return _shapes.merge_axes(group.shape, [strides])[1][0]


def _joined(first: Group, then: Group, uses: Counter[Var]) -> Group | None:
    node, shape, load = first.nodes[0], then.shape, then.load
    if first.shape is not None or shape is None or node.op.with_epilogue(node) is None:
        return None
    if load.maps or load.iterations > _MOST_ITERATIONS or load.operations > _MOST_OPERATIONS:
        return None
    if not all(isinstance(one.op, Pointwise) and not one.op.indexed and not may_fault(one) for one in then.nodes):
        return None
    own = [var for var in then.reads if owner_of(var) == node.result]
    if not own or len(own) != uses[node.result] or math.prod(shape) != math.prod(node.layout.shape):
        return None
    steps = {var: _merged(then, then.strides(shape, *var.layout[2:])) for var in then.reads}
    if any(len(strides) > 1 for strides in steps.values()):
        return None
    if any(steps[var] != (1,) or var.dtype is not node.layout.dtype or getattr(var.node.op, "skip", 0) for var in own):
        return None
    reads = [*dict.fromkeys(var for var in first.reads + then.reads if var not in own)]
    if len(reads) + len(then.writes) + len(first.reads) > MOST_BUFFERS:
        return None
    return Group([node, *then.nodes], shape, None, load, reads, then.writes)


def with_epilogues(groups: Sequence[Group], outputs: Sequence[Var]) -> list[Group]:
    """Take and return groups in the order in which they run. Only neighbours join, so no update comes between."""
    stored = (node.inputs[0] for group in groups for node in group.writes if isinstance(node.op, Update))
    uses = Counter(map(owner_of, (*outputs, *stored, *(var for group in groups for var in group.reads))))
    found: list[Group] = []
    for group in groups:
        if found and (joined := _joined(found[-1], group, uses)):
            found[-1] = joined
        else:
            found.append(group)
    return found


def has_epilogue(group: Group) -> bool:
    return group.shape is not None and Group.of(group.nodes[0]).shape is None


def add_with_epilogue(group: Group, buffers: BufferAssignment) -> None:
    (first, *rest), body = group.nodes, Body(group, buffers)
    body.computed[first] = result = scalar_input(first.layout.dtype)
    for node in rest:
        body.add_pointwise(node)
    graph = Graph([result, *body.inputs], [body.computed[node] for node in group.writes], body.nodes)
    inputs = [
        Operand(dtype, None if strides is None else _merged(group, strides))
        for (dtype, strides), _ in body.inputs.values()
    ]
    plan = first.op.with_epilogue(first)
    assert plan is not None
    launch = plan(Epilogue(GraphFunction(graph), inputs, [node.layout.dtype for node in group.writes]))
    places = *map(buffers.address, first.inputs), *(register for _, register in body.inputs.values())
    buffers.launches.launch(launch, *places, *(buffers.output(node.result) for node in group.writes))
