"""Comparisons, and choosing by a condition. They are exact on every device, for NaNs and subnormals too."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, overload

import numpy as np

from tiops import _dtypes
from tiops._core import promotion
from tiops._core.apply import apply, as_tensor
from tiops._core.elementwise import ANY, Elementwise
from tiops._core.tensor import Tensor, TensorLike
from tiops._math import integers
from tiops._math.values import select
from tiops._ops.creation import full
from tiops._symbols import Symbol


def _comparison(name: str, compare: Callable[[Any, Any], Any], inexact_kinds: str) -> Elementwise:
    return Elementwise(
        name=name,
        inputs=("x", "y"),
        promote=promotion.comparison,
        scalar={
            "b": lambda x, y: compare(x.to("i32"), y.to("i32")),
            "iu": partial(integers.compare, compare),
            inexact_kinds: compare,
        },
        reference=compare,
    )


EQUAL = _comparison("equal", operator.eq, "fc")
NOT_EQUAL = _comparison("not_equal", operator.ne, "fc")
LESS = _comparison("less", operator.lt, "f")
LESS_EQUAL = _comparison("less_equal", operator.le, "f")
GREATER = _comparison("greater", operator.gt, "f")
GREATER_EQUAL = _comparison("greater_equal", operator.ge, "f")


def _compare(op: Elementwise, x: TensorLike, y: TensorLike) -> Tensor:
    try:
        return apply(op, x, y)
    except OverflowError:
        arrays = [as_tensor(op.name, item) for item in (x, y) if not isinstance(item, int)]
        if any(_dtypes.is_inexact(array.dtype) for array in arrays):
            raise
    # A Python int is outside the other side's dtype, so every element stands to it as 0 does.
    answer = op.reference(*(item if isinstance(item, int) else 0 for item in (x, y)))
    return full(arrays[0].shape, answer, device=arrays[0].device) if arrays else full((), answer)


def equal(x: TensorLike, y: TensorLike) -> Tensor:
    """Return `x == y`."""
    return _compare(EQUAL, x, y)


def not_equal(x: TensorLike, y: TensorLike) -> Tensor:
    """Return `x != y`."""
    return _compare(NOT_EQUAL, x, y)


def less(x: TensorLike, y: TensorLike) -> Tensor:
    """Return `x < y`."""
    return _compare(LESS, x, y)


def less_equal(x: TensorLike, y: TensorLike) -> Tensor:
    """Return `x <= y`."""
    return _compare(LESS_EQUAL, x, y)


def greater(x: TensorLike, y: TensorLike) -> Tensor:
    """Return `x > y`."""
    return _compare(GREATER, x, y)


def greater_equal(x: TensorLike, y: TensorLike) -> Tensor:
    """Return `x >= y`."""
    return _compare(GREATER_EQUAL, x, y)


def _where_dtypes(op: str, given: promotion.Given) -> promotion.Chosen:
    dtypes, dtype = promotion.same(op, given[1:])
    return (_dtypes.bool_, *dtypes), dtype


WHERE = Elementwise(
    name="where",
    inputs=("condition", "x", "y"),
    promote=_where_dtypes,
    scalar={ANY: select},
    reference=np.where,
    gradients={
        "condition": None,
        "x": lambda g, condition: where(condition, g, 0),
        "y": lambda g, condition: where(condition, 0, g),
    },
)


@overload
def where(condition: TensorLike) -> tuple[Tensor, ...]: ...
@overload
def where(condition: TensorLike, x: TensorLike, y: TensorLike) -> Tensor: ...
def where(condition: TensorLike, x: TensorLike | None = None, y: TensorLike | None = None) -> Any:
    """Return `x` where the condition holds, and `y` elsewhere. With the condition alone, return its `nonzero`."""
    if x is None or y is None:
        if x is not y:
            raise TypeError("where: give both x and y, or neither")
        return as_tensor("where", condition).nonzero()
    return apply(WHERE, condition, x, y)


def either(condition: Any, yes: Callable[[], Tensor], no: Callable[[], Tensor]) -> Tensor:
    """Choose a formula by a fact about Python numbers. If they are traced, both are computed, to the same bits."""
    if isinstance(condition, Symbol):
        return where(condition, yes(), no())
    return yes() if condition else no()
