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

from tiops._interop.numpy import adapters, conventions, dtypes, host, making, numerics, reductions
from tiops._interop.numpy.operands import (
    NO_VALUE,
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
from tiops._interop.numpy.route import Route
from tiops._tensor.tensor import Tensor

ROUTES = adapters.ROUTES | conventions.ROUTES | making.ROUTES | numerics.ROUTES | reductions.ROUTES
_MODULES = {"numpy": "", "numpy.linalg": "linalg.", "numpy.fft": "fft.", "numpy.lib.stride_tricks": ""}
# A tensor has no subclasses, and leave to overwrite an input need not be used.
_PERMISSIONS = ("subok", "overwrite_input")
_UNLIKE = {"save"}  # tiops has the names, but NumPy's calls are documented to run on the host
_UNLIKE |= {"apply_along_axis", "apply_over_axes", "piecewise"}  # whose callbacks expect arrays
# Before NumPy 2.4, those written in C have no signature. The others' adapters have NumPy's.
_SIGNATURES = {np.dot: inspect.signature(lambda a, b, out=None: None)}


class _Target(NamedTuple):
    name: str
    route: Route
    signature: inspect.Signature | None  # NumPy's
    callee: Callable[..., Any] | None
    keywords: Collection[str] | None  # those that the callee takes, or None for any


def _signature(function: Any) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):
        return _SIGNATURES.get(function)


@cache
def target_of(function: Any) -> _Target:
    prefix = _MODULES.get(function.__module__)
    name = (prefix or "") + function.__name__
    namesakes = getattr(xp, prefix[:-1]) if prefix else xp
    known = prefix is not None and name not in _UNLIKE
    route = ROUTES.get(name, Route())
    route = route._replace(promote=route.promote or (dtypes.floats if prefix else None))
    callee = route.adapter or getattr(namesakes, function.__name__, None) if known else None
    own = _signature(callee)
    parameters = own.parameters if own else {}
    takes_any = any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters.values())
    return _Target(name, route, _signature(function) or own, callee, None if takes_any else set(parameters))


def _is_default(item: Any, default: Any) -> bool:
    return (
        item is default
        or item is NO_VALUE
        or (type(item) in (str, int) and type(default) is type(item) and item == default)
    )


def read(bound: inspect.BoundArguments) -> tuple[list[Any], dict[str, Any]]:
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


def on_device(found: _Target, bound: inspect.BoundArguments | None, device: str) -> Any:
    if found.callee is None or bound is None:
        raise NotOnDevice
    positional, named = read(bound)
    out = named.pop("out", None)
    if not isinstance(out, Tensor | None) or (found.keywords is not None and set(named) - set(found.keywords)):
        raise NotOnDevice
    if not (route := found.route).needs_values:
        return found.callee(*positional, **named)
    if route.check and named.get("dtype") is not None:
        route.check(positional[0], np.dtype(named["dtype"]))
    check_dtype(named.get("dtype"))
    positional = [_data(item, not route.weak) for item in positional]
    named = {name: _data(item) for name, item in named.items()}
    if route.writes and not isinstance(positional[0], Tensor):
        raise NotOnDevice
    if isinstance(positional[0], np.ndarray):
        positional[0] = operand(positional[0], device)
    if isinstance(named.get("order"), str):
        named["order"] = named["order"].upper()
    if route.axis_of_0d and getattr(positional[0], "shape", None) == () and named.get("axis") in (0, -1):
        del named["axis"]
    if route.accumulates and out is not None:
        named["dtype"] = reductions.accumulator(positional[0], named.get("dtype"), out)
    if route.promote and named.get("dtype") is None and named.get("casting", "unsafe") == "unsafe":
        positional, named = route.promote(positional, named)
    if out is None:
        return found.callee(*positional, **named)
    positional, named = spared((positional, named), out)
    return store(found.name, out, found.callee(*positional, **named), named.get("casting", "same_kind"))


def bind(signature: inspect.Signature | None, arguments: Any, options: Any) -> inspect.BoundArguments | None:
    try:
        return signature.bind(*arguments, **options) if signature else None
    except TypeError:
        return None


def call(like: Tensor, function: Any, types: Collection[type], arguments: Any, options: dict[str, Any]) -> Any:
    if any(kind is not Tensor and kind.__array_function__ is not np.ndarray.__array_function__ for kind in types):  # type: ignore[attr-defined]
        return NotImplemented
    if function in making.TAKING_LIKE:
        return making.create(like, function, arguments, options)
    found = target_of(function)
    bound = bind(found.signature, arguments, options)

    def on_host() -> Any:
        given = bound.arguments if bound else options
        written = [given.get("out")]
        if found.route.writes or (found.name == "nan_to_num" and not given.get("copy", True)):
            written.append(arguments[0] if arguments else next(iter(given.values())))
        if given.get("overwrite_input") and bound:
            bound.arguments["overwrite_input"] = False
        positional, named = (bound.args, bound.kwargs) if bound else (arguments, options)
        # Unwrapped, it does not come back here for tensors in containers that `host.run` does not open.
        return host.run(found.name, inspect.unwrap(function), positional, named, written)

    return attempt(lambda: on_device(found, bound, like._layout.device), on_host, (arguments, options))
