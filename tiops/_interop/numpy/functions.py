"""`__array_function__`: reads a call by NumPy's signature, and hands it to an adapter or to tiops's namesake.

Required arguments are passed by position, and the others by name unless they have NumPy's default. If the callee has no
such name, NumPy makes the call. So no argument is ignored.
"""

import inspect
from collections.abc import Callable, Collection
from functools import cache
from inspect import Parameter
from typing import Any, NamedTuple

import numpy as np

from tiops import _dtypes
from tiops._interop.numpy import adapters, composed, conventions, dtypes, host, making, reductions, writing
from tiops._interop.numpy.operands import (
    NotOnDevice,
    attempt,
    check_data,
    check_dtype,
    leaves,
    operand,
    spared,
    store,
    xp,
)
from tiops._tensor.tensor import Tensor

ADAPTERS = {
    name: adapter
    for module in (adapters, composed, conventions, making, reductions, writing)
    for name, adapter in module.ADAPTERS.items()
}
_MODULES = {"numpy": "", "numpy.linalg": "linalg.", "numpy.fft": "fft.", "numpy.lib.stride_tricks": ""}
# A tensor has no subclasses, and leave to overwrite an input need not be used.
_PERMISSIONS = ("subok", "overwrite_input")
# In these a Python float takes the dtype of the arrays that it meets. The others make an array of it first.
_WEAK = {"where", "select", "linspace", "isclose", "allclose", "polyval", "copyto", "full_like"}
_UNLIKE = {"save"}  # tiops has the name, with another meaning
_NO_VALUE = np._NoValue
# These take axis 0 or -1 of a 0-d array, as if it had one element along that.
_AXIS_OF_0D = {"all", "any", "amax", "amin", "count_nonzero", "ptp", "squeeze", "nanmean", "nanstd", "nanvar"}
_AXIS_OF_0D |= {nan + name for nan in ("", "nan") for name in ("sum", "prod", "max", "min", "argmax", "argmin")}
# Before NumPy 2.4, those written in C have no signature. The others' adapters have NumPy's.
_SIGNATURES = {np.dot: inspect.signature(lambda a, b, out=None: None)}


class _Route(NamedTuple):
    name: str
    signature: inspect.Signature | None  # NumPy's
    callee: Callable[..., Any] | None
    keywords: Collection[str] | None  # those that the callee takes, or None for any


def _signature(function: Any) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):
        return _SIGNATURES.get(function)


@cache
def route(function: Any) -> _Route:
    prefix = _MODULES.get(function.__module__)
    name = (prefix or "") + function.__name__
    namesakes = getattr(xp, prefix[:-1]) if prefix else xp
    known = prefix is not None and name not in _UNLIKE
    callee = ADAPTERS.get(name) or getattr(namesakes, function.__name__, None) if known else None
    own = _signature(callee)
    parameters = own.parameters if own else {}
    takes_any = any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters.values())
    return _Route(name, _signature(function) or own, callee, None if takes_any else set(parameters))


def _is_default(item: Any, default: Any) -> bool:
    return (
        item is default
        or item is _NO_VALUE
        or (type(item) in (str, int) and type(default) is type(item) and item == default)
    )


def _read(bound: inspect.BoundArguments) -> tuple[list[Any], dict[str, Any]]:
    positional: list[Any] = []
    named: dict[str, Any] = {}
    for name, item in bound.arguments.items():
        parameter = bound.signature.parameters[name]
        if parameter.kind is Parameter.VAR_POSITIONAL:
            positional += item
        elif parameter.kind is Parameter.VAR_KEYWORD:
            named |= item
        elif parameter.default is Parameter.empty or parameter.kind is Parameter.POSITIONAL_ONLY:
            positional.append(item)
        elif not _is_default(item, parameter.default) and name not in _PERMISSIONS:
            named[name] = item
    return positional, named


