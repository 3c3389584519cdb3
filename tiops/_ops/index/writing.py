"""NumPy's functions that change their first argument."""

import math
from typing import Any

import numpy as np

from tiops import _dtypes
from tiops._dispatch.kinds.view import check_writable
from tiops._ops.create.conversion import asarray
from tiops._ops.create.filled import positions
from tiops._ops.elementwise.comparison import where as either_of
from tiops._ops.index.assignment import as_values, fitted
from tiops._ops.index.put import put_along_axis
from tiops._ops.index.take import bounded
from tiops._ops.inspection import operand_type
from tiops._ops.shape.views import broadcast_to, reshape
from tiops._tensor.tensor import Tensor, TensorLike


def _check_target(op: str, target: object) -> None:
    if not isinstance(target, Tensor):
        raise TypeError(f"{op}: changes a tensor in place, got a {type(target).__name__}")
    check_writable(op, target)


def as_mask(op: str, where: Any, device: Any) -> Tensor:
    """Return the argument `where`. Python's numbers count by their truth."""
    found = asarray(where, None if hasattr(where, "dtype") else bool, device=device)
    if found.dtype != bool:
        raise TypeError(f"{op}: `where` must hold bools, got {found.dtype}")
    return found


def copyto(dst: Tensor, src: TensorLike, casting: str = "same_kind", where: TensorLike = True) -> None:
    """Copy values into a tensor, where a mask is true. Both broadcast to it."""
    _check_target("copyto", dst)
    own = operand_type("copyto", src)
    source = own if isinstance(own, np.dtype) else _dtypes.promote("copyto", [dst.dtype, own])
    _dtypes.check_cast("copyto", source, dst.dtype, casting)
    if source.kind == "c" and dst.dtype.kind not in "cb":
        src = asarray(src, _dtypes.widest(source), device=dst.device).real
    values = fitted("copyto", as_values("copyto", src, dst), dst.shape)
    if where is not True:
        values = either_of(broadcast_to(as_mask("copyto", where, dst.device), dst.shape), values, dst)
    dst[...] = values


def _cycled(op: str, values: Any, target: Tensor, at: Tensor) -> Tensor | None:
    """Return the values at some positions, as if they were repeated without end, or None if there are none."""
    if op in ("putmask", "place") and isinstance(values, Tensor) and not _dtypes.is_inexact(target.dtype):
        _dtypes.check_cast(op, values.dtype, target.dtype, "safe")  # these two never cut values to fit
    flat = reshape(as_values(op, values, target), -1)
    return flat[at % flat.size] if flat.size else None


def put(a: Tensor, ind: TensorLike, v: TensorLike, mode: str = "raise") -> None:
    """Write values, repeated as needed, at positions in C order. The mode is as for `take`, and the last write wins."""
    _check_target("put", a)
    at = reshape(bounded("put", ind, a.device, a.size, mode), -1)
    if (values := _cycled("put", v, a, positions(at.size, _dtypes.int64, a.device))) is not None:
        put_along_axis(a, at, values, None)


def putmask(a: Tensor, /, mask: TensorLike, values: TensorLike) -> None:
    """Where a mask is true, write the value of the same position in C order. The values repeat as needed."""
    _check_target("putmask", a)
    chosen = reshape(asarray(mask, bool, device=a.device), a.shape)
    if (found := _cycled("putmask", values, a, positions(a.shape, _dtypes.int64, a.device))) is not None:
        a[...] = either_of(chosen, found, a)


def place(arr: Tensor, mask: TensorLike, vals: TensorLike) -> None:
    """Write values in turn, repeated as needed, to the places where a mask is true."""
    _check_target("place", arr)
    chosen = reshape(asarray(mask, bool, device=arr.device), arr.shape)
    if (found := _cycled("place", vals, arr, reshape(chosen.cumsum() - 1, arr.shape))) is not None:
        arr[...] = either_of(chosen, found, arr)
    elif chosen.any():
        raise ValueError("place: there are no values for the places that the mask chooses")


def fill_diagonal(a: Tensor, val: TensorLike, wrap: bool = False) -> None:
    """Write values, repeated as needed, along the diagonal. With `wrap` it starts again down a tall matrix."""
    _check_target("fill_diagonal", a)
    if a.ndim < 2 or (a.ndim > 2 and a.shape.count(a.shape[0]) < a.ndim):
        raise ValueError(f"fill_diagonal: needs a matrix, or more axes all of one size, got shape {a.shape}")
    step = sum(math.prod(a.shape[axis + 1 :]) for axis in range(a.ndim))
    count = -(-a.size // step) if wrap and a.shape[0] > a.shape[1] else min(a.shape)
    put(a, positions(count, _dtypes.int64, a.device) * step, val)
