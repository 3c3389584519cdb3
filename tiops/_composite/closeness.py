"""Whether arrays are equal, or nearly so."""

from typing import Any

from tiops import _dtypes, _shapes
from tiops._composite.differences import gap
from tiops._dispatch import literals
from tiops._dispatch.apply import as_tensor
from tiops._dispatch.inputs import as_input, device_of
from tiops._dtypes import DType
from tiops._ops.create.conversion import asarray, astype
from tiops._ops.elementwise.floating import isfinite
from tiops._ops.inspection import finfo
from tiops._ops.reduce import extremes
from tiops._tensor.tensor import Tensor, TensorLike
from tiops._transforms.jit.function import jit


def _pair(op: str, a: Any, b: Any) -> list[Tensor]:
    """Return two arrays as tensors. Python floats keep all their digits, unless they meet narrower floats."""
    device = device_of((a, b))

    def converted(item: Any, met: DType | None) -> Tensor:
        if isinstance(item, Tensor):
            return item
        return asarray(item, literals.exact_dtype(op, item) if met is None else met, device=device)

    return [*map(converted, (a, b), literals.dtypes_of(op, (a, b)))]


@jit
def _close(a: Tensor, b: Tensor, common: DType, rtol: Any, atol: Any, equal_nan: bool, op: str) -> Tensor:
    _shapes.broadcast(op, [a.shape, b.shape])
    x, y = astype(a, common, copy=False), astype(b, common, copy=False)
    distance = abs(gap(a, b) if a.dtype is b.dtype and a.dtype.kind in "iu" else x - y)
    close = (distance <= atol + rtol * abs(y)) & isfinite(y) | (a == b)
    close = close | (a != a) & (b != b) if equal_nan else close
    return extremes.all(close) if op == "allclose" else close


def _compare(op: str, a: Any, b: Any, tolerances: tuple[Any, Any], equal_nan: bool) -> Tensor:
    x, y = (tensor.detach() for tensor in _pair(op, a, b))
    floats = [_dtypes.widened(t.dtype) if _dtypes.is_inexact(t.dtype) else _dtypes.float64 for t in (x, y)]
    read = literals.with_arrays(op, tolerances, common := _dtypes.promote(op, floats))
    rtol, atol = (as_input(op, item, x._layout.device, copy=True) for item in read)
    return _close(x, y, common, rtol, atol, bool(equal_nan), op)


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


def array_equiv(a1: TensorLike, a2: TensorLike) -> bool:
    """Return whether two arrays broadcast, and are then equal, as a Python bool. It cannot be traced."""
    x, y = _pair("array_equiv", a1, a2)
    fits = all(m == n or 1 in (m, n) for m, n in zip(x.shape[::-1], y.shape[::-1], strict=False))
    return fits and bool(extremes.all(x == y))


def real_if_close(a: TensorLike, tol: float = 100) -> Tensor:
    """Drop the imaginary parts if all are under `tol` epsilons, or under a `tol` of 1 or less. It cannot be traced."""
    x = as_tensor("real_if_close", a)
    if x.dtype.kind != "c":
        return x
    return x.real if (abs(x.imag) < (tol * finfo(x).eps if tol > 1 else tol)).all() else x
