"""Counts and times what ops ask of a device, while a `tiops.profile()` is open.

Callers test `profiles` first, so that with none open nothing here runs.
"""

import sys
import textwrap
import traceback
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, TypeVar

from tiops._runtime.process.locks import brief
from tiops._runtime.process.settings import Setting

T = TypeVar("T")

_COUNTS = ("calls", "launches", "copies", "waits", "allocations")
_NAME_WIDTH = 56


@dataclass(repr=False, eq=False)
class Profile:
    """What a block of code, or one op in it, has cost. Printing it gives a table, with the slowest op first."""

    calls: int = 0
    launches: int = 0
    copies: int = 0  # between the host and a GPU
    waits: int = 0
    allocations: int = 0
    seconds: float = 0.0
    gpu_seconds: float = 0.0  # the part of `seconds` that went in waiting for a GPU and in copying
    ops: dict[str, "Profile"] = field(default_factory=dict)  # by name; under a jitted function, its fused groups

    def _along(self, path: tuple[str, ...]) -> list["Profile"]:
        rows = [self]
        for name in path:
            rows.append(rows[-1].ops.get(name) or rows[-1].ops.setdefault(name, Profile()))
        return rows

    def _cells(self, name: str) -> list[str]:
        counts = (f"{getattr(self, count) or '-'}" for count in _COUNTS)
        return [name, *counts, f"{self.seconds * 1e3:.3f}", f"{self.gpu_seconds * 1e3:.3f}"]

    def _lines(self, indent: str) -> Iterator[list[str]]:
        for name, op in sorted(self.ops.items(), key=lambda item: -item[1].seconds):
            yield op._cells(indent + textwrap.shorten(name, _NAME_WIDTH, placeholder=" ..."))
            yield from op._lines(indent + "  ")

    def __repr__(self) -> str:
        with brief:
            lines = [["op", *_COUNTS, "ms", "GPU ms"], *self._lines("")]
            if not self.calls and (rest := self.seconds - sum(op.seconds for op in self.ops.values())) > 0:
                lines.append(Profile(seconds=rest)._cells("(compiling, other code)"))
            lines.append(self._cells("total"))
        first, *others = (max(map(len, column)) for column in zip(*lines, strict=True))
        return "\n".join("  ".join([name.ljust(first), *map(str.rjust, cells, others)]) for name, *cells in lines)


profiles: dict[Profile, bool] = {}  # the open ones, and whether each waits for every launch to time it
_path: ContextVar[tuple[str, ...]] = ContextVar("ops", default=())  # the sections that this thread is in


def _entry() -> str:
    """Return the name of the function or method through which the caller entered tiops, such as `item`."""
    name = "other"
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if not frame.f_globals.get("__name__", "").startswith("tiops."):
            break
        name = frame.f_code.co_name
    return name.strip("_")


def record(*, launches: int = 0, copies: int = 0, waits: int = 0, allocations: int = 0, since: float = 0.0) -> None:
    """Charge the running op with some events, and with a wait for the GPU `since` a reading of `perf_counter`."""
    seconds, path = since and perf_counter() - since, _path.get()
    with brief:
        for profile in [*profiles]:
            rows = profile._along(path or (_entry(),))
            for row in rows:
                row.launches += launches
                row.copies += copies
                row.waits += waits
                row.allocations += allocations
                row.gpu_seconds += seconds
            if not path:  # no section is timing it
                rows[-1].seconds += seconds


def section(name: str, function: Callable[..., T], *arguments: Any) -> T:
    """Call a function, and charge a row of that name with all that it does."""
    path = (*_path.get(), name.replace("jit(_", "jit("))  # a function such as `softmax` jits a private namesake
    start = perf_counter()
    try:
        with Setting(_path, path):
            return function(*arguments)
    finally:
        seconds = perf_counter() - start
        with brief:
            for profile in [*profiles]:
                row = profile._along(path)[-1]
                row.calls += 1
                row.seconds += seconds
