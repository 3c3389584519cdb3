"""Records what a function calls, for inputs of given layouts, as the nodes of a graph."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tiops._compiler.graph import Graph, Node, Var, parameter
from tiops._compiler.primitives import Constant, PythonCall, constant
from tiops._compiler.simplify import check_closed
from tiops._dispatch.apply import apply_all
from tiops._dispatch.interpreters import Call, Captures, Evaluator, Interpreter, Outcome, evaluator
from tiops._dispatch.kinds.draw import Draw
from tiops._dispatch.kinds.view import View
from tiops._dispatch.op import Input, check_call, spec_of
from tiops._dispatch.symbols import Symbol, compute, var_of_number
from tiops._errors import TraceError
from tiops._runtime.process.locks import WeakValues
from tiops._tensor import host
from tiops._tensor.placeholder import Placeholder
from tiops._tensor.tensor import Layout, Tensor, view
from tiops._transforms.autograd.modes import recording
from tiops._transforms.guards.watch import active


def var_of(item: Input) -> Var:
    if not isinstance(item, Tensor):
        return var_of_number(item)
    assert isinstance(item._buffer, Placeholder)
    return item._buffer.var  # type: ignore[no-any-return]


class GraphTracer(Evaluator):
    """Only the inputs and effects are listed here. A node is reached from the tensors that it gave."""

    is_cached = True

    def __init__(self, name: str) -> None:
        self.name = name
        self.effects: list[tuple[Callable[[], Any], Symbol]] = []
        self.captured: dict[int, tuple[Tensor, Tensor]] = {}  # by id: a tensor from outside, and its stand-in
        self.captures: WeakValues[int, Captures] = WeakValues()  # of the gradient rules on its tape

    def note(self, captures: Captures) -> None:
        self.captures.add(id(captures), captures)

    def unreadable(self) -> str:
        if evaluator() is not self:
            return f"{self.name}: a traced tensor was kept after its trace had ended, and has no values; return it"
        return (
            f"{self.name}: a traced tensor has no values to read, as `if`, `.item()` and `.numpy()` do; choose between "
            "values with tiops.where, or branch on each element in a tiops.vectorize function"
        )

    def reading(self, tensor: Tensor) -> None:
        watch = active.get()
        while watch is not None and not isinstance(tensor._buffer, Placeholder):
            watch.read_tensors[id(tensor)], watch = tensor, watch.outer

    def input(self, layout: Layout, *, tracked: bool = False, outside: Tensor | None = None) -> Tensor:
        if outside is None:
            tensor = view(Placeholder(self, parameter(layout), "an argument"), layout)
        else:
            tensor = view(Placeholder(self, constant(outside), "a tensor from outside it"), layout)
        tensor._tracked = tracked
        return tensor

    def lift(self, op: str, item: Input) -> Input:
        return self.own(item) if isinstance(item, Tensor) else item

    def own(self, item: Tensor) -> Tensor:
        """Return a tensor as one of this tracer's."""
        if isinstance(item._buffer, Placeholder):
            if item._buffer.owner is not self:
                raise TraceError(item._buffer.owner.unreadable())
            return item
        if id(item) not in self.captured:
            self.captured[id(item)] = item, self.input(item._layout, tracked=item._tracked, outside=item)
        return self.captured[id(item)][1]

    def process(self, call: Call, below: Sequence[Interpreter]) -> Outcome:
        op, inputs, params, device = call
        specs = [*map(spec_of, inputs)]
        given = signature = check_call(op, device, specs, params)
        host.check_integers(op.name, inputs, signature.dtypes)
        if isinstance(op, Draw):
            advance, params = op.split(params)
            state = self.effect(advance)
            inputs = [*(Symbol.of(np.uint64(0), operator.getitem, (state, part)) for part in (0, 1)), *inputs]
            op, specs = op.keyed, [*map(spec_of, inputs)]
            signature = op.infer(specs, **params)
        node = op.node(device, specs, signature, params, map(var_of, inputs))
        results = [view(Placeholder(self, var), var.layout) for var in node.results]
        if isinstance(op, View):
            op.link(results[0], inputs[0], params)  # type: ignore[arg-type]
        return results, given

    def effect(self, action: Callable[[], Any]) -> Symbol:
        self.effects.append((action, result := Symbol(None)))
        return result


def replay(graph: Graph, arguments: Sequence[Any]) -> list[Any]:
    """Make a graph's calls one by one, so that the thread's tracer records them in a graph of its own."""

    def call(node: Node, inputs: list[Any]) -> Sequence[Any]:
        if isinstance(node.op, Constant):
            return [node.op.value]
        if isinstance(node.op, PythonCall):
            return [compute(node.op.function, *inputs)]
        return apply_all(node.op, *inputs, device=node.device, **node.params)

    check_closed(graph)
    with recording(False):
        return graph.evaluate(arguments, call)
