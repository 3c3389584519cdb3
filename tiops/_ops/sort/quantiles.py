"""Medians and quantiles, read from sorted rows. Gradients go to the one or two elements that each is made from."""

import math
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from tiops import _dtypes, _shapes
from tiops._dispatch import promotion
from tiops._dispatch.apply import apply, apply_all, as_tensor, promote_device
from tiops._dispatch.kinds.reduction import reduced_shape
from tiops._dispatch.symbols import Symbol
from tiops._dtypes import DType
from tiops._ops.create.conversion import asarray
from tiops._ops.create.filled import full
from tiops._ops.elementwise import rounding
from tiops._ops.elementwise.checks import checked
from tiops._ops.elementwise.clipping import clip
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.floating import isfinite, isnan
from tiops._ops.index.take import take_along_axis
from tiops._ops.inspection import result_type
from tiops._ops.shape.views import broadcast_to, moveaxis, reshape, sliced
from tiops._ops.sort.search import SEARCH
from tiops._ops.sort.sort import SORT_WITH_ORDER, sort
from tiops._shapes import AxisLike, Shape
from tiops._tensor import host
from tiops._tensor.tensor import Tensor, TensorLike

Method: TypeAlias = Literal[
    "inverted_cdf", "averaged_inverted_cdf", "closest_observation", "interpolated_inverted_cdf", "hazen", "weibull",
    "linear", "median_unbiased", "normal_unbiased", "lower", "higher", "midpoint", "nearest",
]  # fmt: skip

_ROUNDINGS = {"lower": rounding.floor, "higher": rounding.ceil, "nearest": rounding.round}
ELEMENT_METHODS = (*_ROUNDINGS, "inverted_cdf", "closest_observation")  # which give an element, and so keep its dtype
# Hyndman and Fan's alpha and beta: element k of n, from 1 up, is the quantile of (k - alpha) / (n + 1 - alpha - beta).
_PLOTTING_POSITIONS = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (1 / 2, 1 / 2),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}


