"""Which mode a thread is in, and which Programs it adds to."""

from contextvars import ContextVar

from tiops._core import tracing
from tiops._errors import TraceError
from tiops._runtime.devices import guarded, resolve, set_device
from tiops._runtime.places import DeviceLike
from tiops._runtime.settings import Guard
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
    if not isinstance(tracing.current.get(), Program | None):
        raise TraceError(f"{op}: the mode cannot change inside a function that is being traced")


def in_dynamic_mode() -> bool:
    """Return whether this thread is in eager mode, and not in static mode."""
    return not isinstance(tracing.current.get(), Program)


def enable_static() -> None:
    """From now on, add this thread's ops to the default main Program instead of running them."""
    _check_not_traced("enable_static")
    tracing.current.set(default_main_program())


def disable_static(place: DeviceLike | None = None) -> None:
    """Return this thread to eager mode. A `place` becomes the default device."""
    _check_not_traced("disable_static")
    if place is not None:
        set_device(place)
    tracing.current.set(None)


def program_guard(main_program: Program, startup_program: Program | None = None) -> Guard:
    """Add this thread's ops to a Program for the length of a `with` block, which is in static mode."""
    if not isinstance(main_program, Program) or not isinstance(startup_program, Program | None):
        got = f"{type(main_program).__name__} and {type(startup_program).__name__}"
        raise TypeError(f"program_guard: needs a Program, and a startup Program or None, got {got}")

    def values() -> list[object]:
        _check_not_traced("program_guard")
        return [(main_program, startup_program or default_startup_program()), main_program]

    return Guard((_programs, tracing.current), values, lasting={tracing.current: None})  # as `disable_static` sets it


def guard(place: DeviceLike | None = None) -> Guard:
    """Put this thread in eager mode on a place, for the length of a `with` block."""

    def values() -> list[object]:
        _check_not_traced("dygraph.guard")
        return [resolve("dygraph.guard", place), None]

    return Guard((guarded, tracing.current), values)
