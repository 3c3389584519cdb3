"""The regularised incomplete gamma and beta functions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiops._dispatch import promotion
from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.elementwise import Elementwise
from tiops._dtypes import bool_, float64
from tiops._math.special import incomplete_beta, incomplete_gamma
from tiops._math.special.incomplete import LARGEST_PARAMETER
from tiops._math.special.saddlepoint import SMALLEST_PARAMETER
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.logarithm import log, log1p
from tiops._ops.elementwise.rules import tensor_like
from tiops._ops.special.gamma import GAMMALN, digamma
from tiops._ops.special.references import scipy_special
from tiops._scalar.precision import DOUBLE
from tiops._scalar.widening import rounded_once
from tiops._tensor.tensor import Tensor, TensorLike

_TINY = 2.0**-64  # SciPy fails for the smallest parameters, where the first term of a series is exact
_log_gamma = GAMMALN.reference


def _too_uneven(a: NDArray[Any], b: NDArray[Any]) -> Any:
    larger = np.maximum(a, b)
    return (larger > LARGEST_PARAMETER[DOUBLE]) & np.isfinite(larger) & (np.minimum(a, b) <= SMALLEST_PARAMETER[DOUBLE])


def _gamma_tail(name: str, a: NDArray[Any], x: NDArray[Any]) -> Any:
    inside, upper = (x > 0) & np.isfinite(x), a * scipy_special("exp1")(x)
    tiny = inside & (a > 0) & (a < _TINY)
    cases = [np.isnan(a) | np.isnan(x), tiny]  # older releases of SciPy lose a NaN beside a zero or an infinity
    return np.select(cases, [np.nan, upper if name == "gammaincc" else 1.0], scipy_special(name)(a, x))


def _gamma_density(a: NDArray[Any], x: NDArray[Any]) -> Any:
    value = np.exp(scipy_special("xlogy")(a - 1, x) - x - _log_gamma(a))
    return np.select([np.isnan(_gamma_tail("gammainc", a, x)), np.isinf(a) | np.isinf(x)], [np.nan, 0.0], value)


def _beta_inside(a: NDArray[Any], b: NDArray[Any], x: NDArray[Any]) -> Any:
    """SciPy's, mended for a tiny b or x, where the result goes as b and as x**a, and for the arcsine law near 1."""
    least_b, least_x = np.maximum(b, _TINY**2), np.maximum(x, _TINY**15)
    value = scipy_special("betainc")(a, least_b, least_x) * (b / least_b) * (x / least_x) ** a
    arcsine = np.arctan2(np.sqrt(x), np.sqrt(1 - x)) / (np.pi / 2)
    return np.select([a + b < _TINY, (a == 0.5) & (b == 0.5)], [b / (a + b), arcsine], value)


def _beta_tail(a: NDArray[Any], b: NDArray[Any], x: NDArray[Any]) -> Any:
    """Older releases of SciPy have NaN for a parameter that is zero or infinite."""
    all_at_zero, all_at_one = (a == 0) | np.isinf(b), (b == 0) | np.isinf(a)
    valid = (a >= 0) & (b >= 0) & (x >= 0) & (x <= 1) & ~(all_at_zero & all_at_one)
    cases = [~valid, x == 0, (x == 1) | all_at_zero, all_at_one, _too_uneven(a, b)]
    return np.select(cases, [np.nan, 0.0, 1.0, 0.0, np.nan], _beta_inside(a, b, x))


def _beta_density(a: NDArray[Any], b: NDArray[Any], x: NDArray[Any]) -> Any:
    powers = scipy_special("xlogy")(a - 1, x) + scipy_special("xlog1py")(b - 1, -x)
    cancels = (np.maximum(a, b) > 1e6) & (np.minimum(a, b) > _TINY)
    log_beta = np.where(cancels, scipy_special("betaln")(a, b), _log_gamma(a) + _log_gamma(b) - _log_gamma(a + b))
    value = np.exp(powers - log_beta)
    own, other, at_end = np.where(x == 0, a, b), np.where(x == 0, b, a), (x == 0) | (x == 1)
    cases = [np.isnan(_beta_tail(a, b, x)), at_end & (own < 1), at_end & (own == 1), at_end | np.isinf(a + b)]
    return np.select(cases, [np.nan, np.inf, other, 0.0], value)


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
    reference=_gamma_density,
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
    reference=lambda a, x: _gamma_tail("gammainc", a, x),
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
    reference=lambda a, x: _gamma_tail("gammaincc", a, x),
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
    reference=_beta_density,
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
    reference=_beta_tail,
    gradients={"x": lambda g, a, b, x: g * apply(BETA_DENSITY, a, b, x)},
)


def betainc(a: TensorLike, b: TensorLike, x: TensorLike) -> Tensor:
    """Return the regularised incomplete beta function: the mass of a beta distribution below x.

    Its bounds are those of `gammainc`. It is NaN for a negative parameter or an x outside [0, 1], and where one
    parameter is over 100,000 and the other is not over 4,096; in float64, 1e8 and 4e6. It is differentiable in x only.
    """
    return apply(BETAINC, a, b, x)


def _either_end(flipped: NDArray[Any], a: NDArray[Any], b: NDArray[Any], x: NDArray[Any]) -> Any:
    plain = _beta_tail(a, b, np.where(flipped & ((x == 0) | (x == 1)), 1 - x, x))
    inside = (x > 0) & (x < 1) & (np.minimum(a, b) > 0) & np.isfinite(a + b) & ~_too_uneven(a, b)
    arcsine = np.arctan2(np.sqrt(1 - x), np.sqrt(x)) / (np.pi / 2)
    upper = np.where((a == 0.5) & (b == 0.5), arcsine, scipy_special("betaincc")(b, a, x))
    return np.where(flipped & inside, np.where(x < 0.5, upper, _beta_inside(a, b, 1 - x)), plain)


def _either_end_gradient(g: Tensor, flipped: Tensor, a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    return where(flipped, -g, g) * apply(BETA_DENSITY, where(flipped, b, a), where(flipped, a, b), x)


# `betainc(a, b, 1 - x if flipped else x)`, which keeps the digits of a point near either end.
BETAINC_FROM_EITHER_END = Elementwise(
    name="incomplete_beta",
    inputs=("flipped", "a", "b", "x"),
    promote=lambda op, given: ((bool_, float64, float64, float64), float64),
    scalar={"f": rounded_once(incomplete_beta.from_either_end)},
    reference=_either_end,
    gradients={"flipped": None, "x": _either_end_gradient},
)
