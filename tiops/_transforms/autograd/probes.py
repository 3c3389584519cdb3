"""Differentiates the gradient of a decomposition's results, for a rule whose quotient is 0 / 0.

It needs the loss only as far as that depends on how the vectors of equal values are turned, which is usually a few ops.
So it takes a region of the tape after the decomposition, and holds the gradients that flow into that constant.
"""

import copy
import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tiops._dispatch.apply import apply
from tiops._dispatch.interpreters import evaluator, is_recording
from tiops._dispatch.kinds.array import LibraryCall
from tiops._dispatch.kinds.elementwise import COPY
from tiops._errors import GradientError
from tiops._ops.create.filled import zeros
from tiops._ops.elementwise.comparison import where
from tiops._ops.linalg.spectral_plans import has_kernels
from tiops._ops.linalg.ties import arbitrary, largest
from tiops._runtime.process.locks import once
from tiops._tensor.tensor import Layout, Tensor
from tiops._transforms.autograd.modes import recording
from tiops._transforms.autograd.nodes import Edge, OutputNode, Source, TapeNode, behind, next_number, source_of
from tiops._transforms.autograd.twins import MOST_NODES, Twins
from tiops._transforms.autograd.views import Own, Slice


def _region(node: TapeNode, users: dict[Source, list[TapeNode]]) -> list[TapeNode]:
    """Return the oldest nodes that follow from one, short of any other decomposition. The youngest comes first."""
    found: dict[TapeNode, None] = {}
    waiting = [(node.number, node)]
    while waiting:
        last = heapq.heappop(waiting)[1]
        is_result = type(last) is OutputNode  # which goes with its op
        if last not in found and (last is node or is_result or (len(found) < MOST_NODES and not last.decomposes)):
            found[last] = None
            for user in users[last]:
                heapq.heappush(waiting, (user.number, user))
    return [*found][:0:-1]


def _nonzero(size: Tensor, default: Tensor) -> Tensor:
    return where(size == 0, default, size)


