"""Checks of values that may live on a GPU, or be known only when a graph runs."""

from functools import cache
from typing import Any

from tiops import _dtypes
from tiops._dispatch import promotion
from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.elementwise import ANY, Elementwise
from tiops._scalar.control import require
from tiops._scalar.values import Bool, Value
from tiops._tensor.tensor import Tensor


@cache
def _check(op: str, message: str, error: type[Exception]) -> Elementwise:
    def scalar(holds: Bool, x: Value) -> Value:
        require(holds, message, error)
        return x

    def promote(op: str, given: promotion.Given) -> promotion.Chosen:
        dtype = _dtypes.promote(op, given[1:])
        return (_dtypes.bool_, dtype), dtype

    gradients = {"holds": None, "x": lambda g: g}
    return Elementwise(
        name=op,
        inputs=("holds", "x"),
        promote=promote,
        scalar={ANY: scalar},
        may_fault=ANY,
        gradients=gradients,
    )


def checked(op: str, message: str, holds: Any, x: Tensor, error: type[Exception] = ValueError) -> Tensor:
    """Return x, but raise an error unless a condition holds everywhere: on a GPU, when it is read."""
    return apply(_check(op, message, error), holds, x)  # type: ignore[arg-type]
