"""On a GPU, joins a group of reductions to those that use their results, so that a softmax is one kernel.

A row is the terms of one result. Where a workgroup holds whole rows, its kernel can go on to any ops that keep to one
row: those on the results, those on the elements, and further reductions over the same axes.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import cast

from tiops._core.passes import count_launches
from tiops._core.reduction import Reduction
from tiops._core.views import View
from tiops._graph.graph import Call, Node, in_order
from tiops._graph.group import MOST_BUFFERS, Group, Load, tensors_of
from tiops._graph.simplify import Value, base_at_start, owner_of
from tiops._shapes import Shape, Strides

_MOST_REPEATED = 400  # operations an element; to compute more again costs more than to store and load the results


def _without_ones(shape: Iterable[int]) -> Shape:
    return tuple(size for size in shape if size != 1)


def _holds_rows(group: Group) -> bool:
    device, shape, axes = group.calls[0].device, group.shape, group.axes
    if device == "cpu" or shape is None or axes is None:
        return False
    return math.prod(shape[axis] for axis in axes) > 1 and count_launches(device, shape, axes) == 1


def _keeps_to(group: Group, rows: Group) -> bool:
    """Return whether a group's shape lets it be part of one that holds rows."""
    assert rows.shape is not None
    assert rows.axes is not None
    if group.shape is None or group.calls[0].device != rows.calls[0].device:
        return False
    if group.shape == rows.shape:
        return group.axes in (None, rows.axes)
    kept = _without_ones(size for axis, size in enumerate(rows.shape) if axis not in rows.axes)
    return group.axes is None and _without_ones(group.shape) == kept


def result_strides(group: Group, call: Call) -> Strides:
    """Return where each element of a group's shape has its result of a call."""
    _, _, shape, strides = call.layout
    return group.strides(shape if isinstance(call.op, Reduction) else group.home(call), shape, strides)


class _Joining:
    def __init__(
        self, groups: Sequence[Group], outputs: Sequence[Value], known: Collection[Value], loads: Mapping[Call, Load]
    ) -> None:
        self._known, self._loads = known, loads
        self.group_of: dict[Value, Group] = {call: group for group in groups for call in group.calls}
        self._position = {call: number for number, call in enumerate(self.group_of)}
        self._returned = {owner_of(output, known) for output in outputs}
        self._users: dict[Value, list[Call]] = defaultdict(list)  # of a call's memory, by way of any views
        for call in (call for group in groups for call in group.calls if not isinstance(call.op, View)):
            for node in tensors_of(call):
                self._users[owner_of(node, known)].append(call)

    def add(self, group: Group) -> None:
        """Let a group take in those that it reads from, the latest first. No later group has been joined yet."""
        latest = self._position[group.calls[-1]]
        while True:
            owners = [owner for node in group.reads if (owner := owner_of(node, self._known)) in self.group_of]
            owners.sort(key=self._position.__getitem__, reverse=True)
            for earlier in dict.fromkeys(map(self.group_of.__getitem__, owners)):
                if (joined := self._joined(earlier, group, latest)) is not None:
                    self.group_of.update(dict.fromkeys(joined.calls, group := joined))
                    break
            else:
                return

    def _joined(self, first: Group, then: Group, latest: int) -> Group | None:
        rows = then if first.axes is None else first
        if not (_holds_rows(rows) and _keeps_to(first, rows) and _keeps_to(then, rows)):
            return None
        homes = {call: group.home(call) for group in (first, then) for call in group.calls}
        joined = Group(sorted(homes, key=self._position.__getitem__), rows.shape, rows.axes, homes=homes)
        reads: dict[tuple[Node, Shape], None] = {}
        for call in joined.calls:
            for node in tensors_of(call):
                if owner_of(node, self._known) not in homes:
                    reads[node, homes[call]] = None
                elif not self._reads_own_element(joined, call, node):
                    return None
        joined.reads = [*dict.fromkeys(node for node, _ in reads)]
        joined.writes = [c for c in joined.calls if c in self._returned or any(u not in homes for u in self._users[c])]
        if len(reads) + len(joined.writes) > MOST_BUFFERS or not self._is_light(joined):
            return None
        return None if self._has_detour(first, then, latest) else joined

    def _reads_own_element(self, group: Group, user: Call, node: Node) -> bool:
        """Return whether, at each element, a call reads of its input just what the kernel has computed there."""
        source = node
        while source not in group.homes:
            if (base := base_at_start(cast(Call, source))) is None:
                return False
            source = base
        return group.strides(group.homes[user], *node.layout[2:]) == result_strides(group, source)

    def _is_light(self, group: Group) -> bool:
        """Return whether a group is within the limits, with each call counted for each phase that computes it."""
        assert group.shape is not None
        assert group.axes is not None
        owners = {call: [owner_of(node, self._known) for node in tensors_of(call)] for call in group.calls}
        ready: dict[Value, int] = {}  # the first phase that can use a result
        for call in group.calls:
            ready[call] = max((ready.get(x, 0) for x in owners[call]), default=0) + isinstance(call.op, Reduction)
        phases: dict[Value, set[int]] = defaultdict(set)
        load, repeated = Load(), 0
        for call in reversed(group.calls):
            if isinstance(call.op, Reduction):
                own = {ready[call] - 1}
            elif any(result_strides(group, call)[axis] for axis in group.axes):
                own = phases[call] | ({ready[call]} if call in group.writes else set())
            else:
                own = {ready[call]}
            for owner in owners[call]:
                phases[owner] |= own
            load = load.plus(self._loads[call], len(own))
            repeated += self._loads[call].operations * (len(own) - 1)
        return repeated <= _MOST_REPEATED and load.fits(group.calls[0].device, reduces=True)

    def _has_detour(self, first: Group, then: Group, latest: int) -> bool:
        """Return whether one group needs something of another by way of a third."""

        def later(group: Group) -> list[Group]:
            users = (user for call in group.writes for user in self._users[call] if self._position[user] <= latest)
            return [reached for reached in map(self.group_of.__getitem__, users) if reached is not group]

        return then in in_order((group for group in later(first) if group is not then), later)


def joined_by_rows(
    groups: list[Group], outputs: Sequence[Value], known: Collection[Value], loads: Mapping[Call, Load]
) -> list[Group]:
    """Take and return groups in an order in which to run them. A view that only a row group read is dropped."""
    if not any(map(_holds_rows, groups)):
        return groups
    joining = _Joining(groups, outputs, known, loads)
    firsts = [group.calls[0] for group in groups if not isinstance(group.calls[0].op, View)]
    for call in firsts:
        joining.add(joining.group_of[call])

    def groups_of(values: Iterable[Value]) -> list[Group]:
        return [joining.group_of[value] for value in values if value in joining.group_of]

    return in_order(groups_of([*firsts, *outputs]), lambda group: groups_of(group.reads))
