"""Views: the same memory in another shape. They launch nothing, and a write through one changes its base."""

import math
import operator
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeAlias

from tiops import _shapes
from tiops._dispatch.apply import apply, as_tensor
from tiops._dispatch.interpreters import overridable
from tiops._dispatch.kinds.elementwise import COPY
from tiops._dispatch.kinds.view import Embed, View
from tiops._shapes import AxisLike, Shape, ShapeLike, Strides, parse_axis
from tiops._tensor.tensor import Tensor, TensorLike

Span: TypeAlias = tuple[int, int, int]  # along one axis: the first index, the step and the count
Part: TypeAlias = Span | int | None  # an index drops its axis, and None adds one


def _reshaped(old: Shape, strides: Strides, *, to: Shape) -> tuple[Shape, Strides]:
    found = _shapes.reshaped_strides(old, strides, to)
    if found is None:
        raise ValueError(f"reshape: a view of shape {old} with strides {strides} cannot have shape {to} without a copy")
    return to, found


def _reshape_gradient(g: Tensor, shape: Shape) -> Tensor:
    return reshape(g, shape)


RESHAPE: View = View(name="reshape", restride=_reshaped, gradients={"x": _reshape_gradient})


def _resolved(shape: Shape, strides: Strides, sizes: Shape) -> tuple[Shape, bool]:
    """Return the sizes with no -1, and whether a view can have them."""
    known, count = math.prod(size for size in sizes if size != -1), math.prod(shape)
    if sizes.count(-1) == 1 and known > 0 and count % known == 0:
        sizes = tuple(count // known if size == -1 else size for size in sizes)
    if min(sizes, default=0) < 0 or math.prod(sizes) != count:
        raise ValueError(f"reshape: a tensor of shape {shape} cannot have shape {sizes}")
    return _shapes.parse_shape("reshape", sizes), _shapes.reshaped_strides(shape, strides, sizes) is not None


_resolved_once = lru_cache(maxsize=4096)(_resolved)


def is_dense(x: Tensor, order: str = "C") -> bool:
    """Return whether the elements lie side by side, in C or Fortran order."""
    shape, strides = (part[:: -1 if order == "F" else 1] for part in x._layout[2:])
    steps = zip(shape, strides, _shapes.contiguous_strides(shape), strict=True)
    return all(step == dense or size == 1 for size, step, dense in steps) or 0 in shape


@overridable
def in_order(op: str, x: Tensor, order: str | None) -> Tensor:
    """Return a tensor in C or Fortran order, or as it is for the orders that leave the choice open."""
    if order not in (None, "K", "A", "C", "F"):
        raise ValueError(f"{op}: order must be 'C', 'F', 'A' or 'K', got {order!r}")
    if order not in ("C", "F") or is_dense(x, order):
        return x
    return apply(COPY, x) if order == "C" else permute_dims(apply(COPY, permute_dims(x)))


def reads_as_fortran(op: str, x: Tensor, order: str | None) -> bool:
    """Return whether an order goes through a tensor's elements with the first index changing fastest."""
    if order not in (None, "C", "F", "A", "K") or (order, op) == ("K", "reshape"):
        raise ValueError(f"{op}: order must be 'C', 'F' or 'A', got {order!r}")
    if order in (None, "C", "F") or is_dense(x):
        return order == "F"
    strides = list(x._layout.strides)
    if order == "K" and not is_dense(x, "F") and strides != sorted(strides, key=abs, reverse=True):
        raise ValueError(f"{op}: order='K' needs a tensor whose axes are in C or Fortran order; use 'C' or 'F'")
    return is_dense(x, "F")


def reshape(x: TensorLike, /, shape: ShapeLike, order: str | None = "C", *, copy: bool | None = None) -> Tensor:
    """Return the elements in another shape, in which one size may be -1. It is a view if the strides allow one."""
    tensor, sizes = as_tensor("reshape", x), _shapes.integers("reshape", "shape", shape)
    if order != "C" and reads_as_fortran("reshape", tensor, order):
        return permute_dims(reshape(permute_dims(tensor), sizes[::-1], copy=copy))
    _, _, old, strides = tensor._layout
    sizes, is_view = (_resolved_once if _shapes.is_known(old + strides + sizes) else _resolved)(old, strides, sizes)
    if copy or (copy is None and not is_view):
        tensor = apply(COPY, tensor)
    return apply(RESHAPE, tensor, to=sizes)


def copy(x: TensorLike, /, order: str | None = "K", subok: bool = False) -> Tensor:
    """Return a dense, writable copy, through which gradients flow. It is in C order, unless `order` is 'F'."""
    if order == "F":
        return permute_dims(apply(COPY, permute_dims(as_tensor("copy", x))))
    result = apply(COPY, as_tensor("copy", x))
    return result if order == "K" else in_order("copy", result, order)


PERMUTE: View = View(
    name="permute_dims",
    restride=lambda shape, strides, axes: (tuple(shape[a] for a in axes), tuple(strides[a] for a in axes)),
    gradients={"x": lambda g, axes: apply(PERMUTE, g, axes=tuple(map(axes.index, range(len(axes)))))},
)


def permute_dims(x: TensorLike, /, axes: AxisLike = None) -> Tensor:
    """Return a view whose axis i is x's `axes[i]`. By default the axes are reversed."""
    tensor = as_tensor("permute_dims", x)
    rank = len(tensor._layout[2])
    order = range(rank - 1, -1, -1) if axes is None else _shapes.ordered_axes("permute_dims", axes, rank)
    if len(order) != rank:
        raise ValueError(f"permute_dims: axes {axes} do not name each of {rank} axes")
    return apply(PERMUTE, tensor, axes=tuple(order))


def moveaxis(x: TensorLike, source: ShapeLike, destination: ShapeLike, /) -> Tensor:
    """Return a view with some axes moved to new positions, and the others in their order."""
    tensor = as_tensor("moveaxis", x)
    sources, places = (_shapes.ordered_axes("moveaxis", axes, tensor.ndim) for axes in (source, destination))
    if len(sources) != len(places):
        raise ValueError(f"moveaxis: {len(sources)} axes cannot move to {len(places)} positions")
    moved, others = dict(zip(places, sources, strict=True)), (a for a in range(tensor.ndim) if a not in sources)
    return permute_dims(tensor, [moved[at] if at in moved else next(others) for at in range(tensor.ndim)])


def swapaxes(x: TensorLike, axis1: int, axis2: int) -> Tensor:
    """Return a view with two axes exchanged."""
    tensor = as_tensor("swapaxes", x)
    one, other = (parse_axis("swapaxes", axis, tensor.ndim) for axis in (axis1, axis2))
    return permute_dims(tensor, [{one: other, other: one}.get(axis, axis) for axis in range(tensor.ndim)])


def matrix_transpose(x: TensorLike, /) -> Tensor:
    """Return a view with the last two axes exchanged."""
    tensor = as_tensor("matrix_transpose", x)
    if tensor.ndim < 2:
        raise ValueError(f"matrix_transpose: needs at least two axes, got shape {tensor.shape}")
    return swapaxes(tensor, -1, -2)


def _broadcast(shape: Shape, strides: Strides, *, to: Shape) -> tuple[Shape, Strides]:
    if not _shapes.broadcasts_to(shape, to):
        raise ValueError(f"broadcast_to: shape {shape} does not broadcast to {to}")
    return to, _shapes.broadcast_strides(shape, strides, to)


BROADCAST = View(name="broadcast_to", restride=_broadcast, read_only=True, gradients={"x": lambda g: g})


def broadcast_to(x: TensorLike, /, shape: ShapeLike) -> Tensor:
    """Return a read-only view that repeats x to fill a shape."""
    return apply(BROADCAST, as_tensor("broadcast_to", x), to=_shapes.parse_shape("broadcast_to", shape))


def expand_dims(x: TensorLike, /, axis: ShapeLike = 0) -> Tensor:
    """Return a view with new axes of size 1, at these positions of the result."""
    tensor, count = as_tensor("expand_dims", x), len(_shapes.integers("expand_dims", "axis", axis))
    added, sizes = _shapes.parse_axes("expand_dims", axis, tensor.ndim + count), iter(tensor.shape)
    return reshape(tensor, [1 if at in added else next(sizes) for at in range(tensor.ndim + count)])


def squeeze(x: TensorLike, /, axis: AxisLike = None) -> Tensor:
    """Return a view without some axes of size 1, or without all of them."""
    tensor = as_tensor("squeeze", x)
    axes = _shapes.parse_axes("squeeze", axis, tensor.ndim)
    if axis is not None and any(tensor.shape[at] != 1 for at in axes):
        raise ValueError(f"squeeze: axis {axis} of shape {tensor.shape} does not have size 1")
    return reshape(tensor, [size for at, size in enumerate(tensor.shape) if at not in axes or size != 1])


def _sliced(shape: Shape, strides: Strides, *, spans: Sequence[Part]) -> tuple[Shape, Strides]:
    """The axes after the last of the spans stay whole."""
    old, axes = iter(strides), []
    for part in spans:
        stride = 0 if part is None else next(old)
        if not isinstance(part, int):
            _, step, count = part or (0, 1, 1)
            axes.append((count, stride * step if count > 1 else stride))
    rest = tuple(old)
    return (*(count for count, _ in axes), *shape[len(shape) - len(rest) :]), (*(stride for _, stride in axes), *rest)


def _slice_start(shape: Shape, strides: Strides, *, spans: Sequence[Part]) -> int:
    firsts = (part if isinstance(part, int) else part[0] for part in spans if part is not None)
    return 0 if 0 in _sliced(shape, strides, spans=spans)[0] else sum(map(operator.mul, strides, firsts))


SLICE = View(name="slice", restride=_sliced, start=_slice_start, slices=True)
EMBED = Embed(name="embed", gradients={"x": lambda g, view, arguments: apply(view, g, **dict(arguments))})


def embed(x: Tensor, shape: Shape, view: View, **params: Any) -> Tensor:
    """Return zeros of a shape, with x in the place of a view of them: the gradient of a view that leaves some out."""
    return apply(EMBED, x, to=shape, view=view, arguments=tuple(params.items()))


def sliced(x: Tensor, slices: dict[int, slice]) -> Tensor:
    """Return a view with some axes, which may be counted from the end, sliced as in Python."""
    chosen = {axis % x.ndim: part for axis, part in slices.items()}
    spans = (_shapes.span("slice", chosen.get(axis, slice(None)), size) for axis, size in enumerate(x.shape))
    return apply(SLICE, x, spans=tuple(spans))


def flip(x: TensorLike, /, axis: AxisLike = None) -> Tensor:
    """Return a view with some axes, or all of them, reversed."""
    tensor = as_tensor("flip", x)
    axes = _shapes.parse_axes("flip", axis, len(shape := tensor.shape))
    spans = [(size - 1, -1, size) if at in axes else (0, 1, size) for at, size in enumerate(shape)]
    return apply(SLICE, tensor, spans=tuple(spans))


def _diagonal(shape: Shape, strides: Strides, *, offset: int) -> tuple[Shape, Strides]:
    length = max(min(shape[-2] + min(offset, 0), shape[-1] - max(offset, 0)), 0)
    return (*shape[:-2], length), (*strides[:-2], strides[-2] + strides[-1])


def _diagonal_start(shape: Shape, strides: Strides, *, offset: int) -> int:
    return 0 if 0 in _diagonal(shape, strides, offset=offset)[0] else abs(offset) * strides[-1 if offset > 0 else -2]


DIAGONAL: View = View(
    name="diagonal",
    restride=_diagonal,
    start=_diagonal_start,
    slices=True,
)


def diagonal(x: TensorLike, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """Return a view of the diagonal of two axes, as the last axis. A positive offset is above the main diagonal."""
    tensor, (shift,) = as_tensor("diagonal", x), _shapes.integers("diagonal", "offset", offset)
    axes = _shapes.ordered_axes("diagonal", (axis1, axis2), tensor.ndim)
    return apply(DIAGONAL, moveaxis(tensor, axes, (-2, -1)), offset=shift)
