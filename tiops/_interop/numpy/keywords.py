"""NumPy's further arguments for tiops's functions, such as `out` and `where`, and NumPy's names for the others.

A call that fits the function's own signature is the function's. Any other is read as NumPy's call on tensors is, but
never runs on the host; or as PyTorch's, if it has `dim` or `keepdim`.
"""

import inspect
from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any

import numpy as np

from tiops._dispatch.apply import apply, operator_for, unary_for
from tiops._dispatch.inputs import device_of
from tiops._dispatch.interpreters import EAGER, overridable, stack
from tiops._interop import habits
from tiops._interop.numpy import functions, ufuncs
from tiops._interop.numpy.operands import NotOnDevice, leaves, xp
from tiops._tensor.tensor import Tensor

# Of the functions that are too quick to be `overridable`, these lack some of NumPy's arguments.
_LACKING = {"sum", "prod", "mean", "max", "min", "amax", "amin", "all", "any", "clip", "round", "around", "fix"}
_LACKING |= {"isposinf", "isneginf", "count_nonzero"}
_OWN_NAMES = {"a_min": "min", "a_max": "max", "M": "n_cols"}
_NEUTRAL = {"where": True, "dtype": None}


def _refusal(op: str, names: Any) -> TypeError:
    return TypeError(
        f"{op}: has no kernel for {', '.join(names)} as given, and any `out` must be a tensor; "
        f"NumPy's own {op} runs such a call on the host"
    )


def _are_alike(inputs: Any, out: Any) -> bool:
    """Return whether all are tensors of one dtype, and off the tape."""
    return all(type(x) is Tensor and not x._tracked and x._layout.dtype is out._layout.dtype for x in (out, *inputs))


def _as_ufunc(function: Any, ufunc: np.ufunc, /, *arguments: Any, out: Any = None, **options: Any) -> Any:
    inputs, outs = arguments[: ufunc.nin], arguments[ufunc.nin :] or (out if isinstance(out, tuple) else (out,))
    if len(inputs) < ufunc.nin or len(outs) > ufunc.nout or (out is not None and len(arguments) > ufunc.nin):
        raise TypeError(
            f"{function.__name__}: takes {ufunc.nin} arrays by position, and then at most {ufunc.nout} `out`"
        )
    if not options and _are_alike(inputs, target := outs[0]):  # the usual call, which needs none of NumPy's rules
        result = function(*inputs)
        if type(result) is Tensor and result._layout[:3] == target._layout[:3]:
            target[...] = result
            return target
    options = {name: item for name, item in options.items() if item is not _NEUTRAL.get(name, ...)}
    if any(item is not None for item in outs):
        options["out"] = (*outs, *[None] * (ufunc.nout - len(outs)))
    try:
        return ufuncs.on_device(ufunc, "__call__", inputs, options) if options else function(*inputs)
    except NotOnDevice:
        raise _refusal(function.__name__, options) from None


def _as_function(function: Any, theirs: Any, /, *arguments: Any, **keywords: Any) -> Any:
    target, own = functions.target_of(theirs), inspect.signature(function)
    if (bound := functions.bind(target.signature, arguments, keywords)) is None:
        return function(*arguments, **keywords)  # for Python's error
    positional, named = functions.read(bound)
    renamed = {_OWN_NAMES.get(name, name): item for name, item in named.items()}
    renamed |= {name: bound.arguments[name] for name in bound.arguments.keys() & own.parameters.keys() & {"dtype"}}
    if renamed.keys() <= own.parameters.keys() and len(renamed) >= len(named):
        given = own.bind_partial(*positional)
        given.arguments.update(renamed)
        given.apply_defaults()
        return function(*given.args, **given.kwargs)
    device, first = device_of(leaves((arguments, keywords))), next(iter(bound.arguments))
    if next(iter(own.parameters)) not in ("arrays", "operands"):
        bound.arguments[first] = xp.array(bound.arguments[first], device=device, copy=None)
    try:
        return functions.on_device(target, bound, device)
    except NotOnDevice:
        raise _refusal(function.__name__, named) from None


def _lenient(function: Any, otherwise: Callable[..., Any], is_whole: bool) -> Callable[..., Any]:
    """If `is_whole`, this is `overridable` too, without that wrapper's frame."""
    name, get = function.__name__, stack.get

    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            if is_whole and (inner := get()[-2]) is not EAGER:
                return inner.call(name, function, arguments, keywords)
            return function(*arguments, **keywords)
        except TypeError:
            is_respelled = not habits.KEYWORDS.isdisjoint(keywords)
            if not is_respelled and functions.bind(inspect.signature(function), arguments, keywords):
                raise
        return habits.respelled(call, arguments, keywords) if is_respelled else otherwise(*arguments, **keywords)

    return call


def _op_of(function: Any, model: Callable[..., Any]) -> Any:
    """Return the op, if a function only applies one as a model does. Looking up its plan then pays for the wrapper."""
    code = function.__code__
    is_alike = code.co_code == model.__code__.co_code and code.co_names[0] == "apply"
    return function.__globals__[code.co_names[1]] if is_alike else None


def _unary(function: Any, otherwise: Callable[..., Any]) -> Callable[..., Any]:
    def call(x: Any, *outs: Any, **options: Any) -> Any:
        return otherwise(x, *outs, **options) if outs or options else function(x)

    op = _op_of(function, lambda x: apply(EAGER, x))  # type: ignore[arg-type]
    return call if op is None else unary_for(op, otherwise)


def _binary(function: Any, otherwise: Callable[..., Any]) -> Callable[..., Any]:
    op = _op_of(function, lambda x, y: apply(EAGER, x, y))  # type: ignore[arg-type]
    on_tensor = function if op is None else operator_for(op, function)

    def call(x: Any, y: Any, *outs: Any, **options: Any) -> Any:
        if outs or options:
            return otherwise(x, y, *outs, **options)
        return on_tensor(x, y) if type(x) is Tensor else function(x, y)

    return call


def with_dim(function: Any) -> Callable[..., Any]:
    """Return `overridable(function)`, which also takes `dim` and `keepdim` if it has an axis and no such names."""
    names = function.__code__.co_varnames[: function.__code__.co_argcount + function.__code__.co_kwonlyargcount]
    if "dim" in names or not {"axis", "axes"}.intersection(names):
        return overridable(function)
    return update_wrapper(_lenient(function, function, True), function)


def with_numpys_arguments(function: Any, theirs: Any, *, is_whole: bool) -> Callable[..., Any] | None:
    """Return what is published for a function that has a namesake in NumPy, or None if it needs nothing more."""
    is_ufunc, code = isinstance(theirs, np.ufunc), function.__code__
    if not (is_whole or is_ufunc or function.__name__ in _LACKING):
        return None
    otherwise = overridable(partial(_as_ufunc if is_ufunc else _as_function, function, theirs), function.__name__)
    names = code.co_varnames[: code.co_argcount]
    if is_ufunc and not is_whole and (names in (("x",), ("x", "y")) or code.co_posonlyargcount == 2):
        wrapper: Any = (_unary if len(names) == 1 else _binary)(function, otherwise)
    else:
        wrapper = _lenient(function, otherwise, is_whole)
    update_wrapper(wrapper, function)
    if not is_whole:  # `__wrapped__` marks what an evaluator takes whole
        wrapper.__signature__ = inspect.signature(vars(wrapper).pop("__wrapped__"))
    return wrapper  # type: ignore[no-any-return]
