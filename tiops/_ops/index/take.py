"""Taking elements by their indices."""

from tiops._dispatch.apply import as_tensor
from tiops._ops.create.conversion import asarray
from tiops._ops.index.gather_scatter import gather, gather_by_index
from tiops._ops.index.positions import as_indices, locate_along
from tiops._ops.shape.views import reshape
from tiops._runtime.places import DeviceLike
from tiops._shapes import parse_axis
from tiops._tensor.tensor import Tensor, TensorLike


def _along(op: str, x: TensorLike, indices: TensorLike, axis: int | None) -> tuple[Tensor, int]:
    """Return x, flattened if the axis is None, and the axis. Data that is no tensor goes where the indices are."""
    follows = isinstance(indices, Tensor) and not isinstance(x, Tensor)
    tensor = asarray(x, device=indices.device) if follows else as_tensor(op, x)  # type: ignore[union-attr]
    return (reshape(tensor, -1), 0) if axis is None else (tensor, parse_axis(op, axis, tensor.ndim))


def bounded(op: str, indices: TensorLike, device: DeviceLike, size: int, mode: str) -> Tensor:
    """Return indices as a tensor, wrapped or clipped to a size if the mode asks for that."""
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"{op}: mode must be 'raise', 'wrap' or 'clip', got {mode!r}")
    at = asarray(indices, device=device)
    if (at.dtype.kind in "biu" and at.dtype != "uint64") or not at.size:
        at = at.astype("int64", copy=False)
    return at if mode == "raise" or not size else at % size if mode == "wrap" else at.clip(0, size - 1)


def take(x: TensorLike, indices: TensorLike, /, axis: int | None = None, *, mode: str = "raise") -> Tensor:
    """Return the elements at some indices along an axis, or of the flattened array if it is None.

    The indices may have any shape, and negative ones count from the end. One that is out of range is an IndexError,
    which reading the result raises if the indices are on a GPU. The modes 'wrap' and 'clip' bring it into range.
    """
    tensor, at = _along("take", x, indices, axis)
    if mode != "raise":
        indices = bounded("take", indices, tensor.device, tensor.shape[at], mode)
    return gather_by_index("take", tensor, at, [as_indices("take", indices, tensor._layout.device)])


def take_along_axis(x: TensorLike, indices: TensorLike, /, axis: int | None = -1) -> Tensor:
    """Return each line along an axis at its own indices, such as those from `argsort`.

    The indices have as many axes as x, and broadcast with it along the others.
    """
    name = "take_along_axis"
    tensor, at = _along(name, x, indices, axis)
    device = tensor._layout.device
    return gather(tensor, locate_along(name, tensor.shape, as_indices(name, indices, device), at, device))
