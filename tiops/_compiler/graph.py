"""The one graph form: of a jitted function, of an eager call, and of the scalar function inside a kernel.

A node calls a primitive on variables, and has one result or several. A primitive may hold graphs of its own, such as a
loop's body. Nodes never change, so a pass makes a new graph, and graphs may share nodes.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias, TypeVar

from tiops import _dtypes
from tiops._dtypes import WEAKS, DType, Weak
from tiops._runtime.process.locks import once
from tiops._shapes import Shape
from tiops._tensor.tensor import Layout

T = TypeVar("T")

_new_tuple = tuple.__new__  # several times as quick as a named tuple's own
_next_serial = itertools.count().__next__
_NO_PARAMS: Mapping[str, Any] = MappingProxyType({})


class ScalarType(NamedTuple):
    """All that is known of a number without its value."""

    dtype: DType | Weak
    shape: Shape = ()


Spec: TypeAlias = Layout | ScalarType

SCALAR_TYPES: dict[type, ScalarType] = {
    **{weak: ScalarType(weak) for weak in WEAKS},
    **{dtype.type: ScalarType(dtype) for dtype in _dtypes.ALL},
}


def spec_of_number(number: object) -> ScalarType:
    return SCALAR_TYPES.get(type(number)) or ScalarType(type(number))  # type: ignore[arg-type]


class Node:
    """A call, or with no op a parameter. `specs` are its results', and the op converts its inputs to `dtypes`."""

    __slots__ = ("device", "dtypes", "inputs", "op", "params", "serial", "specs")

    def __init__(
        self,
        op: Any,
        inputs: Iterable[Var],
        specs: Iterable[Spec],
        dtypes: tuple[DType, ...] = (),
        params: Mapping[str, Any] = _NO_PARAMS,
        device: str = "",
    ) -> None:
        self.op, self.inputs, self.specs = op, tuple(inputs), tuple(specs)
        self.dtypes, self.params, self.device = dtypes, params, device
        self.serial = _next_serial()  # so that nodes can be put in the order in which they were made

    @property
    def result(self) -> Var:
        """The first result. An op that fuses has no other."""
        return _new_tuple(Var, (self, 0))

    @property
    def results(self) -> list[Var]:
        count = len(self.specs)
        return [_new_tuple(Var, (self, 0))] if count == 1 else [Var(self, position) for position in range(count)]

    @property
    def layout(self) -> Layout:
        return self.specs[0]  # type: ignore[return-value]

    @property
    def tensors(self) -> list[Var]:
        """The inputs that are not numbers."""
        return [var for var in self.inputs if var.is_tensor]

    def on(self, inputs: Iterable[Var]) -> Node:
        return Node(self.op, inputs, self.specs, self.dtypes, self.params, self.device)

    def key(self, inputs: Iterable[Hashable]) -> tuple[object, ...]:
        """Return what decides its results, given names for its inputs."""
        return self.op, *inputs, self.specs, self.dtypes, self.device, *self.params.items()


class Var(NamedTuple):
    """One result of a node."""

    node: Node
    position: int

    @property
    def spec(self) -> Spec:
        return self.node.specs[self.position]

    @property
    def layout(self) -> Layout:
        return self.node.specs[self.position]  # type: ignore[return-value]

    @property
    def dtype(self) -> DType:
        return self.node.specs[self.position].dtype  # type: ignore[return-value]

    @property
    def is_tensor(self) -> bool:
        return type(self.node.specs[self.position]) is Layout


def parameter(spec: Spec) -> Var:
    return Var(Node(None, (), (spec,)), 0)


def in_order(roots: Iterable[T], inputs_of: Callable[[T], Iterable[T]]) -> list[T]:
    """Return all that some roots depend on, each after its inputs. No recursion: graphs are deep."""
    order: list[T] = []
    seen: set[T] = set()
    stack: list[tuple[T | None, Iterator[T]]] = [(None, iter(roots))]
    while stack:
        for item in stack[-1][1]:
            if item not in seen:
                seen.add(item)
                stack.append((item, iter(inputs_of(item))))
                break
        else:
            done = stack.pop()[0]
            if done is not None:
                order.append(done)
    return order


class Graph:
    """Computes its outputs from its inputs, which may be any variables. Two that compute alike are equal."""

    def __init__(self, inputs: Iterable[Var], outputs: Iterable[Var], nodes: Sequence[Node] | None = None) -> None:
        """By default it has just the nodes that the outputs need."""
        self.inputs, self.outputs = tuple(inputs), tuple(outputs)
        if nodes is None:
            given = set(self.inputs)

            def producers(variables: Iterable[Var]) -> list[Node]:
                return [var.node for var in variables if var not in given]

            nodes = in_order(producers(self.outputs), lambda node: producers(node.inputs))
        self.nodes = nodes

    @once
    def _last_uses(self) -> list[list[Var]]:
        """For each node, the variables that nothing after it needs."""
        last = {var: at for at, node in enumerate(self.nodes) for var in (*node.inputs, *node.results)}
        ended: list[list[Var]] = [[] for _ in self.nodes]
        for var in last.keys() - set(self.outputs):
            ended[last[var]].append(var)
        return ended

    def evaluate(
        self, arguments: Iterable[Any], call: Callable[[Node, list[Any]], Iterable[Any]], *, frees: bool = True
    ) -> list[Any]:
        """Interpret the graph. `call` takes a node and its inputs' values, and gives its results'."""
        values = dict(zip(self.inputs, arguments, strict=True))
        for node, ended in zip(self.nodes, self._last_uses if frees else itertools.repeat(()), strict=False):
            values.update(zip(node.results, call(node, [values[var] for var in node.inputs]), strict=True))
            for var in ended:
                del values[var]
        return [values[var] for var in self.outputs]

    def rewritten(self, rule: Callable[[Node, list[Var]], Iterable[Var]]) -> Graph:
        """Return a graph on new parameters, in which a rule has replaced each node. The order is kept."""
        inputs = [parameter(var.spec) for var in self.inputs]
        return Graph(inputs, self.evaluate(inputs, rule, frees=False)).in_program_order()

    def in_program_order(self) -> Graph:
        return Graph(self.inputs, self.outputs, sorted(self.nodes, key=attrgetter("serial")))

    @once
    def _key(self) -> tuple[int, object]:
        variables = *self.inputs, *(var for node in self.nodes for var in node.results)
        number = {var: at for at, var in enumerate(variables)}.__getitem__
        nodes = tuple([node.key(map(number, node.inputs)) for node in self.nodes])
        key = tuple([var.spec for var in self.inputs]), nodes, *map(number, self.outputs)
        return hash(key), key

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Graph) and (self is other or self._key == other._key)

    def __hash__(self) -> int:
        return self._key[0]
