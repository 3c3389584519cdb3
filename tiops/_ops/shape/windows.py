"""Windows that slide along an axis."""

from tiops import _shapes
from tiops._dispatch.apply import apply, as_tensor
from tiops._dispatch.kinds.view import View
from tiops._ops.shape.repeating import pad
from tiops._ops.shape.views import moveaxis, sliced
from tiops._shapes import AxisLike, Shape, ShapeLike, Strides, resized
from tiops._tensor.tensor import Tensor, TensorLike


def _windowed(shape: Shape, strides: Strides, *, axis: int, width: int) -> tuple[Shape, Strides]:
    return (*resized(shape, axis, shape[axis] - width + 1), width), (*strides, strides[axis])


def _overlapped(g: Tensor, shape: Shape, axis: int, width: int) -> Tensor:
    """Add up the antidiagonals. Padded rows, read again with one element fewer, each move one place further right."""
    g = moveaxis(g, axis, -2)
    g = g.mT if g.shape[-2] > width else g  # the fewer rows, the less padding
    *rest, rows, columns = g.shape
    flat = pad(g, [*[(0, 0)] * (g.ndim - 1), (0, rows)]).reshape(*rest, rows * (rows + columns))
    skewed = sliced(flat, {-1: slice(rows * shape[axis])}).reshape(*rest, rows, shape[axis])
    return moveaxis(skewed.sum(-2), -1, axis)


WINDOWS = View(name="sliding_window_view", restride=_windowed, read_only=True, gradients={"x": _overlapped})


def sliding_window_view(x: TensorLike, window_shape: ShapeLike, axis: AxisLike = None) -> Tensor:
    """Return a read-only view of every window of a shape along some axes, or all. The window's axes come last."""
    name = WINDOWS.name
    tensor, widths = as_tensor(name, x), _shapes.integers(name, "window_shape", window_shape)
    given = range(tensor.ndim) if axis is None else _shapes.integers(name, "axis", axis)
    axes = [_shapes.parse_axis(name, one, tensor.ndim) for one in given]
    if len(widths) != len(axes):
        raise ValueError(f"{name}: window_shape {widths} needs one size for each of the axes {axes}")
    for at, width in zip(axes, widths, strict=True):
        if not 0 <= width <= tensor.shape[at]:
            raise ValueError(f"{name}: a window of {width} does not fit axis {at}, of size {tensor.shape[at]}")
        tensor = apply(WINDOWS, tensor, axis=at, width=width)
    return tensor
