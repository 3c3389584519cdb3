"""Tensor's methods that read, write or rearrange its elements."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from tiops._core import late
from tiops._core.reducing import namesake

if TYPE_CHECKING:
    from tiops._core.tensor import Tensor, TensorLike
    from tiops._shapes import AxisLike

_numpy: Any = np  # its functions hand a tensor back to tiops, with NumPy's meaning


class Elements:
    """A base of Tensor, and of nothing else."""

    __slots__ = ()

    def __getitem__(self, key: Any) -> Tensor:
        return late.indexing.getitem(cast("Tensor", self), key)

    def __setitem__(self, key: Any, values: TensorLike) -> None:
        late.indexing.setitem(cast("Tensor", self), key, values)

    def __iter__(self) -> Iterator[Tensor]:
        return late.indexing.rows(cast("Tensor", self))

    def __contains__(self, value: object) -> bool:
        return late.indexing.contains(cast("Tensor", self), value)

    @property
    def real(self) -> Tensor:
        return late.parts.real(cast("Tensor", self))

    @real.setter
    def real(self, values: TensorLike) -> None:
        late.indexing.set_part(cast("Tensor", self), "real", values)

    @property
    def imag(self) -> Tensor:
        return late.parts.imag(cast("Tensor", self))

    @imag.setter
    def imag(self, values: TensorLike) -> None:
        late.indexing.set_part(cast("Tensor", self), "imag", values)

    def fill(self, value: TensorLike) -> None:
        """Set every element to a value."""
        self[...] = value

    def copy(self, order: str = "C") -> Tensor:
        """Return a dense copy, through which gradients flow."""
        return namesake(late.shaping, "copy", {} if order == "C" else {"order": order}, self)

    def flatten(self, order: str = "C") -> Tensor:
        """Return a copy with one axis."""
        return late.shaping.reshape(cast("Tensor", self) if order == "C" else self.ravel(order), -1, copy=True)

    def ravel(self, order: str = "C") -> Tensor:
        if order == "C":
            return late.shaping.reshape(cast("Tensor", self), -1)
        return cast("Tensor", _numpy.ravel(self, order))

    def squeeze(self, axis: AxisLike = None) -> Tensor:
        return late.shaping.squeeze(cast("Tensor", self), axis)

    def transpose(self, *axes: Any) -> Tensor:
        """Return a view with the axes in this order, as in NumPy. To exchange two, use `swapaxes`."""
        return late.shaping.permute_dims(cast("Tensor", self), axes[0] if len(axes) == 1 else axes or None)

    def swapaxes(self, axis1: int, axis2: int) -> Tensor:
        return late.shaping.swapaxes(cast("Tensor", self), axis1, axis2)

    def take(self, indices: TensorLike, axis: int | None = None, **more: Any) -> Tensor:
        return namesake(late.gather, "take", more, self, indices, axis)

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
        return late.shaping.diagonal(cast("Tensor", self), offset, axis1, axis2)

    def repeat(self, repeats: TensorLike, axis: int | None = None) -> Tensor:
        """Repeat each element, as in NumPy. PyTorch's method of this name is `tile`."""
        return cast("Tensor", _numpy.repeat(self, repeats, axis))

    def compress(self, condition: TensorLike, axis: int | None = None, **more: Any) -> Tensor:
        return cast("Tensor", _numpy.compress(condition, self, axis, **more))

    def put(self, indices: TensorLike, values: TensorLike, mode: str = "raise") -> None:
        _numpy.put(self, indices, values, mode)
