"""Finds the calls that decompose the same matrix as a given one, such as `eigvalsh` beside `eigh`.

A probe moves their values together. The calls may get different tensors, so they are told by what they compute: the
same vectors, from matrices that change alike with whatever they are made from.
"""

import heapq
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import islice
from typing import Any, TypeAlias

from tiops._ops.linalg.ties import arbitrary, epsilon, largest
from tiops._tensor.tensor import Tensor
from tiops._transforms.autograd.nodes import Edge, OutputNode, Source, TapeNode

MOST_NODES = 64  # that a walk from one decomposition visits, so that a trace with many stays linear

EdgesOf: TypeAlias = Callable[[TapeNode], Sequence[Edge]]  # those that the backward pass follows


def _walk_back(roots: Sequence[Source], sources_of: Callable[[TapeNode], Sequence[Source]]) -> Iterator[TapeNode]:
    """Yield the nodes behind some roots, youngest first."""
    seen: set[Source] = set()
    waiting: list[tuple[int, TapeNode]] = []
    while True:
        for source in roots:
            if isinstance(source, TapeNode) and source not in seen:
                seen.add(source)
                heapq.heappush(waiting, (-source.number, source))
        if not waiting:
            return
        yield (node := heapq.heappop(waiting)[1])
        roots = sources_of(node)


def _call_of(node: TapeNode) -> Any:
    return node.edges[0].source if type(node) is OutputNode else node


class Twins:
    def __init__(self, node: Any, sources: Sequence[Source], edges_of: EdgesOf) -> None:
        """Look behind some sources, short of any other decomposition."""
        self._node, self._edges_of = node, edges_of
        self._values: list[TapeNode] = []  # of the calls that may be twins
        self.between: list[TapeNode] = []  # the nodes that lead from those to the sources

        def sources_of(user: TapeNode) -> list[Source]:
            return [] if _call_of(user).decomposes else [edge.source for edge in edges_of(user)]

        reached: set[Source] = set()
        for found in reversed([*islice(_walk_back(sources, sources_of), MOST_NODES)]):
            if self._may_be_twin(found) or not reached.isdisjoint(sources_of(found)):
                (self._values if _call_of(found).decomposes else self.between).append(found)
                reached.add(found)

    def _may_be_twin(self, values: TapeNode) -> bool:
        call = _call_of(values)
        if call is self._node or not call.decomposes or not (call.op.vectors and self._node.op.vectors):
            return False
        own, other = (node.edges[0].layout for node in (self._node, call))
        is_values = values is call or values.edges[0].input == call.op.values_at
        return is_values and (own.device, own.shape) == (other.device, other.shape)

    def flags(self, propagate: Any) -> dict[Source, Tensor]:
        """Return whether each call is a twin, by the source of its values."""
        found: dict[Source, Tensor] = {}
        for values in self._values:
            own, other = self._node.vectors(), (call := _call_of(values)).vectors()
            is_alike = [x._layout[:3] for x in own] == [x._layout[:3] for x in other]
            if is_alike and (slopes := self._change_alike(self._node.edges[0], call.edges[0], propagate)) is not None:
                same = [(x == y).all() for x, y in zip(own, other, strict=True)]
                found[values] = reduce(operator.and_, (flag.to(own[0].device) for flag in (*same, *slopes)))
        return found

    def _change_alike(self, one: Edge, other: Edge, propagate: Any) -> list[Tensor] | None:
        """Pull one gradient back from each of two tensors to where their ways meet, and compare those there.

        Return None unless they soon meet everywhere.
        """
        sides: dict[Source, int] = {one.source: 1}
        sides[other.source] = sides.get(other.source, 0) | 2

        def sources_of(user: TapeNode) -> list[Source]:
            sources = [] if sides[user] == 3 or user.decomposes else [edge.source for edge in self._edges_of(user)]
            if sources:
                apart.append(user)
                side = sides.pop(user)
                sides.update({source: sides.get(source, 0) | side for source in sources})
            return sources

        apart: list[TapeNode] = []
        visited = [*islice(_walk_back([*sides], sources_of), 2 * MOST_NODES)]
        if {*sides.values()} != {3}:
            return None
        first, second = (
            propagate([(edge.source, arbitrary(edge.layout))], apart, {*visited, *sides}) for edge in (one, other)
        )
        if first.keys() != second.keys() or not all(isinstance(g, Tensor) for g in first.values()):
            return None
        eps = 8 * max(epsilon(edge.layout.dtype) for edge in (one, other))
        return [largest(g - second[source]) <= largest(g) * eps for source, g in first.items()]
