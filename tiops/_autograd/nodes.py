"""The tape's records. A tracked tensor has the node that made it, unless it is a leaf."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from tiops import _dtypes
from tiops._core.tensor import Layout, Tensor
from tiops._errors import GradientError

Source: TypeAlias = "Node | Tensor"  # where a tensor's gradient goes: the node that made it, or itself if a leaf

# Numbers the nodes as they are made. A node is younger than its inputs' nodes, so this orders a backward pass.
next_number = itertools.count().__next__


def source_of(tensor: Tensor) -> Source:
    node: Source | None = tensor._node  # a stand-in for a leaf has that leaf here
    if isinstance(node, Node) and node.number < tensor._buffer.rewritten:
        raise GradientError(
            "gradient: a tensor was changed in place through another that shares its memory but is not its view on "
            "the tape, such as a detached one, an argument of grad or a result of jit; .copy() that one first"
        )
    return tensor if node is None else node


def placed(tensor: Tensor, node: Source) -> Tensor:
    """Return a tensor with this one's memory, as the result of a node or as a stand-in for a leaf."""
    result = tensor.detach()
    result._tracked, result._node = True, node
    return result


class Edge(NamedTuple):
    """Leads from a node to one of its tracked inputs."""

    input: Any  # which, in the node's own terms
    layout: Layout
    source: Source

    @staticmethod
    def to(which: Any, tensor: Tensor) -> "Edge":
        return Edge(which, tensor._layout, source_of(tensor))


class Node(ABC):
    __slots__ = ("edges", "freed", "name", "number")

    def __init__(self, name: str, edges: Sequence[Edge]) -> None:
        self.name = name
        self.edges = edges
        self.number = next_number()
        self.freed = False

    @abstractmethod
    def pull(self, g: Any, edges: Sequence[Edge]) -> Iterable[Any]:
        """Given the output's gradient, return that of each of some edges, or None where it is zero."""

    def saved(self) -> Iterable[Tensor]:
        """Return the tensors that `pull` reads."""
        return ()

    def free(self) -> None:
        self.edges, self.freed = (), True


class _Origin(Node):
    """Stands where a leaf would, for a tensor that is tracked only for the sake of one functional gradient."""

    __slots__ = ()

    def pull(self, g: Tensor, edges: Sequence[Edge]) -> Iterable[Tensor]:
        return ()


def origin() -> Node:
    return _Origin("grad", ())


def watched(tensor: Tensor) -> Tensor:
    return tensor if tensor._tracked else placed(tensor, origin())


class _Bundle(dict[int, Tensor]):
    """The gradients of some of a joint node's outputs, by position."""

    def __add__(self, other: "_Bundle") -> "_Bundle":
        return _Bundle({**self, **other})


JointRule: TypeAlias = Callable[[dict[int, Tensor], Sequence[Edge]], Iterable[Tensor | None]]


class Joint(Node):
    """A call with several outputs, and one rule for all its inputs. The rule gives each input's shape and dtype."""

    __slots__ = ("_reads", "_rule")

    def __init__(self, name: str, edges: Sequence[Edge], rule: JointRule, reads: Sequence[Tensor] = ()) -> None:
        super().__init__(name, edges)
        self._rule: JointRule | None = rule
        self._reads = reads

    def output(self, position: int, tensor: Tensor) -> Tensor:
        """Return a tensor as one of the outputs. One that can have no gradient is returned as it is."""
        if not _dtypes.is_inexact(tensor.dtype):
            return tensor
        return placed(tensor, _Port(self.name, [Edge(position, tensor._layout, self)]))

    def pull(self, g: _Bundle, edges: Sequence[Edge]) -> Iterable[Tensor | None]:
        assert self._rule is not None
        return self._rule(g, edges)

    def saved(self) -> Iterable[Tensor]:
        return self._reads

    def free(self) -> None:
        super().free()
        self._rule, self._reads = None, ()


class _Port(Node):
    """One output of a joint node."""

    __slots__ = ()

    def pull(self, g: Tensor, edges: Sequence[Edge]) -> Iterable[_Bundle]:
        return [_Bundle({edge.input: g}) for edge in edges]
