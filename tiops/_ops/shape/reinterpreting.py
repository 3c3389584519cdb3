"""The same memory as another dtype, and the same tensor as another view."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from weakref import ref

from tiops import _dtypes
from tiops._dispatch.apply import apply
from tiops._dispatch.interpreters import is_recording, is_tracing, overridable
from tiops._dispatch.kinds.view import ALIAS, View
from tiops._dtypes import DType
from tiops._errors import GradientError, TraceError
from tiops._ops.shape.views import copy, reshape
from tiops._shapes import Shape, ShapeLike, Strides, repeats
from tiops._tensor.placeholder import Placeholder
from tiops._tensor.tensor import Tensor, view
from tiops._tensor.views import is_read_only, root_of, views_of

_SAME = replace(ALIAS, name="view", apart=False)
_READ_ONLY = replace(_SAME, name="setflags", read_only=True)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Bitcast(View):
    dtype: DType

    def dtype_for(self, dtype: DType) -> DType:
        return self.dtype


def _regrouped(old: int, new: int, shape: Shape, strides: Strides) -> tuple[Shape, Strides]:
    """Return the layout of elements of `new` bytes, in place of those of `old`."""
    if old == new:
        return shape, strides
    steps = [0 if size == 1 else step * old for size, step in zip(shape[:-1], strides, strict=False)]
    if not shape or (shape[-1] > 1 and strides[-1] != 1) or any(span % new for span in (shape[-1] * old, *steps)):
        raise ValueError(
            f"view: elements of {new} bytes need a dense last axis, and rows of whole elements; got shape {shape} and "
            f"strides {strides} in elements of {old}"
        )
    return (*shape[:-1], shape[-1] * old // new), (*(step // new for step in steps), 1)


@cache
def _bitcast(source: DType, target: DType) -> View:
    """Only between complex numbers and their parts is it linear. Any other is a new start on the tape."""
    is_linear = _dtypes.real_of(source) is _dtypes.real_of(target)
    return _Bitcast(
        name="view",
        dtype=target,
        restride=partial(_regrouped, source.itemsize, target.itemsize),
        apart=not is_linear,
        gradients={"x": lambda g: viewed_as(copy(g), source)} if is_linear else {},
    )


@overridable
def viewed_as(x: Tensor, dtype: DType) -> Tensor:
    """Return a view of a tensor's bytes as a dtype. If the sizes differ, so does the last axis."""
    if dtype is x.dtype:
        return apply(_SAME, x)
    if dtype.itemsize > x.itemsize:  # a GPU loads an element only at a multiple of its size
        buffer = x._buffer
        if is_tracing() and not (isinstance(buffer, Placeholder) and buffer._link is None and not buffer.is_input):
            raise TraceError(f"view: a graph cannot tell if {dtype} would be aligned here; view a .copy() instead")
        if x._layout.device != "cpu" and x._offset % dtype.itemsize:
            raise ValueError(f"view: on a GPU, {dtype} must start at a multiple of its size; view a .copy() instead")
    return apply(_bitcast(x.dtype, dtype), x)


def _become(op: str, x: Tensor, make: Callable[[Tensor], Tensor], instead: str) -> None:
    """Turn a tensor into a view of what it was. A twin takes its place as the root of its other views."""
    if is_tracing() or isinstance(x._buffer, Placeholder):
        raise TraceError(f"{op}: a graph cannot change this of a tensor; {instead}")
    if x._grad is not None or (x._tracked and (x._node is None or not is_recording())):
        raise GradientError(f"{op}: cannot change this of a leaf that has a gradient, or off the tape; {instead}")
    twin = view(x._buffer, x._layout, x._offset)
    twin._tracked, twin._node, twin._link = x._tracked, x._node, x._link
    made, others = make(twin), views_of(x)
    root = root_of(made)
    assert root._views is not None
    for other in others:
        other._link = root, *other._link[1:]  # type: ignore[assignment, index]
    root._views += map(ref, [*others, x] if x._link is None else [])
    is_alone = x._link is None and not others and not x._tracked and not is_read_only(made)
    x._layout, x._node, x._link, x._views = made._layout, made._node, None if is_alone else made._link, None


def set_shape(x: Tensor, shape: ShapeLike) -> None:
    """Reshape a tensor in place, where that needs no copy."""

    def reshaped(twin: Tensor) -> Tensor:
        if (made := reshape(twin, shape))._buffer is not twin._buffer:
            raise AttributeError(f"shape: these strides cannot have that shape without a copy; {instead}")
        return made

    _become("shape", x, reshaped, instead := f"write x = x.reshape({shape})")


def set_writable(x: Tensor, writable: bool) -> None:
    """Lock a tensor, and the views that are made of it from now on; or undo that."""
    link = x._link
    if writable == is_writable(x):
        return
    if not writable:
        return _become("setflags", x, partial(apply, _READ_ONLY), "lock it where it is made")
    if link is None or link[2] is not _READ_ONLY:
        raise ValueError("setflags: only a tensor that setflags locked can be unlocked; change a .copy() instead")
    x._link = link[0], False, _SAME, *link[3:]


def is_writable(x: Tensor) -> bool:
    return x._buffer.writable and not repeats(*x._layout[2:]) and not is_read_only(x)
