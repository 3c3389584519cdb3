"""Describes a compiled graph in words."""

import textwrap

from tiops._compiler.graph import Var
from tiops._compiler.group import Group, written
from tiops._compiler.primitives import Reducer
from tiops._compiler.reductions import count_launches


def _launches(group: Group) -> int | None:
    """Return how many kernels a group launches, or None if that is up to an op that does not fuse."""
    if group.shape is None:
        return None
    if group.axes is None:
        return 1
    later = count_launches(group.device, group.shape, group.axes) - 1
    return 1 + later * sum(isinstance(node.op, Reducer) for node in group.nodes)


def _counted(count: int, one: str, several: str) -> str:
    return f"{count} {one if count == 1 else several}"


def describe(name: str, groups: list[Group]) -> str:
    names: dict[Var, str] = {}

    def typed(variables: list[Var]) -> str:
        for var in variables:
            names.setdefault(var, f"t{len(names)}: {var.dtype}{list(var.layout.shape)}")
        return ", ".join(names[var] for var in variables) or "no tensor"

    counts = [_launches(group) for group in groups]
    total = _counted(sum(count or 0 for count in counts), "launch", "launches")
    if unfused := counts.count(None):
        total += f", and {_counted(unfused, 'op that runs as it is', 'ops that run as they are')}"
    lines = [f"{name}: {total}"]
    for number, (group, count) in enumerate(zip(groups, counts, strict=True), 1):
        cost = "not fused" if count is None else _counted(count, "launch", "launches")
        lines.append(f"group {number} on {group.device}, {cost}")
        writes = [var for node in group.writes for var in (written(node), *node.results[1:])]
        for label, text in ("reads", typed(group.reads)), ("ops", group.name), ("writes", typed(writes)):
            lines += textwrap.wrap(text, 100, initial_indent=f"  {label:<7}", subsequent_indent=" " * 9)
    return "\n".join(lines)