def _rows(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    count = math.prod(size for at, size in enumerate(x.shape) if at not in axes)
    return reshape(moveaxis(x, axes, range(-len(axes), 0)), (count, math.prod(x.shape[at] for at in axes)))


def _sorted_rows(op: str, x: TensorLike, axis: AxisLike, keepdims: bool) -> tuple[Tensor, Shape, DType]:
    """Return a sorted row for each result, of one NaN if it has no elements, and the results' shape and dtype."""
    tensor = as_tensor(op, x)
    axes, dtype = _shapes.parse_axes(op, axis, tensor.ndim), promotion.inexact(op, [tensor.dtype])[1]
    shape = reduced_shape(tensor.shape, axes, keepdims)
    if not math.prod(tensor.shape[at] for at in axes):
        return full((math.prod(shape), 1), math.nan, dtype, device=tensor.device), shape, dtype
    return sort(_rows(tensor, axes)), shape, dtype


def _last_number(rows: Tensor) -> Tensor:
    """Return where each sorted row has its last element that is not NaN, or 0."""
    count = (~isnan(rows)).sum(1, keepdims=True)
    return where(count > 0, count - 1, 0)


def _working(rows: Tensor, dtype: DType) -> DType:
    return _dtypes.promote("quantile", [dtype, _dtypes.holding(rows.dtype)]) if _dtypes.is_inexact(dtype) else dtype


def _pick(rows: Tensor, at: Tensor | int, dtype: DType) -> Tensor:
    found = take_along_axis(rows, at, axis=1) if isinstance(at, Tensor) else sliced(rows, {1: slice(at, at + 1)})
    return found.astype(_working(rows, dtype), copy=False)


def _unless_nan(rows: Tensor, result: Tensor) -> Tensor:
    last = _pick(rows, rows.shape[1] - 1, result.dtype)
    return where(isnan(last), last, result)


def _midpoint(low: Tensor, high: Tensor) -> Tensor:
    total = low + high
    return where(isfinite(total), total * 0.5, low * 0.5 + high * 0.5)


def _median(op: str, x: TensorLike, axis: AxisLike, keepdims: bool, *, skip_nans: bool) -> Tensor:
    rows, shape, dtype = _sorted_rows(op, x, axis, keepdims)
    last: Any = _last_number(rows) if skip_nans else rows.shape[1] - 1
    low, high = _pick(rows, last // 2, dtype), _pick(rows, (last + 1) // 2, dtype)
    result = where(last % 2 == 0, low, _midpoint(low, high))
    return reshape((result if skip_nans else _unless_nan(rows, result)).astype(dtype, copy=False), shape)


def median(x: TensorLike, /, axis: AxisLike = None, *, keepdims: bool = False) -> Tensor:
    """Return the middle element over some axes, or all of them, or the mean of the middle two.

    It is NaN if any element is, or if there are none. Integers give the default float.
    """
    return _median("median", x, axis, keepdims, skip_nans=False)


def nanmedian(x: TensorLike, /, axis: AxisLike = None, *, keepdims: bool = False) -> Tensor:
    """Return the median of the elements that are not NaN, or NaN if there are none."""
    return _median("nanmedian", x, axis, keepdims, skip_nans=True)


def _shares(op: str, q: Any, device: str) -> Tensor:
    """Return q as shares of 1 in float64, since float32 cannot tell neighbours in a long row apart."""
    whole = 100 if op.endswith("percentile") else 1
    bad = f"q must be in [0, {whole}]"
    if isinstance(q, Tensor | Symbol):
        given = q.to(device) if isinstance(q, Tensor) else full((), q, _dtypes.float64, device=device)
        shares = checked(op, bad, (given >= 0) & (given <= whole), given.astype(_dtypes.float64))
        return shares if whole == 1 else shares / whole
    array = host.as_array(op, q, _dtypes.float64)
    if not np.all((array >= 0) & (array <= whole)):
        raise ValueError(f"{op}: {bad}, got {q}")
    return asarray(np.asarray(array / whole), device=device)


def interpolated(low: Tensor, high: Tensor, share: Tensor) -> Tensor:
    """Step from the nearer end, so that the result never falls as the share rises, and never passes the other end."""
    real = _dtypes.real_of(low.dtype)
    gap, t, rest = high - low, share.astype(real), (1 - share).astype(real)
    fits = isfinite(gap)
    gap = where(fits, gap, 0)
    near = where(t < 0.5, low + gap * t, high - gap * rest)
    return where(fits, near, where(t == 0, low, low * rest + high * t))


def _read(rows: Tensor, shares: Tensor, last: Any, method: Method, dtype: DType) -> Tensor:
    """Return the quantiles of sorted rows that end at `last`. The positions are rounded as NumPy's are."""

    def bounded(position: Tensor) -> Tensor:
        return where(position >= 0, where(position <= last, position, last), 0)  # so a bad q is the only fault

    def element(whole: Tensor) -> Tensor:
        return _pick(rows, bounded(whole.detach()).astype(_dtypes.int64), dtype)

    if method in ("linear", "midpoint", *_ROUNDINGS):
        position = shares * last
    elif method in _PLOTTING_POSITIONS:
        alpha, beta = _PLOTTING_POSITIONS[method]
        position = bounded(shares * (last + 1) + (alpha + shares * (1 - alpha - beta)) - 1)
    elif method == "closest_observation":
        return element(rounding.round(shares * (last + 1)) - 1)
    else:
        position = shares * (last + 1) - 1
    if method in ELEMENT_METHODS:
        return element(_ROUNDINGS.get(method, rounding.ceil)(position))
    below, above = rounding.floor(position.detach()), rounding.ceil(position.detach())
    if method == "averaged_inverted_cdf":
        return _midpoint(element(above), element(below + 1))
    low, high = element(below), element(above)
    return _midpoint(low, high) if method == "midpoint" else interpolated(low, high, position - below)


def _weights_for(op: str, x: Tensor, weights: TensorLike, axis: AxisLike) -> Tensor:
    if _dtypes.kind(result_type(weights)) == "c":
        raise TypeError(f"{op}: weights must be real")
    given = asarray(weights, _dtypes.float64, device=x.device).detach()
    if given.shape == x.shape:
        return given
    axes = () if axis is None else _shapes.ordered_axes(op, axis, x.ndim)
    if axis is None or given.shape != tuple(x.shape[at] for at in axes):
        raise ValueError(f"{op}: weights of shape {given.shape} do not fit shape {x.shape} and axis {axis}")
    return broadcast_to(moveaxis(given[(..., *[None] * (x.ndim - len(axes)))], range(len(axes)), axes), x.shape)


def _weighted(op: str, rows: Tensor, weights: Tensor, shares: Tensor) -> Tensor:
    """Return the first element of each sorted row at which the running weight reaches a share of the whole."""
    skipped = isnan(rows) & op.startswith("nan")
    weights = where(skipped, 0, weights)
    running, counted = weights.cumsum(1), (weights > 0).cumsum(1)
    total = running[:, -1:]
    holds = (weights >= 0) & isfinite(total) & ((total > 0) | skipped[:, :1])
    running = checked(op, "weights must be finite, not negative, and not all 0", holds, running / total)
    at = apply(SEARCH, running, broadcast_to(shares.detach(), (rows.shape[0], shares.size)), right=False)
    # An element without weight stands for the last one before it that has some, or else for the first such.
    rank = take_along_axis(counted, clip(at, 0, rows.shape[1] - 1), 1)
    at = apply(SEARCH, counted, clip(rank, 1), right=False)
    return _pick(rows, clip(at, 0, rows.shape[1] - 1), rows.dtype)


def _quantile(
    op: str, x: TensorLike, q: TensorLike, axis: AxisLike, method: Method, keepdims: bool, weights: TensorLike | None
) -> Tensor:
    if method not in get_args(Method):
        raise ValueError(f"{op}: method {method!r} is not one of {', '.join(get_args(Method))}")
    if weights is not None and method != "inverted_cdf":
        raise ValueError(f"{op}: only the method 'inverted_cdf' takes weights, got {method!r}")
    tensor, skips_nans = promote_device(as_tensor(op, x), q, weights), op.startswith("nan")
    if tensor.dtype.kind == "c":
        raise TypeError(f"{op}: unsupported dtype {tensor.dtype}; it takes real numbers")
    shares = _shares(op, q, tensor._layout.device)
    row = reshape(shares, (1, shares.size))
    if weights is None or not tensor.size:
        rows, shape, dtype = _sorted_rows(op, tensor, axis, keepdims)
        dtype = rows.dtype if method in ELEMENT_METHODS else dtype
        result = _read(rows, row, _last_number(rows) if skips_nans else rows.shape[1] - 1, method, dtype)
    else:
        axes, dtype = _shapes.parse_axes(op, axis, tensor.ndim), tensor.dtype
        rows, order = apply_all(SORT_WITH_ORDER, _rows(tensor, axes), descending=False)
        masses = take_along_axis(_rows(_weights_for(op, tensor, weights, axis), axes), order, 1)
        result, shape = _weighted(op, rows, masses, row), reduced_shape(tensor.shape, axes, keepdims)
    result = result if skips_nans else _unless_nan(rows, result)
    return reshape(result.astype(dtype, copy=False).mT, shares.shape + shape)


def quantile(
    x: TensorLike,
    /,
    q: TensorLike,
    axis: AxisLike = None,
    *,
    method: Method = "linear",
    keepdims: bool = False,
    weights: TensorLike | None = None,
) -> Tensor:
    """Return the values below which the shares q of the elements lie, over some axes or all. The axes of q come first.

    `method` is one of NumPy's 13, and "inverted_cdf" takes `weights`. The result is NaN if any element is. Where it may
    lie between two, integers give the default float. The methods that interpolate have a gradient in q too.
    """
    return _quantile("quantile", x, q, axis, method, keepdims, weights)


def nanquantile(
    x: TensorLike,
    /,
    q: TensorLike,
    axis: AxisLike = None,
    *,
    method: Method = "linear",
    keepdims: bool = False,
    weights: TensorLike | None = None,
) -> Tensor:
    """Return the quantiles of the elements that are not NaN, or NaN if there are none."""
    return _quantile("nanquantile", x, q, axis, method, keepdims, weights)


def percentile(
    x: TensorLike,
    /,
    q: TensorLike,
    axis: AxisLike = None,
    *,
    method: Method = "linear",
    keepdims: bool = False,
    weights: TensorLike | None = None,
) -> Tensor:
    """Return the `quantile` of q / 100."""
    return _quantile("percentile", x, q, axis, method, keepdims, weights)


def nanpercentile(
    x: TensorLike,
    /,
    q: TensorLike,
    axis: AxisLike = None,
    *,
    method: Method = "linear",
    keepdims: bool = False,
    weights: TensorLike | None = None,
) -> Tensor:
    """Return the `nanquantile` of q / 100."""
    return _quantile("nanpercentile", x, q, axis, method, keepdims, weights)
