"""Logarithms."""

import numpy as np

from tiops._core import promotion
from tiops._core.apply import apply
from tiops._core.elementwise import Elementwise
from tiops._core.tensor import Tensor, TensorLike
from tiops._math import log as log_math
from tiops._math import polar
from tiops._ops.parts import adjoint

LOG = Elementwise(
    name="log",
    promote=promotion.inexact,
    scalar={"f": log_math.log, "c": polar.log},
    reference=np.log,
    gradients={"x": lambda g, x: g / adjoint(x)},
)


def log(x: TensorLike) -> Tensor:
    """Return the natural logarithm, within 1.5 ULP: -inf at 0, and NaN for a negative real number."""
    return apply(LOG, x)


LOG1P = Elementwise(
    name="log1p",
    promote=promotion.inexact,
    scalar={"f": log_math.log1p},
    reference=np.log1p,
    gradients={"x": lambda g, x: g / (adjoint(x) + 1)},
)


def log1p(x: TensorLike) -> Tensor:
    """Return `log(1 + x)`, within 1.5 ULP however small x is."""
    return apply(LOG1P, x)


__all__ = ["log", "log1p"]
