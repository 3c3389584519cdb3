"""Tensor's methods that read it, convert it, or take its gradient."""

# mypy: disable-error-code="misc"

from __future__ import annotations

import operator
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from tiops import _dtypes
from tiops._dispatch.interpreters import EAGER, overridable, stack
from tiops._dtypes import DTypeLike
from tiops._interop.numpy import making
from tiops._ops.create import conversion
from tiops._ops.create.callable_dtypes import CallableDType
from tiops._runtime.places import DeviceLike
from tiops._tensor import host
from tiops._tensor.placeholder import Placeholder
from tiops._tensor.tensor import Tensor, TensorLike
from tiops._transforms.autograd import backward, escapes

_cast, _stack = overridable(making.cast), stack.get
_DTYPE_NAMES = {dtype.name for dtype in _dtypes.ALL}
_DTYPE_KINDS = (np.dtype, type, CallableDType)


class Conversions:
    def __repr__(self: Tensor) -> str:
        return conversion.describe(self)

    def numpy(self: Tensor) -> NDArray[Any]:
        """Return a copy as a NumPy array. On a GPU this waits for the result."""
        if self._tracked:
            escapes.note_read(self)
        return conversion.to_numpy(self, copy=True)

    def __array__(self: Tensor, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        escapes.check("__array__", self, "use tiops's function, such as tiops.stack or `@`", on_tape=True)
        return conversion.to_numpy(self, dtype, copy=copy, lent=True)

    def item(self: Tensor, *index: Any) -> Any:
        """Return an element as a Python number: the only one, or that at a flat index or at one for each axis."""
        if index:
            key = index[0] if len(index) == 1 and isinstance(index[0], tuple) else index
            key = tuple(map(operator.index, key))
            return (self.flat[key[0]] if len(key) == 1 else self[key]).item()
        if self._layout[2] and self.size != 1:
            raise ValueError(f"item: a tensor of shape {self.shape} is not one number; use .numpy()")
        number = host.read_number(self) if _stack()[-2] is EAGER else None
        return self.numpy().item() if number is None else number

    def tolist(self: Tensor) -> Any:
        """Return the elements as nested lists of Python numbers."""
        return self.numpy().tolist()

    def __bool__(self: Tensor) -> bool:
        if self._layout[2] and self.size != 1:
            raise ValueError(f"bool: the truth of a tensor of shape {self.shape} is ambiguous")
        return self._buffer.truth() if isinstance(self._buffer, Placeholder) else bool(self.item())

    def __int__(self: Tensor) -> int:
        return int(self.item())

    def __index__(self: Tensor) -> int:
        if self._layout[2] or self._layout[1].kind not in "iu":
            raise TypeError(f"index: only a 0-d integer tensor is an index, got {self.dtype} of shape {self.shape}")
        return self.item()  # type: ignore[no-any-return]

    def __float__(self: Tensor) -> float:
        escapes.check("float", self, "use tiops's function, such as tiops.sin for math.sin")
        return float(self.item())

    def __complex__(self: Tensor) -> complex:
        escapes.check("complex", self, "use tiops's function, such as tiops.exp for cmath.exp")
        return complex(self.item())

    def __format__(self: Tensor, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    def to(self: Tensor, device: Any = None, dtype: DTypeLike | None = None, *, non_blocking: bool = False) -> Tensor:
        """Return the tensor on a device, in a dtype, or with another's. Gradients flow, if that takes a copy."""
        if type(device) is Tensor:
            device, dtype = device.device, device.dtype if dtype is None else dtype
        elif dtype is None and (device in _DTYPE_NAMES if type(device) is str else isinstance(device, _DTYPE_KINDS)):
            device, dtype = None, device
        if dtype is None:
            return conversion.to_device(self, device)
        return conversion.asarray(self, dtype, device=device)

    def to_device(self: Tensor, device: DeviceLike, /, *, stream: None = None) -> Tensor:
        """The Array API standard's name for `to`."""
        if stream is not None:
            raise ValueError(f"to_device: tiops has no streams, got {stream!r}; use None")
        return conversion.to_device(self, device)

    def tobytes(self: Tensor, order: Literal["C", "F"] = "C") -> bytes:
        return self.numpy().tobytes(order)

    def astype(
        self: Tensor, dtype: DTypeLike, *, copy: bool = True, device: DeviceLike | None = None, **more: Any
    ) -> Tensor:
        """Return the values converted to a dtype. It also takes NumPy's `order`, `casting` and `subok`."""
        converted = conversion.astype(self, dtype, copy=copy, device=device)
        return _cast(self, converted, **more) if more else converted

    @property
    def grad(self: Tensor) -> Tensor | None:
        """What `backward` has added up for this leaf since `clear_grad`, or None."""
        return backward.gradient_of(self)

    @grad.setter
    def grad(self: Tensor, value: Tensor | None) -> None:
        if value is not None and not (isinstance(value, Tensor) and value._layout[:3] == self._layout[:3]):
            raise ValueError(f"grad: must be None or a {self.dtype} Tensor of shape {self.shape} on '{self.device}'")
        self._grad = value

    def clear_grad(self: Tensor) -> None:
        """Set `grad` to None."""
        self._grad = None

    def backward(self: Tensor, grad: TensorLike | None = None, *, retain_graph: bool = False) -> None:
        """Add this tensor's gradient to the `grad` of every leaf that it was computed from.

        `grad` weighs the elements, and may be left out for a single real number. The graph is freed on the way,
        unless `retain_graph` is set.
        """
        backward.backward(self, grad, retain_graph=retain_graph)
