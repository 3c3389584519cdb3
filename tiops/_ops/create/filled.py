"""Tensors of one value."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiops import _dtypes, _shapes
from tiops._dispatch import promotion
from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.elementwise import ANY, FULL, Elementwise, identity
from tiops._dispatch.op import Signature
from tiops._dispatch.symbols import Symbol, compute, example_of
from tiops._dtypes import DType, DTypeLike
from tiops._ops.shape.views import in_order, permute_dims
from tiops._runtime.devices import resolve
from tiops._runtime.places import DeviceLike
from tiops._scalar.formats import format_of
from tiops._scalar.values import Int, Value
from tiops._shapes import ShapeLike
from tiops._tensor import host
from tiops._tensor.tensor import Tensor, TensorLike


@dataclass(frozen=True)
class _Converted:
    op: str
    dtype: DType

    def __call__(self, number: Any) -> Any:
        return host.as_array(self.op, number, self.dtype)[()]


def check_holds(op: str, dtype: DType, values: Any) -> None:
    """Raise if values that are to be stored in a dtype would lose their imaginary part."""
    if type(example := example_of(values)) in (bool, int, float, range) or dtype.kind in "cb":
        return
    if example.dtype.kind == "c" if isinstance(example, np.ndarray | np.generic) else host.is_complex(op, example):
        raise TypeError(f"{op}: a {dtype} tensor cannot hold a complex number; take its .real, or use a complex dtype")


def _fill(
    op: str, shape: ShapeLike, value: Any, dtype: DTypeLike | None, order: str | None, device: DeviceLike | None
) -> Tensor:
    if order not in ("C", "K"):
        if order == "F" and type(value) in _dtypes.WEAKS:
            return permute_dims(_fill(op, _shapes.parse_shape(op, shape)[::-1], value, dtype, "C", device))
        return in_order(op, _fill(op, shape, value, dtype, "C", device), order)
    sizes, chosen = _shapes.parse_shape(op, shape), None if dtype is None else _dtypes.parse(op, dtype)
    if type(value) is float and value in (0.0, 1.0):  # which every dtype holds
        chosen = _dtypes.default if chosen is None else chosen
        return apply(FULL, chosen.type(value), device=resolve(op, device), shape=sizes, dtype=chosen)
    if chosen is not None:
        check_holds(op, chosen, value)
    if isinstance(value, Tensor):
        value = value if device is None else value.to(resolve(op, device))
        return apply(FULL, value, shape=sizes, dtype=value.dtype if chosen is None else chosen)
    array, name = host.as_array(op, example_of(value), chosen), resolve(op, device)
    chosen = _dtypes.CANONICAL[array.dtype]
    if isinstance(value, Symbol):
        return apply(FULL, compute(_Converted(op, chosen), value), device=name, shape=sizes, dtype=chosen)
    return apply(FULL, array if array.ndim else array[()], device=name, shape=sizes, dtype=chosen)


def full(
    shape: ShapeLike,
    fill_value: TensorLike,
    dtype: DTypeLike | None = None,
    order: str | None = "C",
    *,
    device: DeviceLike | None = None,
) -> Tensor:
    """Return a tensor filled with a value. Without a dtype, it has the one that `to_tensor(fill_value)` has."""
    return _fill("full", shape, fill_value, dtype, order, device)


def zeros(
    shape: ShapeLike, dtype: DTypeLike | None = None, order: str | None = "C", *, device: DeviceLike | None = None
) -> Tensor:
    """Return a tensor of zeros, by default of the default float dtype."""
    return _fill("zeros", shape, 0.0, dtype, order, device)


def ones(
    shape: ShapeLike, dtype: DTypeLike | None = None, order: str | None = "C", *, device: DeviceLike | None = None
) -> Tensor:
    """Return a tensor of ones, by default of the default float dtype."""
    return _fill("ones", shape, 1.0, dtype, order, device)


def empty(
    shape: ShapeLike, dtype: DTypeLike | None = None, order: str | None = "C", *, device: DeviceLike | None = None
) -> Tensor:
    """Return a tensor that is meant to be overwritten. It holds zeros, so that no result depends on old memory."""
    return _fill("empty", shape, 0.0, dtype, order, device)


def _fill_like(
    op: str,
    x: TensorLike,
    value: Any,
    dtype: DTypeLike | None,
    order: str | None,
    shape: ShapeLike | None,
    device: DeviceLike | None,
) -> Tensor:
    model: Any = x if isinstance(x, Tensor) else host.as_array(op, example_of(x))
    device = x.device if device is None and isinstance(x, Tensor) else device
    return _fill(
        op, model.shape if shape is None else shape, value, model.dtype if dtype is None else dtype, order, device
    )


def full_like(
    x: TensorLike,
    /,
    fill_value: TensorLike,
    dtype: DTypeLike | None = None,
    order: str | None = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: DeviceLike | None = None,
) -> Tensor:
    """Return a tensor filled with a value, by default with x's shape, dtype and device."""
    return _fill_like("full_like", x, fill_value, dtype, order, shape, device)


def zeros_like(
    x: TensorLike,
    /,
    dtype: DTypeLike | None = None,
    order: str | None = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: DeviceLike | None = None,
) -> Tensor:
    """Return zeros, by default with x's shape, dtype and device."""
    return _fill_like("zeros_like", x, 0.0, dtype, order, shape, device)


def ones_like(
    x: TensorLike,
    /,
    dtype: DTypeLike | None = None,
    order: str | None = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: DeviceLike | None = None,
) -> Tensor:
    """Return ones, by default with x's shape, dtype and device."""
    return _fill_like("ones_like", x, 1.0, dtype, order, shape, device)


def empty_like(
    x: TensorLike,
    /,
    dtype: DTypeLike | None = None,
    order: str | None = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: DeviceLike | None = None,
) -> Tensor:
    """Return what `empty` does, by default with x's shape, dtype and device."""
    return _fill_like("empty_like", x, 0.0, dtype, order, shape, device)


def zero_gradient(g: Tensor) -> Tensor:
    """The rule of a function that is constant wherever it is differentiable."""
    return zeros(g.shape, g.dtype, device=g.device)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Positions(Elementwise):
    indexed = True

    def trace(self, index: Int, values: list[Value], dtypes: Sequence[DType], dtype: DType) -> Value:
        return format_of(dtype).convert(index)

    def evaluate(self, arrays: list[NDArray[Any]], signature: Signature) -> Any:
        return np.arange(math.prod(signature.shape)).reshape(signature.shape)


POSITIONS = _Positions(name="arange", inputs=(), promote=promotion.to_dtype, scalar={ANY: identity})


def positions(shape: ShapeLike, dtype: DType, device: DeviceLike | None) -> Tensor:
    """Return each element's position in C order. Under jit it costs no memory."""
    return apply(POSITIONS, device=resolve("arange", device), shape=_shapes.parse_shape("arange", shape), dtype=dtype)
