"""A graph of pointwise ops on numbers, as the scalar function of a kernel.

Between nodes a result is rounded to its dtype and, on a GPU, pinned. That is why a fused chain has the eager bits.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from tiops._compiler.graph import Graph, Node, ScalarType, Var, parameter
from tiops._compiler.primitives import Pointwise
from tiops._dtypes import DType
from tiops._scalar import target
from tiops._scalar.formats import format_of
from tiops._scalar.values import Int, Value


def scalar_input(dtype: DType | None) -> Var:
    """With no dtype, it counts elements."""
    return parameter(ScalarType(int if dtype is None else dtype))


def scalar_node(op: Pointwise, inputs: Iterable[Var], dtypes: tuple[DType, ...], dtype: DType) -> Node:
    """An input beyond the `dtypes` counts the op's own elements, where the kernel's index does not."""
    return Node(op, inputs, (ScalarType(dtype),), dtypes)


def emit(graph: Graph, index: Int, inputs: Sequence[Value], *, rounded: bool) -> list[Any]:
    """Append a graph to the kernel being traced. A store rounds anyway, so outputs need not be `rounded` for it."""
    outputs = set(graph.outputs)
    loaded = {var for node in graph.nodes for var in node.inputs} | (outputs if rounded else set())

    def both(var: Var, result: Value) -> tuple[Value | None, Value | None]:
        """Keep only the forms that are needed, since a value that Python holds costs the kernel a variable."""
        if var.node.op.is_rounded:
            return result, result
        reloaded = format_of(var.dtype).reloaded(result) if var in loaded else None
        return result if var in outputs and not rounded else None, reloaded

    def call(node: Node, given: list[Any]) -> Iterable[Any]:
        operands = [
            value if var.dtype is wanted else format_of(wanted).convert(value)
            for (_, value), var, wanted in zip(given, node.inputs, node.dtypes, strict=False)
        ]
        own_index = given[-1][1] if len(given) > len(operands) else index
        with target.current().faults_of(node.op.name):
            result = node.op.trace(own_index, operands, node.dtypes, node.specs[0].dtype)
        return [*map(both, node.results, result if node.op.multiple_results else [result])]

    return [forms[rounded] for forms in graph.evaluate(zip(inputs, inputs, strict=True), call)]


@dataclass(frozen=True)
class GraphFunction:
    """What a back end takes. Equal graphs share a kernel."""

    graph: Graph

    def __call__(self, index: Int, inputs: Sequence[Value]) -> Sequence[Value]:
        return emit(self.graph, index, inputs, rounded=False)
