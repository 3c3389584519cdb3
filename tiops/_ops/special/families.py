"""Internal ops of a run-time order `n`, in which the derivatives of the special functions end."""

from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.elementwise import Elementwise
from tiops._math.special import families
from tiops._scalar.widening import rounded_once
from tiops._tensor.tensor import Tensor

ERFCX_RATIO = Elementwise(
    name="erfcx_ratio",
    inputs=("x", "n"),
    scalar={"f": rounded_once(families.erfcx_ratio)},
    gradients={"x": lambda g, x, n, out: g * (out * (erfcx_ratio(x, n + 1) - out))},
)


def erfcx_ratio(x: Tensor, n: int) -> Tensor:
    """Return the nth derivative of erfcx over the one before."""
    return apply(ERFCX_RATIO, x, n)


BESSEL_I = Elementwise(
    name="bessel_i",
    inputs=("x", "n"),
    scalar={"f": rounded_once(families.bessel_i)},
    gradients={"x": lambda g, x, n: g * (bessel_i(x, abs(n - 1)) * 0.5 + bessel_i(x, n + 1) * 0.5)},
)


def bessel_i(x: Tensor, n: int) -> Tensor:
    """Return the modified Bessel function of order n."""
    return apply(BESSEL_I, x, n)


I0E_DERIVATIVE = Elementwise(
    name="i0e_derivative",
    inputs=("x", "n"),
    scalar={"f": rounded_once(families.i0e_derivative)},
    gradients={"x": lambda g, x, n: g * i0e_derivative(x, n + 1)},
)


def i0e_derivative(x: Tensor, n: int) -> Tensor:
    """Return the nth derivative of i0e."""
    return apply(I0E_DERIVATIVE, x, n)
