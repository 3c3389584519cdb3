"""exprel and the Box-Cox transform, which are `expm1` over a number that may be 0."""

import math
from typing import Any

from tiops._dispatch import promotion
from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.elementwise import Elementwise
from tiops._math.special import growth
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.logarithm import log
from tiops._ops.elementwise.powers import pow
from tiops._ops.elementwise.rules import tensor_like
from tiops._scalar.widening import rounded_once
from tiops._tensor.tensor import Tensor, TensorLike

EXPREL_DERIVATIVE = Elementwise(
    name="exprel_derivative",
    inputs=("x", "n"),
    scalar={"f": rounded_once(growth.exprel_derivative)},
    gradients={"x": lambda g, x, n: g * _exprel_derivative(x, n + 1)},
)


def _exprel_derivative(x: Tensor, n: int) -> Tensor:
    return apply(EXPREL_DERIVATIVE, x, n)


EXPREL = Elementwise(
    name="exprel",
    promote=promotion.inexact,
    scalar={"f": rounded_once(growth.exprel)},
    gradients={"x": lambda g, x: g * _exprel_derivative(x, 1)},
)


def exprel(x: TensorLike) -> Tensor:
    """Return `expm1(x) / x`, within 3 ULP, and 1 at 0."""
    return apply(EXPREL, x)


def _power_gradient(g: Tensor, x: Any, lmbda: Tensor) -> Tensor:
    """The transform is log(x) exprel(lmbda log(x)), and -1 / lmbda where the power of x vanishes."""
    base = tensor_like(x, g)
    vanishes = lmbda * log(base) == -math.inf
    logarithm, divisor = log(where(vanishes, 1, base)), where(vanishes, lmbda, 1)
    return g * where(vanishes, 1 / divisor / divisor, logarithm * logarithm * _exprel_derivative(lmbda * logarithm, 1))


BOXCOX = Elementwise(
    name="boxcox",
    inputs=("x", "lmbda"),
    promote=promotion.inexact,
    scalar={"f": rounded_once(growth.boxcox)},
    gradients={"x": lambda g, x, lmbda: g * pow(x, lmbda - 1), "lmbda": _power_gradient},
)


def boxcox(x: TensorLike, lmbda: TensorLike) -> Tensor:
    """Return `(x**lmbda - 1) / lmbda`, within 6 ULP: `log(x)` where `lmbda` is 0, and NaN for a negative x."""
    return apply(BOXCOX, x, lmbda)
