"""Internal ops of a run-time order `n`, in which the derivatives of the special functions end."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.elementwise import Elementwise
from tiops._math.special import families
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.rounding import ceil, floor
from tiops._ops.elementwise.rules import differentiated_as
from tiops._ops.special.references import scipy_special
from tiops._scalar.widening import rounded_once
from tiops._tensor.tensor import Tensor

POSITIVE_ZETA = Elementwise(
    name="positive_zeta",
    inputs=("x", "n"),
    scalar={"f": rounded_once(families.hurwitz_zeta)},
    reference=lambda x, n: np.where(x == np.inf, 0.0, scipy_special("zeta")(n, x)),
)
_as_zeta = differentiated_as("hurwitz_zeta", x=lambda g, x, n: g * (hurwitz_zeta(x, n + 1) * -n), n=None)


def hurwitz_zeta(x: Tensor, n: int) -> Tensor:
    """Return the sum of (x + k)**-n over k >= 0. For a negative x, the terms on each side of 0 are summed apart."""
    negative, size, sign = x < 0, abs(x), (-1) ** n
    above, below, beyond = (
        apply(POSITIVE_ZETA, start, n) for start in (where(negative, x - floor(x), size), ceil(x) - x, size + 1)
    )
    return _as_zeta(where(negative, (above + below * sign) - beyond * sign, above), x, n)


def _erfcx_ratio_reference(x: NDArray[Any], n: NDArray[Any]) -> Any:
    order = int(n.max())
    rising, falling = 2 * x - 2 / math.sqrt(math.pi) / scipy_special("erfcx")(x), np.zeros_like(x)
    for k in range(1, order):
        rising = 2 * x + 2 * k / rising
    for k in range(600, order - 1, -1):
        falling = 2 * k / (falling - 2 * x)
    return np.where(x < 1, rising, falling)


ERFCX_RATIO = Elementwise(
    name="erfcx_ratio",
    inputs=("x", "n"),
    scalar={"f": rounded_once(families.erfcx_ratio)},
    reference=_erfcx_ratio_reference,
    gradients={"x": lambda g, x, n, out: g * (out * (erfcx_ratio(x, n + 1) - out))},
)


def erfcx_ratio(x: Tensor, n: int) -> Tensor:
    """Return the nth derivative of erfcx over the one before."""
    return apply(ERFCX_RATIO, x, n)


BESSEL_I = Elementwise(
    name="bessel_i",
    inputs=("x", "n"),
    scalar={"f": rounded_once(families.bessel_i)},
    reference=lambda x, n: scipy_special("iv")(n, x),
    gradients={"x": lambda g, x, n: g * (bessel_i(x, abs(n - 1)) * 0.5 + bessel_i(x, n + 1) * 0.5)},
)


def bessel_i(x: Tensor, n: int) -> Tensor:
    """Return the modified Bessel function of order n."""
    return apply(BESSEL_I, x, n)


def _i0e_derivative_reference(x: NDArray[Any], n: NDArray[Any]) -> Any:
    """Far out SciPy's 1F1 fails, and the first term of the asymptotic series is exact."""
    size, rising = np.abs(x), scipy_special("poch")(0.5, n)
    near = 2**n / scipy_special("gamma")(n + 1) * scipy_special("hyp1f1")(n + 0.5, n + 1, -2 * np.minimum(size, 1e18))
    return np.sign(-x) ** (n % 2) * rising * np.where(size < 1e18, near, size ** -(n + 0.5) / math.sqrt(2 * math.pi))


I0E_DERIVATIVE = Elementwise(
    name="i0e_derivative",
    inputs=("x", "n"),
    scalar={"f": rounded_once(families.i0e_derivative)},
    reference=_i0e_derivative_reference,
    gradients={"x": lambda g, x, n: g * i0e_derivative(x, n + 1)},
)


def i0e_derivative(x: Tensor, n: int) -> Tensor:
    """Return the nth derivative of i0e."""
    return apply(I0E_DERIVATIVE, x, n)
