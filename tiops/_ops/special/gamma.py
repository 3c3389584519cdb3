"""The gamma function and its kin."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiops._dispatch import promotion
from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.elementwise import Elementwise
from tiops._math.special import digamma as digamma_math
from tiops._math.special import gamma as gamma_math
from tiops._ops.special.families import hurwitz_zeta
from tiops._ops.special.references import scipy_special
from tiops._scalar.widening import rounded_once
from tiops._tensor.tensor import Tensor, TensorLike


def _gamma_reference(x: NDArray[Any]) -> Any:
    """SciPy's underflows too soon, to zeros of the wrong sign under -2**31, and its poles vary between releases."""
    steps = np.where(x < -170, 16, 0)
    value = np.abs(scipy_special("gamma")(x + steps) / math.prod(np.where(steps, x + k, 1) for k in range(16)))
    return np.select([x == 0, x > 0, x == np.floor(x), np.floor(x) % 2 == 1], [1 / x, value, np.nan, -value], value)


def _gammaln_reference(x: NDArray[Any]) -> Any:
    """SciPy's overflows for a subnormal x, and only its complex one keeps the digits near 1 and 2."""
    near_zero = (np.abs(np.abs(x - 1.5) - 0.5) < 0.2) & (x != 1) & (x != 2)
    values = [-np.log(np.abs(x)), scipy_special("loggamma")(np.where(near_zero, x, 1) + 0j).real]
    return np.select([np.abs(x) < 2.0**-60, near_zero], values, scipy_special("gammaln")(x))


def _digamma_reference(x: NDArray[Any]) -> Any:
    """SciPy's loses digits beside the poles, where it takes the tangent of an angle near pi."""
    positive = scipy_special("digamma")(np.where(x < 0, 1 - x, x))
    r = x - np.rint(x)
    return np.where(x < 0, np.where(r == 0, np.nan, positive - np.pi / np.tan(np.pi * r)), positive)


def _trigamma_reference(x: NDArray[Any]) -> Any:
    """SciPy's takes time in proportion to a negative x."""
    positive = scipy_special("zeta")(2, np.where(x < 0, 1 - x, x))
    r = np.where(np.isinf(x), 0, x - np.rint(x))
    return np.where(x < 0, (np.pi / np.sin(np.pi * r)) ** 2 - positive, positive)


GAMMA = Elementwise(
    name="gamma",
    promote=promotion.inexact,
    scalar={"f": rounded_once(gamma_math.gamma)},
    reference=_gamma_reference,
    gradients={"x": lambda g, x, out: g * (out * digamma(x))},
)


def gamma(x: TensorLike) -> Tensor:
    """Return the gamma function, within 8 ULP: an infinity of x's sign at 0, and NaN at a negative integer."""
    return apply(GAMMA, x)


GAMMALN = Elementwise(
    name="gammaln",
    promote=promotion.inexact,
    scalar={"f": rounded_once(gamma_math.gammaln)},
    reference=_gammaln_reference,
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
    reference=_trigamma_reference,
    gradients={"x": lambda g, x: g * (hurwitz_zeta(x, 3) * -2)},
)

DIGAMMA = Elementwise(
    name="digamma",
    promote=promotion.inexact,
    scalar={"f": rounded_once(digamma_math.digamma)},
    reference=_digamma_reference,
    gradients={"x": lambda g, x: g * apply(TRIGAMMA, x)},
)


def digamma(x: TensorLike) -> Tensor:
    """Return the derivative of `gammaln`, within 8 ULP: -inf at 0, inf at -0, and NaN at a negative integer.

    For a negative x, a result under 1 in size is within 8 ULP of 1.
    """
    return apply(DIGAMMA, x)
