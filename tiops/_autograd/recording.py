"""Whether this thread's calls go on the tape."""

import inspect
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import Any, TypeVar, cast

from tiops._core.tracing import Setting
from tiops._core.tracing import recording as _enabled

_outer: ContextVar[tuple[bool, ...]] = ContextVar("recording outside each no_grad", default=())

is_recording = _enabled.get

Function = TypeVar("Function", bound=Callable[..., Any])


def recording(enabled: bool) -> Setting:
    return Setting(_enabled, enabled)


class no_grad:
    """Record nothing in this thread, for the length of a `with` block or of a function decorated with `@no_grad()`."""

    def __enter__(self) -> None:
        _outer.set((*_outer.get(), _enabled.get()))
        _enabled.set(False)

    def __exit__(self, *exception: object) -> None:
        *rest, enabled = _outer.get()
        _outer.set(tuple(rest))
        _enabled.set(enabled)

    def __call__(self, function: Function) -> Function:
        if inspect.isgeneratorfunction(function) or inspect.iscoroutinefunction(function):
            raise TypeError("no_grad: a generator or coroutine runs after its call returns; use `with` inside it")

        @wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            with self:
                return function(*arguments, **keywords)

        return cast(Function, call)
