"""Comparisons, and choosing by a condition. They are exact on every device, for NaNs and subnormals too."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tiops import _dtypes
from tiops._core import promotion
from tiops._core.apply import apply
from tiops._core.elementwise import ANY, Elementwise
from tiops._core.tensor import Tensor, TensorLike
from tiops._math.values import select


def _comparison(name: str, compare: Callable[[Any, Any], Any], kinds: str) -> Elementwise:
    return Elementwise(
        name=name,
        inputs=("x", "y"),
        promote=promotion.predicate,
        scalar={"b": lambda x, y: compare(x.to("i32"), y.to("i32")), kinds: compare},
        reference=compare,
    )


EQUAL = _comparison("equal", operator.eq, "iufc")
NOT_EQUAL = _comparison("not_equal", operator.ne, "iufc")
LESS = _comparison("less", operator.lt, "iuf")
LESS_EQUAL = _comparison("less_equal", operator.le, "iuf")
GREATER = _comparison("greater", operator.gt, "iuf")
GREATER_EQUAL = _comparison("greater_equal", operator.ge, "iuf")


def equal(x: TensorLike, y: TensorLike) -> Tensor:
    """Return `x == y`."""
    return apply(EQUAL, x, y)


def not_equal(x: TensorLike, y: TensorLike) -> Tensor:
    """Return `x != y`."""
    return apply(NOT_EQUAL, x, y)


def less(x: TensorLike, y: TensorLike) -> Tensor:
    """Return `x < y`."""
    return apply(LESS, x, y)


def less_equal(x: TensorLike, y: TensorLike) -> Tensor:
    """Return `x <= y`."""
    return apply(LESS_EQUAL, x, y)


def greater(x: TensorLike, y: TensorLike) -> Tensor:
    """Return `x > y`."""
    return apply(GREATER, x, y)


def greater_equal(x: TensorLike, y: TensorLike) -> Tensor:
    """Return `x >= y`."""
    return apply(GREATER_EQUAL, x, y)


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


def where(condition: TensorLike, x: TensorLike, y: TensorLike) -> Tensor:
    """Return `x` where the condition holds, and `y` elsewhere."""
    return apply(WHERE, condition, x, y)
