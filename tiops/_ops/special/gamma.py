"""The gamma function and its kin."""

from tiops._dispatch import promotion
from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.elementwise import Elementwise
from tiops._math.special.gamma import digamma as digamma_math
from tiops._math.special.gamma import gamma as gamma_math
from tiops._ops.special.families import hurwitz_zeta
from tiops._scalar.widening import rounded_once
from tiops._tensor.tensor import Tensor, TensorLike

GAMMA = Elementwise(
    name="gamma",
    promote=promotion.inexact,
    scalar={"f": rounded_once(gamma_math.gamma)},
    gradients={"x": lambda g, x, out: g * (out * digamma(x))},
)


def gamma(x: TensorLike) -> Tensor:
    """Return the gamma function, within 8 ULP: an infinity of x's sign at 0, and NaN at a negative integer."""
    return apply(GAMMA, x)


GAMMALN = Elementwise(
    name="gammaln",
    promote=promotion.inexact,
    scalar={"f": rounded_once(gamma_math.gammaln)},
    gradients={"x": lambda g, x: g * digamma(x)},
)


def gammaln(x: TensorLike) -> Tensor:
    """Return `log(abs(gamma(x)))`, within 8 ULP: inf at 0 and at a negative integer, and as in SciPy -inf at -inf.

    For a negative x, a result under 1 in size is within 8 ULP of 1.
    """
    return apply(GAMMALN, x)


TRIGAMMA = Elementwise(
    name="trigamma",
    promote=promotion.inexact,
    scalar={"f": rounded_once(digamma_math.trigamma)},
    gradients={"x": lambda g, x: g * (hurwitz_zeta(x, 3) * -2)},
)

DIGAMMA = Elementwise(
    name="digamma",
    promote=promotion.inexact,
    scalar={"f": rounded_once(digamma_math.digamma)},
    gradients={"x": lambda g, x: g * apply(TRIGAMMA, x)},
)


def digamma(x: TensorLike) -> Tensor:
    """Return the derivative of `gammaln`, within 8 ULP: -inf at 0, inf at -0, and NaN at a negative integer.

    For a negative x, a result under 1 in size is within 8 ULP of 1.
    """
    return apply(DIGAMMA, x)
