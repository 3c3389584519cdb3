"""The methods by which other libraries recognise a tensor and take its data."""

# mypy: disable-error-code="misc"

from __future__ import annotations

import hashlib
import sys
from collections.abc import Callable
from importlib import import_module
from types import MethodType, ModuleType
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeVar, cast

import numpy as np

from tiops._dispatch.interpreters import evaluator, is_tracing
from tiops._interop import dlpack, pickling
from tiops._interop.numpy import functions, ufuncs
from tiops._interop.numpy.operands import wraps_arrays
from tiops._ops import inspection
from tiops._ops.create import conversion
from tiops._tensor.tensor import Tensor

F = TypeVar("F", bound=Callable[..., Any])


_CHUNKS = "tiops._interop.chunks"


def _meet_dask() -> bool:
    """Register Tensor as a chunk type, once something else has imported Dask's arrays. Return whether that is new."""
    return "dask.array" in sys.modules and _CHUNKS not in sys.modules and bool(import_module(_CHUNKS))


def registers_with_dask(method: F) -> F:
    """Mark a method whose look-up on a tensor meets Dask.

    Dask has no entry point or lazy registry for chunk types, but looks for these methods before it asks about a type.
    NumPy looks them up on the class and swallows any error, Ctrl-C too. There a property runs no Python.
    """

    def bound(tensor: object) -> MethodType:
        _meet_dask()
        return MethodType(method, tensor)

    return cast(F, type(method.__name__, (property,), {"__call__": staticmethod(method)})(bound))


def caller(depth: int, package: str) -> str | None:
    """Return the name of the function that is some frames above the one that asks, if it is a package's."""
    try:
        frame = sys._getframe(depth + 1)
    except ValueError:
        return None
    return frame.f_code.co_name if str(frame.f_globals.get("__name__")).startswith(f"{package}.") else None


def _xarray_function(depth: int) -> str | None:
    """Return the name of the function that is some frames above the one that asks, if it is xarray's.

    xarray has no hook for two choices that it gets wrong for a tensor, so there a tensor looks at who is calling:

    - It deep-copies data when it aligns arrays. A new leaf, which anyone else wants, would cut the gradient.
    - If `as_indexable` finds `__array_namespace__`, it refuses vectorised indexing, and assigns to points where a grid
      was asked for. Otherwise it indexes as NumPy does, which a tensor can.

    Any other caller, and an xarray that has moved this code, gets the standard behaviour.
    """
    return caller(depth + 1, "xarray")


class _HiddenFromIndexing:
    """A method that xarray's `as_indexable` does not find."""

    def __init__(self, method: Any) -> None:
        self.method = method

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if _xarray_function(1) == "as_indexable":
            raise AttributeError(self.method.__name__)
        return self.method.__get__(instance, owner)


class Protocols:
    __array_priority__ = 1.0  # Dask reads it to choose among chunk types. NumPy's arrays have 0, and Dask's 11

    @registers_with_dask
    def __array_ufunc__(self: Tensor, ufunc: Any, method: str, /, *inputs: Any, **options: Any) -> Any:
        _meet_dask()
        if is_tracing() and not any(map(wraps_arrays, inputs)):
            name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
            return evaluator().call(name, lambda *a, **k: ufuncs.call(ufunc, method, a, k), inputs, options)
        return ufuncs.call(ufunc, method, inputs, options)

    @registers_with_dask
    def __array_function__(self: Tensor, function: Any, types: Any, arguments: Any, options: dict[str, Any]) -> Any:
        if _meet_dask() and len(types) > 1:  # Dask may have declined the call for a type that it did not know yet
            return function(*arguments, **options)
        if (function is np.atleast_1d or function is np.atleast_2d) and caller(1, "scipy"):
            # This is how SciPy's solvers turn a callback's result into the ndarray that their compiled code needs.
            return function(*map(np.asarray, arguments))
        if is_tracing() and all(issubclass(kind, Tensor | np.ndarray) for kind in types):
            name = function.__name__
            return evaluator().call(
                name, lambda *a, **k: functions.call(self, function, types, a, k), arguments, options
            )
        return functions.call(self, function, types, arguments, options)

    def __array_namespace__(self: Tensor, /, *, api_version: str | None = None) -> ModuleType:
        return inspection.namespace(api_version)

    if not TYPE_CHECKING:
        __array_namespace__ = _HiddenFromIndexing(__array_namespace__)

    def __dlpack__(
        self: Tensor,
        /,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[Any, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Share CPU memory. A GPU's is copied to the CPU if `dl_device` asks for that, and is otherwise refused."""
        return dlpack.export(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self: Tensor, /) -> tuple[int, int]:
        return dlpack.device_code(self)

    def __reduce_ex__(self: Tensor, protocol: SupportsIndex) -> tuple[Any, ...]:
        """Pickle by value. The default would duplicate a raw address."""
        return pickling.reduce(self, int(protocol))

    def __copy__(self: Tensor) -> Tensor:
        return pickling.duplicate(self)

    def __deepcopy__(self: Tensor, memo: dict[int, Any]) -> Tensor:
        """Return a new leaf, or for xarray a copy on the tape."""
        if _xarray_function(2):  # above `copy.deepcopy`
            return self.copy()
        return pickling.duplicate_with_gradient(self, memo)

    def __sizeof__(self: Tensor) -> int:
        """With its elements, wherever they are. Dask weighs transfers and spilling by this."""
        return object.__sizeof__(self) + self.nbytes

    def __dask_tokenize__(self: Tensor) -> tuple[object, ...]:
        """The same in every process for equal bits, whatever the strides. It reads a GPU tensor through the host."""
        digest = hashlib.sha256(conversion.to_numpy(self, copy=None).ravel().view("u1").data).hexdigest()
        return "tiops.Tensor", self.dtype.name, self.shape, self._layout.device, self._tracked, digest
