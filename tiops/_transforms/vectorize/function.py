"""`vectorize`: sorts a call's arguments, and finds the trace for them."""

from collections.abc import Callable, Sequence
from functools import partial, update_wrapper
from types import MethodType
from typing import Any

import numpy as np

from tiops import _dtypes
from tiops._dispatch import literals
from tiops._dispatch.inputs import as_input
from tiops._dispatch.op import spec_of
from tiops._dispatch.symbols import Symbol
from tiops._dtypes import DType, Weak
from tiops._tensor import host
from tiops._tensor.foreign import is_array
from tiops._tensor.tensor import Tensor
from tiops._transforms.guards.cache import EXACT, Traces
from tiops._transforms.guards.watch import active
from tiops._transforms.vectorize.trace import Callee, Constants, Trace, key_of
from tiops._transforms.vectorize.tracer import Element
from tiops._transforms.wrapper import Wrapper

_AN_OBJECT = object()
_TENSOR = {Tensor}
_KNOWN = {Tensor, Element, bool, int, float, complex}


class Vectorized(Wrapper):
    """What `vectorize` returns."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        update_wrapper(self, function, updated=())
        self._function, self._name = function, name
        self._traces: Traces[Trace] = Traces()
        self._constants = Constants()

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        if not keywords and _TENSOR.issuperset(map(type, arguments)) and active.get() is None:  # the usual call
            usual = *key_of([item._layout.dtype for item in arguments]), (), ()
            for guard, trace in self._traces.get(usual, ()):
                if guard.holds(self._function, ()):
                    return trace(self._function, (), arguments)
        values: list[Any] = []
        types: list[DType | Weak] = []
        options, objects = [], []
        given = [*arguments, *keywords.values()]
        if any(isinstance(item, list | tuple) for item in given):
            data = {
                at: item
                for at, item in enumerate(given)
                if isinstance(item, list | tuple | np.generic) or is_array(item)
            }
            for at, item in zip(data, literals.with_arrays(self._name, [*data.values()]), strict=True):
                given[at] = item
        for at, item in enumerate(given):
            if type(item) in _KNOWN or isinstance(item, Symbol | int | float | complex | np.generic):
                values.append(ready := as_input(self._name, item, "cpu"))
                types.append(spec_of(ready).dtype)
            elif isinstance(item, list | tuple | range) or is_array(item):
                values.append(array := host.as_array(self._name, item))
                types.append(_dtypes.CANONICAL[array.dtype])
            elif type(item) in EXACT:
                options.append((at, item))
            else:
                options.append((at, _AN_OBJECT))
                objects.append(item)
        kind = *key_of(types), tuple(keywords), tuple(options)
        try:
            key = (kind, *map(hash, objects)) if objects else kind
        except TypeError as error:
            raise TypeError(f"{self._name}: an argument must be an array, a number, or hashable ({error})") from None
        for trace in self._traces.current(key, self._function, objects):  # noqa: B007
            break
        else:
            body, callee = partial(_call, tuple(keywords), options), Callee(self._function, objects)
            trace = Trace(self._name, body, callee, types, self._constants, kind)
            self._traces.keep(key, trace.guard, trace, self._function, objects)
        return trace(self._function, objects, values)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        return self._pickled(vectorize)

    def __repr__(self) -> str:
        return f"vectorize({self._name})"


def _call(keywords: Sequence[str], options: list[tuple[int, Any]], callee: Callee, *values: Any) -> Any:
    items, objects = list(values), iter(callee.objects)
    for at, option in options:
        items.insert(at, next(objects) if option is _AN_OBJECT else option)
    count = len(items) - len(keywords)
    return callee.function(*items[:count], **dict(zip(keywords, items[count:], strict=True)))


def vectorize(function: Callable[..., Any]) -> Vectorized:
    """Make an elementwise op, with a gradient, from a function of numbers. It broadcasts, and runs as one kernel.

    The function is written with operators and tiops's elementwise functions. It may branch on its arguments with `if`,
    and loop with `while_loop`. It is traced once for each combination of dtypes, and again when something that it
    read has changed, so it must have no side effects.
    """
    if not callable(function):
        raise TypeError(f"vectorize: needs a function, got {type(function).__name__}; it takes no list of signatures")
    return Vectorized(function, str(getattr(function, "__name__", type(function).__name__)))
