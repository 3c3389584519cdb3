"""The methods by which other libraries recognise a tensor and take its data."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Callable
from types import MethodType, ModuleType
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeVar, cast

import numpy as np

from tiops._core import late

if TYPE_CHECKING:
    from tiops._core.tensor import Tensor

F = TypeVar("F", bound=Callable[..., Any])


def _meet_dask() -> bool:
    """Register Tensor as a chunk type, once something else has imported Dask's arrays. Return whether that is new."""
    return "dask.array" in sys.modules and "chunks" not in vars(late) and bool(late.chunks)


def registers_with_dask(method: F) -> F:
    """Mark a method whose look-up on a tensor meets Dask.

    Dask has no entry point or lazy registry for chunk types, but looks for these methods before it asks about a type.
    NumPy looks them up on the class and swallows any error, Ctrl-C too. There a property runs no Python.
    """

    def bound(tensor: object) -> MethodType:
        _meet_dask()
        return MethodType(method, tensor)

    return cast(F, type(method.__name__, (property,), {"__call__": staticmethod(method)})(bound))


def _caller(depth: int, package: str) -> str | None:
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
    return _caller(depth + 1, "xarray")


class _HiddenFromIndexing:
    """A method that xarray's `as_indexable` does not find."""

    def __init__(self, method: Any) -> None:
        self.method = method

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if _xarray_function(1) == "as_indexable":
            raise AttributeError(self.method.__name__)
        return self.method.__get__(instance, owner)


class Protocols:
    """A base of Tensor, and of nothing else."""

    __slots__ = ()
    __array_priority__ = 1.0  # Dask reads it to choose among chunk types. NumPy's arrays have 0, and Dask's 11

    @registers_with_dask
    def __array_ufunc__(self, ufunc: Any, method: str, /, *inputs: Any, **options: Any) -> Any:
        _meet_dask()
        return late.ufuncs.call(ufunc, method, inputs, options)

    @registers_with_dask
    def __array_function__(self, function: Any, types: Any, arguments: Any, options: dict[str, Any]) -> Any:
        if _meet_dask() and len(types) > 1:  # Dask may have declined the call for a type that it did not know yet
            return function(*arguments, **options)
        if (function is np.atleast_1d or function is np.atleast_2d) and _caller(1, "scipy"):
            # This is how SciPy's solvers turn a callback's result into the ndarray that their compiled code needs.
            return function(*map(np.asarray, arguments))
        return late.functions.call(cast("Tensor", self), function, types, arguments, options)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        return late.inspection.namespace(api_version)

    if not TYPE_CHECKING:
        __array_namespace__ = _HiddenFromIndexing(__array_namespace__)

    def __dlpack__(
        self,
        /,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[Any, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Share CPU memory. A GPU's is copied to the CPU if `dl_device` asks for that, and is otherwise refused."""
        return late.dlpack.export(cast("Tensor", self), stream, max_version, dl_device, copy)

    def __dlpack_device__(self, /) -> tuple[int, int]:
        return late.dlpack.device_code(cast("Tensor", self))

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        """Pickle by value. The default would duplicate a raw address."""
        return late.pickling.reduce(cast("Tensor", self), int(protocol))

    def __copy__(self) -> Tensor:
        return late.pickling.duplicate(cast("Tensor", self))

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        """Return a new leaf, or for xarray a copy on the tape."""
        if _xarray_function(2):  # above `copy.deepcopy`
            return cast("Tensor", self).copy()
        return late.pickling.duplicate_with_gradient(cast("Tensor", self), memo)

    def __sizeof__(self) -> int:
        """With its elements, wherever they are. Dask weighs transfers and spilling by this."""
        return object.__sizeof__(self) + cast("Tensor", self).nbytes

    def __dask_tokenize__(self) -> tuple[object, ...]:
        """The same in every process for equal bits, whatever the strides. It reads a GPU tensor through the host."""
        x = cast("Tensor", self)
        digest = hashlib.sha256(late.conversion.to_numpy(x, copy=None).ravel().view("u1").data).hexdigest()
        return "tiops.Tensor", x.dtype.name, x.shape, x._layout.device, x._tracked, digest
