"""Tensor's reductions, scans and rounding."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from tiops._core import late
from tiops._dtypes import DTypeLike
from tiops._shapes import AxisLike

if TYPE_CHECKING:
    from tiops._core.tensor import Tensor, TensorLike


class Reducing:
    """A base of Tensor, and of nothing else. Each method calls the function of its name."""

    __slots__ = ()

    if TYPE_CHECKING:  # Tensor has it, and it makes `self` a TensorLike

        def __array__(self) -> NDArray[Any]: ...

    def max(self, axis: AxisLike = None, *, keepdims: bool = False) -> Tensor:
        return late.extremes.max(self, axis, keepdims=keepdims)

    def min(self, axis: AxisLike = None, *, keepdims: bool = False) -> Tensor:
        return late.extremes.min(self, axis, keepdims=keepdims)

    def all(self, axis: AxisLike = None, *, keepdims: bool = False) -> Tensor:
        return late.extremes.all(self, axis, keepdims=keepdims)

    def any(self, axis: AxisLike = None, *, keepdims: bool = False) -> Tensor:
        return late.extremes.any(self, axis, keepdims=keepdims)

    def argmax(self, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
        return late.extremes.argmax(self, axis, keepdims=keepdims)

    def argmin(self, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
        return late.extremes.argmin(self, axis, keepdims=keepdims)

    def prod(self, axis: AxisLike = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> Tensor:
        return late.scans.prod(self, axis, dtype, keepdims=keepdims)

    def var(
        self,
        axis: AxisLike = None,
        dtype: DTypeLike | None = None,
        *,
        correction: float = 0.0,
        ddof: float | None = None,
        keepdims: bool = False,
    ) -> Tensor:
        return late.moments.var(self, axis, dtype, correction=correction, ddof=ddof, keepdims=keepdims)

    def std(
        self,
        axis: AxisLike = None,
        dtype: DTypeLike | None = None,
        *,
        correction: float = 0.0,
        ddof: float | None = None,
        keepdims: bool = False,
    ) -> Tensor:
        return late.moments.std(self, axis, dtype, correction=correction, ddof=ddof, keepdims=keepdims)

    def cumsum(self, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
        return late.scans.cumsum(self, axis, dtype)

    def cumprod(self, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
        return late.scans.cumprod(self, axis, dtype)

    def clip(self, min: TensorLike | None = None, max: TensorLike | None = None) -> Tensor:
        return late.extrema.clip(self, min, max)

    def round(self, decimals: int = 0) -> Tensor:
        return late.rounding.round(self, decimals)
