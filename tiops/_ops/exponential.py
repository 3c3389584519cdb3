"""exp, log and the error function."""

import math

import numpy as np

from tiops._core import promotion
from tiops._core.apply import apply
from tiops._core.elementwise import Elementwise
from tiops._core.tensor import Tensor, TensorLike
from tiops._math import erf as erf_math
from tiops._math import exp as exp_math
from tiops._math import log as log_math
from tiops._math import polar
from tiops._ops.parts import adjoint
from tiops._ops.references import scipy_special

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
