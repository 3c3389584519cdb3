"""The exponential, sine and cosine integrals of real numbers."""

import math
from typing import Any

from tiops._dispatch import promotion
from tiops._dispatch.apply import apply
from tiops._dispatch.inputs import as_input, device_of
from tiops._dispatch.kinds.elementwise import Elementwise
from tiops._math.special import integrals
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.exponential import exp
from tiops._ops.elementwise.rules import bounded
from tiops._ops.elementwise.trigonometric import cos, sin
from tiops._scalar.widening import rounded_once
from tiops._tensor.tensor import Tensor, TensorLike


def _exp_over(exponent: Tensor, x: Tensor) -> Tensor:
    """exp(exponent) / x, which overflows only if its true value does."""
    root = exp(exponent * 0.5)
    return root / bounded(x) * root


EXP1 = Elementwise(
    name="exp1",
    promote=promotion.inexact,
    scalar={"f": rounded_once(integrals.exp1)},
    gradients={"x": lambda g, x: -g * _exp_over(-x, x)},
)


def exp1(x: TensorLike) -> Tensor:
    """Return the integral of `exp(-t) / t` from x to infinity, within 10 ULP, and NaN for a negative x."""
    return apply(EXP1, x)


EXPI = Elementwise(
    name="expi",
    promote=promotion.inexact,
    scalar={"f": rounded_once(integrals.expi)},
    gradients={"x": lambda g, x: g * _exp_over(x, x)},
)


def expi(x: TensorLike) -> Tensor:
    """Return the principal value of the integral of `exp(t) / t` up to x, within 12 ULP."""
    return apply(EXPI, x)


def _sine_over(x: Tensor) -> Tensor:
    """sin(x) / x. Near 0 a quotient's derivatives cancel, and a series' do not."""
    is_near = abs(x) < 1
    near, far = where(is_near, x, 0), where(is_near, 1, x)
    square = near * near
    series: Any = 0.0
    for k in reversed(range(11)):
        series = series * square + (-1) ** k / math.factorial(2 * k + 1)
    return where(is_near, series, sin(far) / far)


SI = Elementwise(
    name="sici",
    promote=promotion.inexact,
    scalar={"f": rounded_once(integrals.si)},
    gradients={"x": lambda g, x: g * _sine_over(x)},
)
CI = Elementwise(
    name="sici",
    promote=promotion.inexact,
    scalar={"f": rounded_once(integrals.ci)},
    gradients={"x": lambda g, x: g * (cos(x) / x)},
)


def sici(x: TensorLike) -> tuple[Tensor, Tensor]:
    """Return the sine integral, within 4 ULP, and the cosine integral, which for a negative x is that of `-x`.

    The second is within 8 ULP of itself or of `min(1, 1 / abs(x))`, whichever is larger.
    """
    given = as_input("sici", x, device_of([x]))
    return apply(SI, given), apply(CI, given)
