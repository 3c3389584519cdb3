"""Putting and adding elements at their indices."""

import numpy as np

from tiops._dispatch import interpreters
from tiops._dispatch.inputs import device_of
from tiops._dispatch.kinds.view import check_writable
from tiops._dtypes import get_default_dtype, int32, int64, is_inexact
from tiops._errors import TraceError, user_line
from tiops._ops.create.conversion import asarray, astype
from tiops._ops.create.filled import ones
from tiops._ops.index.assignment import as_values, put
from tiops._ops.index.gather_scatter import scatter_add
from tiops._ops.index.positions import Selection, as_indices, locate_along
from tiops._ops.reduce import extremes
from tiops._ops.shape.views import broadcast_to, expand_dims
from tiops._shapes import Shape, integers, parse_axis
from tiops._tensor.tensor import Tensor, TensorLike, view


def scatter_add_along_axis(shape: Shape, indices: TensorLike, values: Tensor, axis: int) -> Tensor:
    """Return zeros of a shape, with each value added at its index along an axis: the adjoint of `take_along_axis`."""
    name, device = "scatter_add", values._layout.device
    selection = locate_along(name, shape, as_indices(name, indices, device), parse_axis(name, axis, len(shape)), device)
    return scatter_add(shape, selection, broadcast_to(values, selection.at.shape))


def put_along_axis(arr: Tensor, indices: TensorLike, values: TensorLike, axis: int | None) -> None:
    """Write values into each line along an axis at its own indices, in place. With repeated indices the last wins.

    The indices are as for `take_along_axis`. If one is out of range, nothing is written.
    """
    if not isinstance(arr, Tensor):
        raise TypeError(f"put_along_axis: changes a tensor in place, got a {type(arr).__name__}")
    check_writable("put_along_axis", arr)
    name, device = "put_along_axis", arr._layout.device
    shape, at = ((arr.size,), 0) if axis is None else (arr.shape, parse_axis(name, axis, arr.ndim))
    ready, target = as_values(name, values, arr), arr if arr.ndim else expand_dims(arr)
    selection = locate_along(name, shape, as_indices(name, indices, device), at, device)
    put(name, target, selection._replace(stop=target.ndim), ready)


def _bins(indices: Tensor) -> int:
    """Return one more than the largest index, in one pass. Read as unsigned, a negative index is larger still."""
    if not indices.size:
        return 0
    unsigned = indices._layout._replace(dtype=np.dtype(f"u{indices.itemsize}"))
    high = int(extremes.max(view(indices._buffer, unsigned, indices._offset)).item())
    if high > np.iinfo(indices.dtype).max:
        raise ValueError(f"bincount: x must not be negative, got {extremes.min(indices).item()}")
    return high + 1


def bincount(x: TensorLike, /, weights: TensorLike | None = None, minlength: int = 0) -> Tensor:
    """Count how often each integer from 0 up occurs in a vector, or add up its weights.

    Counts are int64. Sums have the weights' dtype, or the default float one if those are integers, and a gradient.
    """
    if interpreters.is_tracing():
        raise TraceError(
            f"bincount: the result's shape depends on the data, so no graph can hold it, {user_line()}; call it "
            "outside the graph"
        )
    device, (least,) = device_of([x, weights]), integers("bincount", "minlength", minlength)
    indices = x if isinstance(x, Tensor) else asarray(as_indices("bincount", x, device), device=device)
    if indices.dtype.kind not in "biu":
        raise TypeError(f"bincount: x must hold integers, got {indices.dtype}")
    if indices.ndim != 1 or least < 0:
        raise ValueError(f"bincount: needs a vector and minlength >= 0, got shape {indices.shape} and {least}")
    if weights is None:
        terms = broadcast_to(ones((), int64, device=device), indices.shape)
    else:
        terms = weights if isinstance(weights, Tensor) else asarray(weights, device=device)
        terms = terms if is_inexact(terms.dtype) else astype(terms, int64, copy=False)
    if terms.shape != indices.shape:
        raise ValueError(f"bincount: weights of shape {terms.shape} do not match x's, {indices.shape}")
    indices = astype(indices, int32) if indices.itemsize < 4 else indices
    shape = (max(_bins(indices), least),)
    sums = scatter_add(shape, Selection(indices if indices.dtype.kind == "i" else astype(indices, int64), 0, 1), terms)
    return sums if weights is None or is_inexact(sums.dtype) else astype(sums, get_default_dtype())
