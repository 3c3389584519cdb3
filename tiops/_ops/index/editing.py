"""Copies of a tensor with more or fewer places along an axis."""

import math
from typing import Any

import numpy as np

from tiops import _dtypes, _shapes
from tiops._dispatch.inputs import device_of
from tiops._ops.create.conversion import asarray, astype
from tiops._ops.create.filled import ones, positions
from tiops._ops.elementwise.checks import checked
from tiops._ops.elementwise.clipping import clip
from tiops._ops.elementwise.comparison import where
from tiops._ops.index.assignment import as_values, fitted
from tiops._ops.index.gather_scatter import gather, scatter
from tiops._ops.index.nonzeros import flatnonzero, with_values
from tiops._ops.index.positions import Indices, Selection, as_indices, check_index, locate
from tiops._ops.shape.joining import concat
from tiops._ops.shape.views import broadcast_to, expand_dims, moveaxis, reshape, sliced
from tiops._ops.sort.argsort import argsort
from tiops._ops.sort.search import search
from tiops._tensor.tensor import Tensor, TensorLike


def _parsed(op: str, arr: TensorLike, obj: Any, axis: int | None, *others: object) -> tuple[Tensor, int, Indices]:
    x = asarray(arr, device=device_of([arr, obj if not isinstance(arr, Tensor) else None, *others]))
    x, at = (reshape(x, x.size), 0) if axis is None else (x, _shapes.parse_axis(op, axis, x.ndim))
    if isinstance(obj, slice):
        first, step, count = _shapes.span(op, obj, x.shape[at])
        return x, at, first + step * np.arange(count)
    indices = as_indices(op, obj, x._layout.device)
    if indices.dtype.kind not in "biu":
        raise IndexError(f"{op}: indices must be integers or bools, got {indices.dtype}")
    return x, at, indices


def _spliced(x: Tensor, axis: int, start: int, stop: int, *middle: Tensor) -> Tensor:
    return concat([sliced(x, {axis: slice(start)}), *middle, sliced(x, {axis: slice(stop, None)})], axis)


def _true_in(op: str, mask: Indices) -> Indices:
    return flatnonzero(with_values(op, mask)) if isinstance(mask, Tensor) else np.flatnonzero(mask)


def delete(arr: TensorLike, obj: TensorLike | slice, axis: int | None = None) -> Tensor:
    """Return a copy without some places along an axis, or of the flattened array: indices, a slice, or a mask.

    If several are named by a tensor, its values decide the shape. So a GPU is waited for, and no graph can hold that.
    """
    x, at, indices = _parsed("delete", arr, obj, axis)
    size, device = x.shape[at], x._layout.device
    if indices.dtype.kind == "b":
        if indices.shape != (size,):
            raise ValueError(f"delete: a mask must have the axis's shape, {(size,)}, got {indices.shape}")
        kept = asarray(_true_in("delete", ~indices), device=device)
    elif not isinstance(indices, Tensor):
        for end in (indices.min(), indices.max()) if indices.size else ():
            check_index("delete", int(end), size)
        gone = np.unique(indices.astype(np.int64) % max(size, 1))
        if gone.size and gone[-1] - gone[0] < gone.size:
            return _spliced(x, at, int(gone[0]), int(gone[-1]) + 1)
        kept = positions(size - gone.size, _dtypes.int64, device)
        kept = kept + search(asarray(gone - np.arange(gone.size), device=device), kept, right=True)
    elif indices.size == 1:
        kept = positions(max(size - 1, 0), _dtypes.int64, device)
        kept = kept + (kept >= locate("delete", x, at, [reshape(indices, 1)]).at)
    else:
        chosen = locate("delete", x, at, [with_values("delete", indices)])._replace(start=0, stop=1)
        kept = flatnonzero(scatter(ones(size, bool, device=device), chosen, asarray(False, device=device)))
    return gather(x, Selection(kept, at, at + 1, distinct=not isinstance(indices, Tensor)))


def _places(indices: Indices, size: int, device: str) -> Tensor:
    """Return the places to insert at, counted from the start. The end of the axis is one too."""
    message = "an index is out of range"
    if isinstance(indices, Tensor):
        places = checked("insert", message, (indices >= -size) & (indices <= size), indices, IndexError)
    elif indices.size and not -size <= int(indices.min()) <= int(indices.max()) <= size:
        raise IndexError(f"insert: {message} for an axis of size {size}")
    else:
        places = asarray(indices, device=device, copy=True)
    places = astype(places, _dtypes.int64, copy=False)
    return where(places < 0, places + size, places)


def insert(arr: TensorLike, obj: TensorLike | slice, values: TensorLike, axis: int | None = None) -> Tensor:
    """Return a copy with values before some places along an axis, or of the flattened array, in arr's dtype.

    The places are indices, a slice, or a mask. One index takes any number of values, and several take one each.
    """
    x, at, indices = _parsed("insert", arr, obj, axis, values)
    if indices.ndim > 1 or (indices.dtype.kind == "b" and not indices.ndim):
        raise ValueError(
            f"insert: the places must be an index or a vector, got {indices.dtype} of shape {indices.shape}"
        )
    indices = _true_in("insert", indices) if indices.dtype.kind == "b" else indices
    new, size, count, device = as_values("insert", values, x), x.shape[at], math.prod(indices.shape), x._layout.device
    if is_lone := count == 1:
        new = expand_dims(new, range(x.ndim - new.ndim))
        new = new if indices.ndim else moveaxis(new, 0, at)
        count = new.shape[at]
    shape = _shapes.resized(x.shape, at, count)
    new = broadcast_to(fitted("insert", new, shape), shape)
    if is_lone and not isinstance(indices, Tensor) and -size <= (index := int(indices.item())) <= size:
        return _spliced(x, at, index, index, new)
    places = broadcast_to(_places(indices, size, device), (count,))
    if count == 0:
        return concat([x, new], at)
    order, result = argsort(places), positions(size + count, _dtypes.int64, device)
    places = gather(places, Selection(order, 0, 1)) + positions(count, _dtypes.int64, device)
    before = search(places, result, right=False)
    nearest = Selection(clip(before, 0, count - 1), 0, 1)
    source = where(gather(places, nearest) == result, gather(order, nearest) + size, result - before)
    # The clip keeps a GPU within the memory even after a bad index.
    return gather(concat([x, new], at), Selection(clip(source, 0, size + count - 1), at, at + 1, distinct=True))
