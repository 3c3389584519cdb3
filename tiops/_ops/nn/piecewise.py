"""Activation functions that are made of straight pieces, and `hardswish`. A NaN stays one."""

from dataclasses import replace
from typing import Any

from tiops._dispatch import promotion
from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.elementwise import Elementwise
from tiops._dispatch.symbols import compute
from tiops._ops.create.conversion import single_at_least
from tiops._ops.elementwise.comparison import where
from tiops._ops.nn.activation import LEAKY_RELU, activated, real_number, with_parameters
from tiops._scalar.floats import Float
from tiops._scalar.values import select
from tiops._tensor.tensor import Tensor, TensorLike


def _between(x: Float, low: Any, high: Any) -> Float:
    return select(x < low, low, select(x > high, high, x))


def _outside(x: Tensor, low: float, high: float) -> Tensor:
    x = single_at_least(x)  # as the op compares it
    return (x <= low) | (x >= high)


HARDTANH = Elementwise(
    name="hardtanh",
    inputs=("x", "low", "high"),
    promote=with_parameters,
    scalar={"f": _between},
    gradients={"x": lambda g, x, low, high: where(_outside(x, low, high), 0, g)},
)
RELU6 = replace(HARDTANH, name="relu6")


def _lower_bound(low: float, high: float) -> float:
    if not low <= high:
        raise ValueError(f"hardtanh: min_val must be at most max_val, got {low} and {high}")
    return low


def hardtanh(input: TensorLike, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Tensor:
    """Limit x to `[min_val, max_val]`. Its gradient at a bound is 0."""
    low, high = real_number("hardtanh", "min_val", min_val), real_number("hardtanh", "max_val", max_val)
    return activated(HARDTANH, inplace, input, compute(_lower_bound, low, high), high)


def relu6(input: TensorLike, inplace: bool = False) -> Tensor:
    """Limit x to `[0, 6]`. Its gradient at a bound is 0."""
    return activated(RELU6, inplace, input, 0.0, 6.0)


def _gate(x: Float) -> Float:
    return select(x >= 3.0, 1.0, select(x <= -3.0, 0.0, (x + 3.0) * (1 / 6)))


HARDSIGMOID = Elementwise(
    name="hardsigmoid",
    promote=promotion.inexact,
    scalar={"f": _gate},
    gradients={"x": lambda g, x: where(_outside(x, -3, 3), 0, g / 6)},
)


def hardsigmoid(input: TensorLike, inplace: bool = False) -> Tensor:
    """Return `relu6(x + 3) / 6`, within 2 ULP."""
    return activated(HARDSIGMOID, inplace, input)


def _hardswish_gradient(g: Tensor, x: Tensor) -> Tensor:
    return where(x <= -3, 0, g * where(x >= 3, 1, (where(x <= -3, 0, single_at_least(x)) + 1.5) * (1 / 3)))


HARDSWISH = Elementwise(
    name="hardswish",
    promote=promotion.inexact,
    scalar={"f": lambda x: select(x <= -3.0, x.constant(0.0).with_sign_of(x), x * _gate(x))},
    gradients={"x": _hardswish_gradient},
)


def hardswish(input: TensorLike, inplace: bool = False) -> Tensor:
    """Return `x * hardsigmoid(x)`, within 3 ULP, and -0 at -inf."""
    return activated(HARDSWISH, inplace, input)


HARDSHRINK = Elementwise(
    name="hardshrink",
    inputs=("x", "lambd"),
    promote=with_parameters,
    scalar={"f": lambda x, lambd: select(abs(x) <= lambd, 0.0, x)},
    gradients={"x": lambda g, x, lambd: where(abs(single_at_least(x)) <= lambd, 0, g)},
)
SOFTSHRINK = replace(
    HARDSHRINK,
    name="softshrink",
    scalar={"f": lambda x, lambd: select(abs(x) <= lambd, 0.0, x - lambd.with_sign_of(x))},
)


def hardshrink(input: TensorLike, lambd: float = 0.5) -> Tensor:
    """Return 0 where `|x| <= lambd`, and x elsewhere."""
    return apply(HARDSHRINK, input, real_number("hardshrink", "lambd", lambd))


def _shrinkage(lambd: float) -> float:
    if not lambd >= 0:
        raise ValueError(f"softshrink: lambd must be at least 0, got {lambd}")
    return lambd


def softshrink(input: TensorLike, lambd: float = 0.5) -> Tensor:
    """Move x toward 0 by `lambd`, but not past it."""
    return apply(SOFTSHRINK, input, compute(_shrinkage, real_number("softshrink", "lambd", lambd)))


THRESHOLD = Elementwise(
    name="threshold",
    inputs=("x", "limit", "value"),
    promote=with_parameters,
    scalar={"f": lambda x, limit, value: select(x <= limit, value, x)},
    gradients={"x": lambda g, x, limit: where(single_at_least(x) <= limit, 0, g)},
)


def threshold(input: TensorLike, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """Return `value` where `x <= threshold`, and x elsewhere."""
    limit = real_number("threshold", "threshold", threshold)
    return activated(THRESHOLD, inplace, input, limit, real_number("threshold", "value", value))


# Its slopes are a tensor.
PRELU = replace(
    LEAKY_RELU,
    name="prelu",
    promote=promotion.inexact,
    gradients={**LEAKY_RELU.gradients, "negative_slope": lambda g, x: g * where(x > 0, 0, single_at_least(x))},
)
