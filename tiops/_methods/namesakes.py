"""Tensor's methods that call the function of their name. They take NumPy's further arguments too."""

# mypy: disable-error-code="misc, no-any-return"

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from tiops._dtypes import DTypeLike
from tiops._interop import habits
from tiops._interop.numpy.operands import xp
from tiops._methods.borrowed import merged
from tiops._ops.elementwise import clipping, parts, rounding
from tiops._ops.index import subscript
from tiops._ops.reduce import extremes, scans, sums
from tiops._ops.reduce.sums import SUM, reduce_with
from tiops._ops.shape import views
from tiops._ops.sort import argsort, search
from tiops._shapes import AxisLike, ShapeLike
from tiops._tensor.tensor import Tensor, TensorLike

_numpy: Any = np  # its functions hand a tensor back to tiops, with NumPy's meaning


def namesake(name: str, more: dict[str, Any], /, *arguments: Any, **options: Any) -> Tensor:
    """Call tiops's function. With more keywords, such as `out`, call NumPy's, which hands the call back to tiops."""
    if options.get("keepdims") is False:  # it may have come by position
        del options["keepdims"]
    if more and not habits.KEYWORDS.isdisjoint(more):
        return habits.respelled(getattr(xp, name), arguments, options | more)
    return getattr(np, name)(*arguments, **options, **more) if more else getattr(xp, name)(*arguments, **options)


def _extreme(name: str, x: Tensor, at: AxisLike, axis: AxisLike, rest: Any, keepdims: bool, more: Any) -> Tensor:
    """Beside `keepdim`, an axis that is named is Paddle's, and one that is not may be PyTorch's."""
    if axis is None:
        return namesake(name, more, x, at, *rest, keepdims=keepdims)
    if at is not None or rest:
        raise TypeError(f"{name}: got the axis both by position and by name")
    return namesake(name, more, x, axis=axis, keepdims=keepdims)


def _freedom(correction: float | None, ddof: float | None) -> dict[str, float]:
    """Return the one that was given. NumPy, like tiops, refuses both."""
    if ddof is None:
        return {} if correction is None else {"correction": correction}
    return {"ddof": ddof, "correction": correction} if correction else {"ddof": ddof}


def _flattened(x: Tensor, start_dim: Any = 0, end_dim: int = -1, **paddles: int) -> Tensor:
    first, last = paddles.pop("start_axis", start_dim), paddles.pop("stop_axis", end_dim)
    if paddles:
        raise TypeError(f"flatten: takes no {', '.join(paddles)}")
    return merged(x, first, last)


