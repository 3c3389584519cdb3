"""NumPy's names that are no functions, for programs that import tiops in its place."""

from types import GenericAlias
from typing import Any

import numpy as np

from tiops._dispatch.interpreters import overridable
from tiops._dtypes import DTypeLike
from tiops._interop.numpy import ufuncs
from tiops._interop.numpy.operands import NotOnDevice, xp
from tiops._ops.create.filled import empty
from tiops._shapes import ShapeLike
from tiops._tensor.tensor import Tensor


class _AnyTensor(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor)


class ndarray(metaclass=_AnyTensor):
    """Every tensor is an instance of this, and a call of it is one of `empty`."""

    def __new__(cls, shape: ShapeLike, dtype: DTypeLike | None = None) -> Tensor:  # type: ignore[misc]
        return empty(shape, dtype)

    __class_getitem__: Any = classmethod(GenericAlias)


class _AnyUfunc(type):
    def __instancecheck__(cls, instance: object) -> bool:
        name = getattr(instance, "__name__", "")
        return instance is getattr(xp, name, None) and isinstance(getattr(np, name, None), np.ufunc)


class ufunc(metaclass=_AnyUfunc):
    """Every function of tiops's whose namesake in NumPy is a ufunc is an instance of this."""


_PARAMETERS = {  # that may come by position, after the first
    "reduce": ("axis", "dtype", "out", "keepdims", "initial", "where"),
    "accumulate": ("axis", "dtype", "out"),
    "reduceat": ("indices", "axis", "dtype", "out"),
}


def _method(ufunc: np.ufunc, method: str) -> Any:
    name = f"{ufunc.__name__}.{method}"

    def call(x: Any, *arguments: Any, **options: Any) -> Any:
        if method == "at" and not isinstance(x, Tensor):
            raise TypeError(f"{name}: changes a tensor in place, got a {type(x).__name__}")
        if names := _PARAMETERS.get(method):
            if len(arguments) > len(names):
                raise TypeError(f"{name}: takes at most {1 + len(names)} arguments, got {1 + len(arguments)}")
            options = dict(**dict(zip(names, arguments, strict=False)), **options)
            arguments = (options.pop("indices"),) if "indices" in options else ()
        if (out := options.pop("out", None)) is not None:
            options["out"] = out if isinstance(out, tuple) else (out,)
        try:
            return ufuncs.on_device(ufunc, method, (x, *arguments), options)
        except NotOnDevice:
            raise TypeError(f"{name}: has no kernel for these arguments; NumPy's {name} runs on the host") from None

    return overridable(call, name)


def add_ufunc_methods() -> None:
    """Give each function that is a ufunc in NumPy the methods and the facts that it has there."""
    for name in xp.__all__:
        if isinstance(ufunc := getattr(np, name, None), np.ufunc):
            for fact in "nin", "nout", "nargs", "identity":
                setattr(getattr(xp, name), fact, getattr(ufunc, fact))
            for method in ufuncs.methods_of(ufunc):
                setattr(getattr(xp, name), method, _method(ufunc, method))
