"""Which mode a thread is in, and which Programs it adds to."""

from collections.abc import Iterable
from contextvars import ContextVar
from functools import partial
from operator import add, itemgetter
from typing import Any

from tiops._dispatch import interpreters
from tiops._dispatch.interpreters import EAGER, Evaluator, stack
from tiops._errors import TraceError
from tiops._runtime.devices import guarded, resolve, set_device
from tiops._runtime.places import DeviceLike
from tiops._runtime.process.settings import Guard
from tiops._static.program import Program

_DEFAULTS = Program(), Program()
_programs: ContextVar[tuple[Program, Program]] = ContextVar("main and startup", default=_DEFAULTS)


def default_main_program() -> Program:
    """Return the Program that static mode adds ops to: that of this thread's `program_guard`, or the process's."""
    return _programs.get()[0]


def default_startup_program() -> Program:
    """Return the startup Program. tiops has no parameters to initialise, so it adds nothing to it."""
    return _programs.get()[1]


def _check_not_traced(op: str) -> None:
    if interpreters.is_tracing() and in_dynamic_mode():
        raise TraceError(f"{op}: the mode cannot change inside a function that is being traced")


def _under(evaluator: Evaluator) -> list[Any]:
    """Return the stack with another innermost evaluator."""
    *outer, _, tape = stack.get()
    return [*outer, evaluator, tape]


def _restored(*, unless_disabled: bool = False) -> Iterable[object]:
    """Give back the evaluators alone, since a generator's `no_grad` may end out of turn."""
    heads: Iterable[list[Any]] = [stack.get()[:-1]]
    if unless_disabled:
        heads = map({EAGER: _under(EAGER)[:-1]}.get, map(itemgetter(-2), iter(stack.get, None)), heads)
    return map(add, heads, map(itemgetter(slice(-1, None)), iter(stack.get, None)))


def in_dynamic_mode() -> bool:
    """Return whether this thread is in eager mode, and not in static mode."""
    return not isinstance(interpreters.evaluator(), Program)


def enable_static() -> None:
    """From now on, add this thread's ops to the default main Program instead of running them."""
    _check_not_traced("enable_static")
    stack.set(_under(default_main_program()))


def disable_static(place: DeviceLike | None = None) -> None:
    """Return this thread to eager mode. A `place` becomes the default device."""
    _check_not_traced("disable_static")
    if place is not None:
        set_device(place)
    stack.set(_under(EAGER))


def program_guard(main_program: Program, startup_program: Program | None = None) -> Guard:
    """Add this thread's ops to a Program for the length of a `with` block, which is in static mode."""
    if not isinstance(main_program, Program) or not isinstance(startup_program, Program | None):
        got = f"{type(main_program).__name__} and {type(startup_program).__name__}"
        raise TypeError(f"program_guard: needs a Program, and a startup Program or None, got {got}")

    def values() -> list[object]:
        _check_not_traced("program_guard")
        return [(main_program, startup_program or default_startup_program()), _under(main_program)]

    return Guard((_programs, stack), values, {stack: partial(_restored, unless_disabled=True)})


def guard(place: DeviceLike | None = None) -> Guard:
    """Put this thread in eager mode on a place, for the length of a `with` block."""

    def values() -> list[object]:
        _check_not_traced("dygraph.guard")
        return [resolve("dygraph.guard", place), _under(EAGER)]

    return Guard((guarded, stack), values, {stack: _restored})
