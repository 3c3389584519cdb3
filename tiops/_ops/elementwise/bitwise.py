"""Bitwise and logical operations."""

import operator
from collections.abc import Callable
from typing import Any

from tiops import _dtypes
from tiops._dispatch import promotion
from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.elementwise import Elementwise
from tiops._math.elementary import integers
from tiops._tensor.tensor import Tensor, TensorLike

BITWISE_AND = Elementwise(name="bitwise_and", inputs=("x", "y"), scalar={"biu": operator.and_})
BITWISE_OR = Elementwise(name="bitwise_or", inputs=("x", "y"), scalar={"biu": operator.or_})
BITWISE_XOR = Elementwise(name="bitwise_xor", inputs=("x", "y"), scalar={"biu": operator.xor})
BITWISE_INVERT = Elementwise(name="bitwise_invert", scalar={"biu": operator.invert})
BITWISE_LEFT_SHIFT = Elementwise(name="bitwise_left_shift", inputs=("x", "y"), scalar={"iu": integers.shift_left})
BITWISE_RIGHT_SHIFT = Elementwise(name="bitwise_right_shift", inputs=("x", "y"), scalar={"iu": integers.shift_right})


def bitwise_and(x: TensorLike, y: TensorLike) -> Tensor:
    """Return `x & y`, for integers or bools."""
    return apply(BITWISE_AND, x, y)


def bitwise_or(x: TensorLike, y: TensorLike) -> Tensor:
    """Return `x | y`, for integers or bools."""
    return apply(BITWISE_OR, x, y)


def bitwise_xor(x: TensorLike, y: TensorLike) -> Tensor:
    """Return `x ^ y`, for integers or bools."""
    return apply(BITWISE_XOR, x, y)


def bitwise_invert(x: TensorLike) -> Tensor:
    """Return `~x`, for integers or bools."""
    return apply(BITWISE_INVERT, x)


def bitwise_left_shift(x: TensorLike, y: TensorLike) -> Tensor:
    """Return `x << y`. A count that is negative, or at least the dtype's width, gives 0."""
    return apply(BITWISE_LEFT_SHIFT, x, y)


def bitwise_right_shift(x: TensorLike, y: TensorLike) -> Tensor:
    """Return `x >> y`. A count that is negative, or at least the dtype's width, gives 0, or -1 for a negative x."""
    return apply(BITWISE_RIGHT_SHIFT, x, y)


BITWISE_COUNT = Elementwise(
    name="bitwise_count",
    promote=lambda op, given: (promotion.same(op, given)[0], _dtypes.uint8),
    scalar={"b": lambda x: x.to("u32"), "iu": integers.count_ones},
)


def bitwise_count(x: TensorLike) -> Tensor:
    """Return the number of set bits in an integer's size, as uint8."""
    return apply(BITWISE_COUNT, x)


def _logical(name: str, function: Callable[..., Any], inputs: tuple[str, ...] = ("x", "y")) -> Elementwise:
    return Elementwise(name=name, inputs=inputs, promote=promotion.logical, scalar={"b": function})


LOGICAL_AND = _logical("logical_and", operator.and_)
LOGICAL_OR = _logical("logical_or", operator.or_)
LOGICAL_XOR = _logical("logical_xor", operator.xor)
LOGICAL_NOT = _logical("logical_not", operator.invert, ("x",))


def logical_and(x: TensorLike, y: TensorLike) -> Tensor:
    """Return whether both are true. In any dtype, all but zero is true."""
    return apply(LOGICAL_AND, x, y)


def logical_or(x: TensorLike, y: TensorLike) -> Tensor:
    """Return whether either is true. In any dtype, all but zero is true."""
    return apply(LOGICAL_OR, x, y)


def logical_xor(x: TensorLike, y: TensorLike) -> Tensor:
    """Return whether just one is true. In any dtype, all but zero is true."""
    return apply(LOGICAL_XOR, x, y)


def logical_not(x: TensorLike) -> Tensor:
    """Return whether x is false. In any dtype, all but zero is true."""
    return apply(LOGICAL_NOT, x)
