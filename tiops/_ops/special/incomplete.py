"""The regularised incomplete gamma and beta functions."""

from typing import Any

from tiops._dispatch import promotion
from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.elementwise import Elementwise
from tiops._dtypes import bool_, float64
from tiops._math.special.gamma import incomplete_beta, incomplete_gamma
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.logarithm import log, log1p
from tiops._ops.elementwise.rules import tensor_like
from tiops._ops.special.gamma import digamma
from tiops._scalar.widening import rounded_once
from tiops._tensor.tensor import Tensor, TensorLike


def _power_slope(density: Tensor, a: Tensor, distance: Tensor, near: Tensor, lowered: Tensor) -> Tensor:
    """The part of a density's derivative that its factor distance**(a - 1) makes.

    Near distance 0 the quotient is 0 / 0, and its derivatives cancel. There it is `lowered`, a density of a - 1.
    """
    return where(near, lowered, density * ((a - 1) / where(near | ((a == 1) & (distance == 0)), 1, distance)))


def _gamma_density_gradient(g: Tensor, a: Any, x: Tensor, out: Tensor) -> Tensor:
    a = tensor_like(a, out)
    near = (a > 1) & (x < 1)
    return g * (_power_slope(out, a, x, near, apply(GAMMA_DENSITY, where(near, a - 1, 1), x)) - out)


def _beta_density_gradient(g: Tensor, a: Any, b: Any, x: Tensor, out: Tensor) -> Tensor:
    a, b = tensor_like(a, out), tensor_like(b, out)
    low, high = (a > 1) & (x * (a + b) < 1), (b > 1) & ((1 - x) * (a + b) < 1)
    lower_a = apply(BETA_DENSITY, where(low, a - 1, 1), where(low, b, 1), x) * (a - 1 + b)
    lower_b = apply(BETA_DENSITY, where(high, a, 1), where(high, b - 1, 1), x) * (b - 1 + a)
    return g * (_power_slope(out, a, x, low, lower_a) - _power_slope(out, b, 1 - x, high, lower_b))


def _beta_shift(own: Tensor, other: Any) -> Tensor:
    return digamma(own + other) - digamma(own)


GAMMA_DENSITY = Elementwise(
    name="gamma_density",
    inputs=("a", "x"),
    promote=promotion.inexact,
    scalar={"f": rounded_once(incomplete_gamma.density)},
    gradients={
        "a": lambda g, a, x, out: g * (out * (log(where(out == 0, 1, x)) - digamma(a))),
        "x": _gamma_density_gradient,
    },
)

GAMMAINC = Elementwise(
    name="gammainc",
    inputs=("a", "x"),
    promote=promotion.inexact,
    scalar={"f": rounded_once(incomplete_gamma.gammainc)},
    gradients={"x": lambda g, a, x: g * apply(GAMMA_DENSITY, a, x)},
)


def gammainc(a: TensorLike, x: TensorLike) -> Tensor:
    """Return the regularised lower incomplete gamma function: the mass of a gamma distribution below x.

    It is within 64 ULP for `a` up to 1,000, and 512 up to 100,000. Beyond, the relative error is under 1e-4 in float32
    and 1e-10 in float64. A negative argument gives NaN. It is differentiable in x only.
    """
    return apply(GAMMAINC, a, x)


GAMMAINCC = Elementwise(
    name="gammaincc",
    inputs=("a", "x"),
    promote=promotion.inexact,
    scalar={"f": rounded_once(incomplete_gamma.gammaincc)},
    gradients={"x": lambda g, a, x: -g * apply(GAMMA_DENSITY, a, x)},
)


def gammaincc(a: TensorLike, x: TensorLike) -> Tensor:
    """Return `1 - gammainc(a, x)` without cancellation, with the same bounds and limits."""
    return apply(GAMMAINCC, a, x)


BETA_DENSITY = Elementwise(
    name="beta_density",
    inputs=("a", "b", "x"),
    promote=promotion.inexact,
    scalar={"f": rounded_once(incomplete_beta.density)},
    gradients={
        "a": lambda g, a, b, x, out: g * (out * (log(where(out == 0, 1, x)) + _beta_shift(a, b))),
        "b": lambda g, a, b, x, out: g * (out * (log1p(where(out == 0, 0, -x)) + _beta_shift(b, a))),
        "x": _beta_density_gradient,
    },
)

BETAINC = Elementwise(
    name="betainc",
    inputs=("a", "b", "x"),
    promote=promotion.inexact,
    scalar={"f": rounded_once(incomplete_beta.betainc)},
    gradients={"x": lambda g, a, b, x: g * apply(BETA_DENSITY, a, b, x)},
)


def betainc(a: TensorLike, b: TensorLike, x: TensorLike) -> Tensor:
    """Return the regularised incomplete beta function: the mass of a beta distribution below x.

    Its bounds are those of `gammainc`. It is NaN for a negative parameter or an x outside [0, 1], and where one
    parameter is over 100,000 and the other is not over 4,096; in float64, 1e8 and 4e6. It is differentiable in x only.
    """
    return apply(BETAINC, a, b, x)


def _either_end_gradient(g: Tensor, flipped: Tensor, a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    return where(flipped, -g, g) * apply(BETA_DENSITY, where(flipped, b, a), where(flipped, a, b), x)


# `betainc(a, b, 1 - x if flipped else x)`, which keeps the digits of a point near either end.
BETAINC_FROM_EITHER_END = Elementwise(
    name="incomplete_beta",
    inputs=("flipped", "a", "b", "x"),
    promote=lambda op, given: ((bool_, float64, float64, float64), float64),
    scalar={"f": rounded_once(incomplete_beta.from_either_end)},
    gradients={"flipped": None, "x": _either_end_gradient},
)
