"""The record of what a function calls, for inputs of given layouts."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

import numpy as np

from tiops._core import tracing
from tiops._core.apply import as_input, check_call, spec_of
from tiops._core.draw import Draw
from tiops._core.op import Input, Op, Scalar, Signature
from tiops._core.placeholder import Placeholder
from tiops._core.tensor import Layout, Tensor, view
from tiops._core.views import View
from tiops._errors import TraceError
from tiops._graph.guards.watch import active
from tiops._runtime.locks import WeakValues
from tiops._symbols import Symbol

T = TypeVar("T")


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """A tensor that comes from outside the graph. It is a `constant` if the function closed over it."""

    layout: Layout
    constant: Tensor | None = field(default=None, kw_only=True)


Argument: TypeAlias = Node | Symbol | Scalar


@dataclass(frozen=True, eq=False, repr=False)
class Call(Node):
    op: Op
    inputs: tuple[Argument, ...]
    params: dict[str, Any]
    signature: Signature
    device: str


def in_order(roots: Iterable[T], inputs_of: Callable[[T], Iterable[T]]) -> list[T]:
    """Return all that some roots depend on, each after its inputs. No recursion: graphs are deep."""
    order: list[T] = []
    seen: set[int] = set()
    stack: list[tuple[T | None, Iterator[T]]] = [(None, iter(roots))]
    while stack:
        for item in stack[-1][1]:
            if id(item) not in seen:
                seen.add(id(item))
                stack.append((item, iter(inputs_of(item))))
                break
        else:
            done = stack.pop()[0]
            if done is not None:
                order.append(done)
    return order


def argument_of(item: Input) -> Argument:
    if not isinstance(item, Tensor):
        return item
    assert isinstance(item._buffer, Placeholder)
    node: Node = item._buffer.node
    return node


class Graph(tracing.Tracer):
    """Only the inputs and effects are listed here. A call is reached from the tensor that it gave."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.effects: list[tuple[Callable[[], Any], Symbol]] = []
        self.captured: dict[int, tuple[Tensor, Tensor]] = {}  # by id: a tensor from outside, and its stand-in
        self.captures: WeakValues[int, tracing.Captures] = WeakValues()  # of the gradient rules on its tape

    def note(self, captures: tracing.Captures) -> None:
        self.captures.add(id(captures), captures)

    def unreadable(self) -> str:
        if tracing.current.get() is not self:
            return f"{self.name}: a traced tensor was kept after its trace had ended, and has no values; return it"
        return (
            f"{self.name}: a traced tensor has no values to read, as `if`, `.item()` and `.numpy()` do; choose between "
            "values with tiops.where, or branch on each element in a tiops.vectorize function"
        )

    def reading(self, tensor: Tensor) -> None:
        watch = active.get()
        while watch is not None and not isinstance(tensor._buffer, Placeholder):
            watch.read_tensors[id(tensor)], watch = tensor, watch.outer

    def input(self, layout: Layout, *, tracked: bool = False, constant: Tensor | None = None) -> Tensor:
        fixed = "an argument" if constant is None else "a tensor from outside it"
        tensor = view(Placeholder(self, Node(layout, constant=constant), fixed), layout)
        tensor._tracked = tracked
        return tensor

    def lift(self, op: str, item: Any, device: str) -> Input:
        ready = as_input(op, item, device, copy=True)
        return self.own(ready) if isinstance(ready, Tensor) else ready

    def own(self, item: Tensor) -> Tensor:
        """Return a tensor as one of this graph's."""
        if isinstance(item._buffer, Placeholder):
            if item._buffer.owner is not self:
                raise TraceError(item._buffer.owner.unreadable())
            return item
        if id(item) not in self.captured:
            self.captured[id(item)] = item, self.input(item._layout, tracked=item._tracked, constant=item)
        return self.captured[id(item)][1]

    def add(self, op: Op, inputs: Sequence[Input], device: str, params: dict[str, Any]) -> tuple[Tensor, Signature]:
        specs = [spec_of(item) for item in inputs]
        given = signature = check_call(op, device, specs, params)
        layout = op.layout(device, specs, signature, **params)
        if isinstance(op, Draw):
            advance, params = op.split(params)
            state = self.effect(advance)
            inputs = [*(Symbol(np.uint64(0), operator.getitem, (state, part)) for part in (0, 1)), *inputs]
            op = op.keyed
            signature = op.infer([spec_of(item) for item in inputs], **params)
        buffer = Placeholder(self, Call(layout, op, tuple(map(argument_of, inputs)), params, signature, device))
        out = view(buffer, layout)
        if isinstance(op, View):
            op.link(out, inputs[0], params)  # type: ignore[arg-type]
        return out, given

    def effect(self, action: Callable[[], Any]) -> Symbol:
        self.effects.append((action, result := Symbol(None)))
        return result
