"""NumPy's `where`, `initial` and `mean`, on tiops's reductions."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tiops import _dtypes, _shapes
from tiops._composite.means import weighted_mean
from tiops._composite.moments import spread
from tiops._dispatch import interpreters
from tiops._dispatch.interpreters import sized
from tiops._dispatch.kinds.reduction import reduced_shape
from tiops._dispatch.symbols import compute
from tiops._interop.numpy.conventions import ordered
from tiops._interop.numpy.operands import NotOnDevice, mask, operand, xp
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
ACCUMULATING = {
    *(nan + name for nan in ("", "nan") for name in ("sum", "prod", "mean", "var", "std", "cumsum", "cumprod")),
    *("cumulative_sum", "cumulative_prod", "trace"),
}


def accumulator(a: Any, dtype: Any, out: Tensor | None) -> Any:
    """Return the `dtype` for a sum or a product. As in NumPy, a wider float `out` gets all of its digits."""
    if dtype is None and out is not None and isinstance(a, Tensor) and _dtypes.is_inexact(out.dtype):
        return out.dtype if out.dtype == xp.result_type(xp.result_type(a, 1.0), out) else None
    return dtype


def _chosen(op: str, a: Tensor, where: Any) -> Tensor:
    chosen: Tensor = xp.broadcast_to(mask(op, where, a.device), a.shape)
    return chosen


@sized
def fold(
    op: str,
    a: Tensor,
    axis: Any = None,
    dtype: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    join, neutral = _FOLDS[op]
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


@sized
def _mean(op: str, a: Tensor, axis: Any = None, dtype: Any = None, keepdims: bool = False, where: Any = True) -> Any:
    if where is True and (dtype is None or _dtypes.is_inexact(_dtypes.parse(op, dtype))):
        return getattr(xp, op)(a, axis, dtype, keepdims=keepdims)
    a, chosen, dtype = _counted(op, a, dtype, where)
    axes = _shapes.parse_axes(op, axis, a.ndim)
    return weighted_mean(xp.where(chosen, a, 0), chosen.astype(a.dtype), axes, bool(keepdims)).astype(dtype, copy=False)


@sized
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
    floats, chosen, dtype = _counted(op, a, dtype, where)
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
    """A sorted array is partitioned at every place."""
    result = ordered(op, a.ravel() if axis is None else a, axis or 0, descending=descending)
    size, places = result.shape[axis or 0], np.asarray(kth)
    if places.dtype.kind not in "iu" or places.ndim > 1 or ((places < -size) | (places >= size)).any():
        raise NotOnDevice  # for NumPy's error
    return result


ADAPTERS: dict[str, Callable[..., Any]] = {
    **{name: partial(_locate, name) for name in ("nanargmax", "nanargmin")},
    "partition": partial(_partition, "sort"),
    "argpartition": partial(_partition, "argsort"),
    **{name: partial(fold, name) for name in _FOLDS},
    **{f"a{name}": partial(fold, name) for name in ("max", "min")},
    **{name: partial(_mean, name) for name in ("mean", "nanmean")},
    **{name: partial(_spread, name) for name in ("var", "std", "nanvar", "nanstd")},
}
