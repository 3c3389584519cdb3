"""Quotients of gamma functions."""

from tiops._dispatch import promotion
from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.elementwise import Elementwise
from tiops._math.special.gamma import ratios
from tiops._ops.special.gamma import digamma, digamma_rise
from tiops._scalar.widening import rounded_once
from tiops._tensor.tensor import Tensor, TensorLike

BETA = Elementwise(
    name="beta",
    inputs=("a", "b"),
    promote=promotion.inexact,
    scalar={"f": rounded_once(ratios.beta)},
    gradients={
        "a": lambda g, a, b, out: -g * (out * digamma_rise(a, b)),
        "b": lambda g, a, b, out: -g * (out * digamma_rise(b, a)),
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


POCH = Elementwise(
    name="poch",
    inputs=("z", "m"),
    promote=promotion.inexact,
    scalar={"f": rounded_once(ratios.poch)},
    gradients={
        "z": lambda g, z, m, out: g * (out * digamma_rise(z, m)),
        "m": lambda g, z, m, out: g * (out * digamma(z + m)),
    },
)


def poch(z: TensorLike, m: TensorLike) -> Tensor:
    """Return the rising factorial `gamma(z + m) / gamma(z)`, within 32 ULP, with poles as in `beta`.

    A product of whole numbers is rounded to one, so it is exact up to 2**18 in float32 and 2**47 in float64.
    """
    return apply(POCH, z, m)


BINOM = Elementwise(
    name="binom",
    inputs=("x", "y"),
    promote=promotion.inexact,
    scalar={"f": rounded_once(ratios.binom)},
    gradients={
        "x": lambda g, x, y, out: -g * (out * digamma_rise(x + 1, -y)),
        "y": lambda g, x, y, out: g * (out * digamma_rise(y + 1, x - 2 * y)),
    },
)


def binom(x: TensorLike, y: TensorLike) -> Tensor:
    """Return the binomial coefficient of real numbers, "x choose y", within 32 ULP. It is NaN for a negative whole x.

    For whole numbers it is rounded to one, so it is exact up to 2**18 in float32 and 2**47 in float64.
    """
    return apply(BINOM, x, y)
