"""Whether arrays are equal, or nearly so."""

from typing import Any

from tiops import _dtypes, _shapes
from tiops._composite.parts import fused
from tiops._core import host
from tiops._core.apply import as_input, device_of
from tiops._core.tensor import Tensor, TensorLike
from tiops._ops import extremes
from tiops._ops.conversion import asarray, astype
from tiops._ops.floating import isfinite
from tiops._symbols import example_of


def _pair(op: str, a: Any, b: Any) -> list[Tensor]:
    """Return two arrays as tensors. Python floats keep all their digits, unless they meet narrower floats."""
    device, typed = device_of((a, b)), [item.dtype for item in (a, b) if hasattr(item, "dtype")]
    narrow = any(_dtypes.is_inexact(dtype) and _dtypes.widest(dtype) != dtype for dtype in typed)

    def converted(item: Any) -> Tensor:
        if isinstance(item, Tensor):
            return item
        dtype = _dtypes.CANONICAL[host.as_array(op, example_of(item)).dtype]
        return asarray(item, dtype if narrow or hasattr(item, "dtype") else _dtypes.widest(dtype), device=device)

    return [converted(a), converted(b)]


@fused
def _close(a: Tensor, b: Tensor, rtol: Any, atol: Any, equal_nan: bool, op: str) -> Tensor:
    _shapes.broadcast(op, [a.shape, b.shape])
    dtypes = [_dtypes.widened(x.dtype) if _dtypes.is_inexact(x.dtype) else _dtypes.float64 for x in (a, b)]
    a, b = (astype(x, _dtypes.promote(op, dtypes), copy=False) for x in (a, b))
    close = (abs(a - b) <= atol + rtol * abs(b)) & isfinite(b) | (a == b)
    close = close | (a != a) & (b != b) if equal_nan else close
    return extremes.all(close) if op == "allclose" else close


def _compare(op: str, a: Any, b: Any, tolerances: tuple[Any, Any], equal_nan: bool) -> Tensor:
    x, y = (tensor.detach() for tensor in _pair(op, a, b))
    rtol, atol = (as_input(op, item, x._layout.device, copy=True) for item in tolerances)
    return _close(x, y, rtol, atol, bool(equal_nan), op)


def isclose(
    a: TensorLike, b: TensorLike, rtol: TensorLike = 1e-05, atol: TensorLike = 1e-08, equal_nan: bool = False
) -> Tensor:
    """Return where `|a - b| <= atol + rtol * |b|`, or the two are the same infinity. Integers compare in float64."""
    return _compare("isclose", a, b, (rtol, atol), equal_nan)


def allclose(
    a: TensorLike, b: TensorLike, rtol: TensorLike = 1e-05, atol: TensorLike = 1e-08, equal_nan: bool = False
) -> bool:
    """Return whether `isclose` holds everywhere, as a Python bool. So it waits for a GPU, and cannot be traced."""
    return bool(_compare("allclose", a, b, (rtol, atol), equal_nan))


def array_equal(a1: TensorLike, a2: TensorLike, equal_nan: bool = False) -> bool:
    """Return whether two arrays have the same shape and elements, as a Python bool. It cannot be traced."""
    x, y = _pair("array_equal", a1, a2)
    return x.shape == y.shape and bool(extremes.all((x == y) | (x != x) & (y != y) if equal_nan else x == y))