class Probe:
    """One decomposition's region in one backward pass. See `ties.Probe` for what its rule asks."""

    def __init__(
        self, node: Any, users: dict[Source, list[TapeNode]], useful: Any, propagate: Any, has_rivals: bool
    ) -> None:
        self._node, self._useful, self._propagate, self.name = node, useful, propagate, node.name
        self.region = _region(node, users)
        self.has_rivals = has_rivals
        self._inside = {node, *self.region}
        self.entries = {user for source in self.region for user in users[source]} - self._inside
        self._seeds: list[tuple[Source, Any, bool]] = []
        self._flag: Any = True  # or a tensor, if it is asked whether or not there is a tie

    def enter(self, source: Source, gradient: Any, *, is_fixed: bool = False) -> None:
        """Learn of a gradient from outside the region. Unless it `is_fixed`, it may depend on anything."""
        if source in self._inside and gradient is not None:
            self._seeds.append((source, apply(COPY, gradient.values) if type(gradient) is Own else gradient, is_fixed))

    def when(self, flags: Tensor, function: Callable[[], Sequence[Tensor]]) -> Sequence[Tensor] | None:
        """A branch would be the only wait in the graph of a decomposition that has kernels."""
        has_plan = self._node.op.kernels is not LibraryCall.kernels and has_kernels(self._node.edges[0].layout)
        if not (has_plan and evaluator().is_cached):
            return evaluator().when(flags, function)
        with recording(False):
            self._flag = flags.any()
            return function()

    @once
    def _dense_seeds(self) -> list[tuple[Source, Tensor, bool]]:
        return [(at, g.added_to(None) if type(g) is Slice else g, is_fixed) for at, g, is_fixed in self._seeds]

    def is_varying(self) -> bool:
        return is_recording() and any(g._tracked for _, g, _ in self._dense_seeds)

    def _with_seeds(self, change: Callable[[int, Tensor], Tensor]) -> "Probe":
        probe = copy.copy(self)
        vars(probe).pop("_recorded", None)
        probe._dense_seeds = [(at, change(number, g), fixed) for number, (at, g, fixed) in enumerate(self._dense_seeds)]
        return probe

    def generic(self) -> tuple[list[Tensor | None], "Probe"] | None:
        with recording(False):
            # These numbers differ from those by which `elsewhere` moves them.
            probe = self._with_seeds(lambda number, g: arbitrary(g._layout, number, 3) if g._tracked else g)
            try:
                found = self._propagate([seed[:2] for seed in probe._dense_seeds], self.region, self._inside)
            except GradientError:
                return None
        return self._in_order(found.get(self._node, {})), probe

    def recorded(self, flag: Tensor) -> "Probe":
        return self._with_seeds(lambda _, g: where(flag, g, 0))

    def _in_order(self, gradients: dict[int, Tensor]) -> list[Tensor | None]:
        return [gradients.get(at) for at in range(len(self._node.op.outputs))]

    def _edges_of(self, user: TapeNode) -> list[Edge]:
        return [edge for edge in user.edges if self._useful is None or edge.source in self._useful]

    def _sources_outside(self, nodes: Sequence[TapeNode]) -> list[Source]:
        inside, sources = {self._node, *nodes}, (edge.source for user in nodes for edge in self._edges_of(user))
        return [source for source in dict.fromkeys(sources) if source not in inside]

    @once
    def _twins(self) -> Twins:
        return Twins(self._node, self._sources_outside(self.region) if self.has_rivals else [], self._edges_of)

    @once
    def _is_twin(self) -> dict[Source, Tensor]:
        with recording(False):
            return self._twins.flags(self._propagate)

    @once
    def _recorded(self) -> tuple[int, dict[Source, Any], list[Source]]:
        """Pull the seeds again, on the tape, through the region and on to any twins. Also give the sources outside."""
        seeds = [(at, g if is_recording() else g.detach()) for at, g, _ in self._dense_seeds]
        nodes = sorted({*self.region, *self._twins.between}, key=lambda node: -node.number)
        since, outside = next_number(), self._sources_outside(nodes)
        with recording(True):
            return since, self._propagate(seeds, nodes, {self._node, *nodes, *outside}), outside

    def along(self, position: int, direction: Tensor) -> list[Tensor | None]:
        def directions(found: dict[Source, Any], outside: list[Source]) -> list[tuple[Tensor | None, Tensor]]:
            twins = [(found[at], where(flag, direction, 0)) for at, flag in self._is_twin.items() if at in found]
            return [(found.get(self._node, {}).get(position), direction), *twins]

        return self._response(directions, [])

    def elsewhere(self, size: Tensor) -> list[Tensor | None]:
        def directions(found: dict[Source, Any], outside: list[Source]) -> Iterator[tuple[Tensor | None, Tensor]]:
            for number, source in enumerate(filter(found.__contains__, outside)):
                g = found[source]
                step = _scaled(g._layout, number, size / _nonzero(largest(g), size).to(size.device))
                step = where(self._is_twin[source], 0, step) if source in self._is_twin else step
                yield g, step if self._flag is True else where(self._flag.to(step.device), step, 0)

        free = [(source, g) for source, g, is_fixed in self._dense_seeds if not is_fixed]
        seeds = [
            (source, _scaled(g._layout, at, _nonzero(largest(g).to(size.device), size)))
            for at, (source, g) in enumerate(free)
        ]
        return self._response(directions, seeds)

    def _response(self, directions: Any, seeds: Sequence[tuple[Source, Tensor]]) -> list[Tensor | None]:
        """The Hessian is symmetric, so to pull a direction back from a source's gradient moves that source."""
        try:
            since, *found = self._recorded
            roots = [(source_of(g), step) for g, step in directions(*found) if g is not None and g._tracked]
            nodes = [*behind((source for source, _ in roots), since), *self.region]
            response = self._propagate([*roots, *seeds], nodes, {self._node, *nodes}).get(self._node, {})
        except GradientError:
            layouts = {
                edge.input: edge.layout for user in self.region for edge in user.edges if edge.source is self._node
            }
            response = {at: zeros(x.shape, x.dtype, device=x.device) * math.nan for at, x in layouts.items()}
        return self._in_order(response)


def _scaled(layout: Layout, seed: int, size: Tensor) -> Tensor:
    return (arbitrary(layout, seed) * size.to(layout.device)).astype(layout.dtype)


def probes_of(nodes: Sequence[TapeNode], useful: Any, propagate: Any) -> dict[TapeNode, Probe]:
    """Return a probe for each of a backward pass's nodes whose rule takes one."""
    users: dict[Source, list[TapeNode]] = defaultdict(list)
    if probing := [node for node in nodes if node.takes_probe]:
        for user in nodes:
            for edge in user.edges:
                users[edge.source].append(user)
    has_rivals = sum(isinstance(source, TapeNode) and source.decomposes for source in users) > 1
    return {node: Probe(node, users, useful, propagate, has_rivals) for node in probing}
