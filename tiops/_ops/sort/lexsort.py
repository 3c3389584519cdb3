"""Sorting by several keys."""

from collections.abc import Sequence

from tiops import _dtypes, _shapes
from tiops._ops.create.filled import zeros
from tiops._ops.index.take import take_along_axis
from tiops._ops.shape.joining import as_tensors
from tiops._ops.sort.argsort import argsort
from tiops._tensor.tensor import Tensor, TensorLike


def lexsort(keys: Sequence[TensorLike] | Tensor, axis: int = -1) -> Tensor:
    """Return the int64 indices that sort along an axis by the last key, then by the one before it, and so on.

    The keys have one shape. The sort is stable, and the order is that of `argsort`.
    """
    first, *others = (key.detach() for key in as_tensors("lexsort", keys, apart=True))
    for key in others:
        if key.shape != first.shape:
            raise ValueError(f"lexsort: the keys must have one shape, got {first.shape} and {key.shape}")
    at = _shapes.parse_axis("lexsort", axis, max(first.ndim, 1))
    if not first.ndim:
        return zeros((), _dtypes.int64, device=first.device)
    order = argsort(first, at)
    for key in others:
        order = take_along_axis(order, argsort(take_along_axis(key, order, at), at), at)
    return order
