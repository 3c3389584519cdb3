"""NumPy's functions that tiops has under no name, but that are a few of its ops. Each has NumPy's names."""

import math
from functools import partial
from typing import Any

import numpy as np

from tiops import _dtypes, _shapes
from tiops._composite.differences import finite_differences
from tiops._composite.elementary import sinc
from tiops._composite.means import weighted_mean
from tiops._dispatch import interpreters
from tiops._dispatch.inputs import device_of
from tiops._interop.numpy import dtypes
from tiops._interop.numpy.conventions import strong
from tiops._interop.numpy.operands import NotOnDevice, leaves, operand, xp
from tiops._interop.numpy.reductions import check_centred
from tiops._interop.numpy.route import Route
from tiops._ops.create.conversion import narrowed, single_at_least
from tiops._tensor.tensor import Tensor


def _together(*items: Any) -> list[Any]:
    device = device_of(leaves(items))
    return [xp.asarray(operand(item, device), device=device) for item in items]


def _atleast_3d(*arys: Any) -> Any:
    found = tuple(x if x.ndim > 2 else xp.atleast_2d(x)[..., None] for x in _together(*arys))
    return found[0] if len(found) == 1 else found


def _rot90(m: Tensor, k: int = 1, axes: Any = (0, 1)) -> Any:
    first, second = _shapes.ordered_axes("rot90", axes, m.ndim)
    flipped = xp.flip(m, [(), second, (first, second), first][k % 4])
    return flipped.swapaxes(first, second) if k % 2 else flipped


def _rollaxis(a: Tensor, axis: int, start: int = 0) -> Any:
    axis = _shapes.parse_axis("rollaxis", axis, a.ndim)
    start = start if start == a.ndim else _shapes.parse_axis("rollaxis", start, a.ndim)
    return xp.moveaxis(a, axis, start - (axis < start))


def _average(a: Any, axis: Any = None, weights: Any = None, returned: bool = False, keepdims: bool = False) -> Any:
    weighted = weights is not None
    a, weights = _together(a, weights if weighted else True)
    if weights.ndim and weights.shape != a.shape:
        axes = () if axis is None else _shapes.ordered_axes("average", axis, a.ndim)
        if weights.shape != tuple(a.shape[at] for at in axes):
            raise ValueError(f"np.average: weights of shape {weights.shape} do not fit shape {a.shape} and axis {axis}")
        weights = xp.moveaxis(weights[(..., *[None] * (a.ndim - len(axes)))], range(len(axes)), axes)
    dtype = dtypes.result_type(a, weights, *[] if _dtypes.is_inexact(a.dtype) else [np.float64(0)])
    weights = xp.broadcast_to(weights.astype(_dtypes.widened(dtype), copy=False), a.shape)
    axes = _shapes.parse_axes("average", axis, a.ndim)
    if weighted and not interpreters.is_tracing() and (weights.detach().sum(axes) == 0).any():
        raise ZeroDivisionError("np.average: the weights add up to zero")
    mean = weighted_mean(a.astype(weights.dtype, copy=False), weights, axes, bool(keepdims)).astype(dtype, copy=False)
    return (mean, weights.sum(axis, keepdims=keepdims).astype(dtype, copy=False)) if returned else mean


def _alike(x: Any, y: Any) -> list[Tensor]:
    given = _together(x) if y is None else _together(x, y)
    return [item.astype(dtypes.result_type(*given), copy=False) for item in given]


def _cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None, dtype: Any = None) -> Any:
    return xp.cov(*_alike(m, y), rowvar=rowvar, bias=bias, ddof=ddof, dtype=dtype)


def _corrcoef(x: Any, y: Any = None, rowvar: bool = True, dtype: Any = None) -> Any:
    return xp.corrcoef(*_alike(x, y), rowvar=rowvar, dtype=dtype)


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


def _gradient(f: Tensor, *spacings: Any, axis: Any = None, edge_order: int = 1) -> Any:
    return finite_differences(f, spacings, axis, edge_order, dtypes.result_type(f, 1.0))


def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError(f"np.select: got {len(condlist)} conditions and {len(choicelist)} choices")
    device = device_of(leaves([condlist, choicelist, default]))
    result, *choices = (operand(item, device) for item in (default, *choicelist))
    result = xp.asarray(result, xp.result_type(result, *choices), device=device)
    for condition, choice in zip(condlist[::-1], choices[::-1], strict=True):
        result = xp.where(condition, choice, result)
    return result


def _compress(condition: Any, a: Any, axis: Any = None) -> Any:
    condition, a = _together(condition, a)
    if condition.ndim != 1:
        raise ValueError(f"np.compress: the condition must be a vector, got shape {condition.shape}")
    return xp.take(a, xp.flatnonzero(condition), axis)


def _delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    kept = np.delete(np.arange(xp.size(arr, axis)), np.asarray(obj) if isinstance(obj, Tensor) else obj)
    return xp.take(arr, kept, axis)


