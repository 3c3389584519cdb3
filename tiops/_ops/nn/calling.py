"""Two ways to call a layer: with its input named `x`, and with `inplace`."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from tiops._ops.index.assignment import assign
from tiops._ops.index.updates import is_taped
from tiops._ops.shape.views import copy
from tiops._tensor.tensor import Tensor, TensorLike

P = ParamSpec("P")
R = TypeVar("R")


def takes_x(function: Callable[P, R]) -> Callable[P, R]:
    """Let a function's first argument also be passed as `x`, which is its name in released programs."""

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> R:
        if "x" in keywords and not arguments:
            arguments = (keywords.pop("x"),)
        return function(*arguments, **keywords)

    return call


def check_updatable(op: str, name: str, item: object) -> None:
    if not isinstance(item, Tensor):
        raise TypeError(f"{op}: {name} is updated in place, so it must be a Tensor, not {type(item).__name__}")


def applied(op: str, inplace: bool, function: Callable[[Any], Tensor], x: TensorLike) -> Tensor:
    """Return `function(x)`, which with `inplace` is stored in x."""
    if not inplace:
        return function(x)
    check_updatable(op, "the input", x)
    assert isinstance(x, Tensor)
    return assign(op, x, function(copy(x) if is_taped(x) else x))  # the tape may need the old values
