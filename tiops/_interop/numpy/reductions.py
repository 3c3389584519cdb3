"""NumPy's `where`, `initial` and `mean`, on tiops's reductions."""

import math
from functools import partial
from typing import Any

import numpy as np

from tiops import _dtypes, _shapes
from tiops._composite.means import weighted_mean
from tiops._composite.moments import spread
from tiops._dispatch import interpreters
from tiops._dispatch.apply import promote_device
from tiops._dispatch.inputs import device_of
from tiops._dispatch.kinds.reduction import reduced_shape
from tiops._dispatch.symbols import compute
from tiops._interop.numpy import dtypes
from tiops._interop.numpy.conventions import ordered
from tiops._interop.numpy.operands import NotOnDevice, operand, xp
from tiops._interop.numpy.route import Route
from tiops._ops.index.writing import as_mask
from tiops._ops.sort.partition import check_partition
from tiops._tensor.tensor import Tensor
from tiops._transforms.autograd import escapes

# A reduction: what joins it to `initial`, and what leaves it unchanged, if anything does in every dtype.
_FOLDS = {
    **dict.fromkeys(["sum", "nansum"], ("add", False)),
    **dict.fromkeys(["prod", "nanprod"], ("multiply", True)),
    **dict.fromkeys(["max", "nanmax"], ("maximum", None)),
    **dict.fromkeys(["min", "nanmin"], ("minimum", None)),
    "all": ("logical_and", True),
    "any": ("logical_or", False),
}


def _check_summed(a: Any, dtype: _dtypes.DType) -> None:
    if dtype.kind == "b":
        raise NotOnDevice  # NumPy's answer depends on each step that it takes in that dtype


def check_centred(a: Any, dtype: _dtypes.DType) -> None:
    """As `_check_summed`, for a function that takes a mean off first."""
    if _dtypes.kind(dtype) != "f" or np.iscomplexobj(a):
        raise NotOnDevice


def accumulator(a: Any, dtype: Any, out: Tensor | None) -> Any:
    """Return the `dtype` for a sum or a product. As in NumPy, a wider float `out` gets all of its digits."""
    if dtype is None and out is not None and isinstance(a, Tensor) and _dtypes.is_inexact(out.dtype):
        return out.dtype if out.dtype == xp.result_type(xp.result_type(a, 1.0), out) else None
    return dtype


def _chosen(op: str, a: Tensor, where: Any) -> Tensor:
    chosen: Tensor = xp.broadcast_to(as_mask(op, where, device_of([a, where])), a.shape)
    return chosen


