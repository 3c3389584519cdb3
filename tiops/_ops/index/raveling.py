"""From positions in a flattened array to coordinates, and back."""

import math
from collections.abc import Sequence
from typing import Literal

from tiops import _dtypes, _shapes
from tiops._dispatch.inputs import device_of
from tiops._ops.create.conversion import asarray, astype
from tiops._ops.elementwise.checks import checked
from tiops._ops.elementwise.clipping import clip
from tiops._ops.index.positions import as_indices
from tiops._shapes import Shape, ShapeLike
from tiops._tensor.tensor import Tensor, TensorLike


def _sizes(op: str, shape: ShapeLike, order: str) -> Shape:
    if order not in ("C", "F"):
        raise ValueError(f"{op}: order must be 'C' or 'F', got {order!r}")
    sizes = _shapes.parse_shape(op, shape)
    if _shapes.is_known(sizes) and math.prod(sizes) >= 2**63:
        raise ValueError(f"{op}: shape {sizes} has more elements than int64 can count")
    return sizes


def _integers(op: str, item: TensorLike, device: str) -> Tensor:
    tensor = asarray(item if isinstance(item, Tensor) else as_indices(op, item, device), device=device)
    if tensor.dtype.kind not in "biu":
        raise TypeError(f"{op}: indices must be integers, got {tensor.dtype}")
    return astype(tensor, _dtypes.int64, copy=False)


def _within(op: str, index: Tensor, size: int) -> Tensor:
    return checked(op, "an index is negative, or too large for the shape", (index >= 0) & (index < size), index)


def unravel_index(indices: TensorLike, shape: ShapeLike, order: Literal["C", "F"] = "C") -> tuple[Tensor, ...]:
    """Return the int64 coordinates of positions in a flattened array of some shape: a tensor for each axis.

    A position that is out of range is a ValueError, which on a GPU reading the result raises.
    """
    name = "unravel_index"
    sizes, direction = _sizes(name, shape, order), -1 if order == "C" else 1
    rest, found = _within(name, _integers(name, indices, device_of([indices])), math.prod(sizes)), []
    for size in sizes[::direction][:-1]:
        found.append(rest % size)
        rest = rest // size
    return (*found, rest)[::direction] if sizes else ()


def ravel_multi_index(
    multi_index: Sequence[TensorLike] | Tensor,
    dims: ShapeLike,
    mode: str | Sequence[str] = "raise",
    order: Literal["C", "F"] = "C",
) -> Tensor:
    """Return the int64 positions in a flattened array that coordinates name. There is an array for each axis.

    `mode` says, for all axes or for each, what becomes of one that is out of range: "raise", "wrap" or "clip".
    """
    name = "ravel_multi_index"
    sizes, given = _sizes(name, dims, order), [*multi_index]
    modes, device = [mode] * len(sizes) if isinstance(mode, str) else [*mode], device_of(given)
    if not len(given) == len(modes) == len(sizes):
        raise ValueError(f"{name}: shape {sizes} needs as many arrays and modes, got {len(given)} and {len(modes)}")
    if not {*modes} <= {"raise", "wrap", "clip"}:
        raise ValueError(f"{name}: mode must be 'raise', 'wrap' or 'clip', got {mode!r}")
    position = None
    for item, size, how in [*zip(given, sizes, modes, strict=True)][:: 1 if order == "C" else -1]:
        index = _integers(name, item, device)
        if how == "raise" or size == 0:
            index = _within(name, index, size)
        else:
            index = index % size if how == "wrap" else clip(index, 0, size - 1)
        position = index if position is None else position * size + index
    return asarray(0, device=device) if position is None else position
