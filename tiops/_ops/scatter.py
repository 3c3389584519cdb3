"""Putting and adding elements at their indices."""

from tiops._core.tensor import Tensor, TensorLike
from tiops._core.tracing import sized
from tiops._ops.moving import scatter_add
from tiops._ops.places import as_indices, locate_along
from tiops._ops.shaping import broadcast_to
from tiops._shapes import Shape, parse_axis


@sized
def scatter_add_along_axis(shape: Shape, indices: TensorLike, values: Tensor, axis: int) -> Tensor:
    """Return zeros of a shape, with each value added at its index along an axis: the adjoint of `take_along_axis`."""
    name, device = "scatter_add", values._layout.device
    places = locate_along(name, shape, as_indices(name, indices, device), parse_axis(name, axis, len(shape)), device)
    return scatter_add(shape, places, broadcast_to(values, places.at.shape))
