"""The Tensor class."""

from __future__ import annotations

import math
from typing import Any, Literal, NamedTuple, TypeAlias

from numpy.typing import ArrayLike, NDArray

from tiops import _dtypes
from tiops._core import late
from tiops._core.elements import Elements
from tiops._core.links import Linked
from tiops._core.operators import Operators
from tiops._core.placeholder import Placeholder
from tiops._core.protocols import Protocols
from tiops._core.reducing import Reducing, namesake
from tiops._dtypes import DType, DTypeLike
from tiops._runtime.buffers import Buffer
from tiops._runtime.places import PLACES, DeviceLike, Place
from tiops._shapes import Shape, Strides, contiguous_strides


class Layout(NamedTuple):
    """All that is known of a tensor without its memory. Calls whose inputs have equal layouts share a plan."""

    device: str
    dtype: DType
    shape: Shape
    strides: Strides

    @staticmethod
    def dense(device: str, dtype: DType, shape: Shape) -> Layout:
        return Layout(device, dtype, shape, contiguous_strides(shape))


class Tensor(Elements, Operators, Protocols, Reducing, Linked):
    """An array on a device. Make one with `to_tensor` or `asarray`; every op returns one."""

    __slots__ = ("_buffer", "_grad", "_is_element", "_layout", "_node", "_number", "_offset", "_tracked")
    __module__ = "tiops"

    _buffer: Buffer | Placeholder
    _offset: int  # in bytes
    _layout: Layout
    _tracked: bool  # whether gradients flow to it
    _node: Any  # the tape's record of the op that made it; None for a leaf
    _grad: Tensor | None
    _is_element: bool  # only set in the copy that `x[i, j]` gives
    _number: Any  # only set if `asarray` rounded a Python float to the default dtype

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError("Tensor: make one with tiops.to_tensor(data) or tiops.asarray(data)")

    # What it is

    @property
    def shape(self) -> Shape:
        return self._layout.shape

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
        name: str | None = getattr(getattr(self._buffer, "node", None), "name", None)
        if name is None:
            raise AttributeError("name: only a variable of a static Program has one")
        return name

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len: a 0-d tensor has no length")
        return self.shape[0]

    def __repr__(self) -> str:
        return late.conversion.describe(self)

    # Reading and converting

    def numpy(self) -> NDArray[Any]:
        """Return a copy as a NumPy array. On a GPU this waits for the result."""
        return late.conversion.to_numpy(self, copy=True)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        late.escapes.check("__array__", self, "use tiops's function, such as tiops.stack or `@`", on_tape=True)
        return late.conversion.to_numpy(self, dtype, copy=copy, lent=True)

    def item(self) -> Any:
        """Return the only element as a Python number."""
        if self.size != 1:
            raise ValueError(f"item: a tensor of shape {self.shape} is not one number; use .numpy()")
        return self.numpy().item()

    def tolist(self) -> Any:
        """Return the elements as nested lists of Python numbers."""
        return self.numpy().tolist()

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(f"bool: the truth of a tensor of shape {self.shape} is ambiguous")
        return self._buffer.truth() if isinstance(self._buffer, Placeholder) else bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        if self.shape or self.dtype.kind not in "iu":
            raise TypeError(f"index: only a 0-d integer tensor is an index, got {self.dtype} of shape {self.shape}")
        return int(self.item())

    def __float__(self) -> float:
        late.escapes.check("float", self, "use tiops's function, such as tiops.sin for math.sin")
        return float(self.item())

    def __complex__(self) -> complex:
        late.escapes.check("complex", self, "use tiops's function, such as tiops.exp for cmath.exp")
        return complex(self.item())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    def to(self, device: DeviceLike) -> Tensor:
        """Return the tensor on a device: itself if it is there, or else a copy through which gradients flow."""
        return late.conversion.to_device(self, device)

    def to_device(self, device: DeviceLike, /, *, stream: None = None) -> Tensor:
        """The Array API standard's name for `to`."""
        if stream is not None:
            raise ValueError(f"to_device: tiops has no streams, got {stream!r}; use None")
        return self.to(device)

    def tobytes(self, order: Literal["C", "F"] = "C") -> bytes:
        return self.numpy().tobytes(order)

    def astype(self, dtype: DTypeLike, *, copy: bool = True, device: DeviceLike | None = None, **more: Any) -> Tensor:
        """Return the values converted to a dtype. It also takes NumPy's `order`, `casting` and `subok`."""
        converted = late.conversion.astype(self, dtype, copy=copy, device=device)
        return late.making.cast(self, converted, **more) if more else converted

    # Gradients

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

    @property
    def grad(self) -> Tensor | None:
        """What `backward` has added up for this leaf since `clear_grad`, or None."""
        return late.backward.gradient_of(self)

    @grad.setter
    def grad(self, value: Tensor | None) -> None:
        if value is not None and not (isinstance(value, Tensor) and value._layout[:3] == self._layout[:3]):
            raise ValueError(f"grad: must be None or a {self.dtype} Tensor of shape {self.shape} on '{self.device}'")
        self._grad = value

    def clear_grad(self) -> None:
        """Set `grad` to None."""
        self._grad = None

    def backward(self, grad: TensorLike | None = None, *, retain_graph: bool = False) -> None:
        """Add this tensor's gradient to the `grad` of every leaf that it was computed from.

        `grad` weighs the elements, and may be left out for a single real number. The graph is freed on the way,
        unless `retain_graph` is set.
        """
        late.backward.backward(self, grad, retain_graph=retain_graph)

    def detach(self) -> Tensor:
        """Return a tensor that shares this one's memory and is not on the tape."""
        return view(self._buffer, self._layout, self._offset)

    # Ops

    def reshape(self, *shape: Any, copy: bool | None = None, **more: Any) -> Tensor:
        return namesake(late.shaping, "reshape", more, self, shape[0] if len(shape) == 1 else shape, copy=copy)

    def argsort(self, axis: int | None = -1, kind: str | None = None, **options: bool) -> Tensor:
        return late.ordering.argsort(self, axis, kind, **options)

    def searchsorted(self, v: TensorLike, side: Literal["left", "right"] = "left", sorter: Any = None) -> Tensor:
        return late.ordering.searchsorted(self, v, side, sorter)

    def nonzero(self) -> tuple[Tensor, ...]:
        return late.searching.nonzero(self)

    @property
    def T(self) -> Tensor:
        return late.shaping.permute_dims(self)

    @property
    def mT(self) -> Tensor:
        return late.shaping.matrix_transpose(self)

    def conj(self) -> Tensor:
        """Return the complex conjugate. As in NumPy, a real tensor is returned as it is."""
        return late.parts.conj(self) if self.dtype.kind == "c" else self

    conjugate = conj


TensorLike: TypeAlias = Tensor | ArrayLike


def view(buffer: Buffer | Placeholder, layout: Layout, offset: int = 0) -> Tensor:
    """Return a new tensor, not on the tape, over a buffer."""
    tensor = object.__new__(Tensor)
    tensor._buffer = buffer
    tensor._layout = layout
    tensor._offset = offset
    tensor._tracked = False
    tensor._node = tensor._grad = tensor._link = tensor._views = None
    return tensor
