"""Reads the arguments that many layers and losses share."""

import math
from collections.abc import Callable
from functools import wraps
from numbers import Real
from typing import Any, ParamSpec, TypeVar

from tiops import _shapes
from tiops._composite.parts import beside
from tiops._dispatch.symbols import Symbol, compute, example_of
from tiops._errors import TraceError
from tiops._ops.index.assignment import assign
from tiops._ops.index.updates import is_taped
from tiops._ops.shape.views import copy
from tiops._shapes import Shape
from tiops._tensor.tensor import Tensor, TensorLike
from tiops._transforms.autograd import escapes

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


def number(op: str, name: str, value: Any, least: float = -math.inf, *, strictly: bool = False) -> Any:
    """Return a real number as a float. If it is traced, each run checks it."""

    def checked(value: float) -> float:
        if not (value > least if strictly else value >= least):
            wanted = "a number" if least == -math.inf else f"{'over' if strictly else 'at least'} {least:g}"
            raise ValueError(f"{op}: {name} must be {wanted}, got {value}")
        return float(value)

    escapes.check(f"{op}: {name}", value, "pass a number", on_tape=True)
    if not isinstance(example_of(value), Real) and getattr(value, "shape", None) != ():
        raise TypeError(f"{op}: {name} must be a real number, not {type(value).__name__}")
    return compute(checked, value)


def norm_order(op: str, name: str, value: float) -> str:
    """Return a norm's order as text. It chooses a formula, and `jit` would make a float a run-time argument."""
    if isinstance(order := number(op, name, value), Symbol):
        raise TraceError(f"{op}: {name} cannot be a traced float; pass an int, or close over it")
    return repr(order)


def one_axis(op: str, dim: int, ndim: int) -> tuple[int, ...]:
    """As in PyTorch, a 0-d tensor takes 0 and -1, which name no axis."""
    return (_shapes.parse_axis(op, dim, max(ndim, 1)),)[:ndim]


def real_beside(op: str, name: str, item: TensorLike, model: Tensor) -> Tensor:
    tensor = beside(op, item, model)
    if tensor.dtype.kind == "c":
        raise TypeError(f"{op}: {name} must be real, got {tensor.dtype}")
    return tensor


def of_shape(op: str, name: str, item: TensorLike | None, shape: Shape, model: Tensor) -> Any:
    """Return an optional argument as a tensor."""
    tensor = None if item is None else real_beside(op, name, item, model)
    if tensor is not None and tensor.shape != shape:
        raise ValueError(f"{op}: {name} must have shape {shape}, got {tensor.shape}")
    return tensor


def check_updatable(op: str, name: str, item: object) -> None:
    if not isinstance(item, Tensor):
        raise TypeError(f"{op}: {name} is updated in place, so it must be a Tensor, not {type(item).__name__}")


def applied(op: str, inplace: bool, function: Callable[..., Tensor], x: TensorLike, *more: Any) -> Tensor:
    """Return `function(x, *more)`, which with `inplace` is stored in x."""
    if not inplace:
        return function(x, *more)
    check_updatable(op, "the input", x)
    assert isinstance(x, Tensor)
    return assign(op, x, function(copy(x) if is_taped(x) else x, *more))  # the tape may need the old values
