"""What NumPy's ufuncs and other functions do with tensors."""

import inspect
from collections.abc import Iterable
from typing import Any

import numpy as np

from tiops._core.tensor import Tensor

# `array + tensor` arrives as a call of np.add. Each ufunc behind an operator, with Tensor's method for it, and the
# method for when the tensor is on the right.
_OPERATORS = {
    **{
        getattr(np, ufunc): (f"__{name}__", f"__r{name}__")
        for ufunc, name in [
            *[("add", "add"), ("subtract", "sub"), ("multiply", "mul"), ("divide", "truediv"), ("power", "pow")],
            *[("floor_divide", "floordiv"), ("remainder", "mod"), ("divmod", "divmod")],
            *[("bitwise_and", "and"), ("bitwise_or", "or"), ("bitwise_xor", "xor")],
            *[("left_shift", "lshift"), ("right_shift", "rshift"), ("matmul", "matmul")],
        ]
    },
    np.equal: ("__eq__", "__eq__"),
    np.not_equal: ("__ne__", "__ne__"),
    np.less: ("__lt__", "__gt__"),
    np.less_equal: ("__le__", "__ge__"),
    np.greater: ("__gt__", "__lt__"),
    np.greater_equal: ("__ge__", "__le__"),
}

# These would call a tensor's method of their own name, with arguments such as `out` that it does not take.
_REDUCING = {np.sum, np.mean, np.prod, np.max, np.amax, np.min, np.amin, np.all, np.any}
_USING_METHODS = {
    *(np.var, np.std, np.argmax, np.argmin, np.cumsum, np.cumprod, np.clip, np.round, np.around, np.argsort),
    *(np.nonzero, np.argwhere, np.searchsorted, np.take, np.reshape, np.squeeze, np.transpose, np.swapaxes),
    *(np.moveaxis, np.rollaxis, np.flip, np.split, np.array_split),
    *_REDUCING,
}


def _check_untracked(name: str, inputs: Iterable[Any]) -> None:
    if any(isinstance(item, Tensor) and item.requires_grad for item in inputs):
        raise TypeError(f"np.{name}: NumPy would lose this tensor's gradient; use tiops, or .detach() it")


def _on_host(item: Any) -> Any:
    return np.asarray(item) if isinstance(item, Tensor) else item


def call_function(function: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Run one of NumPy's functions, such as np.max, in NumPy on the host."""
    if function in _REDUCING:
        _check_untracked(function.__name__, (*arguments[:1], options.get("a")))
    if function in _USING_METHODS:
        arguments = (*map(_on_host, arguments[:1]), *arguments[1:])
        options = {name: item if name == "out" else _on_host(item) for name, item in options.items()}
    return inspect.unwrap(function)(*arguments, **options)  # unwrapped, it does not come back here


def call(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Run an operator in tiops. Anything else, such as np.exp or `array += tensor`, runs in NumPy on the host."""
    if method == "__call__" and not options and ufunc in _OPERATORS:
        (x, y), (direct, reflected) = inputs, _OPERATORS[ufunc]
        return getattr(x, direct)(y) if isinstance(x, Tensor) else getattr(y, reflected)(x)
    if any(isinstance(item, Tensor) for item in options.get("out", ())):
        raise TypeError(f"np.{ufunc.__name__}: `out` cannot be a tensor")
    _check_untracked(ufunc.__name__, inputs)
    return getattr(ufunc, method)(*map(_on_host, inputs), **{name: _on_host(item) for name, item in options.items()})
