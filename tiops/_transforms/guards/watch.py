"""Notes which Python code runs during a trace, and on what.

`sys.settrace` tells the calls and the lines. If a debugger or a coverage tool has that hook, `sys.setprofile` tells the
calls, and every line counts. If neither can be had, the watch is blind, and the trace serves only one call.
"""

import gc
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from importlib.util import resolve_name
from inspect import CO_GENERATOR
from types import CodeType, FrameType
from typing import Any, NamedTuple, TypeVar

from tiops import _trees
from tiops._runtime.process import interrupts
from tiops._runtime.process.settings import Setting
from tiops._transforms.guards.bytecode import Read, Step, parameters_of, reads_of
from tiops._transforms.guards.values import (
    CONTAINERS,
    HIDDEN,
    MISSING,
    entries,
    follow,
    is_a,
    is_atom,
    is_library,
    is_traced,
    outline,
    package_of,
)

R = TypeVar("R")

# They keep records of their own, which change all the time and decide no result.
_IGNORED = {
    "abc",
    "importlib",
    "linecache",
    "logging",
    "random",
    "re",
    "taichi",
    "threading",
    "tiops",
    "typing",
    "warnings",
}

_own: dict[int, object] = {}  # the globals of tiops's modules, whose calls are nearly all that the hook sees
active: ContextVar["Watch | None"] = ContextVar("watch", default=None)


@dataclass(eq=False)
class Code:
    """A function's code, in its globals. Of its calls, only those with new values are kept."""

    code: CodeType
    globals: dict[str, Any]
    builtins: dict[str, Any]
    is_library: bool
    lines: set[int | None] | None  # those that ran, if that is known
    calls: dict[tuple[Any, ...], dict[str, Any]] = field(default_factory=dict)  # the variables that chains start at

    def __post_init__(self) -> None:
        self.all_reads = reads_of(self.code)
        self.parameters = parameters_of(self.code)
        self.names = {read.name for read in self.all_reads if read.scope == "local"} | {*self.parameters[:1]}
        self.keys = {step.key for read in self.all_reads for step in read.steps if step.kind == "variable"}
        self.typed = [read for read in self.all_reads if read.use == "type" and not self.is_library]

    def has_run(self, read: Read) -> bool:
        return self.lines is None or read.line in self.lines

    def on_line(self, frame: FrameType, event: str, argument: object) -> Any:
        if self.lines is not None:
            self.lines.add(frame.f_lineno)
        return self.on_line


class Chain(NamedTuple):
    """A read in one call. The `root` is an object, or a dict of globals with the name as the first step."""

    root: Any
    steps: tuple[Step, ...]
    read: Read
    code: Code


def _imported(name: str, namespace: dict[str, Any]) -> list[Any]:
    try:
        name = resolve_name(name, namespace.get("__package__"))
    except ImportError:
        return []
    return [sys.modules[part] for part in {name, name.partition(".")[0]} if part in sys.modules]


def chains_of(code: Code, values: dict[str, Any], reads: list[Read] | tuple[Read, ...]) -> Iterator[Chain]:
    for read in reads:
        steps = tuple(
            Step("item", key if is_atom(key := values.get(step.key, HIDDEN)) else HIDDEN)
            if step.kind == "variable"
            else step
            for step in read.steps
        )
        if read.scope == "any":
            yield Chain(HIDDEN, steps, read, code)
        elif read.scope == "local" and read.name in values:
            yield Chain(values[read.name], steps, read, code)
        elif read.scope == "global" and (not code.is_library or read.name == "environ"):
            yield Chain(code.globals, (Step("item", read.name), *steps), read, code)
            if read.name == "globals":
                yield Chain(code.globals, (), read, code)
            if read.name not in code.globals:
                yield Chain(code.builtins, (Step("item", read.name), *steps), read, code)
        elif read.scope == "import" and not code.is_library:
            yield from (Chain(module, (), read, code) for module in _imported(read.name, code.globals))


