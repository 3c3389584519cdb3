"""What a tensor is: a buffer, an offset and a layout, and its place on the tape. `_methods` has what it does."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from numpy.typing import ArrayLike

from tiops import _dtypes
from tiops._dtypes import DType
from tiops._runtime.memory.buffers import Buffer
from tiops._runtime.places import PLACES, Place
from tiops._runtime.process.locks import Recent
from tiops._shapes import Shape, ShapeLike, Strides, contiguous_strides
from tiops._tensor.placeholder import Placeholder
from tiops._tensor.views import Linked
from tiops._trees import TensorLeaf

if TYPE_CHECKING:
    from tiops._methods import Methods
else:
    Methods = object


class Layout(NamedTuple):
    """All that is known of a tensor without its memory. Calls whose inputs have equal layouts share a plan."""

    device: str
    dtype: DType
    shape: Shape
    strides: Strides

    @staticmethod
    def dense(device: str, dtype: DType, shape: Shape) -> Layout:
        return Layout(device, dtype, shape, contiguous_strides(shape))


_layouts: Recent[tuple[Any, ...], Layout] = Recent(1 << 14)


def shared_layout(fields: tuple[Any, ...]) -> Layout:
    """Return a layout that equal ones are likely to be, since a plan is found sooner by the very same objects."""
    return _layouts.get(fields) or _layouts.add(fields, Layout(*fields))


class Tensor(Linked, TensorLeaf, Methods):
    """An array on a device. Make one with `to_tensor` or `asarray`; every op returns one."""

    __slots__ = (
        "_buffer",
        "_grad",
        "_is_element",
        "_layout",
        "_node",
        "_number",
        "_offset",
        "_overwritten",
        "_tracked",
    )
    __module__ = "tiops"

    _buffer: Buffer | Placeholder
    _offset: int  # in bytes
    _layout: Layout
    _tracked: bool  # whether gradients flow to it
    _node: Any  # the tape's record of the op that made it; None for a leaf
    _grad: Tensor | None
    _is_element: bool  # only set in the copy that `x[i, j]` gives
    _overwritten: Any  # only set in a row that may be halfway through a swap
    _number: Any  # only set if `asarray` rounded a Python float to the default dtype

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError("Tensor: make one with tiops.to_tensor(data) or tiops.asarray(data)")

    @property
    def shape(self) -> Shape:
        return self._layout.shape

    @shape.setter
    def shape(self, shape: ShapeLike) -> None:
        self._set_shape(shape)

    @property
    def ndim(self) -> int:
        return len(self._layout.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self._layout.shape)

    @property
    def itemsize(self) -> int:
        return self._layout.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def strides(self) -> Strides:
        """The step along each axis, in bytes as in NumPy."""
        return tuple(step * self.itemsize for step in self._layout.strides)

    @property
    def dtype(self) -> DType:
        return self._layout.dtype

    @property
    def device(self) -> Place:
        return PLACES[self._layout.device]

    place = device

    @property
    def name(self) -> str:
        """The name of a variable in a static Program."""
        name: str | None = (
            self._buffer.owner.name_of(self._buffer.var) if isinstance(self._buffer, Placeholder) else None
        )
        if name is None:
            raise AttributeError("name: only a variable of a static Program has one")
        return name

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len: a 0-d tensor has no length")
        return self.shape[0]

    @property
    def requires_grad(self) -> bool:
        """Whether gradients flow to this tensor: the opposite of `stop_gradient`."""
        return self._tracked

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if wanted and not _dtypes.is_inexact(self.dtype):
            raise TypeError(f"requires_grad: only float and complex tensors have gradients, got {self.dtype}")
        if bool(wanted) != self._tracked:
            self._link = None  # a view's gradient no longer goes where its root's does
        self._tracked = bool(wanted)
        if not wanted:
            self._node = None

    @property
    def stop_gradient(self) -> bool:
        return not self._tracked

    @stop_gradient.setter
    def stop_gradient(self, stop: bool) -> None:
        self.requires_grad = not stop

    def detach(self) -> Tensor:
        """Return a tensor that shares this one's memory and is not on the tape."""
        return view(self._buffer, self._layout, self._offset)


TensorLike: TypeAlias = Tensor | ArrayLike
_new = object.__new__


def view(buffer: Buffer | Placeholder, layout: Layout, offset: int = 0) -> Tensor:
    """Return a new tensor, not on the tape, over a buffer."""
    tensor = _new(Tensor)
    tensor._buffer = buffer
    tensor._layout = layout
    tensor._offset = offset
    tensor._tracked = False
    tensor._node = tensor._grad = tensor._link = tensor._views = None
    return tensor
