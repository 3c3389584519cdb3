"""On a GPU, joins a group of reductions to those that use their results, so that a softmax is one kernel.

A row is the terms of one result. Where a workgroup holds whole rows, its kernel can go on to any ops that keep to one
row: those on the results, those on the elements, and further reductions over the same axes.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from tiops._compiler.graph import Node, Var, in_order
from tiops._compiler.group import MOST_BUFFERS, Group, Load
from tiops._compiler.primitives import STORE, Reducer, base_at_start, owner_of
from tiops._compiler.reductions import count_launches
from tiops._shapes import Shape

Needs: TypeAlias = Mapping[Node, Sequence[Node]]  # the nodes that must not come after each

_MOST_REPEATED = 400  # operations an element; to compute more again costs more than to store and load the results


def _without_ones(shape: Iterable[int]) -> Shape:
    return tuple(size for size in shape if size != 1)


def _holds_rows(group: Group) -> bool:
    device, shape, axes = group.device, group.shape, group.axes
    if device == "cpu" or shape is None or axes is None:
        return False
    return math.prod(shape[axis] for axis in axes) > 1 and count_launches(device, shape, axes) == 1


def _keeps_to(group: Group, rows: Group) -> bool:
    """Return whether a group's shape lets it be part of one that holds rows."""
    assert rows.shape is not None
    assert rows.axes is not None
    if group.shape is None or group.device != rows.device or any(node.op is STORE for node in group.writes):
        return False
    if group.shape == rows.shape:
        return group.axes in (None, rows.axes)
    kept = _without_ones(size for axis, size in enumerate(rows.shape) if axis not in rows.axes)
    return group.axes is None and _without_ones(group.shape) == kept


def _producer(var: Var) -> Node:
    """Return the node whose memory a variable has."""
    return owner_of(var).node


class _Joining:
    def __init__(
        self, groups: Sequence[Group], outputs: Sequence[Var], loads: Mapping[Node, Load], needs: Needs
    ) -> None:
        self._loads = loads
        self.group_of = {node: group for group in groups for node in group.nodes}
        self._position = {node: number for number, node in enumerate(self.group_of)}
        self._returned = set(map(_producer, outputs))
        self._users: dict[Node, list[Node]] = defaultdict(list)  # of a node's memory, by way of any views
        self._after: dict[Node, list[Node]] = defaultdict(list)
        for node in self.group_of:
            for earlier in needs[node]:
                self._after[earlier].append(node)
            for var in node.tensors:
                self._users[_producer(var)].append(node)

    def add(self, group: Group) -> None:
        """Let a group take in those that it reads from, the latest first. No later group has been joined yet."""
        latest = self._position[group.nodes[-1]]
        while True:
            owners = [owner for owner in map(_producer, group.reads) if owner in self.group_of]
            owners.sort(key=self._position.__getitem__, reverse=True)
            for earlier in dict.fromkeys(map(self.group_of.__getitem__, owners)):
                if (joined := self._joined(earlier, group, latest)) is not None:
                    self.group_of.update(dict.fromkeys(joined.nodes, group := joined))
                    break
            else:
                return

    def _joined(self, first: Group, then: Group, latest: int) -> Group | None:
        rows = then if first.axes is None else first
        if not (_holds_rows(rows) and _keeps_to(first, rows) and _keeps_to(then, rows)):
            return None
        homes = {node: group.home(node) for group in (first, then) for node in group.nodes}
        joined = Group(sorted(homes, key=self._position.__getitem__), rows.shape, rows.axes, homes=homes)
        reads: dict[tuple[Var, Shape], None] = {}
        for node in joined.nodes:
            for var in node.tensors:
                if _producer(var) not in homes:
                    reads[var, homes[node]] = None
                elif not self._reads_own_element(joined, node, var):
                    return None
        joined.reads = [*dict.fromkeys(var for var, _ in reads)]
        joined.writes = [c for c in joined.nodes if c in self._returned or any(u not in homes for u in self._users[c])]
        if len(reads) + len(joined.writes) > MOST_BUFFERS or not self._is_light(joined):
            return None
        return None if self._has_detour(first, then, latest) else joined

    def _reads_own_element(self, group: Group, user: Node, var: Var) -> bool:
        """Return whether, at each element, a node reads of its input just what the kernel has computed there."""
        source = var.node
        while source not in group.homes:
            if (base := base_at_start(source)) is None:
                return False
            source = base.node
        return group.strides(group.homes[user], *var.layout[2:]) == group.result_strides(source)

    def _is_light(self, group: Group) -> bool:
        """Return whether a group is within the limits, with each node counted for each phase that computes it."""
        assert group.shape is not None
        assert group.axes is not None
        owners = {node: [*map(_producer, node.tensors)] for node in group.nodes}
        ready: dict[Node, int] = {}  # the first phase that can use a result
        for node in group.nodes:
            ready[node] = max((ready.get(x, 0) for x in owners[node]), default=0) + isinstance(node.op, Reducer)
        phases: dict[Node, set[int]] = defaultdict(set)
        load, repeated = Load(), 0
        for node in reversed(group.nodes):
            if isinstance(node.op, Reducer):
                own = {ready[node] - 1}
            elif any(group.result_strides(node)[axis] for axis in group.axes):
                own = phases[node] | ({ready[node]} if node in group.writes else set())
            else:
                own = {ready[node]}
            for owner in owners[node]:
                phases[owner] |= own
            load = load.plus(self._loads[node], len(own))
            repeated += self._loads[node].operations * (len(own) - 1)
        return repeated <= _MOST_REPEATED and load.fits(group.device, reduces=True)

    def _has_detour(self, first: Group, then: Group, latest: int) -> bool:
        """Return whether one group needs something of another by way of a third."""

        def later(group: Group) -> list[Group]:
            users = (user for node in group.nodes for user in self._after[node] if self._position[user] <= latest)
            return [reached for reached in map(self.group_of.__getitem__, users) if reached is not group]

        return then in in_order((group for group in later(first) if group is not then), later)


def joined_by_rows(
    groups: list[Group], outputs: Sequence[Var], loads: Mapping[Node, Load], needs: Needs
) -> list[Group]:
    """Take and return groups in an order in which to run them."""
    if not any(map(_holds_rows, groups)):
        return groups
    joining = _Joining(groups, outputs, loads, needs)
    firsts, group_of = [group.nodes[0] for group in groups], joining.group_of.__getitem__
    for node in firsts:
        joining.add(group_of(node))
    return in_order(map(group_of, firsts), lambda group: [group_of(x) for node in group.nodes for x in needs[node]])
