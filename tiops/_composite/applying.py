"""A Python function over an array's axes. `vmap` is far quicker, for one that it can take."""

import itertools
from collections.abc import Callable
from typing import Any

from tiops import _shapes
from tiops._dispatch.apply import as_tensor, promote_device
from tiops._ops.shape.assembling import array
from tiops._ops.shape.views import expand_dims, moveaxis, reshape
from tiops._shapes import ShapeLike
from tiops._tensor.tensor import Tensor, TensorLike


def apply_along_axis(
    func1d: Callable[..., Any], axis: int, arr: TensorLike, *arguments: Any, **keywords: Any
) -> Tensor:
    """Call a function on each vector along an axis, in a Python loop. Its results' axes take that axis's place."""
    tensor = promote_device(as_tensor("apply_along_axis", arr), *arguments, *keywords.values())
    rows = moveaxis(tensor, at := _shapes.parse_axis("apply_along_axis", axis, tensor.ndim), -1)
    found = [func1d(rows[key], *arguments, **keywords) for key in itertools.product(*map(range, rows.shape[:-1]))]
    if not found:
        raise ValueError(f"apply_along_axis: shape {tensor.shape} has no vector, so the result's shape is unknown")
    stacked = array(found, device=tensor.device)
    rank = stacked.ndim - 1
    return moveaxis(reshape(stacked, rows.shape[:-1] + stacked.shape[1:]), range(-rank, 0), range(at, at + rank))


def apply_over_axes(func: Callable[[Tensor, int], TensorLike], a: TensorLike, axes: ShapeLike) -> Tensor:
    """Call `func(x, axis)` for each axis in turn, on the last result. An axis that it drops is kept, with size 1."""
    x = as_tensor("apply_over_axes", a)
    for axis in _shapes.integers("apply_over_axes", "axes", axes):
        result = as_tensor("apply_over_axes", func(x, at := _shapes.parse_axis("apply_over_axes", axis, x.ndim)))
        if x.ndim - result.ndim not in (0, 1):
            raise ValueError(f"apply_over_axes: the function may drop one axis of {x.shape}, but gave {result.shape}")
        x = result if result.ndim == x.ndim else expand_dims(result, at)
    return x
