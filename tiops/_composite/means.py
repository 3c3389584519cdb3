"""Means that skip NaNs or have weights. Like `mean`, they are finite even where their sums overflow."""

from dataclasses import replace
from functools import partial
from typing import Any

from tiops import _dtypes, _shapes
from tiops._composite.scaling import from_parts, parts_of, peak_of, with_slopes
from tiops._dispatch.interpreters import is_tracing
from tiops._dispatch.kinds.reduction import reduced_shape
from tiops._math.reduce.accumulators import FirstMean, NanMean
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.floating import isfinite
from tiops._ops.elementwise.parts import adjoint
from tiops._ops.elementwise.rounding import binade
from tiops._ops.reduce.sums import MEAN, unreduced
from tiops._ops.shape.joining import as_tensors
from tiops._ops.shape.views import broadcast_to, expand_dims, moveaxis
from tiops._shapes import AxisLike
from tiops._tensor.tensor import Tensor, TensorLike
from tiops._transforms.jit.function import jit


def _nanmean_gradient(g: Tensor, x: Tensor, axes: tuple[int, ...], keepdims: bool) -> Tensor:
    present: Tensor = x == x
    return where(present, unreduced(g / present.sum(axes, keepdims=keepdims), x.shape, axes, keepdims), 0)


NANMEAN = replace(
    MEAN,
    name="nanmean",
    accumulator=NanMean,
    first=partial(NanMean, kind=FirstMean),
    averages=False,
    gradients={"x": _nanmean_gradient},
)


@jit
def weighted_mean(x: Tensor, weights: Tensor, axes: tuple[int, ...], keepdims: bool) -> Tensor:
    """It takes float32 or wider tensors of one shape and dtype."""
    unit = binade(peak_of(parts_of(weights), axes))
    shares = from_parts([part / unit * 0.5 for part in parts_of(weights)])
    total = shares.sum(axes, keepdims=True)
    terms = x * shares
    mean = terms.sum(axes, keepdims=True) / total
    safe = terms.mean(axes, keepdims=True) / (total / (x.size // max(total.size, 1)))
    mean = where(isfinite(mean), mean, safe).detach()
    if x._tracked or weights._tracked:
        half = x * 0.5 - mean * 0.5
        half = half - (half * (shares / total)).sum(axes, keepdims=True)  # what the mean rounded off
        slopes = [shares / total, from_parts([part / unit for part in parts_of(half / total)])]
        mean = with_slopes(mean, [x, weights], [*map(adjoint, slopes)])
    return mean.reshape(reduced_shape(x.shape, axes, keepdims))


def average(
    a: TensorLike,
    axis: AxisLike = None,
    weights: TensorLike | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    """Return the mean with weights, which have a's shape or that of the axes. `returned` adds their sum.

    Weights that add up to 0 raise ZeroDivisionError, for which a GPU is waited for. In a graph they give NaN.
    """
    x, shares = as_tensors("average", (a, True if weights is None else weights))
    if shares.ndim and shares.shape != x.shape:
        axes = () if axis is None else _shapes.ordered_axes("average", axis, x.ndim)
        if shares.shape != tuple(x.shape[at] for at in axes):
            raise ValueError(f"average: weights of shape {shares.shape} do not fit shape {x.shape} and axis {axis}")
        shares = moveaxis(expand_dims(shares, range(len(axes), x.ndim)), range(len(axes)), axes)
    dtype = _dtypes.promote("average", [item.dtype for item in (x, shares) if _dtypes.is_inexact(item.dtype)] + [float])
    wide = _dtypes.promote("average", [_dtypes.widened(dtype), _dtypes.holding(x.dtype)])
    shares, axes = broadcast_to(shares.astype(wide, copy=False), x.shape), _shapes.parse_axes("average", axis, x.ndim)
    if weights is not None and not is_tracing() and (shares.detach().sum(axes) == 0).any():
        raise ZeroDivisionError("average: the weights add up to zero")
    mean = weighted_mean(x.astype(wide, copy=False), shares, axes, bool(keepdims)).astype(dtype, copy=False)
    return (mean, shares.sum(axes, keepdims=keepdims).astype(dtype, copy=False)) if returned else mean