def _block(arrays: Any) -> Any:
    def depth(item: Any) -> int:
        if isinstance(item, tuple) or (isinstance(item, list) and len(set(map(depth, item))) != 1):
            raise NotOnDevice  # for NumPy to say what is wrong
        return 1 + depth(item[0]) if isinstance(item, list) else 0

    def joined(item: Any, level: int) -> Any:
        if not level:
            return xp.array(item, device=device, copy=None, ndmin=rank)
        return xp.concat([joined(part, level - 1) for part in item], -level)

    device, rank = device_of(leaves(arrays)), max(depth(arrays), *map(np.ndim, leaves(arrays)))
    return joined(arrays, depth(arrays)) if isinstance(arrays, list) else arrays.copy()


def _polyval(p: Any, x: Any) -> Any:
    device = device_of([p, x])
    p, x = strong([xp.asarray(operand(p, device), device=device), operand(x, device)])
    dtype = xp.result_type(p, x)
    result = single_at_least(xp.zeros(xp.shape(x), dtype, device=device))
    for at, coefficient in enumerate(p):  # the first product is 0, whatever gradient reaches it
        result = (result * x if at or len(p) == 1 else (result * x).detach()) + coefficient
    return narrowed(result, dtype)


def _multi_dot(arrays: Any) -> Any:
    """`einsum` chooses the order of the products."""
    arrays = _together(*arrays)
    if not 1 < len(arrays) < 50 or any(x.ndim != 2 for x in arrays[1:-1]) or {arrays[0].ndim, arrays[-1].ndim} - {1, 2}:
        raise NotOnDevice
    labels = [[at, at + 1] for at in range(len(arrays))]
    labels[0], labels[-1] = labels[0][-arrays[0].ndim :], labels[-1][: arrays[-1].ndim]
    ends = [*labels[0][:-1], *labels[-1][1:]]
    return xp.einsum(*(item for pair in zip(arrays, labels, strict=True) for item in pair), ends)


def _cond(x: Tensor, p: Any = None) -> Any:
    if p not in (None, 2, -2):
        raise NotOnDevice
    values = xp.linalg.svdvals(single_at_least(x))
    ratio = values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    return narrowed(xp.where(values[..., 0] == 0, math.inf, ratio), x.dtype)


def _is_infinite(sign: int, x: Tensor) -> Any:
    if x.dtype.kind == "c":
        raise NotOnDevice
    return x == sign * math.inf


ROUTES = {
    "angle": Route(lambda z, deg=False: xp.atan2(z.imag, z.real) * (180 / math.pi if deg else 1), dtypes.angle),
    "append": Route(lambda arr, values, axis=None: xp.concat(_together(arr, values), axis), dtypes.together),
    "atleast_3d": Route(_atleast_3d),
    "average": Route(_average),
    "block": Route(_block, dtypes.together),
    "compress": Route(_compress),
    "corrcoef": Route(_corrcoef, dtypes.by_keyword, check_centred),
    "cov": Route(_cov, dtypes.by_keyword, check_centred),
    "delete": Route(_delete),
    "diagflat": Route(lambda v, k=0: xp.diag(xp.ravel(v), k)),
    "dsplit": Route(lambda ary, sections: xp.split(ary, sections, 2)),
    "dstack": Route(lambda tup: xp.concat([_atleast_3d(x) for x in _together(*tup)], 2), dtypes.together),
    "extract": Route(lambda condition, arr: _compress(*(x.ravel() for x in _together(condition, arr)))),
    "fix": Route(lambda x: xp.trunc(x)),
    "fliplr": Route(lambda m: xp.flip(m, 1)),
    "flipud": Route(lambda m: xp.flip(m, 0)),
    "gradient": Route(_gradient),
    "hsplit": Route(lambda ary, sections: xp.split(ary, sections, int(np.ndim(ary) > 1))),
    "i0": Route(lambda x: xp.special.i0(x), dtypes.floats),
    "iscomplex": Route(lambda x: x.imag != 0),
    "isneginf": Route(partial(_is_infinite, -1)),
    "isposinf": Route(partial(_is_infinite, 1)),
    "isreal": Route(lambda x: x.imag == 0),
    "polyval": Route(_polyval, dtypes.together, weak=True),
    "rollaxis": Route(_rollaxis),
    "rot90": Route(_rot90),
    "select": Route(_select, partial(dtypes.together, start=1), weak=True),
    "sinc": Route(lambda x: sinc(x), dtypes.floats),
    "sliding_window_view": Route(lambda x, shape, axis=None: xp.lib.stride_tricks.sliding_window_view(x, shape, axis)),
    "trapezoid": Route(_trapezoid),
    "union1d": Route(lambda ar1, ar2: xp.unique(xp.concat(_together(ar1, ar2), None)), dtypes.together),
    "vsplit": Route(lambda ary, sections: xp.split(ary, sections, -2 if np.ndim(ary) < 2 else 0)),
    "linalg.cond": Route(_cond),
    "linalg.multi_dot": Route(_multi_dot, dtypes.together),
}
