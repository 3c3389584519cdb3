"""The edges of bins, and which bin each value is in. Both are NumPy's, to the last bit."""

import math
from typing import Any, NamedTuple

import numpy as np

from tiops import _dtypes, _shapes
from tiops._dispatch import interpreters, literals
from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.elementwise import Elementwise
from tiops._dispatch.kinds.reduction import check_kind
from tiops._dtypes import DType
from tiops._ops.create.conversion import asarray, astype
from tiops._ops.create.filled import positions
from tiops._ops.create.ranges import linspace
from tiops._ops.elementwise.checks import checked
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.floating import isfinite, isnan
from tiops._ops.index.gather_scatter import gather
from tiops._ops.index.positions import Selection
from tiops._ops.inspection import finfo, ndim
from tiops._ops.reduce import extremes
from tiops._ops.sort.search import promoted_pair, search
from tiops._tensor.tensor import Tensor, TensorLike
from tiops._transforms.jit.function import jit

_BAD_RANGE = "the range must be finite and ascend"
_MOST_ESTIMATED = 1 << 20  # bins; for more, a float32 estimate could be off by two


class Bins(NamedTuple):
    edges: Tensor
    is_even: bool

    def numbers(self, x: Tensor) -> Tensor:
        """Return the int32 number of each element's bin, from 1 up, or 0 if it is in none."""
        estimates = self.is_even and self.edges.itemsize >= 4 and self.edges.size <= _MOST_ESTIMATED
        return (_estimated if estimates else _searched)(self.edges.detach(), x.detach())


# Unlike `astype`, which saturates at any size, this is a few instructions.
_NEAREST = Elementwise(
    name="nearest_bin",
    inputs=("last", "x"),
    promote=lambda op, given: ((_dtypes.int32, given[1]), _dtypes.int32),
    scalar={"f": lambda last, x: x.within(_MOST_ESTIMATED).nearest_integer()[1].clamp(0, last)},
)


@jit
def _estimated(edges: Tensor, x: Tensor) -> Tensor:
    """The estimate is off by at most one, which the edges beside it then correct."""
    x = astype(x, _dtypes.promote("histogram", [x.dtype, edges.dtype]), copy=False)
    count, low, high = edges.size - 1, edges[0] * 0.5, edges[-1] * 0.5  # no difference of halves overflows
    at = apply(_NEAREST, count - 1, (x * 0.5 - low) / (high - low) * count - 0.5)
    below, above = (gather(part, Selection(at, 0, 1)) for part in (edges[:-1], edges[1:]))
    return where(x <= edges[-1], at + (x >= below) + ((x >= above) & (at < count - 1)), 0)


@jit
def _searched(edges: Tensor, x: Tensor) -> Tensor:
    return astype(where(x <= edges[-1], search(edges[:-1], x, right=True), 0), _dtypes.int32)


def _as_float(dtype: DType) -> DType:
    return dtype if _dtypes.is_inexact(dtype) else _dtypes.float64


def outer_edges(op: str, x: Tensor, ends: Any) -> tuple[Tensor, Tensor, list[DType]]:
    """Return the ends of a range, by default the data's, and the float dtypes that they bring. Numbers bring none."""
    if ends is None:
        ends = (extremes.min(x), extremes.max(x)) if x.size else (0, 1)
    if not hasattr(ends, "__len__") or len(ends) != 2:
        raise ValueError(f"{op}: range must be a pair, got {ends!r}")
    ends = [*ends]
    dtypes = [_as_float(own) for end in ends if isinstance(own := literals.type_of(op, end), np.dtype)]
    dtype = _dtypes.promote(op, dtypes or [_dtypes.float64])
    check_kind(op, dtype, "f")
    is_unread = any(isinstance(end, Tensor) and end.device != "cpu" for end in ends)
    if not interpreters.is_tracing() and not is_unread:
        first, last = (asarray(end, _dtypes.float64, device="cpu").item() for end in ends)
        if not -math.inf < first <= last < math.inf:
            raise ValueError(f"{op}: {_BAD_RANGE}, got {first} to {last}")
    low, high = (asarray(end, dtype, device=x.device) for end in ends)
    return *_opened(op, low, high, is_unread and not interpreters.is_tracing()), dtypes


