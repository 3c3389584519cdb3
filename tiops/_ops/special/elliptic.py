"""Complete elliptic integrals, of the parameter m = k**2."""

from tiops._dispatch import promotion
from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.elementwise import Elementwise
from tiops._math.special import elliptic
from tiops._scalar.widening import rounded_once
from tiops._tensor.tensor import Tensor, TensorLike

ELLIPK_DERIVATIVE = Elementwise(
    name="ellipk_derivative",
    inputs=("m", "n"),
    scalar={"f": rounded_once(elliptic.ellipk_derivative)},
    gradients={"m": lambda g, m, n: g * _ellipk_derivative(m, n + 1)},
)


def _ellipk_derivative(m: Tensor, n: int) -> Tensor:
    return apply(ELLIPK_DERIVATIVE, m, n)


ELLIPK_SLOPE = Elementwise(
    name="ellipk_slope",
    inputs=("m",),
    scalar={"f": rounded_once(elliptic.ellipk_slope)},
    gradients={"m": lambda g, m: g * _ellipk_derivative(m, 2)},
)
ELLIPE_SLOPE = Elementwise(
    name="ellipe_slope",
    inputs=("m",),
    scalar={"f": rounded_once(elliptic.ellipe_slope)},
    # E' is (1 - m) K' - K / 2.
    gradients={"m": lambda g, m: g * ((1 - m) * _ellipk_derivative(m, 2) - apply(ELLIPK_SLOPE, m) * 1.5)},
)

ELLIPK = Elementwise(
    name="ellipk",
    inputs=("m",),
    promote=promotion.inexact,
    scalar={"f": rounded_once(elliptic.ellipk)},
    gradients={"m": lambda g, m: g * apply(ELLIPK_SLOPE, m)},
)


def ellipk(m: TensorLike) -> Tensor:
    """Return the complete elliptic integral of the first kind, within 6 ULP: inf at 1, and NaN beyond."""
    return apply(ELLIPK, m)


ELLIPE = Elementwise(
    name="ellipe",
    inputs=("m",),
    promote=promotion.inexact,
    scalar={"f": rounded_once(elliptic.ellipe)},
    gradients={"m": lambda g, m: g * apply(ELLIPE_SLOPE, m)},
)


def ellipe(m: TensorLike) -> Tensor:
    """Return the complete elliptic integral of the second kind, within 6 ULP, and NaN beyond 1."""
    return apply(ELLIPE, m)
