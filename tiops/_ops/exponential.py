"""Exponentials."""

import numpy as np

from tiops._core import promotion
from tiops._core.apply import apply
from tiops._core.elementwise import Elementwise
from tiops._core.tensor import Tensor, TensorLike
from tiops._math import exp as exp_math

EXP = Elementwise(
    name="exp",
    promote=promotion.inexact,
    scalar={"f": exp_math.exp},
    reference=np.exp,
    gradients={"x": lambda g, out: g * out},
)


def exp(x: TensorLike) -> Tensor:
    """Return e to the power x, within 1.5 ULP."""
    return apply(EXP, x)


EXPM1 = Elementwise(
    name="expm1",
    promote=promotion.inexact,
    scalar={"f": exp_math.expm1},
    reference=np.expm1,
    gradients={"x": lambda g, x: g * exp(x)},  # out + 1 loses the lower tail
)


def expm1(x: TensorLike) -> Tensor:
    """Return `exp(x) - 1`, within 1.5 ULP, near 0 too."""
    return apply(EXPM1, x)


__all__ = ["exp", "expm1"]
