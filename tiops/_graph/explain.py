"""Describes a schedule in words."""

import textwrap

from tiops._core.passes import count_launches
from tiops._core.reduction import Reduction
from tiops._core.views import View
from tiops._graph.graph import Node
from tiops._graph.group import Group
from tiops._graph.schedule import Schedule


def _launches(group: Group) -> int | None:
    """Return how many kernels a group launches, or None if that is up to an op that does not fuse."""
    if group.shape is None:
        return 0 if isinstance(group.calls[0].op, View) else None
    if group.axes is None:
        return 1
    later = count_launches(group.calls[0].device, group.shape, group.axes) - 1
    return 1 + later * sum(isinstance(call.op, Reduction) for call in group.calls)


def _counted(count: int, one: str, several: str) -> str:
    return f"{count} {one if count == 1 else several}"


def describe(name: str, schedule: Schedule) -> str:
    names: dict[Node, str] = {}

    def typed(nodes: list[Node]) -> str:
        for node in nodes:
            names.setdefault(node, f"t{len(names)}: {node.layout.dtype}{list(node.layout.shape)}")
        return ", ".join(names[node] for node in nodes) or "no tensor"

    counts = [_launches(group) for group in schedule.groups]
    total = _counted(sum(count or 0 for count in counts), "launch", "launches")
    if unfused := counts.count(None):
        total += f", and {_counted(unfused, 'op that runs as it is', 'ops that run as they are')}"
    lines = [f"{name}: {total}"]
    for number, (group, count) in enumerate(zip(schedule.groups, counts, strict=True), 1):
        cost = "not fused" if count is None else _counted(count, "launch", "launches") if count else "a view"
        lines.append(f"group {number} on {group.calls[0].device}, {cost}")
        ops = ", ".join(call.op.name for call in group.calls)
        for label, text in ("reads", typed(group.reads)), ("ops", ops), ("writes", typed([*group.writes])):
            lines += textwrap.wrap(text, 100, initial_indent=f"  {label:<7}", subsequent_indent=" " * 9)
    return "\n".join(lines)
