"""Quotients of gamma functions.

A slope is the value times a difference of digammas, except at a zero, where that is 0 times infinity. There the gamma
function at the pole is reflected: `1 / gamma(d) = gamma(1 - d) * sin(pi * d) / pi`.
"""

import math
from typing import Any

from tiops._dispatch import promotion
from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.elementwise import Elementwise
from tiops._math.special.gamma import ratios
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.rounding import round
from tiops._ops.elementwise.rules import strong_product, tensor_like
from tiops._ops.elementwise.trigonometric import cos, sin
from tiops._ops.special.gamma import digamma, digamma_rise, gamma
from tiops._scalar.widening import rounded_once
from tiops._tensor.tensor import Tensor, TensorLike


def _is_pole(x: Tensor) -> Tensor:
    return (x <= 0) & (x == round(x))


def _turned(d: Tensor) -> tuple[Tensor, Tensor]:
    """Return `sin(pi * d) / pi` and its derivative."""
    whole = round(d.detach())
    angle, sign = (d - whole) * math.pi, 1 - whole % 2 * 2
    return sin(angle) * (sign / math.pi), cos(angle) * sign


def _beta_slope(a: Any, b: Any, out: Tensor) -> Tensor:
    """In a. Beside a zero it is `beta(a, 1 - a - b) * sin(pi * (a + b)) / sin(pi * b)`."""
    a, b = tensor_like(a, out), tensor_like(b, out)
    is_zero = (out == 0) & _is_pole(a + b) & (a != round(a)) & (b != round(b))
    u, v = where(is_zero, a, 0.5), where(is_zero, b, -0.5)
    (sine, cosine), other = _turned(u + v), 1 - (u + v)
    reflected = beta(u, other) / _turned(v)[0] * (cosine + sine * (digamma(u) - digamma(other)))
    return where(is_zero, reflected, -out * digamma_rise(where(is_zero, 1, a), where(is_zero, 1, b)))


BETA = Elementwise(
    name="beta",
    inputs=("a", "b"),
    promote=promotion.inexact,
    scalar={"f": rounded_once(ratios.beta)},
    gradients={
        "a": lambda g, a, b, out: g * _beta_slope(a, b, out),
        "b": lambda g, a, b, out: g * _beta_slope(b, a, out),
    },
)


def beta(a: TensorLike, b: TensorLike) -> Tensor:
    """Return `gamma(a) * gamma(b) / gamma(a + b)`, within 32 ULP for arguments of any size and sign.

    It is inf at a pole, and the finite limit where a pole of the denominator cancels one of the numerator.
    """
    return apply(BETA, a, b)


BETALN = Elementwise(
    name="betaln",
    inputs=("a", "b"),
    promote=promotion.inexact,
    scalar={"f": rounded_once(ratios.betaln)},
    gradients={"a": lambda g, a, b: -g * digamma_rise(a, b), "b": lambda g, a, b: -g * digamma_rise(b, a)},
)


def betaln(a: TensorLike, b: TensorLike) -> Tensor:
    """Return `log(abs(beta(a, b)))`, within 32 ULP, or 32 ULP of 1 where the result is smaller than that."""
    return apply(BETALN, a, b)


def _poch_slope(z: Any, m: Any, out: Tensor, *, in_z: bool) -> Tensor:
    """Beside a zero it is `beta(z + m, 1 - z) * gamma(1 + m) * sin(pi * z) / pi`."""
    z, m = tensor_like(z, out), tensor_like(m, out)
    is_zero = _is_pole(z) & ~_is_pole(z + m)
    u, v, z, m = where(is_zero, z, 0), where(is_zero, m, 1), where(is_zero, 1, z), where(is_zero, 1, m)
    sine, cosine = _turned(u)
    rate = cosine + sine * (digamma(u + v) - digamma(1 - u)) if in_z else sine * digamma(u + v)
    usual = out * (digamma_rise(z, m) if in_z else digamma(z + m))
    return where(is_zero, beta(u + v, 1 - u) * strong_product(gamma(1 + v), rate), usual)


POCH = Elementwise(
    name="poch",
    inputs=("z", "m"),
    promote=promotion.inexact,
    scalar={"f": rounded_once(ratios.poch)},
    gradients={
        "z": lambda g, z, m, out: g * _poch_slope(z, m, out, in_z=True),
        "m": lambda g, z, m, out: g * _poch_slope(z, m, out, in_z=False),
    },
)


def poch(z: TensorLike, m: TensorLike) -> Tensor:
    """Return the rising factorial `gamma(z + m) / gamma(z)`, within 32 ULP, with poles as in `beta`.

    A product of whole numbers is rounded to one, so it is exact up to 2**18 in float32 and 2**47 in float64.
    """
    return apply(POCH, z, m)


def _binom_slope(x: Any, y: Any, out: Tensor, *, in_x: bool) -> Tensor:
    """Beside a zero it is `beta(x + 1, 1 - d) * sin(pi * d) / pi`, where the pole d is `y + 1` or `x - y + 1`."""
    x, y = tensor_like(x, out), tensor_like(y, out)
    is_below = _is_pole(y + 1)
    is_zero = (out == 0) & (is_below | _is_pole(x - y + 1))
    u, d = where(is_zero, x + 1, 1), where(is_zero, where(is_below, y, x - y) + 1, 0)
    (sine, cosine), x, y = _turned(d), where(is_zero, 1, x), where(is_zero, 1, y)
    in_d = cosine + sine * digamma_rise(1 - d, u)
    if in_x:
        rate, usual = where(is_below, 0, in_d) - sine * digamma_rise(u, 1 - d), -digamma_rise(x + 1, -y)
    else:
        rate, usual = where(is_below, in_d, -in_d), digamma_rise(y + 1, x - 2 * y)
    return where(is_zero, beta(u, 1 - d) * rate, out * usual)


BINOM = Elementwise(
    name="binom",
    inputs=("x", "y"),
    promote=promotion.inexact,
    scalar={"f": rounded_once(ratios.binom)},
    gradients={
        "x": lambda g, x, y, out: g * _binom_slope(x, y, out, in_x=True),
        "y": lambda g, x, y, out: g * _binom_slope(x, y, out, in_x=False),
    },
)


def binom(x: TensorLike, y: TensorLike) -> Tensor:
    """Return the binomial coefficient of real numbers, "x choose y", within 32 ULP. It is NaN for a negative whole x.

    For whole numbers it is rounded to one, so it is exact up to 2**18 in float32 and 2**47 in float64.
    """
    return apply(BINOM, x, y)
