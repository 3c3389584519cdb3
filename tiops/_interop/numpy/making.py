"""NumPy's functions that make an array like a tensor, or only ask what a tensor is."""

from functools import partial
from typing import Any

import numpy as np

from tiops._dispatch.symbols import example_of
from tiops._dtypes import check_cast
from tiops._interop.numpy import host
from tiops._interop.numpy.operands import NotOnDevice, attempt, check_data, check_dtype, mapped, tensors, xp
from tiops._interop.numpy.route import Route
from tiops._ops.shape.views import in_order
from tiops._tensor.tensor import Tensor

TAKING_LIKE = {
    *(np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.asfortranarray, np.require, np.arange),
    *(np.empty, np.zeros, np.ones, np.full, np.eye, np.identity, np.tri, np.fromfunction),
    *(np.frombuffer, np.fromfile, np.fromiter, np.fromstring, np.loadtxt, np.genfromtxt),
}


def cast(x: Tensor, converted: Tensor, order: str = "K", casting: str = "unsafe", subok: bool = True) -> Tensor:
    """Apply the keywords that NumPy's `astype` method has beyond tiops's."""
    check_cast("astype", x.dtype, converted.dtype, casting)
    return in_order("astype", converted, order)


def _full(own: Any, shape: Any, fill_value: Any, dtype: Any = None, order: str = "C", *, device: Any = None) -> Any:
    check_data(fill_value)
    dtype = getattr(fill_value, "dtype", None) or np.asarray(example_of(fill_value)).dtype if dtype is None else dtype
    check_dtype(dtype)
    return xp.full(shape, fill_value, dtype, order, device=device or own)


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


def _by_dtype(function: Any, *arguments: Any, **options: Any) -> Any:
    return function(*mapped(lambda x: np.empty(0, x.dtype), arguments), **options)


def _check_fields(a: Any, dtype: np.dtype[Any]) -> None:
    """Dask's argmax asks for them, and keeps its values and indices on the device only if it is refused."""
    if dtype.names:
        raise TypeError(f"np.empty_like: a tensor cannot have the fields of {dtype}; use np.empty")


_asking = partial(Route, needs_values=False)

ROUTES = {
    "empty_like": Route(check=_check_fields),
    "full_like": Route(weak=True),
    **dict.fromkeys(["iscomplexobj", "isrealobj", "shares_memory", "may_share_memory"], _asking()),
    # These follow NumPy's promotion, not tiops's.
    **{name: _asking(partial(_by_dtype, getattr(np, name))) for name in ("result_type", "can_cast", "common_type")},
}
