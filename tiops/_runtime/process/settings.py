"""`with` blocks that set context variables, such as the tracer or the device, and that Ctrl-C cannot leave half done.

Python may raise KeyboardInterrupt at the start of any Python function, and so before the first line of an `__exit__`.
It never does inside C, nor between a `with` statement's own steps. So these enter and exit by one call of C each.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import ContextDecorator
from contextvars import Context, ContextVar
from functools import cache, partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

_EMPTY_TEXT = "{0[0].__class__.__name__:.0}".format


def _as_exit(action: Callable[[], object]) -> Callable[..., object]:
    """Return a C function that takes any arguments, calls another with none, and returns something false.

    `format` is the one that ignores what it does not need, and its lookup in a defaultdict makes the call.
    """
    return partial(_EMPTY_TEXT, defaultdict(action))


class _Block:
    __slots__ = ()

    if TYPE_CHECKING:

        def __enter__(self) -> None: ...

        def __exit__(self, *exception: object) -> None: ...


class Setting(_Block):
    """Sets one variable. It is made in the `with` statement that uses it."""

    __slots__ = ("__enter__", "__exit__")

    def __init__(self, variable: ContextVar[Any], value: object) -> None:
        self.__enter__ = partial(variable.set, value)  # type: ignore[method-assign, assignment]
        self.__exit__ = _as_exit(partial(variable.set, variable.get()))  # type: ignore[method-assign, assignment]


# NumPy ignores floating-point errors here. `QUIET.copy().run` is the quickest way, for a call of NumPy alone.
QUIET = Context()
QUIET.run(np.seterr, all="ignore")
quietly = partial(Setting, *next(iter(QUIET.items())))  # as `np.errstate(all="ignore")`


class _Prepared:
    """A method that is written as a function which changes nothing, and returns the C function that does."""

    def __init__(self, prepare: Callable[[Any], Callable[..., object]]) -> None:
        self._prepare = prepare

    def __get__(self, guard: object, owner: type | None = None) -> Callable[..., object]:
        if guard is None:  # as ExitStack has it
            return lambda guard, *exception: self._prepare(guard)(*exception)
        return self._prepare(guard)


@cache
def _undoing(variables: tuple[ContextVar[Any], ...]) -> ContextVar[Iterable[object]]:
    """Return what holds the steps that end the innermost guard of some variables."""
    return ContextVar("undoing", default=())


class Guard(_Block, ContextDecorator):
    """Sets variables to values that are found on entry. Users may keep one, nest it and share it among threads.

    A variable gets its old value back, unless `after` has a function for it. That is called on entry, and returns an
    iterator in C whose one item, taken on exit, is the value.
    """

    def __init__(
        self,
        variables: tuple[ContextVar[Any], ...],
        values: Callable[[], Iterable[object]],
        after: Mapping[ContextVar[Any], Callable[[], Iterable[object]]] | None = None,
    ) -> None:
        self._variables, self._values, self._after = variables, values, after or {}

    def _outside(self, variable: ContextVar[Any]) -> Iterable[object]:
        return self._after[variable]() if variable in self._after else [variable.get()]

    def _entry(self) -> Callable[[], None]:
        variables = *self._variables, _undoing(self._variables)
        undo = map(ContextVar.set, variables, chain(*map(self._outside, variables)))
        return partial(deque[object](maxlen=0).extend, map(ContextVar.set, variables, [*self._values(), undo]))

    def _exit(self) -> Callable[..., object]:
        return _as_exit(partial(next, map(list, iter(_undoing(self._variables).get, None))))

    if not TYPE_CHECKING:
        __enter__, __exit__ = _Prepared(_entry), _Prepared(_exit)
