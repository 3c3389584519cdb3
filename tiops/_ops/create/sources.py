"""NumPy's further ways from data to a tensor."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tiops import _dtypes
from tiops._dtypes import DTypeLike
from tiops._ops.create.conversion import asarray
from tiops._ops.shape.assembling import array
from tiops._runtime.places import DeviceLike
from tiops._tensor.tensor import Tensor, TensorLike


def asanyarray(
    a: TensorLike,
    dtype: DTypeLike | None = None,
    order: str | None = None,
    *,
    device: DeviceLike | None = None,
    copy: bool | None = None,
) -> Tensor:
    """Do as `asarray`, since a tensor has no subclasses."""
    return asarray(a, dtype, order, device=device, copy=copy)


def ascontiguousarray(a: TensorLike, dtype: DTypeLike | None = None) -> Tensor:
    """Return a dense tensor in C order, with at least one axis. It is a copy only if it must be."""
    return array(a, dtype, copy=None, order="C", ndmin=1)


def asfortranarray(a: TensorLike, dtype: DTypeLike | None = None) -> Tensor:
    """Do as `ascontiguousarray`, in Fortran order."""
    return array(a, dtype, copy=None, order="F", ndmin=1)


def frombuffer(
    buffer: Any, dtype: DTypeLike | None = None, count: int = -1, offset: int = 0, *, device: DeviceLike | None = None
) -> Tensor:
    """Read bytes as a vector, by default of the default float dtype. On the CPU it shares their memory."""
    chosen = _dtypes.default if dtype is None else dtype
    _dtypes.parse("frombuffer", chosen)  # which drops the byte order
    return asarray(np.frombuffer(buffer, chosen, count, offset), device=device)


def fromiter(iter: Iterable[Any], dtype: DTypeLike, count: int = -1, *, device: DeviceLike | None = None) -> Tensor:
    """Return a vector of the numbers that an iterable gives, or of the first `count`."""
    return asarray(np.fromiter(iter, _dtypes.parse("fromiter", dtype), count), device=device)
