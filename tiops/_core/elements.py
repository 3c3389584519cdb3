"""Tensor's methods that read, write or rearrange its elements."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, cast

from tiops._core import late

if TYPE_CHECKING:
    from tiops._core.tensor import Tensor, TensorLike
    from tiops._shapes import AxisLike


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

    def fill(self, value: TensorLike) -> None:
        """Set every element to a value."""
        self[...] = value

    def copy(self) -> Tensor:
        """Return a dense copy, through which gradients flow."""
        return late.shaping.copy(cast("Tensor", self))

    def flatten(self) -> Tensor:
        """Return a copy with one axis."""
        return late.shaping.reshape(cast("Tensor", self), -1, copy=True)

    def ravel(self) -> Tensor:
        return late.shaping.reshape(cast("Tensor", self), -1)

    def squeeze(self, axis: AxisLike = None) -> Tensor:
        return late.shaping.squeeze(cast("Tensor", self), axis)

    def transpose(self, *axes: Any) -> Tensor:
        """Return a view with the axes in this order, as in NumPy. To exchange two, use `swapaxes`."""
        return late.shaping.permute_dims(cast("Tensor", self), axes[0] if len(axes) == 1 else axes or None)

    def swapaxes(self, axis1: int, axis2: int) -> Tensor:
        return late.shaping.swapaxes(cast("Tensor", self), axis1, axis2)

    def take(self, indices: TensorLike, axis: int | None = None) -> Tensor:
        return late.gather.take(cast("Tensor", self), indices, axis)
