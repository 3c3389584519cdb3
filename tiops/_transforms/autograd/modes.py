"""Turns the tape on and off for one thread."""

import inspect
from collections.abc import Callable, Iterable
from operator import add, itemgetter
from typing import Any, TypeVar

from tiops._dispatch.interpreters import NO_GRAD, stack
from tiops._runtime.process.settings import Guard, Setting
from tiops._transforms.autograd.tape import TAPE

Function = TypeVar("Function", bound=Callable[..., Any])


def recording(enabled: bool) -> Setting:
    return Setting(stack, [*stack.get()[:-1], TAPE if enabled else NO_GRAD])


def _with_this_tape() -> Iterable[object]:
    """The block may have changed the evaluator, as `enable_static` does, and that lasts."""
    return map(add, map(itemgetter(slice(-1)), iter(stack.get, None)), [stack.get()[-1:]])


class no_grad(Guard):
    """Record nothing in this thread, for the length of a `with` block or of a function decorated with `@no_grad()`."""

    # On the class, since a pickle restores an instance without calling `__init__`.
    _variables, _after = (stack,), {stack: _with_this_tape}
    _values = staticmethod(lambda: [[*stack.get()[:-1], NO_GRAD]])

    def __init__(self) -> None:
        pass

    def __call__(self, function: Function) -> Function:
        if inspect.isgeneratorfunction(function) or inspect.iscoroutinefunction(function):
            raise TypeError("no_grad: a generator or coroutine runs after its call returns; use `with` inside it")
        return super().__call__(function)
