"""Where a namesake takes NumPy's arguments but answers some otherwise, as the Array API standard or PyTorch does."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tiops import _dtypes, _shapes
from tiops._dispatch import interpreters
from tiops._dispatch.inputs import device_of
from tiops._dispatch.symbols import example_of
from tiops._dtypes import check_cast
from tiops._interop.numpy import dtypes
from tiops._interop.numpy.operands import NotOnDevice, xp
from tiops._interop.numpy.route import Route
from tiops._tensor.tensor import Tensor
from tiops._transforms.jit.function import jit


def strong(items: Any) -> list[Any]:
    """Return operands with Python's integers as int64 tensors, which do not take on a narrower dtype and wrap."""
    device = device_of(items)
    return [xp.asarray(item, device=device) if type(example_of(item)) is int else item for item in items]


def _product(op: str, a: Any, b: Any, **options: Any) -> Any:
    return getattr(xp, op)(*strong([a, b]), **options)


def _einsum(*operands: Any, dtype: Any = None, casting: str = "safe", optimize: Any = False) -> Any:
    for item in operands:
        if dtype is not None and isinstance(item, Tensor | np.ndarray):
            check_cast("einsum", item.dtype, np.dtype(dtype), casting)
    return xp.einsum(*strong(operands), dtype=dtype)


def ordered(
    op: str, a: Tensor, axis: Any = -1, kind: Any = None, stable: Any = None, descending: bool | None = None
) -> Any:
    """NumPy puts NaNs last in either direction."""
    if not descending or not _dtypes.is_inexact(a.dtype):
        return getattr(xp, op)(a, axis, kind, descending=bool(descending))
    result = getattr(xp, op)(-a, axis, kind)
    return -result if op == "sort" else result


def _diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    _, prepend, append = strong([a, prepend, append])
    return a if n == 0 else xp.diff(a, n, axis, prepend, append)


def _round(a: Tensor, decimals: int = 0) -> Any:
    return xp.round(a.astype(_dtypes.float16) if a.dtype == bool else a, decimals)


def _cross(a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: Any = None) -> Any:
    for x, at in (a, axisa if axis is None else axis), (b, axisb if axis is None else axis):
        if np.shape(x)[_shapes.parse_axis("cross", at, np.ndim(x))] == 2:
            raise NotOnDevice  # a vector in the plane, which older releases take
    return xp.cross(a, b, axisa, axisb, axisc, axis)


def _over_axes(op: str, a: Tensor, **options: Any) -> Any:
    """NumPy takes any list of axes, and goes through it."""
    axes = options.get("axes")
    if not a.ndim or (np.ndim(axes) == 1 and not 0 < len({axis % a.ndim for axis in axes}) == len(axes)):  # type: ignore[arg-type, union-attr]
        raise NotOnDevice
    return getattr(xp.fft, op)(a, **options)


def _qr(a: Tensor, mode: str = "reduced") -> Any:
    if mode == "raw":
        raise NotOnDevice
    return xp.linalg.qr(a, mode=mode)


def _lstsq(a: Tensor, b: Any, rcond: Any = None) -> Any:
    """A matrix of lower rank has no residuals. In a graph no shape can depend on that."""
    found = xp.linalg.lstsq(a, b, rcond)
    lacks_rank = not interpreters.is_tracing() and found.residuals.size and found.rank < a.shape[1]
    return found._replace(residuals=found.residuals[:0]) if lacks_rank else found


def counting_bools(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a ufunc's function, for one that computes in int8 if all its inputs are bools."""

    def call(*inputs: Any) -> Any:
        for item in inputs:
            if getattr(item, "dtype", None) != _dtypes.bool_ and type(item) is not bool:
                return function(*inputs)
        return function(*(xp.asarray(item, _dtypes.int8, device=device_of(inputs)) for item in inputs))

    return call


@jit
def _at_infinities(quotient: Tensor, x: Tensor, y: Tensor) -> Any:
    quotient = xp.where(xp.isinf(y) & (quotient == 0) & (x != 0) & xp.signbit(quotient), -1, quotient)
    return xp.where(xp.isinf(x) & (y != 0), math.nan, quotient)


def floor_divide(x: Any, y: Any) -> Any:
    """As Python's, which agrees with the remainder: `inf // 2` is NaN, and `-1 // inf` is -1."""
    quotient = xp.floor_divide(x, y)
    if not _dtypes.is_inexact(quotient.dtype):
        return quotient
    own = (getattr(item, "dtype", quotient.dtype) for item in (x, y))
    return _at_infinities(quotient, *map(partial(xp.asarray, device=quotient.device), (x, y), own))


def _vector_norm(x: Tensor, axis: Any = None, keepdims: bool = False, ord: Any = None) -> Any:
    return xp.linalg.vector_norm(x, axis=axis, keepdims=keepdims, ord=2 if ord is None else ord)


_PRODUCTS = "dot", "vdot", "inner", "outer", "kron", "tensordot"
_LINALG_PRODUCTS = "matmul", "outer", "tensordot", "vecdot", "cross", "multi_dot"
_TRANSFORMS = [way + name for way in ("", "i", "r", "ir") for name in ("fft2", "fftn")]

ROUTES = {
    **{name: Route(partial(_product, name), dtypes.together) for name in _PRODUCTS},
    **{name: Route(partial(ordered, name)) for name in ("sort", "argsort")},
    **dict.fromkeys(["round", "around"], Route(_round)),
    "bincount": Route(promote=dtypes.bincount),
    **dict.fromkeys(["append", "block", "column_stack", "dstack"], Route(promote=dtypes.together)),
    **dict.fromkeys(["union1d", "intersect1d", "setxor1d"], Route(promote=dtypes.together)),
    **dict.fromkeys(["choose", "select"], Route(promote=partial(dtypes.together, start=1), weak=True)),
    **dict.fromkeys(["i0", "sinc"], Route(promote=dtypes.floats)),
    **dict.fromkeys(["fill_diagonal", "place", "put", "put_along_axis", "putmask"], Route(writes=True)),
    "angle": Route(promote=dtypes.angle),
    "average": Route(promote=dtypes.average),
    "copyto": Route(weak=True, writes=True),
    "geomspace": Route(promote=partial(dtypes.floats, count=2)),
    "logspace": Route(promote=partial(dtypes.floats, count=2), weak=True),
    "sort_complex": Route(promote=dtypes.sort_complex),
    "cross": Route(_cross, dtypes.together),
    "diff": Route(_diff, lambda x, named: (x, named) if named.get("n") == 0 else dtypes.together(x, named)),
    "einsum": Route(_einsum, dtypes.together),
    "squeeze": Route(axis_of_0d=True),
    **{f"fft.{name}": Route(partial(_over_axes, name)) for name in _TRANSFORMS},
    **{f"fft.{name}": Route(partial(_over_axes, name), dtypes.unchanged) for name in ("fftshift", "ifftshift")},
    **{f"linalg.{name}": Route(promote=dtypes.together) for name in _LINALG_PRODUCTS},
    **dict.fromkeys(["linalg.diagonal", "linalg.matrix_transpose"], Route(promote=dtypes.unchanged)),
    "linalg.lstsq": Route(_lstsq, partial(dtypes.floats, count=2)),
    "linalg.matrix_power": Route(promote=lambda x, named: dtypes.floats(x, named, count=bool(x[1] < 0))),
    "linalg.qr": Route(_qr),
    **dict.fromkeys(["linalg.solve", "linalg.tensorsolve"], Route(promote=partial(dtypes.floats, count=2))),
    "linalg.vector_norm": Route(_vector_norm),
}
