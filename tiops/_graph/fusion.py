"""Divides a graph's calls into the groups that each run as one kernel.

A group has a shape, over which its kernel walks. It holds elementwise ops of that shape, any of which it may store;
elementwise ops of smaller shapes that only it uses; and reductions of that shape over one set of axes. On a GPU,
`rows.py` then joins groups across their reductions.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import TypeGuard

from tiops import _shapes
from tiops._core.elementwise import FULL, Elementwise
from tiops._core.formula import Formula
from tiops._core.reduction import Reduction
from tiops._core.views import View
from tiops._graph.graph import Argument, Call, Node, in_order
from tiops._graph.group import MOST_BUFFERS, Group, Load, tensors_of
from tiops._graph.rows import joined_by_rows
from tiops._graph.simplify import Value, base_at_start, needed
from tiops._kernels.cost import Cost, cost_of
from tiops._kernels.rows import shared_bytes
from tiops._runtime.engine import runs_kernels

_REDUCTION_COST = Cost(40, 32)  # with the loops of the later passes that a workgroup makes


def _is_broadcast(call: Call) -> bool:
    (base,) = call.inputs
    assert isinstance(base, Node)
    _, _, shape, strides = call.layout
    if base_at_start(call) is None or not _shapes.broadcasts_to(base.layout.shape, shape):
        return False
    stretched = _shapes.broadcast_strides(base.layout.shape, base.layout.strides, shape)
    return stretched == _shapes.broadcast_strides(shape, strides, shape)


def _alone(call: Call) -> Group:
    """Return the group of one call, whose inputs have not been rewritten yet."""
    if not isinstance(call.op, Elementwise | Reduction) or not runs_kernels(call.device):
        return Group([call])
    if isinstance(call.op, Reduction):
        _, term, shape, _ = tensors_of(call)[0].layout
        partial = call.op.stage((term,), call.layout.dtype, 1, first=True, last=False).dtypes
        load = Load(1, *_REDUCTION_COST, shared_bytes(partial))
        return Group([call], shape, call.params["axes"], load) if math.prod(shape) else Group([call])
    dtypes, dtype, shape = call.signature
    if not math.prod(shape):
        return Group([call])
    cost = cost_of(call.device, Formula.of(call.op, dtypes, dtypes, dtype), dtypes)
    return Group([call], shape, None, Load(1, cost.operations, cost.iterations))


class _Fusion:
    def __init__(self, outputs: Sequence[Value], known: Collection[Value]) -> None:
        self.known = known
        self.group_of: dict[Node, Group] = {}
        self.outputs = self._rewritten(outputs)
        self.returned = set(self.outputs)
        self.calls = [value for value in needed(self.outputs, known) if self._is_call(value)]
        self.loads = {call: self.group_of[call].load for call in self.calls}
        self.position = {call: number for number, call in enumerate(self.calls)}
        self.users: dict[Node, list[Call]] = defaultdict(list)
        for call in self.calls:
            for node in dict.fromkeys(tensors_of(call)):
                self.users[node].append(call)

    def _is_call(self, item: Argument) -> TypeGuard[Call]:
        return isinstance(item, Call) and item not in self.known

    def _rewritten(self, outputs: Sequence[Value]) -> list[Value]:
        """Let fused calls read past broadcast views, and give each its own copy of a constant such as `ones`."""
        new: dict[Value, Value] = {}

        def direct(item: Argument) -> Argument:
            while self._is_call(item) and isinstance(item.op, View) and _is_broadcast(item):
                item = item.inputs[0]
            if self._is_call(item) and _is_constant(item, self.group_of[item]):
                group, item = self.group_of[item], replace(item)
                self.group_of[item] = replace(group, calls=[item])
            return item

        for value in needed(outputs, self.known):
            if self._is_call(value):
                group = _alone(value)
                inputs = (new.get(item, item) if isinstance(item, Node) else item for item in value.inputs)
                new[value] = call = replace(value, inputs=tuple(inputs if group.shape is None else map(direct, inputs)))
                self.group_of[call] = replace(group, calls=[call])
        return [new.get(output, output) for output in outputs]

    def groups(self) -> list[Group]:
        # Users first, so that a small op knows whether all of its users are in one kernel.
        for call in reversed(self.calls):
            users = self._groups_of(self.users[call])
            if self.group_of[call].axes is None and len(users) > 1:
                self._join_all(users)
            for user in self.users[call]:
                self._join(self.group_of[call], self.group_of[user])
        for users_of_one in list(self.users.values()):  # kernels that read the same tensor can read it once
            self._join_all(self._groups_of(users_of_one))
        groups = self._groups_of(self.calls)
        for group in groups:
            group.reads, group.writes = self._boundary(group.calls)
        return in_order(groups, lambda group: self._groups_of(filter(self._is_call, group.reads)))

    def _groups_of(self, nodes: Iterable[Node]) -> list[Group]:
        return list(dict.fromkeys(self.group_of[node] for node in nodes))

    def _boundary(self, calls: Sequence[Call]) -> tuple[list[Node], list[Call]]:
        inside = set(calls)
        reads = dict.fromkeys(node for call in calls for node in tensors_of(call) if node not in inside)
        return list(reads), [call for call in calls if call in self.returned or not inside.issuperset(self.users[call])]

    def _join_all(self, groups: Sequence[Group]) -> None:
        latest: dict[object, list[Call]] = defaultdict(list)
        for call in [group.calls[0] for group in groups]:
            earlier = latest[self.group_of[call].shape]
            for other in earlier[:-3:-1]:  # two tries a group, or a tensor with many users would take quadratic time
                self._join(self.group_of[call], self.group_of[other])
            earlier.append(call)

    def _join(self, one: Group, other: Group) -> None:
        """Move one group's calls into another, if the two can be one kernel."""
        if one is other or one.shape is None or other.shape is None or one.calls[0].device != other.calls[0].device:
            return
        axes = other.axes if one.axes is None else one.axes
        load = one.load.plus(other.load)
        if other.axes not in (None, axes) or not load.fits(one.calls[0].device, reduces=axes is not None):
            return
        calls = sorted(one.calls + other.calls, key=self.position.__getitem__)
        reads, writes = self._boundary(calls)
        if one.shape != other.shape and (one.axes is not None or not set(one.calls).isdisjoint(writes)):
            return
        # A reduction's partial results may take two buffers.
        buffers = len(reads) + len(writes) + sum(isinstance(call.op, Reduction) and call.op.merges for call in writes)
        if buffers > MOST_BUFFERS or self._must_finish(one, other) or self._must_finish(other, one):
            return
        other.calls, other.axes, other.load = calls, axes, load
        self.group_of.update(dict.fromkeys(one.calls, other))

    def _must_finish(self, first: Group, then: Group) -> bool:
        """Return whether one group needs a reduction of another, or anything of it by way of a third."""
        seen, stack = {first}, [first]
        while stack:
            group = stack.pop()
            for call in group.calls:
                for user in self.users[call]:
                    reached = self.group_of[user]
                    if reached is then:
                        if group is not first or isinstance(call.op, Reduction):
                            return True
                    elif reached not in seen:
                        seen.add(reached)
                        stack.append(reached)
        return False


def _is_constant(call: Call, group: Group) -> bool:
    return call.op is FULL and group.shape is not None and not tensors_of(call)


def fused(outputs: Sequence[Value], known: Collection[Value]) -> tuple[list[Group], list[Value]]:
    """Return the groups, in the order in which to run them, and the outputs among their calls."""
    fusion = _Fusion(outputs, known)
    return joined_by_rows(fusion.groups(), fusion.outputs, known, fusion.loads), fusion.outputs