class Namesakes:
    def sum(
        self: Tensor,
        axis: AxisLike = None,
        dtype: DTypeLike | None = None,
        *rest: Any,
        keepdims: bool = False,
        **more: Any,
    ) -> Tensor:
        if rest or more:
            return namesake("sum", more, self, axis, dtype, *rest, keepdims=keepdims)
        return reduce_with(SUM, self, axis, dtype, keepdims)

    def mean(
        self: Tensor,
        axis: AxisLike = None,
        dtype: DTypeLike | None = None,
        *rest: Any,
        keepdims: bool = False,
        **more: Any,
    ) -> Tensor:
        if rest or more:
            return namesake("mean", more, self, axis, dtype, *rest, keepdims=keepdims)
        return sums.mean(self, axis, dtype, keepdims=keepdims)

    def prod(
        self: Tensor,
        axis: AxisLike = None,
        dtype: DTypeLike | None = None,
        *rest: Any,
        keepdims: bool = False,
        **more: Any,
    ) -> Tensor:
        if rest or more:
            return namesake("prod", more, self, axis, dtype, *rest, keepdims=keepdims)
        return scans.prod(self, axis, dtype, keepdims=keepdims)

    def max(
        self: Tensor, at: AxisLike = None, /, *rest: Any, axis: AxisLike = None, keepdims: bool = False, **more: Any
    ) -> Tensor:
        """Return the largest along an axis, given first or by name. With `dim`, return its indices too."""
        if rest or more or (axis is not None and at is not None):
            return _extreme("max", self, at, axis, rest, keepdims, more)
        return extremes.max(self, at if axis is None else axis, keepdims=keepdims)

    def min(
        self: Tensor, at: AxisLike = None, /, *rest: Any, axis: AxisLike = None, keepdims: bool = False, **more: Any
    ) -> Tensor:
        """Return the smallest along an axis, given first or by name. With `dim`, return its indices too."""
        if rest or more or (axis is not None and at is not None):
            return _extreme("min", self, at, axis, rest, keepdims, more)
        return extremes.min(self, at if axis is None else axis, keepdims=keepdims)

    def all(self: Tensor, axis: AxisLike = None, *rest: Any, keepdims: bool = False, **more: Any) -> Tensor:
        if rest or more:
            return namesake("all", more, self, axis, *rest, keepdims=keepdims)
        return extremes.all(self, axis, keepdims=keepdims)

    def any(self: Tensor, axis: AxisLike = None, *rest: Any, keepdims: bool = False, **more: Any) -> Tensor:
        if rest or more:
            return namesake("any", more, self, axis, *rest, keepdims=keepdims)
        return extremes.any(self, axis, keepdims=keepdims)

    def argmax(self: Tensor, axis: int | None = None, *rest: Any, keepdims: bool = False, **more: Any) -> Tensor:
        return namesake("argmax", more, self, axis, *rest, keepdims=keepdims)

    def argmin(self: Tensor, axis: int | None = None, *rest: Any, keepdims: bool = False, **more: Any) -> Tensor:
        return namesake("argmin", more, self, axis, *rest, keepdims=keepdims)

    def var(
        self: Tensor,
        axis: AxisLike = None,
        dtype: DTypeLike | None = None,
        *rest: Any,
        correction: float | None = None,
        ddof: float | None = None,
        keepdims: bool = False,
        **more: Any,
    ) -> Tensor:
        return namesake("var", more, self, axis, dtype, *rest, keepdims=keepdims, **_freedom(correction, ddof))

    def std(
        self: Tensor,
        axis: AxisLike = None,
        dtype: DTypeLike | None = None,
        *rest: Any,
        correction: float | None = None,
        ddof: float | None = None,
        keepdims: bool = False,
        **more: Any,
    ) -> Tensor:
        return namesake("std", more, self, axis, dtype, *rest, keepdims=keepdims, **_freedom(correction, ddof))

    def cumsum(
        self: Tensor, axis: int | None = None, dtype: DTypeLike | None = None, *rest: Any, **more: Any
    ) -> Tensor:
        return namesake("cumsum", more, self, axis, dtype, *rest)

    def cumprod(
        self: Tensor, axis: int | None = None, dtype: DTypeLike | None = None, *rest: Any, **more: Any
    ) -> Tensor:
        return namesake("cumprod", more, self, axis, dtype, *rest)

    def trace(
        self: Tensor,
        offset: int = 0,
        axis1: int = 0,
        axis2: int = 1,
        dtype: DTypeLike | None = None,
        *rest: Any,
        **more: Any,
    ) -> Tensor:
        return namesake("trace", more, self, offset, axis1, axis2, dtype, *rest)

    def clip(
        self: Tensor, min: TensorLike | None = None, max: TensorLike | None = None, *rest: Any, **more: Any
    ) -> Tensor:
        return namesake("clip", more, self, min, max, *rest) if rest or more else clipping.clip(self, min, max)

    def round(self: Tensor, decimals: int = 0, *rest: Any, **more: Any) -> Tensor:
        return namesake("round", more, self, decimals, *rest) if rest or more else rounding.round(self, decimals)

    @property
    def real(self: Tensor) -> Tensor:
        return parts.real(self)

    @real.setter
    def real(self: Tensor, values: TensorLike) -> None:
        subscript.set_part(self, "real", values)

    @property
    def imag(self: Tensor) -> Tensor:
        return parts.imag(self)

    @imag.setter
    def imag(self: Tensor, values: TensorLike) -> None:
        subscript.set_part(self, "imag", values)

    def fill(self: Tensor, value: TensorLike) -> None:
        """Set every element to a value."""
        self[...] = value

    def copy(self: Tensor, order: str = "C") -> Tensor:
        """Return a dense copy, through which gradients flow."""
        return views.copy(self) if order == "C" else _numpy.copy(self, order=order)

    def flatten(self: Tensor, order: str | int = "C", *rest: int, **axes: int) -> Tensor:
        """Return a copy with one axis. Given a first and a last axis, reshape those into one, as PyTorch does."""
        if rest or axes or not (isinstance(order, str) or order is None):
            return _flattened(self, **axes) if order == "C" and not rest else _flattened(self, order, *rest, **axes)
        return xp.reshape(self if order == "C" else self.ravel(order), -1, copy=True)

    def ravel(self: Tensor, order: str = "C") -> Tensor:
        if order == "C":
            return xp.reshape(self, -1)
        return _numpy.ravel(self, order)

    def squeeze(self: Tensor, axis: AxisLike = None, *, dim: AxisLike = None) -> Tensor:
        return xp.squeeze(self, axis) if dim is None else xp.squeeze(self, axis, dim=dim)

    def transpose(self: Tensor, *axes: Any) -> Tensor:
        """Return a view with the axes in this order, as in NumPy. Two of more than two are exchanged."""
        if len(axes) == 2:
            if (rank := len(self._layout[2])) > 2:
                return views.swapaxes(self, *axes)
            if rank == 2 and axes[0] in (0, -2) and axes[1] in (1, -1):
                habits.warn(f"transpose: as in NumPy, the order {axes} leaves a matrix as it is; to exchange, use .mT")
        return views.permute_dims(self, axes[0] if len(axes) == 1 else axes or None)

    def swapaxes(self: Tensor, axis1: int, axis2: int) -> Tensor:
        return views.swapaxes(self, axis1, axis2)

    def take(self: Tensor, indices: TensorLike, axis: int | None = None, *rest: Any, **more: Any) -> Tensor:
        return namesake("take", more, self, indices, axis, *rest)

    def diagonal(self: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
        return xp.diagonal(self, offset, axis1, axis2)

    def repeat(self: Tensor, repeats: TensorLike, axis: int | None = None, *rest: int) -> Tensor:
        """Repeat each element, as in NumPy. PyTorch's method of this name is `tile`."""
        if rest:
            raise TypeError("repeat: takes (repeats, axis), as in NumPy; for PyTorch's repeat, use tile")
        return _numpy.repeat(self, repeats, axis)

    def compress(self: Tensor, condition: TensorLike, axis: int | None = None, *rest: Any, **more: Any) -> Tensor:
        return _numpy.compress(condition, self, axis, *rest, **more)

    def put(self: Tensor, indices: TensorLike, values: TensorLike, mode: str = "raise") -> None:
        _numpy.put(self, indices, values, mode)

    def reshape(self: Tensor, *shape: Any, copy: bool | None = None, **more: Any) -> Tensor:
        return namesake("reshape", more, self, shape[0] if len(shape) == 1 else shape, copy=copy)

    def argsort(self: Tensor, axis: int | None = -1, kind: str | None = None, **options: Any) -> Tensor:
        if "dim" in options:
            return xp.argsort(self, None if axis == -1 else axis, kind, **options)
        return argsort.argsort(self, axis, kind, **options)

    def searchsorted(
        self: Tensor, v: TensorLike, side: Literal["left", "right"] = "left", sorter: Any = None
    ) -> Tensor:
        return search.searchsorted(self, v, side, sorter)

    def nonzero(self: Tensor) -> tuple[Tensor, ...]:
        return xp.nonzero(self)

    @property
    def T(self: Tensor) -> Tensor:
        return views.permute_dims(self)

    @property
    def mT(self: Tensor) -> Tensor:
        return views.matrix_transpose(self)

    def conj(self: Tensor) -> Tensor:
        """Return the complex conjugate. As in NumPy, a real tensor is returned as it is."""
        return parts.conj(self) if self.dtype.kind == "c" else self

    conjugate = conj

    def dot(self: Tensor, other: TensorLike, out: Tensor | None = None) -> Tensor:
        return namesake("dot", {} if out is None else {"out": out}, self, other)

    def argpartition(self: Tensor, kth: ShapeLike, axis: int | None = -1, kind: str = "introselect") -> Tensor:
        return xp.argpartition(self, kth, axis, kind)

    def choose(self: Tensor, choices: Any, *rest: Any, **more: Any) -> Tensor:
        return namesake("choose", more, self, choices, *rest)
