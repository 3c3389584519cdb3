"""Whether this thread's calls go on the tape."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from tiops._core.tracing import recording as _enabled
from tiops._runtime.settings import Guard, Setting

is_recording = _enabled.get

Function = TypeVar("Function", bound=Callable[..., Any])


def recording(enabled: bool) -> Setting:
    return Setting(_enabled, enabled)


class no_grad(Guard):
    """Record nothing in this thread, for the length of a `with` block or of a function decorated with `@no_grad()`."""

    def __init__(self) -> None:
        super().__init__((_enabled,), lambda: [False])

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()

    def __call__(self, function: Function) -> Function:
        if inspect.isgeneratorfunction(function) or inspect.iscoroutinefunction(function):
            raise TypeError("no_grad: a generator or coroutine runs after its call returns; use `with` inside it")
        return super().__call__(function)
