"""The gamma function and its kin."""

import math
from numbers import Real

from tiops import _dtypes
from tiops._dispatch import promotion
from tiops._dispatch.apply import apply, as_tensor
from tiops._dispatch.kinds.elementwise import Elementwise
from tiops._math.special.gamma import digamma as digamma_math
from tiops._math.special.gamma import gamma as gamma_math
from tiops._math.special.gamma import zeta as zeta_math
from tiops._ops.create.conversion import astype
from tiops._ops.create.ranges import arange
from tiops._ops.reduce.sums import sum as add_up
from tiops._scalar.control import require
from tiops._scalar.floats import Float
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


GAMMASGN = Elementwise(
    name="gammasgn",
    promote=promotion.inexact,
    scalar={"f": gamma_math.gammasgn},
    gradients={"x": None},
)


def gammasgn(x: TensorLike) -> Tensor:
    """Return the sign of `gamma(x)`: that of x at 0, and NaN at a negative integer."""
    return apply(GAMMASGN, x)


def _positive_gammaln(x: Float) -> Float:
    require(~(x <= 0.0), "needs a > (d - 1) / 2")
    return gamma_math.positive_gammaln(x)


_MULTIGAMMALN_TERM = Elementwise(
    name="multigammaln",
    scalar={"f": rounded_once(_positive_gammaln)},
    may_fault="f",
    gradients=GAMMALN.gradients,
)


def multigammaln(a: TensorLike, d: int) -> Tensor:
    """Return the log of the multivariate gamma function in `d` dimensions, within 16 ULP, or 16 ULP of 1.

    As in SciPy, it raises ValueError unless `a > (d - 1) / 2`.
    """
    if not isinstance(d, Real) or not 1 <= d < math.inf or d % 1:
        raise ValueError(f"multigammaln: d must be a positive integer, got {d!r}")
    x = as_tensor("multigammaln", a)
    _, dtype = promotion.inexact("multigammaln", [x.dtype])
    _MULTIGAMMALN_TERM.function_for(dtype)
    halves = arange(int(d), dtype=_dtypes.widened(dtype), device=x.device) * 0.5
    terms = apply(_MULTIGAMMALN_TERM, astype(x, halves.dtype, copy=False) - halves.reshape((-1,) + (1,) * x.ndim))
    return astype(add_up(terms, 0) + d * (d - 1) / 4 * math.log(math.pi), dtype, copy=False)


TRIGAMMA = Elementwise(
    name="trigamma",
    promote=promotion.inexact,
    scalar={"f": rounded_once(digamma_math.trigamma)},
    gradients={"x": lambda g, x: g * polygamma(2, x)},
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


POLYGAMMA = Elementwise(
    name="polygamma",
    inputs=("n", "x"),
    promote=promotion.inexact,
    scalar={"f": rounded_once(zeta_math.polygamma)},
    gradients={"x": lambda g, n, x: g * polygamma(n + 1, x)},
)


def polygamma(n: TensorLike, x: TensorLike) -> Tensor:
    """Return the nth derivative of `digamma`, within 32 ULP for n up to 1,000. It is NaN unless n is whole and >= 0.

    For a negative x and an even n, the unit is that of the nearest pole's term, `n! / (x - round(x))**(n + 1)`.
    """
    if isinstance(n, int) and n in (0, 1):
        return apply(TRIGAMMA if n else DIGAMMA, x)
    return apply(POLYGAMMA, n, x)


DIGAMMA_RISE = Elementwise(
    name="digamma_rise",
    inputs=("z", "m"),
    promote=promotion.inexact,
    scalar={"f": rounded_once(digamma_math.digamma_rise)},
    gradients={
        "z": lambda g, z, m: g * (polygamma(1, z + m) - polygamma(1, z)),
        "m": lambda g, z, m: g * polygamma(1, z + m),
    },
)


def digamma_rise(z: TensorLike, m: TensorLike) -> Tensor:
    """Return `digamma(z + m) - digamma(z)`, which does not cancel where m is small beside a positive z."""
    return apply(DIGAMMA_RISE, z, m)
