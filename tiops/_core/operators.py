"""Python's operators on tensors."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from numbers import Number
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from tiops._core import late
from tiops._core.foreign import is_array, is_instance
from tiops._core.placeholder import Placeholder
from tiops._symbols import Symbol, is_asked_by_user

if TYPE_CHECKING:
    from tiops._core.tensor import Tensor, TensorLike


class Operators:
    """The base of Tensor, and of nothing else. Each operator calls the op that it stands for."""

    __slots__ = ()

    if TYPE_CHECKING:  # Tensor has it, and it makes `self` a TensorLike

        def __array__(self) -> NDArray[Any]: ...

    def _update(self, op: Callable[[TensorLike, TensorLike], Tensor], other: TensorLike) -> Tensor:
        # NotImplemented would leave this tensor unchanged, so it takes a wrapper's values, or the tensor inside.
        held = getattr(other, "data", None) if wraps_arrays(other) else None
        other = held if isinstance(held, Operators) else other
        return late.augmented.update(cast("Tensor", self), op, other)

    def __neg__(self) -> Tensor:
        return late.arithmetic.negative(self)

    def __pos__(self) -> Tensor:
        return late.arithmetic.positive(self)

    def __abs__(self) -> Tensor:
        return late.parts.abs(self)

    def __round__(self, ndigits: int | None = None) -> Tensor:
        return late.rounding.round(self, ndigits or 0)

    def __invert__(self) -> Tensor:
        return late.bitwise.bitwise_invert(self)

    def __add__(self, other: TensorLike) -> Tensor:
        return _deferred(self, "add", other) if defers_to(other) else late.arithmetic.add(self, other)

    def __radd__(self, other: TensorLike) -> Tensor:
        return _deferred(self, "radd", other) if defers_to(other) else late.arithmetic.add(other, self)

    def __iadd__(self, other: TensorLike) -> Tensor:
        return self._update(late.arithmetic.add, other)

    def __sub__(self, other: TensorLike) -> Tensor:
        return _deferred(self, "sub", other) if defers_to(other) else late.arithmetic.subtract(self, other)

    def __rsub__(self, other: TensorLike) -> Tensor:
        return _deferred(self, "rsub", other) if defers_to(other) else late.arithmetic.subtract(other, self)

    def __isub__(self, other: TensorLike) -> Tensor:
        return self._update(late.arithmetic.subtract, other)

    def __mul__(self, other: TensorLike) -> Tensor:
        return _deferred(self, "mul", other) if defers_to(other) else late.arithmetic.multiply(self, other)

    def __rmul__(self, other: TensorLike) -> Tensor:
        return _deferred(self, "rmul", other) if defers_to(other) else late.arithmetic.multiply(other, self)

    def __imul__(self, other: TensorLike) -> Tensor:
        return self._update(late.arithmetic.multiply, other)

    def __matmul__(self, other: TensorLike) -> Tensor:
        return _deferred(self, "matmul", other) if defers_to(other) else late.matmul.matmul(self, other)

    def __rmatmul__(self, other: TensorLike) -> Tensor:
        return _deferred(self, "rmatmul", other) if defers_to(other) else late.matmul.matmul(other, self)

    def __imatmul__(self, other: TensorLike) -> Tensor:
        return self._update(late.matmul.matmul, other)

    def dot(self, other: TensorLike) -> Tensor:
        return late.products.dot(self, other)

    def __truediv__(self, other: TensorLike) -> Tensor:
        return _deferred(self, "truediv", other) if defers_to(other) else late.arithmetic.divide(self, other)

    def __rtruediv__(self, other: TensorLike) -> Tensor:
        return _deferred(self, "rtruediv", other) if defers_to(other) else late.arithmetic.divide(other, self)

    def __itruediv__(self, other: TensorLike) -> Tensor:
        return self._update(late.arithmetic.divide, other)

    def __floordiv__(self, other: TensorLike) -> Tensor:
        return _deferred(self, "floordiv", other) if defers_to(other) else late.division.floor_divide(self, other)

    def __rfloordiv__(self, other: TensorLike) -> Tensor:
        return _deferred(self, "rfloordiv", other) if defers_to(other) else late.division.floor_divide(other, self)

    def __ifloordiv__(self, other: TensorLike) -> Tensor:
        return self._update(late.division.floor_divide, other)

    def __mod__(self, other: TensorLike) -> Tensor:
        return _deferred(self, "mod", other) if defers_to(other) else late.division.remainder(self, other)

    def __rmod__(self, other: TensorLike) -> Tensor:
        return _deferred(self, "rmod", other) if defers_to(other) else late.division.remainder(other, self)

    def __imod__(self, other: TensorLike) -> Tensor:
        return self._update(late.division.remainder, other)

    def __divmod__(self, other: TensorLike) -> tuple[Tensor, Tensor]:
        return (
            _deferred(self, "divmod", other)
            if defers_to(other)
            else (late.division.floor_divide(self, other), late.division.remainder(self, other))
        )

    def __rdivmod__(self, other: TensorLike) -> tuple[Tensor, Tensor]:
        return (
            _deferred(self, "rdivmod", other)
            if defers_to(other)
            else (late.division.floor_divide(other, self), late.division.remainder(other, self))
        )

    def __pow__(self, other: TensorLike) -> Tensor:
        return _deferred(self, "pow", other) if defers_to(other) else late.powers.pow(self, other)

    def __rpow__(self, other: TensorLike) -> Tensor:
        return _deferred(self, "rpow", other) if defers_to(other) else late.powers.pow(other, self)

    def __ipow__(self, other: TensorLike) -> Tensor:
        return self._update(late.powers.pow, other)

    def __and__(self, other: TensorLike) -> Tensor:
        return _deferred(self, "and", other) if defers_to(other) else late.bitwise.bitwise_and(self, other)

    def __rand__(self, other: TensorLike) -> Tensor:
        return _deferred(self, "rand", other) if defers_to(other) else late.bitwise.bitwise_and(other, self)

    def __iand__(self, other: TensorLike) -> Tensor:
        return self._update(late.bitwise.bitwise_and, other)

    def __or__(self, other: TensorLike) -> Tensor:
        return _deferred(self, "or", other) if defers_to(other) else late.bitwise.bitwise_or(self, other)

    def __ror__(self, other: TensorLike) -> Tensor:
        return _deferred(self, "ror", other) if defers_to(other) else late.bitwise.bitwise_or(other, self)

    def __ior__(self, other: TensorLike) -> Tensor:
        return self._update(late.bitwise.bitwise_or, other)

    def __xor__(self, other: TensorLike) -> Tensor:
        return _deferred(self, "xor", other) if defers_to(other) else late.bitwise.bitwise_xor(self, other)

    def __rxor__(self, other: TensorLike) -> Tensor:
        return _deferred(self, "rxor", other) if defers_to(other) else late.bitwise.bitwise_xor(other, self)

    def __ixor__(self, other: TensorLike) -> Tensor:
        return self._update(late.bitwise.bitwise_xor, other)

    def __lshift__(self, other: TensorLike) -> Tensor:
        return _deferred(self, "lshift", other) if defers_to(other) else late.bitwise.bitwise_left_shift(self, other)

    def __rlshift__(self, other: TensorLike) -> Tensor:
        return _deferred(self, "rlshift", other) if defers_to(other) else late.bitwise.bitwise_left_shift(other, self)

    def __ilshift__(self, other: TensorLike) -> Tensor:
        return self._update(late.bitwise.bitwise_left_shift, other)

    def __rshift__(self, other: TensorLike) -> Tensor:
        return _deferred(self, "rshift", other) if defers_to(other) else late.bitwise.bitwise_right_shift(self, other)

    def __rrshift__(self, other: TensorLike) -> Tensor:
        return _deferred(self, "rrshift", other) if defers_to(other) else late.bitwise.bitwise_right_shift(other, self)

    def __irshift__(self, other: TensorLike) -> Tensor:
        return self._update(late.bitwise.bitwise_right_shift, other)

    def __lt__(self, other: TensorLike) -> Tensor:
        return _deferred(self, "lt", other) if defers_to(other) else late.comparison.less(self, other)

    def __le__(self, other: TensorLike) -> Tensor:
        return _deferred(self, "le", other) if defers_to(other) else late.comparison.less_equal(self, other)

    def __gt__(self, other: TensorLike) -> Tensor:
        return _deferred(self, "gt", other) if defers_to(other) else late.comparison.greater(self, other)

    def __ge__(self, other: TensorLike) -> Tensor:
        return _deferred(self, "ge", other) if defers_to(other) else late.comparison.greater_equal(self, other)

    def __eq__(self, other: TensorLike) -> Tensor:  # type: ignore[override]
        return _deferred(self, "eq", other) if _is_foreign(other) else late.comparison.equal(self, other)

    def __ne__(self, other: TensorLike) -> Tensor:  # type: ignore[override]
        return _deferred(self, "ne", other) if _is_foreign(other) else late.comparison.not_equal(self, other)

    def __hash__(self) -> int:
        """By identity, as in PyTorch, so that a parameter can key a dict."""
        buffer = self._buffer  # type: ignore[attr-defined]
        if isinstance(buffer, Placeholder) and is_asked_by_user():
            buffer.check_hashable()
        return id(self) >> 4


_OWN = (Operators, float, int, Symbol)
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


def wraps_arrays(other: object) -> bool:
    """Return whether an operand takes over ufuncs, as xarray's and Dask's arrays do, or refuses them."""
    plain = np.ndarray.__array_ufunc__
    return not isinstance(other, _OWN) and getattr(type(other), "__array_ufunc__", plain) is not plain


def _outranks(other: object) -> bool:
    """Return whether an ndarray would defer by priority, as to a sparse or masked array.

    PyTorch's and JAX's arrays have a priority too, but they are dense data that a tensor can take to its device.
    """
    is_data = hasattr(other, "__dlpack__") and not isinstance(other, np.ndarray)
    return bool(getattr(other, "__array_priority__", 0) > 0) and not is_data and not isinstance(other, type)


def defers_to(other: object) -> bool:
    """Return whether an operand has the last word."""
    return not isinstance(other, _OWN) and type(other) is not np.ndarray and (wraps_arrays(other) or _outranks(other))


def _deferred(x: Operators, name: str, other: Any) -> Any:
    """Leave an operator to the other operand. One that knows only NumPy's arrays is handed one."""
    if not is_instance(other, "pandas", "DataFrame"):  # which would read a tensor as a list of rows
        if wraps_arrays(other) or not _outranks(other):
            return NotImplemented
        reflected = getattr(type(other), f"__{_MIRRORED.get(name, 'r' + name)}__", None)
        if reflected and not isinstance(other, np.ndarray) and (result := reflected(other, x)) is not NotImplemented:
            return result
    operands = (np.asarray(x), other)
    if name.startswith("r") and name != "rshift":
        name, operands = name[1:], operands[::-1]
    return getattr(operator, f"__{name}__", divmod)(*operands)


def _is_foreign(other: object) -> bool:
    """Return whether an object is plainly no number or array, so that `tensor == None` is just False."""
    known = isinstance(other, Operators | int | float | np.generic | Number | Sequence)
    return defers_to(other) or isinstance(other, str | bytes) or not (known or is_array(other))