@jit
def _opened(op: str, low: Tensor, high: Tensor, checks: bool) -> tuple[Tensor, Tensor]:
    if checks:
        low = checked(op, _BAD_RANGE, isfinite(low) & isfinite(high) & (low <= high), low)
    return where(low == high, low - 0.5, low), where(low == high, high + 0.5, high)


@jit
def _spaced(op: str, low: Tensor, high: Tensor, count: int, dtype: DType, checks: bool) -> Tensor:
    """NumPy computes in the ends' own dtype. Where its step is no normal number, float64 has to serve."""
    edges = linspace(low, high, count + 1, dtype=dtype)
    if low.dtype in (_dtypes.float16, _dtypes.float32):
        step, index = (high - low) / count, positions(count + 1, _dtypes.int32, low.device)
        is_usual = isfinite(step) & (step >= finfo(low.dtype).smallest_normal) & (index < count)
        edges = where(is_usual, astype(index, low.dtype) * step + low, edges)
    too_many = f"{dtype} cannot divide this range into so many bins; ask for fewer"
    return checked(op, too_many, extremes.all(edges[:-1] < edges[1:]), edges) if checks else edges


def _exact(edges: Any) -> Any:
    """In the default dtype, an edge in a list could round past an element."""
    is_plain = isinstance(edges, list | tuple) and all(isinstance(edge, int | float) for edge in edges)
    return np.asarray(edges) if is_plain else edges


def _given_edges(op: str, x: Tensor, bins: TensorLike) -> Tensor:
    edges = asarray(bins, device=x.device, copy=True)
    check_kind(op, edges.dtype, "biuf")
    if edges.ndim != 1 or edges.size < 2:
        raise ValueError(f"{op}: bins must be a count or a vector of at least 2 edges, got shape {edges.shape}")
    if interpreters.is_tracing():
        return edges
    if isinstance(bins, np.ndarray):
        if not (bins[:-1] <= bins[1:]).all():
            raise ValueError(f"{op}: the edges must ascend")
        return edges
    return checked(op, "the edges must ascend", extremes.all(edges[:-1] <= edges[1:]), edges)


def bins_for(op: str, x: Tensor, bins: Any, ends: Any, *, holds_data: bool) -> Bins:
    """Return the bins that have some edges, or a number of even ones, whose dtype may be one that `holds_data`."""
    if ndim(bins := _exact(bins)):
        return Bins(_given_edges(op, x, bins), is_even=False)
    (count,) = _shapes.integers(op, "bins", [bins])
    if count < 1:
        raise ValueError(f"{op}: bins must be positive, got {count}")
    low, high, dtypes = outer_edges(op, x, ends)
    dtype = _dtypes.promote(op, [_as_float(x.dtype), *dtypes]) if holds_data else low.dtype
    return Bins(_spaced(op, low, high, count, dtype, not interpreters.is_tracing()), is_even=True)


@jit
def _digitized(edges: Tensor, x: Tensor, right: bool) -> Tensor:
    before, after = edges[:-1], edges[1:]
    rises, falls = extremes.all((before <= after) | isnan(after)), extremes.all((before >= after) | isnan(before))
    rises = checked("digitize", "the edges must ascend or descend", rises | falls, rises)
    at = search(where(rises, edges, edges[::-1]), x, right=not right)
    return where(rises, at, edges.size - at)


def digitize(x: TensorLike, bins: TensorLike, right: bool = False) -> Tensor:
    """Return for each element the int64 i for which it lies between `bins[i - 1]` and `bins[i]`.

    The edges ascend or descend. A bin has its lower edge, or with `right` its upper one. NaN is above them all.
    """
    edges, values = promoted_pair("digitize", _exact(bins), x)
    check_kind("digitize", edges.dtype, "biuf")
    check_kind("digitize", values.dtype, "biuf")
    if edges.ndim != 1:
        raise ValueError(f"digitize: bins must be a vector, got shape {edges.shape}")
    return _digitized(edges.detach(), values.detach(), bool(right))
