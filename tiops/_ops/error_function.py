"""The error function and its kin."""

import math

from tiops._core import promotion
from tiops._core.apply import apply
from tiops._core.elementwise import Elementwise
from tiops._core.tensor import Tensor, TensorLike
from tiops._math import erf as erf_math
from tiops._ops.exponential import exp
from tiops._ops.references import scipy_special

ERF = Elementwise(
    name="erf",
    promote=promotion.inexact,
    scalar={"f": erf_math.erf},
    reference=scipy_special("erf"),
    gradients={"x": lambda g, x: g * (2 / math.sqrt(math.pi) * exp(-x * x))},
)


def erf(x: TensorLike) -> Tensor:
    """Return the error function, within 1.5 ULP."""
    return apply(ERF, x)


__all__ = ["erf"]
