"""Drops dead and repeated work from a graph."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from tiops._core.elementwise import COPY, Elementwise
from tiops._core.reduction import Reduction
from tiops._core.tensor import Layout
from tiops._core.views import ComplexPart, View
from tiops._graph.graph import Call, Node, in_order
from tiops._symbols import Symbol

Value: TypeAlias = Node | Symbol


def inputs_of(value: Value) -> list[Value]:
    items = value.inputs if isinstance(value, Call) else value.operands if isinstance(value, Symbol) else ()
    return [item for item in items if isinstance(item, Node | Symbol)]


def needed(outputs: Iterable[Value], known: Collection[Value]) -> list[Value]:
    """Return what the outputs depend on, in an order in which it can be computed from what is known."""
    return in_order(outputs, lambda value: () if value in known else inputs_of(value))


def _identity(item: Any) -> object:
    """Tell numbers apart by type and bits, since 1 == 1.0 and 0.0 == -0.0."""
    if isinstance(item, Node | Symbol):
        return id(item)
    return type(item), item if isinstance(item, int) else np.asarray(item).tobytes()


def owner_of(node: Value, known: Collection[Value] = ()) -> Value:
    """Return the node whose memory a node has."""
    while isinstance(node, Call) and isinstance(node.op, View) and node not in known:
        node = node.inputs[0]  # type: ignore[assignment]
    return node


def base_at_start(call: Call) -> Node | None:
    """Return the input of a view that starts at the same element."""
    if not isinstance(call.op, View) or not isinstance(base := call.inputs[0], Node):
        return None
    return None if isinstance(call.op, ComplexPart) or call.op.start(*base.layout[2:], **call.params) else base


def _copy_of(node: Node) -> Call:
    device, dtype, shape, _ = node.layout
    return Call(Layout.dense(device, dtype, shape), COPY, (node,), {}, COPY.infer([node.layout]), device)


def simplified(outputs: Sequence[Value], known: Collection[Value]) -> list[Value]:
    """Return the outputs in a graph where equal calls are one. Results that had memory of their own still do."""
    returned = {owner_of(output, known) for output in outputs if isinstance(output, Node)}
    taken: set[Value] = set()
    new: dict[Value, Value] = {}
    first: dict[Hashable, Value] = {}
    original: dict[Value, Value] = {}  # of each copy that was made here

    def renewed(items: Iterable[Any], *, through_copies: bool) -> tuple[Any, ...]:
        found = (new[item] if isinstance(item, Node | Symbol) else item for item in items)
        return tuple(original.get(item, item) if through_copies and isinstance(item, Node) else item for item in found)

    def fusible(item: Any) -> Any:
        """Return a view of a complex part as an elementwise op, since a view would end a fused group."""
        if not isinstance(item, Call) or not isinstance(item.op, ComplexPart) or item in known:
            return item
        copy = replace(item, op=item.op.copy, layout=Layout.dense(*item.layout[:3]))
        return first.setdefault((copy.op, id(item)), copy)

    for value in needed(outputs, known):
        if value in known:
            new[value] = value
        elif isinstance(value, Call):
            inputs = renewed(value.inputs, through_copies=not isinstance(value.op, View))
            if isinstance(value.op, Elementwise | Reduction):
                inputs = tuple(map(fusible, inputs))
            key = value.op, value.device, tuple(value.params.items()), *map(_identity, inputs)
            new[value] = same = first.setdefault(key, replace(value, inputs=inputs))
            if value in returned:
                if same in taken:
                    new[value] = copy = _copy_of(same)  # type: ignore[arg-type]
                    original[copy] = same
                taken.add(same)
        elif isinstance(value, Symbol) and value.function is not None:
            operands = renewed(value.operands, through_copies=False)
            symbol = Symbol(value.example, value.function, operands)
            new[value] = first.setdefault((value.function, *map(_identity, operands)), symbol)
        else:
            new[value] = value
    return [new[output] for output in outputs]