class Watch:
    def __init__(self) -> None:
        self.codes: dict[tuple[int, int], Code] = {}
        self.before: dict[tuple[int, Step | None], tuple[Any, Any]] = {}  # an owner, and what it had at first
        self.cells: dict[tuple[int, str], Any] = {}  # what a code's closed-over variables held at first
        self.passed: set[tuple[int, int, int]] = set()  # a caller's code, its line, and what it gave a watched function
        self._typed: list[tuple[Code, Read, Any]] = []
        self.read_tensors: dict[int, Any] = {}  # by id: those whose values Python read
        self.is_blind = True
        self.outer = active.get()  # it must know of the same reads
        self.token = object()
        self.has_lines = False
        self._importing: FrameType | None = None

    def run(self, function: Callable[[], R], *, is_own: bool = False) -> R:
        """Call a function under this watch. One of tiops's own, which calls none of the user's, needs no hook."""
        if is_own:
            self.is_blind = False
            return function()
        outer = self.outer
        try:
            active.set(self)
            if outer is not None:
                self.has_lines, self.is_blind = outer.has_lines, outer.is_blind
                result = function()
                self.is_blind |= _on_call not in (sys.gettrace(), sys.getprofile())
                return result
            self.has_lines = sys.gettrace() is None
            if not self.has_lines and sys.getprofile():
                return function()
            get, set_ = (sys.gettrace, sys.settrace) if self.has_lines else (sys.getprofile, sys.setprofile)
            return interrupts.deferred_where(_watches_a_generator, partial(self._hooked, get, set_, function))
        finally:
            active.set(outer)

    def types_asked(self) -> list[tuple[Any, bool]]:
        """Return the traced values that `type` may have been called on, or None for an unknown one, and whether the
        call is known to have run."""
        return [(item, code.lines is not None) for code, read, item in self._typed if code.has_run(read)]

    def compares_identities(self) -> bool:
        users = (code for code in self.codes.values() if not code.is_library)
        return any(read.use == "is" and code.has_run(read) for code in users for read in code.all_reads)

    def _hooked(self, get_hook: Callable[[], Any], set_hook: Callable[[Any], None], function: Callable[[], R]) -> R:
        is_taken = False
        try:
            set_hook(_on_call)
            _probe()  # no hook is called from within another, as at a debugger's prompt
            return function()
        finally:
            try:  # Ctrl-C may come as this call returns
                is_taken = get_hook() is not _on_call  # by `breakpoint()`
            finally:
                if not is_taken:
                    set_hook(None)
            self.is_blind |= is_taken

    def _is_importing(self, frame: FrameType | None) -> bool:
        while self._importing is not None and frame is not self._importing:
            if frame is None:
                self._importing = None
            else:
                frame = frame.f_back
        return self._importing is not None

    def _called(self, frame: FrameType, package: str) -> Code | None:
        source, namespace, caller = frame.f_code, frame.f_globals, frame.f_back or frame
        if self._is_importing(frame):
            return None
        if source.co_name == "_find_and_load":
            self._importing = frame
        code = self.codes.get((id(source), id(namespace)))
        is_passed = (id(caller.f_code), id(caller.f_globals)) in self.codes
        if is_passed and (package == "concurrent" or (package, source.co_name) == ("threading", "start")):
            self.is_blind = True  # to what other threads read
        if code is None:
            of_library = is_library(namespace)
            if (of_library and (package in _IGNORED or not is_passed)) or _is_collectors(source):
                return None
            code = Code(source, namespace, frame.f_builtins, of_library, {None} if self.has_lines else None)
            self.codes[id(source), id(namespace)] = code
        elif code.is_library and not is_passed:
            return None
        variables = frame.f_locals
        for name in () if code.calls else source.co_freevars:
            self.cells[id(source), name] = variables.get(name)
        values = {name: variables[name] for name in code.names if name in variables}
        for read in code.typed:
            traced = filter(is_traced, _trees.flatten(values.get(read.name) if read.scope == "local" else None)[0])
            self._typed += [(code, read, item) for item in ([None] if read.scope == "any" else traced)]
        values = {name: value for name, value in values.items() if name in code.keys or not _is_plain(value)}
        if is_passed and not code.is_library:
            given = (values[name] for name in code.parameters if name in values)
            self.passed.update((id(caller.f_code), caller.f_lineno, id(value)) for value in given)
        key = tuple([(name, id(value)) for name, value in values.items()])
        if key not in code.calls:
            code.calls[key] = values
            self._remember(code, values)
        return code

    def _remember(self, code: Code, values: dict[str, Any]) -> None:
        """Note what the chains lead to before the call has changed anything."""
        reads = [read for read in code.all_reads if read.scope == "local" or len(code.calls) == 1]
        for value, steps, _, _ in chains_of(code, values, reads):
            for step in steps:
                if value is HIDDEN or value is MISSING or _is_plain(value):
                    break
                owner, value = value, follow(value, step)
                self.before.setdefault((id(owner), step), (owner, value))
            if is_a(value, CONTAINERS) and (id(value), None) not in self.before:
                self.before[id(value), None] = value, outline(entries(value))


def with_other_hook_paused(function: Callable[[], object]) -> None:
    """Call a function, unseen by a debugger or a coverage tool, so that a watch within it learns which lines run."""
    hook = sys.gettrace()
    try:
        sys.settrace(None)
        with Setting(active, None):
            sys.call_tracing(function, ())  # which works at a debugger's prompt too
    finally:
        sys.settrace(hook)


def unwatched(function: Callable[..., R], /, *arguments: Any, **keywords: Any) -> R:
    """Call a function of tiops's that runs none of the user's code. The hook would more than double its time.

    From Python 3.12, each change of the hook has all code instrumented again, which costs more.
    """
    if sys.version_info >= (3, 12) or sys.gettrace() is not _on_call:
        return function(*arguments, **keywords)
    try:
        sys.settrace(None)
        return function(*arguments, **keywords)
    finally:
        sys.settrace(_on_call)


def _is_plain(value: Any) -> bool:
    return is_traced(value) or is_atom(value)


def _is_collectors(code: CodeType) -> bool:
    """Whether the garbage collector may have called it, at a time that has nothing to do with the trace."""
    return code.co_name == "__del__" or any(getattr(hook, "__code__", None) is code for hook in gc.callbacks)


def _watches_a_generator(frame: FrameType | None) -> bool:
    """Whether a hook is running for a generator. If that is being collected, Python swallows what the hook raises."""
    while frame is not None and frame.f_code not in (_on_call.__code__, Code.on_line.__code__):
        frame = frame.f_back
    return frame is not None and frame.f_back is not None and bool(frame.f_back.f_code.co_flags & CO_GENERATOR)


def _probe() -> None:
    pass


def _on_call(frame: FrameType, event: str, argument: object) -> Any:
    if id(frame.f_globals) in _own or event != "call" or (watch := active.get()) is None:
        return None
    package = package_of(frame.f_globals)
    if package == "tiops":
        watch.is_blind &= frame.f_code is not _probe.__code__
        if frame.f_globals is not globals():
            _own[id(frame.f_globals)] = frame.f_globals
        return None
    codes, has_lines = [], watch.has_lines
    while watch is not None:
        if code := watch._called(frame, package):
            codes.append(code)
        watch = watch.outer
    for code in codes[:-1]:
        code.lines = codes[-1].lines
    return codes[-1].on_line if codes and has_lines else None
