"""NumPy's functions that make an array like a tensor, or only ask what a tensor is."""

import inspect
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from tiops._dispatch.symbols import example_of
from tiops._interop.numpy import host
from tiops._interop.numpy.operands import NotOnDevice, attempt, check_cast, check_data, check_dtype, mapped, tensors, xp
from tiops._interop.numpy.route import Route
from tiops._shapes import contiguous_strides
from tiops._tensor.tensor import Tensor

TAKING_LIKE = {
    *(np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.asfortranarray, np.require, np.arange),
    *(np.empty, np.zeros, np.ones, np.full, np.eye, np.identity, np.tri, np.fromfunction),
    *(np.frombuffer, np.fromfile, np.fromiter, np.fromstring, np.loadtxt, np.genfromtxt),
}


def in_order(op: str, x: Tensor, order: str | None) -> Tensor:
    """Return a tensor in C or Fortran order, or as it is for the orders that leave the choice open."""
    if order not in (None, "K", "A", "C", "F"):
        raise ValueError(f"np.{op}: order must be 'C', 'F', 'A' or 'K', got {order!r}")
    if order == "F":
        return in_order(op, x.T, "C").T
    steps = zip(x.shape, x._layout.strides, contiguous_strides(x.shape), strict=True)
    return x.copy() if order == "C" and any(step != dense and size != 1 for size, step, dense in steps) else x


def cast(x: Tensor, converted: Tensor, order: str = "K", casting: str = "unsafe", subok: bool = True) -> Tensor:
    """Apply the keywords that NumPy's `astype` method has beyond tiops's."""
    check_cast("astype", x.dtype, converted.dtype, casting)
    return in_order("astype", converted, order)


def _full_like(
    a: Tensor, fill_value: Any, dtype: Any = None, order: str = "K", shape: Any = None, device: Any = None
) -> Tensor:
    check_data(fill_value)
    dtype, device = a.dtype if dtype is None else dtype, device or a.device
    if shape is None:
        return in_order("full_like", xp.full_like(a, fill_value, dtype, device=device), order)
    return in_order("full_like", xp.full(shape, fill_value, dtype, device=device), order)


def _filled_like(
    value: int,
    a: Tensor,
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Tensor:
    return _full_like(a, value, dtype, order, shape, device)


def _full(own: Any, shape: Any, fill_value: Any, dtype: Any = None, order: str = "C", *, device: Any = None) -> Tensor:
    check_data(fill_value)
    dtype = getattr(fill_value, "dtype", None) or np.asarray(example_of(fill_value)).dtype if dtype is None else dtype
    check_dtype(dtype)
    return in_order("full", xp.full(shape, fill_value, dtype, device=device or own), order)


def _made(like: Tensor, name: str, arguments: Any, options: dict[str, Any]) -> Any:
    if name == "full":
        return _full(like.device, *arguments, **options)
    if name in ("empty", "zeros", "ones") and arguments:
        return _full(like.device, arguments[0], float(name == "ones"), *arguments[1:], **options)
    implied = {"ascontiguousarray": "C", "asfortranarray": "F"}.get(name)
    if (implied or name in ("array", "asarray", "asanyarray")) and any(True for _ in tensors(arguments[:1])):
        options = {"copy": name == "array" or None, "device": like.device} | options
        options |= dict(zip(["dtype", "order"], arguments[1:], strict=False))
        order, _ = options.pop("order", implied), options.pop("subok", None)
        check_dtype(options.get("dtype"))
        return in_order(name, xp.array(arguments[0], **options, **({"ndmin": 1} if implied else {})), order)
    raise NotOnDevice


def create(like: Tensor, function: Any, arguments: Any, options: dict[str, Any]) -> Any:
    """Make a call that has `like=`. The result has NumPy's dtype, and is a tensor if a tensor can hold that."""

    def on_host() -> Any:
        array = host.run(function.__name__, function, arguments, options)
        return attempt(lambda: check_data(array) or xp.asarray(array, device=like.device), lambda: array, ())  # type: ignore[func-returns-value]

    return attempt(lambda: _made(like, function.__name__, arguments, options), on_host, ())


def _trim_zeros(filt: Tensor, trim: str = "fb") -> Tensor:
    if filt.ndim != 1 or trim.lower() not in ("f", "b", "fb", "bf"):
        raise NotOnDevice
    kept = np.flatnonzero((filt != 0).numpy()).tolist()
    if not kept:
        return filt[:0]
    return filt[kept[0] if "f" in trim.lower() else None : kept[-1] + 1 if "b" in trim.lower() else None]


def _real_if_close(a: Tensor, tol: float = 100) -> Tensor:
    if a.dtype.kind != "c":
        return a
    return a.real if (abs(a.imag) < (tol * np.finfo(a.dtype).eps if tol > 1 else tol)).all() else a


def _by_dtype(function: Any, *arguments: Any, **options: Any) -> Any:
    return function(*mapped(lambda x: np.empty(0, x.dtype), arguments), **options)


def _footprint(x: Tensor) -> Any:
    """Return an array, never to be read, that lies in memory as a GPU tensor does in its buffer."""
    interface = {"data": (16 + x._offset, True), "shape": x.shape, "strides": x.strides, "typestr": f"|V{x.itemsize}"}
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def _shares(function: Any, a: Any, b: Any, *arguments: Any, **options: Any) -> Any:
    devices = {x.device if isinstance(x, Tensor) else xp.CPUPlace() for x in (a, b)}
    if devices == {xp.CPUPlace()}:
        raise NotOnDevice
    is_one_buffer = len(devices) == 1 and a._buffer is b._buffer
    return is_one_buffer and function(_footprint(a), _footprint(b), *arguments, **options)


def _check_fields(a: Any, dtype: np.dtype[Any]) -> None:
    """Dask's argmax asks for them, and keeps its values and indices on the device only if it is refused."""
    if dtype.names:
        raise TypeError(f"np.empty_like: a tensor cannot have the fields of {dtype}; use np.empty")


_asking = partial(Route, needs_values=False)  # these follow NumPy's promotion, not tiops's

ROUTES = {
    "copy": Route(lambda a, order="K": in_order("copy", a.copy(), order)),
    "empty_like": Route(partial(_filled_like, 0), check=_check_fields),
    "full_like": Route(_full_like, weak=True),
    "ones_like": Route(partial(_filled_like, 1)),
    "real_if_close": Route(_real_if_close),
    "trim_zeros": Route(_trim_zeros),
    "zeros_like": Route(partial(_filled_like, 0)),
    **{name: _asking(inspect.unwrap(getattr(np, name))) for name in ("iscomplexobj", "isrealobj")},
    **{name: _asking(partial(_by_dtype, getattr(np, name))) for name in ("result_type", "can_cast", "common_type")},
    **{name: _asking(partial(_shares, getattr(np, name))) for name in ("shares_memory", "may_share_memory")},
}
