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


__all__ = ["exp"]
