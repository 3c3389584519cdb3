"""A function's traces, each with the guard that says whether it may serve a call."""

import weakref
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import starmap
from types import CodeType, MethodType
from typing import Any, Generic, TypeVar

import numpy as np

from tiops import _dtypes
from tiops._ops.create.callable_dtypes import CallableDType
from tiops._runtime.places import Place
from tiops._runtime.process.locks import Recent
from tiops._transforms.guards import values
from tiops._transforms.guards.copies import copies_in
from tiops._transforms.guards.watch import Watch, active
from tiops._transforms.guards.writer import MOST_LINES, Writer

T = TypeVar("T")

MOST_TRACES = 128  # kinds of arguments, for each function
MOST_VERSIONS = 8  # traces for one kind of arguments, as for a flag that goes back and forth

# Equal values of these types cannot be told apart, so an argument can be its own key. Any other has its hash in the
# key, which does not keep it alive, and is among the `objects` that the guard looks into.
EXACT = {type(None), bool, int, str, bytes, Place, *map(type, _dtypes.ALL), *map(type, map(np.dtype, "ilq"))}
EXACT.add(CallableDType)

_HELPERS = {
    name: getattr(values, name)
    for name in ("MISSING", "attribute", "entries", "fits", "on_class", "own_attributes", "referents", "same")
}


@lru_cache(256)
def _compiled(*lines: str) -> CodeType:
    body = "".join(f"        {line}\n" for line in lines)
    source = f"def walk(function, objects):\n    try:\n{body}    except Exception:\n        return False\n"
    return compile(source, "<tiops guard>", "exec")


def _function_of(lines: Sequence[str], result: str, constants: dict[str, Any]) -> Any:
    namespace = {**_HELPERS, **constants, "__name__": __name__}
    exec(_compiled(*lines, f"return {result}"), namespace)
    return namespace.pop("walk")


class Guard:
    """`holds(function, objects)` says whether all that a watched call of the function read is as it was then.

    If so, `find(function, objects)` gives what stands for each of the `wanted` objects, by the same way that it walked.
    """

    holds: Callable[[Any, Sequence[Any]], bool]
    find: Callable[[Any, Sequence[Any]], list[Any]]

    def __init__(
        self,
        watch: Watch,
        function: Any,
        objects: Sequence[Any],
        captured: Collection[int] = (),
        wanted: Sequence[Any] = (),
    ) -> None:
        """`captured` has the ids of the tensors from outside that the trace's ops use."""
        writer = Writer(watch, captured, copies_in(objects).keys())
        writer.escape(writer.given("function", function))
        for at, item in enumerate(objects):
            writer.escape(writer.reach(f"objects[{at}]", item))
        for tensor in watch.read_tensors.values():
            writer.read_tensor(tensor)
        writer.finish()
        if wanted:
            steps = [line for line in writer.lines if not line.startswith("if ")]
            copier = writer.copier(wanted)
            self.find = _function_of([*steps, *copier.lines], copier.result, writer.constants)
        self.is_blind = watch.is_blind or len(writer.lines) > MOST_LINES
        if self.is_blind:
            writer.lines.clear()
            writer.require("False")
        self.holds = _function_of(writer.lines, "True", writer.constants)
        self.is_empty = not writer.lines
        self.seen_by = watch.outer and watch.outer.token
        self.held, self.read = writer.held, writer.read
        self.finalizers: list[weakref.ref[Any]] = []


class Traces(Recent[Hashable, tuple[tuple[Guard, T], ...]], Generic[T]):
    def __init__(self, most: int = MOST_TRACES) -> None:
        super().__init__(most)

    def current(self, key: Hashable, function: Any, objects: Sequence[Any]) -> Iterator[T]:
        """Within another trace, a function must run once under that one's watch, which has to learn what it reads."""
        watch = active.get()
        for guard, trace in self.get(key, ()):
            if guard.is_empty or ((watch is None or watch.token is guard.seen_by) and guard.holds(function, objects)):
                yield trace

    def keep(
        self, key: Hashable, guard: Guard, trace: T, function: Any, objects: Sequence[Any], *, replaces: bool = True
    ) -> T:
        """Add a trace. Older versions stay, unless they would keep memory that the function no longer uses, or
        their guards hold too and this one `replaces` them."""
        older = [
            (old, version)
            for old, version in self.get(key, ())
            if old.held.keys() <= guard.held.keys()
            and not (old.is_blind or (replaces and old.holds(function, objects)))
        ]
        self.add(key, ((guard, trace), *older[: MOST_VERSIONS - 1]))
        for item in objects:
            item = item.__self__ if type(item) is MethodType else item
            if (
                id(item) not in copies_in(objects)
                and type(item).__hash__ is object.__hash__
                and type(item).__weakrefoffset__
            ):
                guard.finalizers.append(weakref.ref(item, self._forgetting(key)))
        return trace

    def _forgetting(self, key: Hashable) -> Callable[[Any], object]:
        """Return a callback that drops a key if this dict still lives. One in Python would swallow a Ctrl-C."""
        alive: Iterator[Any] = filter(None, starmap(weakref.ref(self), [()]))
        return partial(next, map(dict.pop, alive, [key], [None]))
