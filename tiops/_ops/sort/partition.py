"""NumPy's partial sorts. A sorted array is partitioned at every place, so these sort."""

from tiops import _dtypes, _shapes
from tiops._dispatch.apply import as_tensor
from tiops._ops.shape.assembling import atleast_1d
from tiops._ops.sort.argsort import argsort
from tiops._ops.sort.sort import sort
from tiops._shapes import ShapeLike
from tiops._tensor.tensor import Tensor, TensorLike


def check_partition(op: str, a: TensorLike, kth: ShapeLike, axis: int | None, kind: str = "introselect") -> Tensor:
    tensor: Tensor = atleast_1d(as_tensor(op, a))
    if kind != "introselect":
        raise ValueError(f"{op}: kind must be 'introselect', got {kind!r}")
    size = tensor.size if axis is None else tensor.shape[_shapes.parse_axis(op, axis, tensor.ndim)]
    for place in _shapes.integers(op, "kth", kth):
        if tensor.size and not -size <= place < size:
            raise ValueError(f"{op}: kth is {place}, but the axis has {size} elements")
    return tensor


def partition(a: TensorLike, kth: ShapeLike, axis: int | None = -1, kind: str = "introselect") -> Tensor:
    """Return a copy whose kth elements along an axis are in their sorted places. It sorts, so all are."""
    return sort(check_partition("partition", a, kth, axis, kind), axis)


def argpartition(a: TensorLike, kth: ShapeLike, axis: int | None = -1, kind: str = "introselect") -> Tensor:
    """Return the indices that `partition` an array, which are those of `argsort`."""
    return argsort(check_partition("argpartition", a, kth, axis, kind), axis)


def sort_complex(a: TensorLike) -> Tensor:
    """Return `sort(a)` as complex numbers."""
    tensor = as_tensor("sort_complex", a)
    return sort(tensor).astype(_dtypes.promote("sort_complex", [tensor.dtype, complex]), copy=False)
