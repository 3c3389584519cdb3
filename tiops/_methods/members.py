"""ndarray's members that are no function's namesake."""

# mypy: disable-error-code="misc, no-any-return"

from __future__ import annotations

import pickle
from collections.abc import Iterator
from pathlib import Path
from types import GenericAlias
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiops import _dtypes
from tiops._dtypes import DTypeLike
from tiops._interop.numpy.operands import xp
from tiops._ops.shape import reinterpreting
from tiops._ops.shape.views import is_dense
from tiops._shapes import ShapeLike, parse_axis
from tiops._tensor.tensor import Tensor, TensorLike
from tiops._tensor.views import root_of

_SHAPES = (int, np.integer, tuple, list)


class Flags:
    """What `ndarray.flags` tells of the memory, as attributes or by NumPy's keys. `writeable` can be set."""

    __slots__ = ("_tensor",)
    _NAMES = ("c_contiguous", "f_contiguous", "owndata", "writeable")

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor

    @property
    def c_contiguous(self) -> bool:
        return is_dense(self._tensor)

    contiguous = c_contiguous

    @property
    def f_contiguous(self) -> bool:
        return is_dense(self._tensor, "F")

    @property
    def owndata(self) -> bool:
        return self._tensor.base is None

    @property
    def writeable(self) -> bool:
        return reinterpreting.is_writable(self._tensor)

    @writeable.setter
    def writeable(self, wanted: bool) -> None:
        reinterpreting.set_writable(self._tensor, bool(wanted))

    def _named(self, key: str) -> str:
        for name in self._NAMES:
            if key in (name.upper(), name[0].upper()):
                return name
        raise KeyError(f"flags: unknown flag {key!r}; use one of {', '.join(self._NAMES).upper()}")

    def __getitem__(self, key: str) -> bool:
        return bool(getattr(self, self._named(key)))

    def __setitem__(self, key: str, wanted: bool) -> None:
        setattr(self, self._named(key), wanted)

    def __repr__(self) -> str:
        return "".join(f"  {name.upper()} : {getattr(self, name)}\n" for name in self._NAMES)


class Flat:
    """A tensor's elements in C order, whatever its strides. A read is a copy, and a write reaches the tensor."""

    def __init__(self, base: Tensor) -> None:
        self.base, self.index = base, 0

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Iterator[Tensor]:
        return self

    def __next__(self) -> Tensor:
        if self.index >= self.base.size:
            raise StopIteration
        self.index += 1
        return self[self.index - 1]

    def _element(self, position: int) -> tuple[int, ...]:
        if not -self.base.size <= position < self.base.size:
            raise IndexError(f"flat: index {position} is out of range for {self.base.size} elements")
        key = []
        for size in reversed(self.base.shape):
            position, index = divmod(position, size)
            key.append(index)
        return tuple(key[::-1])

    def __getitem__(self, key: Any) -> Tensor:
        return self.base[self._element(key)] if type(key) is int else self.base.ravel()[key].copy()

    def __setitem__(self, key: Any, values: TensorLike) -> None:
        """The values repeat as needed."""
        if type(key) is int:
            self.base[self._element(key)] = values
        elif isinstance(key, slice):
            xp.put(self.base, xp.arange(*key.indices(self.base.size), device=self.base.device), values)
        else:
            xp.put(self.base, xp.arange(self.base.size, device=self.base.device)[key], values)

    def copy(self) -> Tensor:
        return self.base.flatten()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.copy(), dtype)


class Members:
    __class_getitem__: Any = classmethod(GenericAlias)

    def _set_shape(self: Tensor, shape: ShapeLike) -> None:
        reinterpreting.set_shape(self, shape)

    def view(self: Tensor, dtype: Any = None, type: Any = None, *sizes: int) -> Tensor:
        """Return the same memory as a dtype, or as in PyTorch in a shape. Another itemsize changes the last axis.

        Gradients flow only to the same dtype, and between complex numbers and pairs of their parts.
        """
        if isinstance(dtype, _SHAPES):
            return xp.reshape(self, dtype if type is None and not sizes else (dtype, type, *sizes), copy=False)
        if dtype is Tensor or dtype is xp.ndarray:
            dtype, type = None, dtype
        if type not in (None, Tensor, xp.ndarray) or sizes:
            raise TypeError("view: takes a dtype or a shape, and gives a tensor")
        return reinterpreting.viewed_as(self, self.dtype if dtype is None else _dtypes.parse("view", dtype))

    @property
    def base(self: Tensor) -> Tensor | None:
        """The tensor that this one is a view of, or None."""
        return None if self._link is None else root_of(self)

    @property
    def flags(self: Tensor) -> Flags:
        return Flags(self)

    def setflags(self: Tensor, write: bool | None = None) -> None:
        """Set `flags.writeable`."""
        if write is not None:
            self.flags.writeable = write

    @property
    def flat(self: Tensor) -> Flat:
        return Flat(self)

    @flat.setter
    def flat(self: Tensor, values: TensorLike) -> None:
        Flat(self)[:] = values

    def sort(self: Tensor, axis: int = -1, kind: str | None = None, **options: Any) -> Any:
        """Sort in place, as in NumPy. Given PyTorch's `dim`, return the sorted values and their indices instead."""
        if options.get("dim") is not None:
            return xp.sort(self, None if axis == -1 else axis, **options)
        self[...] = xp.sort(self, parse_axis("sort", axis, self.ndim), kind, **options)
        return None

    def partition(self: Tensor, kth: ShapeLike, axis: int = -1, kind: str = "introselect") -> None:
        """Partition in place."""
        self[...] = xp.partition(self, kth, parse_axis("partition", axis, self.ndim), kind)

    def tofile(self: Tensor, file: Any, sep: str = "", format: str = "%s") -> None:
        self.numpy().tofile(file, sep, format)

    def dumps(self: Tensor) -> bytes:
        return pickle.dumps(self)

    def dump(self: Tensor, file: Any) -> None:
        (getattr(file, "write", None) or Path(file).write_bytes)(self.dumps())
