"""NumPy's functions that tiops has under no name, but that are a few of its ops. Each has NumPy's names."""

from typing import Any

import numpy as np

from tiops import _dtypes, _shapes
from tiops._dispatch.inputs import device_of
from tiops._interop.numpy import dtypes
from tiops._interop.numpy.conventions import strong
from tiops._interop.numpy.operands import leaves, operand, xp
from tiops._interop.numpy.route import Route
from tiops._ops.create.conversion import narrowed, single_at_least
from tiops._tensor.tensor import Tensor


def _together(*items: Any) -> list[Any]:
    device = device_of(leaves(items))
    return [xp.asarray(operand(item, device), device=device) for item in items]


def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y, *points = _together(y) if x is None else _together(y, x)
    before = (slice(None),) * _shapes.parse_axis("trapezoid", axis, y.ndim)
    steps, factor = points[0] if points else operand(dx, y.device), 1.0
    dtype, y, steps = (
        dtypes.result_type(y, steps),
        single_at_least(y),
        single_at_least(steps) if isinstance(steps, Tensor) else steps,
    )
    if points and _dtypes.is_inexact(steps.dtype):  # no sum or difference of halves overflows
        steps, factor = steps * 0.5, 2.0
    if points:
        steps = (
            xp.diff(steps)[(..., *[None] * (y.ndim - len(before) - 1))]
            if steps.ndim == 1
            else xp.diff(steps, axis=axis)
        )
    y, factor = (y * 0.5, factor) if _dtypes.is_inexact(y.dtype) else (y, factor / 2)
    areas = np.multiply(y[(*before, slice(1, None))] + y[(*before, slice(-1))], steps)
    return narrowed(areas.sum(axis, dtypes.result_type(areas, 1.0)) * factor, dtype)


def _delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    kept = np.delete(np.arange(xp.size(arr, axis)), np.asarray(obj) if isinstance(obj, Tensor) else obj)
    return xp.take(arr, kept, axis)


def _polyval(p: Any, x: Any) -> Any:
    device = device_of([p, x])
    p, x = strong([xp.asarray(operand(p, device), device=device), operand(x, device)])
    dtype = xp.result_type(p, x)
    result = single_at_least(xp.zeros(xp.shape(x), dtype, device=device))
    for at, coefficient in enumerate(p):  # the first product is 0, whatever gradient reaches it
        result = (result * x if at or len(p) == 1 else (result * x).detach()) + coefficient
    return narrowed(result, dtype)


ROUTES = {
    "delete": Route(_delete),
    "polyval": Route(_polyval, dtypes.together, weak=True),
    "trapezoid": Route(_trapezoid),
}
