"""Distinct elements, always sorted, and membership. Both come from sorting, and comparing neighbours."""

import math
from typing import Any, NamedTuple

from tiops import _dtypes, _shapes
from tiops._dispatch.apply import apply_all, as_tensor
from tiops._ops.create.filled import full, ones, zeros
from tiops._ops.elementwise.comparison import equal
from tiops._ops.elementwise.floating import isnan
from tiops._ops.index.nonzeros import flatnonzero, with_values
from tiops._ops.index.put import scatter_add_along_axis
from tiops._ops.index.take import take
from tiops._ops.reduce import extremes
from tiops._ops.reduce.scans import cumulative_sum
from tiops._ops.shape.joining import concat
from tiops._ops.shape.views import moveaxis, reshape, sliced
from tiops._ops.sort.search import promoted_pair, search
from tiops._ops.sort.sort import SORT_WITH_ORDER, sort
from tiops._runtime.process.locks import once
from tiops._tensor.tensor import Tensor, TensorLike


class _Runs:
    """The runs of equal elements in a tensor, once it is flattened and sorted. Each part is computed if it is used."""

    def __init__(self, x: Tensor, *, indexed: bool, equal_nan: bool = False) -> None:
        self._shape, flat = x.shape, reshape(x, -1)
        if indexed:
            self._sorted, self._order = apply_all(SORT_WITH_ORDER, flat, descending=False)
        else:
            self._sorted = sort(flat)
        before, after = (sliced(self._sorted.detach(), {0: part}) for part in (slice(-1), slice(1, None)))
        differs = (before != after) & ~isnan(before) if equal_nan else before != after  # only NaNs follow a NaN
        self._is_first = concat([ones(min(x.size, 1), _dtypes.bool_, device=x.device), differs])

    @once
    def _starts(self) -> Tensor:
        return flatnonzero(self._is_first)

    def values(self) -> Tensor:
        return take(self._sorted, self._starts)

    def indices(self) -> Tensor:
        return take(self._order, self._starts)

    def inverse(self) -> Tensor:
        runs = cumulative_sum(self._is_first) - 1
        return reshape(scatter_add_along_axis(runs.shape, self._order, runs, 0), self._shape)

    def counts(self) -> Tensor:
        edges = concat([self._starts, full(1, self._sorted.size, _dtypes.int64, device=self._sorted.device)])
        return sliced(edges, {0: slice(1, None)}) - self._starts


class UniqueAllResult(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCountsResult(NamedTuple):
    values: Tensor
    counts: Tensor


class UniqueInverseResult(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


def unique_values(x: TensorLike, /) -> Tensor:
    """Return the distinct elements, sorted. Each NaN is distinct, and -0.0 is not distinct from 0.0.

    Each is its value's first occurrence, which gets its gradient. A GPU is waited for, to count them.
    """
    return _Runs(with_values("unique_values", x), indexed=False).values()


def unique_counts(x: TensorLike, /) -> UniqueCountsResult:
    """Return `unique_values(x)`, and how often each occurs."""
    runs = _Runs(with_values("unique_counts", x), indexed=False)
    return UniqueCountsResult(runs.values(), runs.counts())


def unique_inverse(x: TensorLike, /) -> UniqueInverseResult:
    """Return `unique_values(x)`, and the index among them of each element of x."""
    runs = _Runs(with_values("unique_inverse", x), indexed=True)
    return UniqueInverseResult(runs.values(), runs.inverse())


def unique_all(x: TensorLike, /) -> UniqueAllResult:
    """Return `unique_values(x)`, where each first occurs in C order, the inverse indices and the counts."""
    runs = _Runs(with_values("unique_all", x), indexed=True)
    return UniqueAllResult(runs.values(), runs.indices(), runs.inverse(), runs.counts())


def _row_ranks(rows: Tensor, equal_nan: bool) -> Tensor:
    """Return integers that compare as a matrix's rows do. Each sort ranks pairs of columns, so halves their number."""
    if not rows.size:
        return zeros(len(rows), _dtypes.int64, device=rows.device)
    ranks = _Runs(rows, indexed=True, equal_nan=equal_nan).inverse()
    while ranks.shape[1] > 1:
        padded = concat([ranks, sliced(ranks, {1: slice(ranks.shape[1] % 2)})], 1)
        left, right = (sliced(padded, {1: slice(first, None, 2)}) for first in (0, 1))
        ranks = _Runs(left * ranks.size + right, indexed=True).inverse()
    return reshape(ranks, -1)


def unique(
    x: TensorLike,
    /,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """Return the distinct elements, or the distinct slices along an axis, always sorted, with NumPy's arguments.

    If any of the other results of `unique_all` are asked for, it returns a tuple. All NaNs count as one value, unless
    `equal_nan` is false.
    """
    tensor = with_values("unique", x)
    if axis is None:
        runs = _Runs(tensor, indexed=return_index or return_inverse, equal_nan=equal_nan)
        values = runs.values()
    else:
        slices = moveaxis(tensor.detach(), _shapes.parse_axis("unique", axis, tensor.ndim), 0)
        rows = reshape(slices, (len(slices), math.prod(slices.shape[1:])))
        runs = _Runs(_row_ranks(rows, equal_nan), indexed=True)
        values = take(tensor, runs.indices(), axis=axis)
    parts = (return_index, runs.indices), (return_inverse, runs.inverse), (return_counts, runs.counts)
    more = [part() for wanted, part in parts if wanted]
    return (values, *more) if more else values


def isin(x1: TensorLike, x2: TensorLike | set[Any], /, assume_unique: bool = False, invert: bool = False) -> Tensor:
    """Return whether each element of x1 equals some element of x2, or, with `invert`, none. NaN equals nothing."""
    members: Any = list(x2) if isinstance(x2, set | frozenset) else x2
    if isinstance(members, int):  # which need not fit the other's dtype
        found = equal(x1, members)
    elif isinstance(x1, int):
        found = extremes.any(equal(as_tensor("isin", members), x1))
    else:
        values, members = (item.detach() for item in promoted_pair("isin", x1, members))
        if not members.size:
            return full(values.shape, bool(invert), device=values.device)
        row = sort(members, None)
        found = take(row, search(sliced(row, {0: slice(-1)}), values, right=False)) == values
    return ~found if invert else found
