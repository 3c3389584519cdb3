"""Tensor's reductions, scans and rounding."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from tiops._core import late
from tiops._dtypes import DTypeLike
from tiops._shapes import AxisLike

if TYPE_CHECKING:
    from tiops._core.tensor import Tensor, TensorLike


def namesake(module: Any, name: str, more: dict[str, Any], /, *arguments: Any, **options: Any) -> Tensor:
    """Call a module's function. With more keywords, such as `out`, call NumPy's, which hands the call back to tiops."""
    return cast("Tensor", getattr(np if more else module, name)(*arguments, **options, **more))


def _freedom(correction: float, ddof: float | None) -> dict[str, float]:
    """Return the one that was given. NumPy, like tiops, refuses both."""
    if ddof is None:
        return {"correction": correction}
    return {"ddof": ddof, "correction": correction} if correction else {"ddof": ddof}


class Reducing:
    """A base of Tensor, and of nothing else. Each method calls the function of its name, and takes NumPy's keywords."""

    __slots__ = ()

    if TYPE_CHECKING:  # Tensor has it, and it makes `self` a TensorLike

        def __array__(self) -> NDArray[Any]: ...

    def sum(
        self, axis: AxisLike = None, dtype: DTypeLike | None = None, *, keepdims: bool = False, **more: Any
    ) -> Tensor:
        return namesake(late.reduction, "sum", more, self, axis, dtype, keepdims=keepdims)

    def mean(
        self, axis: AxisLike = None, dtype: DTypeLike | None = None, *, keepdims: bool = False, **more: Any
    ) -> Tensor:
        return namesake(late.reduction, "mean", more, self, axis, dtype, keepdims=keepdims)

    def prod(
        self, axis: AxisLike = None, dtype: DTypeLike | None = None, *, keepdims: bool = False, **more: Any
    ) -> Tensor:
        return namesake(late.scans, "prod", more, self, axis, dtype, keepdims=keepdims)

    def max(self, axis: AxisLike = None, *, keepdims: bool = False, **more: Any) -> Tensor:
        return namesake(late.extremes, "max", more, self, axis, keepdims=keepdims)

    def min(self, axis: AxisLike = None, *, keepdims: bool = False, **more: Any) -> Tensor:
        return namesake(late.extremes, "min", more, self, axis, keepdims=keepdims)

    def all(self, axis: AxisLike = None, *, keepdims: bool = False, **more: Any) -> Tensor:
        return namesake(late.extremes, "all", more, self, axis, keepdims=keepdims)

    def any(self, axis: AxisLike = None, *, keepdims: bool = False, **more: Any) -> Tensor:
        return namesake(late.extremes, "any", more, self, axis, keepdims=keepdims)

    def argmax(self, axis: int | None = None, *, keepdims: bool = False, **more: Any) -> Tensor:
        return namesake(late.extremes, "argmax", more, self, axis, keepdims=keepdims)

    def argmin(self, axis: int | None = None, *, keepdims: bool = False, **more: Any) -> Tensor:
        return namesake(late.extremes, "argmin", more, self, axis, keepdims=keepdims)

    def var(
        self,
        axis: AxisLike = None,
        dtype: DTypeLike | None = None,
        *,
        correction: float = 0.0,
        ddof: float | None = None,
        keepdims: bool = False,
        **more: Any,
    ) -> Tensor:
        return namesake(late.moments, "var", more, self, axis, dtype, keepdims=keepdims, **_freedom(correction, ddof))

    def std(
        self,
        axis: AxisLike = None,
        dtype: DTypeLike | None = None,
        *,
        correction: float = 0.0,
        ddof: float | None = None,
        keepdims: bool = False,
        **more: Any,
    ) -> Tensor:
        return namesake(late.moments, "std", more, self, axis, dtype, keepdims=keepdims, **_freedom(correction, ddof))

    def cumsum(self, axis: int | None = None, dtype: DTypeLike | None = None, **more: Any) -> Tensor:
        return namesake(late.scans, "cumsum", more, self, axis, dtype)

    def cumprod(self, axis: int | None = None, dtype: DTypeLike | None = None, **more: Any) -> Tensor:
        return namesake(late.scans, "cumprod", more, self, axis, dtype)

    def trace(
        self, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None, **more: Any
    ) -> Tensor:
        return namesake(late.products, "trace", more, self, offset, axis1, axis2, dtype)

    def clip(self, min: TensorLike | None = None, max: TensorLike | None = None, **more: Any) -> Tensor:
        return namesake(late.extrema, "clip", more, self, min, max)

    def round(self, decimals: int = 0, **more: Any) -> Tensor:
        return namesake(late.rounding, "round", more, self, decimals)
