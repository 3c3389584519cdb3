"""Unions, intersections and differences of arrays as sets. Each gives a vector, and NaN equals nothing."""

from typing import Any

from tiops._dispatch.apply import promote_device
from tiops._ops.index.nonzeros import flatnonzero, with_values
from tiops._ops.index.take import take
from tiops._ops.inspection import result_type
from tiops._ops.shape.joining import as_tensors, concat
from tiops._ops.shape.views import reshape
from tiops._ops.sort.search import searchsorted
from tiops._ops.sort.sets import isin, unique
from tiops._ops.sort.sort import sort
from tiops._tensor.tensor import Tensor, TensorLike


def _pair(op: str, ar1: TensorLike, ar2: TensorLike) -> list[Tensor]:
    pair = as_tensors(op, (ar1, ar2))
    return [reshape(with_values(op, promote_device(x, *pair)), -1) for x in pair]


def _without(x: Tensor, others: Tensor) -> Tensor:
    return take(x, flatnonzero(isin(x, others, invert=True)))


def union1d(ar1: TensorLike, ar2: TensorLike) -> Tensor:
    """Return the distinct elements that are in either array, sorted."""
    return unique(concat(_pair("union1d", ar1, ar2)))  # type: ignore[no-any-return]


def intersect1d(ar1: TensorLike, ar2: TensorLike, assume_unique: bool = False, return_indices: bool = False) -> Any:
    """Return the distinct elements that are in both arrays, sorted, and if asked where each first occurs in each."""
    pair = _pair("intersect1d", ar1, ar2)
    x, y = (item.astype(result_type(*pair), copy=False) for item in pair)
    if not return_indices:
        return take(x := unique(x), flatnonzero(isin(x, y)))
    (x, x_first), (y, y_first) = unique(x, True), unique(y, True)
    common = take(x, kept := flatnonzero(isin(x, y)))
    return common, take(x_first, kept), take(y_first, searchsorted(y, common))


def setdiff1d(ar1: TensorLike, ar2: TensorLike, assume_unique: bool = False) -> Tensor:
    """Return the distinct elements of ar1 that are not in ar2, sorted. With `assume_unique` they keep their order."""
    x, y = _pair("setdiff1d", ar1, ar2)
    return _without(x if assume_unique else unique(x), y)


def setxor1d(ar1: TensorLike, ar2: TensorLike, assume_unique: bool = False) -> Tensor:
    """Return the distinct elements that are in just one of two arrays, sorted."""
    x, y = (item if assume_unique else unique(item) for item in _pair("setxor1d", ar1, ar2))
    return sort(concat([_without(x, y), _without(y, x)]))