def fold(
    op: str,
    a: Tensor,
    axis: Any = None,
    dtype: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    (join, neutral), a = _FOLDS[op], promote_device(a, initial)
    if where is not True:
        if neutral is None and initial is None:
            raise ValueError(f"np.{op}: has no identity, so `where` needs `initial`")
        filler = xp.asarray(initial, a.dtype, device=a.device) if neutral is None else neutral
        a = xp.where(_chosen(op, a, where), a, filler)
    if initial is not None and neutral is None and not a.size:
        shape = reduced_shape(a.shape, _shapes.parse_axes(op, axis, a.ndim), keepdims)
        return xp.full(shape, initial, a.dtype, device=a.device)
    if dtype is not None and join not in ("add", "multiply"):
        a, dtype = a.astype(dtype), None
    result = getattr(xp, op)(a, axis, keepdims=keepdims, **({} if dtype is None else {"dtype": dtype}))
    if initial is None:
        return result
    start = xp.asarray(initial, result.dtype, device=a.device)
    return getattr(xp, join)(xp.where(result == result, result, start) if op in ("nanmax", "nanmin") else result, start)


def _counted(op: str, a: Tensor, dtype: Any, where: Any) -> tuple[Tensor, Tensor, _dtypes.DType]:
    """Return the elements in the dtype to compute in, which of them count, and the dtype that they stand for."""
    dtype = _dtypes.promote(op, [a.dtype, float]) if dtype is None else _dtypes.parse(op, dtype)
    if not _dtypes.is_inexact(dtype):
        raise NotOnDevice
    wide = _dtypes.complex_of(dtype) if a.dtype.kind == "c" else _dtypes.widened(dtype)
    chosen = _chosen(op, a, where)
    return a.astype(wide, copy=False), chosen & (a == a) if op.startswith("nan") else chosen, dtype


def _mean(op: str, a: Tensor, axis: Any = None, dtype: Any = None, keepdims: bool = False, where: Any = True) -> Any:
    if where is True and (dtype is None or _dtypes.is_inexact(_dtypes.parse(op, dtype))):
        return getattr(xp, op)(a, axis, dtype, keepdims=keepdims)
    a, chosen, dtype = _counted(op, a, dtype, where)
    axes = _shapes.parse_axes(op, axis, a.ndim)
    return weighted_mean(xp.where(chosen, a, 0), chosen.astype(a.dtype), axes, bool(keepdims)).astype(dtype, copy=False)


def _spread(
    op: str,
    a: Tensor,
    axis: Any = None,
    dtype: Any = None,
    ddof: Any = None,
    keepdims: bool = False,
    where: Any = True,
    mean: Any = None,
    correction: Any = None,
) -> Any:
    if ddof is not None and correction is not None:
        raise ValueError(f"np.{op}: ddof and correction are one argument; give only one of them")
    ddof = next(given for given in (ddof, correction, 0) if given is not None)
    escapes.check(f"np.{op}: ddof", ddof, "pass a number", on_tape=True)
    result = _deviation(op, a, axis, dtype, ddof, keepdims, where, mean)
    if (
        not isinstance(ddof, int | float | np.number)
        or ddof <= (mean is None)
        or (op.startswith("nan") and _dtypes.is_inexact(a.dtype))
    ):
        return result
    if where is True and ddof < math.prod(a.shape[at] for at in _shapes.parse_axes(op, axis, a.ndim)):
        return result
    # With no degrees of freedom, NumPy divides the sum of squares by zero.
    varies = _deviation(op, a, axis, dtype, 0, keepdims, where, mean) > 0
    return xp.where(varies & (result != result), math.inf, result)


def _deviation(op: str, a: Tensor, axis: Any, dtype: Any, ddof: Any, keepdims: bool, where: Any, mean: Any) -> Any:
    if where is True and mean is None:
        return getattr(xp, op)(a, axis, dtype, correction=ddof, keepdims=keepdims)
    floats, chosen, dtype = _counted(op, a := promote_device(a, where, mean), dtype, where)
    centre = None if mean is None else xp.asarray(operand(mean, a.device), floats.dtype, device=a.device)
    axes, root = _shapes.parse_axes(op, axis, a.ndim), op.endswith("std")
    result = spread(
        a, axes, _dtypes.real_of(floats.dtype), compute(float, ddof), bool(keepdims), root, False, chosen, centre
    )
    return result.astype(_dtypes.real_of(dtype), copy=False)


def _locate(op: str, a: Tensor, axis: Any = None, keepdims: bool = False) -> Any:
    """Raise at once, even on a GPU: NumPy's callers, such as Dask, catch this error and try another way."""
    if not interpreters.is_tracing() and a.size and xp.isnan(a).all(axis).any():
        raise ValueError(f"np.{op}: a slice holds nothing but NaNs")
    return getattr(xp, op)(a, axis, keepdims=keepdims)


def _partition(op: str, a: Tensor, kth: Any, axis: Any = -1, descending: bool = False) -> Any:
    if not descending:
        return getattr(xp, op)(a, kth, axis)
    return ordered(op.replace("partition", "sort"), check_partition(op, a, kth, axis), axis, descending=True)


_reducing = partial(Route, axis_of_0d=True)
_summing = partial(Route, check=_check_summed, accumulates=True)
_centring = partial(Route, promote=dtypes.by_keyword, check=check_centred, accumulates=True)

ROUTES = {
    **{name: _reducing(partial(fold, name)) for name in ("max", "nanmax", "min", "nanmin", "all", "any")},
    **{f"a{name}": _reducing(partial(fold, name)) for name in ("max", "min")},
    **{name: _reducing(partial(_locate, name)) for name in ("nanargmax", "nanargmin")},
    **dict.fromkeys(["argmax", "argmin", "count_nonzero", "ptp"], _reducing()),
    **{name: _summing(partial(fold, name), axis_of_0d=True) for name in ("sum", "nansum", "prod", "nanprod")},
    **dict.fromkeys(["cumsum", "nancumsum", "cumprod", "nancumprod"], _summing()),
    **dict.fromkeys(["cumulative_sum", "cumulative_prod", "trace"], _summing()),
    **{name: _centring(partial(_spread, name)) for name in ("var", "std")},
    **{name: _centring(partial(_spread, name), axis_of_0d=True) for name in ("nanvar", "nanstd")},
    **dict.fromkeys(["median", "nanmedian"], Route(promote=dtypes.floats)),
    "argpartition": Route(partial(_partition, "argpartition")),
    "mean": _summing(partial(_mean, "mean"), dtypes.by_keyword),
    "nanmean": _summing(partial(_mean, "nanmean"), dtypes.by_keyword, axis_of_0d=True),
    "partition": Route(partial(_partition, "partition")),
    "linalg.trace": Route(promote=dtypes.unchanged, check=_check_summed),
}
