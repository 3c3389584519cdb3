"""Counts of the values in each of some intervals or boxes."""

import math
from collections.abc import Sequence
from typing import Any

from tiops import _dtypes
from tiops._composite.differences import gap
from tiops._composite.numerics.bins import Bins, bins_for
from tiops._composite.numerics.widths import count_by_rule
from tiops._dispatch.inputs import device_of
from tiops._dispatch.kinds.reduction import check_kind
from tiops._ops.create.conversion import asarray, astype
from tiops._ops.create.filled import ones
from tiops._ops.index.binning import bin_sums
from tiops._ops.inspection import ndim
from tiops._ops.shape.joining import as_tensors
from tiops._ops.shape.views import broadcast_to, reshape
from tiops._runtime.memory.limits import check_fits
from tiops._shapes import Shape, is_known
from tiops._tensor.tensor import Tensor, TensorLike


def _terms(op: str, weights: TensorLike | None, shape: Shape, device: str) -> Tensor:
    if weights is None:
        return broadcast_to(ones((), _dtypes.int64, device=device), (math.prod(shape),))
    terms = asarray(weights, device=device)
    if terms.shape != shape:
        raise ValueError(f"{op}: weights of shape {terms.shape} do not match the data's, {shape}")
    return reshape(astype(terms, _dtypes.int64) if terms.dtype.kind == "b" else terms, terms.size)


def _summed(op: str, columns: Sequence[Tensor], bins: Sequence[Bins], terms: Tensor, density: bool) -> Tensor:
    """Along each axis, a first place takes all that lies outside, and is then cut off."""
    shape = tuple(axis.edges.size for axis in bins)
    if len(shape) > 1 and is_known(shape):
        check_fits(op, terms._layout.device, terms.dtype, math.prod(shape))
    keys = bins[0].numbers(columns[0])
    keys = astype(keys, _dtypes.int64) if is_known(shape) and math.prod(shape) >= 2**31 else keys
    for axis, column in zip(bins[1:], columns[1:], strict=True):
        keys = keys * axis.edges.size + axis.numbers(column)
    sums = reshape(bin_sums(math.prod(shape), keys, terms), shape)[(slice(1, None),) * len(shape)]
    if density:
        sums = sums / sums.sum()
        for after, (edges, _) in enumerate(reversed(bins)):
            sums = sums / gap(edges[1:], edges[:-1])[(..., *[None] * after)]
    return sums


def _prepared(op: str, a: TensorLike, bins: Any, ends: Any, weights: TensorLike | None) -> tuple[Tensor, Bins, Tensor]:
    device = device_of([a, bins, weights])
    x = asarray(a, device=device)
    check_kind(op, x.dtype, "biuf")
    x, terms = reshape(x, x.size), _terms(op, weights, x.shape, device)
    if isinstance(bins, str):
        if weights is not None:
            raise TypeError(f"{op}: a rule such as {bins!r} takes no weights; give a number of bins, or their edges")
        bins = count_by_rule(op, bins, x, ends)
    return x, bins_for(op, x, bins, ends, holds_data=True), terms


def histogram_bin_edges(
    a: TensorLike, bins: TensorLike | str = 10, range: Any = None, weights: TensorLike | None = None
) -> Tensor:
    """Return the edges that `histogram` would use."""
    return _prepared("histogram_bin_edges", a, bins, range, weights)[1].edges


def histogram(
    a: TensorLike,
    bins: TensorLike | str = 10,
    range: Any = None,
    density: bool | None = None,
    weights: TensorLike | None = None,
) -> tuple[Tensor, Tensor]:
    """Return how many elements lie in each bin, or the sum of their weights, and the bins' edges.

    `bins` is the edges, or a number of equal bins over `range`, which is by default that of the data. Outside a graph
    it may be one of NumPy's rules for that number, such as "auto". A bin has its lower edge, and the last one its upper
    edge too. `density` scales the result to an integral of 1. An eager call checks the edges, on a GPU with an error
    when the result is read, and a graph does not.
    """
    x, found, terms = _prepared("histogram", a, bins, range, weights)
    return _summed("histogram", [x], [found], terms, bool(density)), found.edges


def _in_boxes(op: str, given: Any, bins: Any, ends: Any, density: Any, weights: Any) -> tuple[Tensor, list[Tensor]]:
    columns = as_tensors(op, given)
    bins = [*bins] if isinstance(bins, list | tuple) or ndim(bins) else [bins] * len(columns)
    ends, device = [None] * len(columns) if ends is None else [*ends], device_of([*columns, *bins, weights])
    if not len(columns) == len(bins) == len(ends):
        raise ValueError(f"{op}: {len(columns)} coordinates need as many bins and ranges, got {len(bins)}, {len(ends)}")
    if any(column.ndim != 1 or column.shape != columns[0].shape for column in columns):
        raise ValueError(f"{op}: coordinates must be vectors of one length, got {[x.shape for x in columns]}")
    dtypes = [column.dtype for column in columns]
    mixes = len({*map(_dtypes.is_inexact, dtypes)}) > 1
    check_kind(op, dtype := _dtypes.promote(op, [*map(_dtypes.holding, dtypes)] if mixes else dtypes), "biuf")
    columns = [asarray(column, dtype, device=device) for column in columns]
    found = [bins_for(op, *axis, holds_data=False) for axis in zip(columns, bins, ends, strict=True)]
    terms = _terms(op, weights, columns[0].shape, device)
    if terms.itemsize < 8 and not _dtypes.is_inexact(terms.dtype):
        terms = astype(terms, _dtypes.int64)
    sums = _summed(op, columns, found, terms, bool(density))
    return astype(sums, _dtypes.holding(sums.dtype)), [axis.edges for axis in found]


def histogramdd(
    sample: Any,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: TensorLike | None = None,
) -> tuple[Tensor, list[Tensor]]:
    """Return the `histogram` of points in boxes, and a list of the edges along each axis. Counts are float64.

    The sample is an array with a row for each point, or a list with a vector for each axis. `bins` and `range` have
    an entry for each axis, but one number of bins serves them all.
    """
    if not isinstance(sample, list | tuple) or not sample or not ndim(sample[0]):
        points = asarray(sample, device=device_of([sample, bins, weights]))
        if points.ndim > 2:
            raise ValueError(f"histogramdd: the sample must have a row for each point, got shape {points.shape}")
        sample = [*points.T] if points.ndim == 2 else [reshape(points, points.size)]
    return _in_boxes("histogramdd", sample, bins, range, density, weights)


def histogram2d(
    x: TensorLike,
    y: TensorLike,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: TensorLike | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return `histogramdd` of two vectors, and the edges for each. One vector of more than two edges serves both."""
    is_shared = (isinstance(bins, list | tuple) or ndim(bins)) and len(bins) > 2
    sums, edges = _in_boxes("histogram2d", [x, y], [bins, bins] if is_shared else bins, range, density, weights)
    return sums, edges[0], edges[1]
