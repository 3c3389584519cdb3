"""Logarithms."""

import math
from typing import Any

from tiops._dispatch import promotion
from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.elementwise import Elementwise
from tiops._math.complex import logistic, polar
from tiops._math.elementary import log as log_math
from tiops._math.elementary import logaddexp as logaddexp_math
from tiops._ops.elementwise.parts import adjoint
from tiops._ops.nn.activation import sigmoid
from tiops._scalar.values import select
from tiops._scalar.widening import rounded_once
from tiops._tensor.tensor import Tensor, TensorLike

LOG = Elementwise(
    name="log",
    promote=promotion.inexact,
    scalar={"f": rounded_once(log_math.log), "c": rounded_once(polar.log)},
    gradients={"x": lambda g, x: g / adjoint(x)},
)


def log(x: TensorLike) -> Tensor:
    """Return the natural logarithm, within 1 ULP: -inf at 0, and NaN for a negative real number."""
    return apply(LOG, x)


LOG2 = Elementwise(
    name="log2",
    promote=promotion.inexact,
    scalar={"f": rounded_once(log_math.log2), "c": rounded_once(polar.log2)},
    gradients={"x": lambda g, x: g / math.log(2) / adjoint(x)},
)


def log2(x: TensorLike) -> Tensor:
    """Return the logarithm in base 2, within 1.5 ULP, and exact at powers of two."""
    return apply(LOG2, x)


LOG10 = Elementwise(
    name="log10",
    promote=promotion.inexact,
    scalar={"f": rounded_once(log_math.log10), "c": rounded_once(polar.log10)},
    gradients={"x": lambda g, x: g / math.log(10) / adjoint(x)},
)


def log10(x: TensorLike) -> Tensor:
    """Return the logarithm in base 10, within 1.5 ULP, and exact at powers of ten."""
    return apply(LOG10, x)


LOG1P = Elementwise(
    name="log1p",
    promote=promotion.inexact,
    scalar={"f": rounded_once(log_math.log1p), "c": rounded_once(polar.log1p)},
    gradients={"x": lambda g, x: g / adjoint(x + 1)},
)


def log1p(x: TensorLike) -> Tensor:
    """Return `log(1 + x)`, within 1.5 ULP however small x is."""
    return apply(LOG1P, x)


# x - y, and 0 for equal infinities. A `where` would also drop the derivative wherever x equals y.
GAP = Elementwise(
    name="gap",
    inputs=("x", "y"),
    scalar={"fc": lambda x, y: select(x == y, 0.0, x - y)},
    gradients={"x": lambda g: g, "y": lambda g: -g},
)


def _share(x: Any, y: Any) -> TensorLike:
    """exp(x) / (exp(x) + exp(y)), and 1/2 for equal infinities."""
    return adjoint(sigmoid(apply(GAP, x, y)))


LOGADDEXP = Elementwise(
    name="logaddexp",
    inputs=("x", "y"),
    promote=promotion.inexact,
    scalar={"f": rounded_once(logaddexp_math.logaddexp), "c": rounded_once(logistic.logaddexp)},
    gradients={"x": lambda g, x, y: g * _share(x, y), "y": lambda g, x, y: g * _share(y, x)},
)


def logaddexp(x: TensorLike, y: TensorLike) -> Tensor:
    """Return `log(exp(x) + exp(y))`, with no overflow on the way.

    It is within 2 ULP of the result or of `max(x, y)`, whichever is larger in size. So where `exp(x) + exp(y)` is
    near 1 and the result near 0, the error is small beside the larger input, but not beside the result.
    A complex result is the principal one.
    """
    return apply(LOGADDEXP, x, y)
