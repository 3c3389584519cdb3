"""Riemann's and Hurwitz's zeta functions."""

import math
from functools import cache, partial
from typing import Any

from tiops._dispatch import promotion
from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.elementwise import Elementwise
from tiops._dtypes import float64
from tiops._math.special.gamma import zeta as zeta_math
from tiops._ops.create.conversion import astype
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.exponential import exp
from tiops._ops.elementwise.trigonometric import cos, sin
from tiops._ops.special.gamma import digamma, gammaln
from tiops._scalar.widening import rounded_once
from tiops._tensor.tensor import Tensor, TensorLike

_LOG_TWO_PI = math.log(2 * math.pi)


@cache
def _derivative_op(order: int) -> Elementwise:
    """The derivatives in x are in float64, since their terms cancel near 0, and their powers need pairs."""
    return Elementwise(
        name="zeta_derivative",
        inputs=("x", "q"),
        promote=lambda op, given: ((float64, float64), float64),
        scalar={"f": rounded_once(partial(zeta_math.derivative, order))},
        gradients={
            "x": lambda g, x, q: g * _derivative(order + 1, x, q),
            "q": lambda g, x, q: -g * (x * _derivative(order, x + 1, q) + order * _derivative(order - 1, x + 1, q)),
        },
    )


def _derivative(order: int, x: Any, q: Any) -> Tensor:
    return apply(_derivative_op(order) if order else HURWITZ_ZETA, x, q)


def _riemann_gradient(g: Tensor, x: Tensor) -> Tensor:
    """Under -1/2 it differentiates zeta(s) = (2 pi)**s / pi sin(pi s / 2) gamma(1 - s) zeta(1 - s)."""
    s = astype(x, float64, copy=False)
    reflected = s < -0.5
    slope, t = _derivative(1, where(reflected, 1 - s, s), 1.0), where(reflected, s, -1.0)
    value, angle = zeta(1 - t), t * (math.pi / 2)
    inner = sin(angle) * ((_LOG_TWO_PI - digamma(1 - t)) * value - slope) + cos(angle) * value * (math.pi / 2)
    mirrored = exp(t * _LOG_TWO_PI + gammaln(1 - t)) * (inner / math.pi)
    return g * astype(where(reflected, mirrored, slope), g.dtype, copy=False)


RIEMANN_ZETA = Elementwise(
    name="zeta",
    promote=promotion.inexact,
    scalar={"f": rounded_once(zeta_math.riemann)},
    gradients={"x": _riemann_gradient},
)

HURWITZ_ZETA = Elementwise(
    name="zeta",
    inputs=("x", "q"),
    promote=promotion.inexact,
    scalar={"f": rounded_once(zeta_math.hurwitz)},
    gradients={
        "x": lambda g, x, q: g * astype(where(x > 1, _derivative(1, x, q), math.nan), g.dtype, copy=False),
        "q": lambda g, x, q: g * (zeta(x + 1, q) * -x),
    },
)


def zeta(x: TensorLike, q: TensorLike | None = None) -> Tensor:
    """Return Riemann's zeta function of any real x, within 16 ULP; or Hurwitz's, the sum of `(q + k)**-x`, within 32.

    Hurwitz's is NaN for x < 1. For a negative q it needs a whole x, and the unit of its error is the largest term's.
    The gradient in x is computed in float64.
    """
    return apply(RIEMANN_ZETA, x) if q is None else apply(HURWITZ_ZETA, x, q)
