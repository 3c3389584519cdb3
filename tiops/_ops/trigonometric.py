"""Sine, cosine and tangent."""

from tiops._core import promotion
from tiops._core.apply import apply
from tiops._core.elementwise import Elementwise
from tiops._core.tensor import Tensor, TensorLike
from tiops._math import circular, complex_hyperbolic
from tiops._math.widening import rounded_once
from tiops._ops import exponential_references as references
from tiops._ops.parts import adjoint

SIN = Elementwise(
    name="sin",
    promote=promotion.periodic,
    scalar={"f": rounded_once(circular.sin), "c": rounded_once(complex_hyperbolic.sin)},
    reference=references.sin,
    gradients={"x": lambda g, x: g * adjoint(cos(x))},
)


def sin(x: TensorLike) -> Tensor:
    """Return the sine of an angle in radians, within 1 ULP for real numbers of any size."""
    return apply(SIN, x)


COS = Elementwise(
    name="cos",
    promote=promotion.periodic,
    scalar={"f": rounded_once(circular.cos), "c": rounded_once(complex_hyperbolic.cos)},
    reference=references.cos,
    gradients={"x": lambda g, x: -g * adjoint(sin(x))},
)


def cos(x: TensorLike) -> Tensor:
    """Return the cosine of an angle in radians, within 1 ULP for real numbers of any size."""
    return apply(COS, x)


# The derivative of tan is an op of its own, because 1 + out**2 cancels far from the real axis.
TAN_SLOPE = Elementwise(
    name="tan_slope",
    promote=promotion.periodic,
    scalar={"f": rounded_once(circular.tan_slope), "c": rounded_once(complex_hyperbolic.tan_slope)},
    reference=references.tan_slope,
    gradients={"x": lambda g, x, out: g * adjoint(out * tan(x) * 2)},
)

TAN = Elementwise(
    name="tan",
    promote=promotion.periodic,
    scalar={"f": rounded_once(circular.tan), "c": rounded_once(complex_hyperbolic.tan)},
    reference=references.tan,
    gradients={"x": lambda g, x: g * adjoint(apply(TAN_SLOPE, x))},
)


def tan(x: TensorLike) -> Tensor:
    """Return the tangent of an angle in radians, within 3 ULP for real numbers of any size."""
    return apply(TAN, x)