def _data(item: Any, strong: bool = False) -> Any:
    """Return an argument with its lists of floats, and if `strong` its single ones, in float64 as NumPy reads them."""
    if type(item) not in (list, tuple):
        if hasattr(item, "__array__") and not isinstance(item, type):
            check_data(item)
        return np.asarray(item) if strong and type(item) in (float, complex) else item
    kinds = set(map(type, leaves(item)))
    if kinds <= {bool, int, float, complex}:
        return np.asarray(item) if kinds & {float, complex} else item
    return type(item)(_data(part, strong) for part in item)


def _respell(name: str, first: Any, named: dict[str, Any]) -> None:
    """Change the keywords that only NumPy takes into those that mean the same to tiops."""
    if isinstance(named.get("order"), str):
        named["order"] = named["order"].upper()
    if name in _AXIS_OF_0D and getattr(first, "shape", None) == () and named.get("axis") in (0, -1):
        del named["axis"]
    if name in reductions.ACCUMULATING or name in ("linalg.trace", "cov", "corrcoef"):
        kind = "" if named.get("dtype") is None else _dtypes.kind(np.dtype(named["dtype"]))
        centred = name.endswith(("var", "std", "cov", "corrcoef"))
        if kind == "b" or (kind and centred and (kind != "f" or np.iscomplexobj(first))):
            raise NotOnDevice  # NumPy's answer depends on each step that it takes in that dtype


def _on_device(found: _Route, bound: inspect.BoundArguments | None, like: Tensor) -> Any:
    if found.callee is None or bound is None:
        raise NotOnDevice
    positional, named = _read(bound)
    out = named.pop("out", None)
    if not isinstance(out, Tensor | None) or (found.keywords is not None and set(named) - set(found.keywords)):
        raise NotOnDevice
    if found.name in making.ABOUT:
        return found.callee(*positional, **named)
    if found.name == "empty_like" and np.dtype(named.get("dtype")).names:
        # Dask's argmax asks this, and keeps its values and indices on the device only if it is refused.
        raise TypeError(f"np.empty_like: a tensor cannot have the fields of {named['dtype']}; use np.empty")
    check_dtype(named.get("dtype"))
    positional = [_data(item, found.name not in _WEAK) for item in positional]
    named = {name: _data(item) for name, item in named.items()}
    if found.name in writing.WRITERS:
        if not isinstance(positional[0], Tensor):
            raise NotOnDevice
    elif isinstance(positional[0], np.ndarray):
        positional[0] = operand(positional[0], like.device)
    _respell(found.name, positional[0] if positional else None, named)
    if out is not None and found.name in reductions.ACCUMULATING:
        named["dtype"] = reductions.accumulator(positional[0], named.get("dtype"), out)
    positional, named = dtypes.for_function(found.name, positional, named)
    if out is None:
        return found.callee(*positional, **named)
    positional, named = spared((positional, named), out)
    return store(found.name, out, found.callee(*positional, **named), named.get("casting", "same_kind"))


def _bind(signature: inspect.Signature | None, arguments: Any, options: Any) -> inspect.BoundArguments | None:
    try:
        return signature.bind(*arguments, **options) if signature else None
    except TypeError:
        return None


def call(like: Tensor, function: Any, types: Collection[type], arguments: Any, options: dict[str, Any]) -> Any:
    if any(kind is not Tensor and kind.__array_function__ is not np.ndarray.__array_function__ for kind in types):  # type: ignore[attr-defined]
        return NotImplemented
    if function in making.TAKING_LIKE:
        return making.create(like, function, arguments, options)
    found = route(function)
    bound = _bind(found.signature, arguments, options)

    def on_host() -> Any:
        given = bound.arguments if bound else options
        written = [given.get("out")]
        if found.name in writing.WRITERS or (found.name == "nan_to_num" and not given.get("copy", True)):
            written.append(arguments[0] if arguments else next(iter(given.values())))
        if given.get("overwrite_input") and bound:
            bound.arguments["overwrite_input"] = False
        positional, named = (bound.args, bound.kwargs) if bound else (arguments, options)
        # Unwrapped, it does not come back here for tensors in containers that `host.run` does not open.
        return host.run(found.name, inspect.unwrap(function), positional, named, written)

    return attempt(lambda: _on_device(found, bound, like), on_host, (arguments, options))
