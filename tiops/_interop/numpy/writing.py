"""NumPy's functions that change their first argument."""

from typing import Any

import numpy as np

from tiops import _dtypes
from tiops._dispatch.symbols import example_of
from tiops._interop.numpy.adapters import bounded
from tiops._interop.numpy.operands import NotOnDevice, check_cast, check_data, mask, operand, xp
from tiops._interop.numpy.route import Route
from tiops._ops.index.assignment import as_values, fitted
from tiops._shapes import is_known
from tiops._tensor.tensor import Tensor


def _copyto(dst: Tensor, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    src = operand(src, dst.device)
    check_cast("copyto", getattr(src, "dtype", None) or xp.result_type(dst, example_of(src)), dst.dtype, casting)
    if casting == "unsafe" and hasattr(src, "dtype") and src.dtype.kind == "c":
        src = src if dst.dtype.kind in "cb" else src.real
    values = fitted("np.copyto", as_values("np.copyto", src, dst), dst.shape)
    if where is not True:
        values = xp.where(xp.broadcast_to(mask("copyto", where, dst.device), dst.shape), values, dst)
    dst[...] = values


def _cycled(op: str, values: Any, target: Tensor, at: Tensor) -> Any:
    """Return the values at some positions, as if they were repeated without end."""
    check_data(values)
    if op in ("putmask", "place") and isinstance(values, Tensor) and not _dtypes.is_inexact(target.dtype):
        check_cast(op, values.dtype, target.dtype, "safe")  # these two never cut values to fit
    flat = as_values(f"np.{op}", values, target).ravel()
    if not flat.size:
        raise NotOnDevice
    return flat[at % flat.size]


def _put(a: Tensor, ind: Any, v: Any, mode: str = "raise") -> None:
    at = bounded("put", ind, a, a.size, mode).ravel()
    xp.put_along_axis(a, at, _cycled("put", v, a, xp.arange(at.size, device=a.device)), None)


def _putmask(a: Tensor, /, mask: Any, values: Any) -> None:
    chosen, at = xp.asarray(mask, bool, device=a.device).reshape(a.shape), xp.arange(a.size, device=a.device)
    a[...] = xp.where(chosen, _cycled("putmask", values, a, at.reshape(a.shape)), a)


def _place(arr: Tensor, mask: Any, vals: Any) -> None:
    chosen = xp.asarray(mask, bool, device=arr.device).reshape(arr.shape)
    arr[...] = xp.where(chosen, _cycled("place", vals, arr, (chosen.cumsum() - 1).reshape(arr.shape)), arr)


def _fill_diagonal(a: Tensor, val: Any) -> None:
    if a.ndim < 2 or (a.ndim > 2 and a.shape.count(a.shape[0]) < a.ndim):
        raise ValueError(f"np.fill_diagonal: needs a matrix, or more axes all of one size, got shape {a.shape}")
    at = (np if is_known(a.shape) else xp).arange(min(a.shape))
    a[(at,) * a.ndim] = _cycled("fill_diagonal", val, a, xp.asarray(at, device=a.device))


ROUTES = {
    "copyto": Route(_copyto, weak=True, writes=True),
    "fill_diagonal": Route(_fill_diagonal, writes=True),
    "place": Route(_place, writes=True),
    "put": Route(_put, writes=True),
    "put_along_axis": Route(writes=True),
    "putmask": Route(_putmask, writes=True),
}
