"""NumPy's further views that flip and turn."""

from tiops import _shapes
from tiops._dispatch.apply import as_tensor
from tiops._ops.shape.views import flip, moveaxis, swapaxes
from tiops._shapes import ShapeLike, parse_axis
from tiops._tensor.tensor import Tensor, TensorLike


def _flipped(op: str, m: TensorLike, axis: int) -> Tensor:
    tensor = as_tensor(op, m)
    return flip(tensor, parse_axis(op, axis, tensor.ndim))


def fliplr(m: TensorLike) -> Tensor:
    """Return a view with the second axis reversed."""
    return _flipped("fliplr", m, 1)


def flipud(m: TensorLike) -> Tensor:
    """Return a view with the first axis reversed."""
    return _flipped("flipud", m, 0)


def rot90(m: TensorLike, k: int = 1, axes: ShapeLike = (0, 1)) -> Tensor:
    """Return a view that is turned k quarters, from the first of two axes toward the second."""
    tensor, (turns,) = as_tensor("rot90", m), _shapes.integers("rot90", "k", [k])
    if len(plane := _shapes.ordered_axes("rot90", axes, tensor.ndim)) != 2:
        raise ValueError(f"rot90: needs two axes, got {axes}")
    flipped = flip(tensor, [(), plane[1:], plane, plane[:1]][turns % 4])
    return swapaxes(flipped, *plane) if turns % 2 else flipped


def rollaxis(a: TensorLike, axis: int, start: int = 0) -> Tensor:
    """Return a view with an axis moved to just before the axis `start`. `moveaxis` is simpler."""
    tensor = as_tensor("rollaxis", a)
    axis = parse_axis("rollaxis", axis, tensor.ndim)
    start = start if start == tensor.ndim else parse_axis("rollaxis", start, tensor.ndim)
    return moveaxis(tensor, axis, start - (axis < start))
