"""The regularised incomplete gamma and beta functions."""

import math
from typing import Any

from tiops._dispatch import promotion
from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.elementwise import Elementwise
from tiops._dispatch.op import Rule
from tiops._dtypes import bool_, float64
from tiops._math.special.gamma import incomplete_beta, incomplete_gamma, moments
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.logarithm import log, log1p
from tiops._ops.elementwise.rules import tensor_like
from tiops._ops.special.gamma import digamma, digamma_rise, polygamma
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


def _gamma_moment_in_a(g: Tensor, a: Tensor, x: Any, n: int, out: Tensor) -> Tensor:
    slope = apply(GAMMA_MOMENT, a, x, n + 1) - (log(tensor_like(x, out)) - digamma(a)) * out
    return g * (slope - n * polygamma(1, a) * apply(GAMMA_MOMENT, a, x, n - 1) if n else slope)


def _gamma_moment_in_x(g: Tensor, a: Any, x: Tensor, n: int, out: Tensor) -> Tensor:
    slope: Tensor = ((log(x) - digamma(tensor_like(a, out))) ** n - (a - x) * out) / x
    return g * slope


# The integral of the nth power of a's score over a tail, divided by x times the density. See `moments`.
GAMMA_MOMENT = Elementwise(
    name="gamma_moment",
    inputs=("a", "x", "n"),
    promote=promotion.inexact,
    scalar={"f": rounded_once(moments.of_gamma)},
    gradients={"a": _gamma_moment_in_a, "x": _gamma_moment_in_x},
)


def gamma_slope(a: Tensor, x: Tensor, *, of_tail: bool) -> Tensor:
    """Return the derivative of `gammainc` in a; or that over the density, which is how far a moves a quantile down."""
    at_end = (x == 0) | (x == math.inf)
    inside = where(at_end, 1, x)
    scale = apply(GAMMA_DENSITY, a, inside) * inside if of_tail else inside
    return where(at_end, 0, apply(GAMMA_MOMENT, a, inside, 1) * scale)


def _beta_scores(a: Tensor, b: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    return log(x) + digamma_rise(a, b), log1p(-x) + digamma_rise(b, a)


def _beta_moment_gradient(which: int) -> Rule:
    def rule(g: Tensor, a: Any, b: Any, x: Any, m: Any, n: Any, out: Tensor) -> Any:
        a, b, x = (tensor_like(item, out) for item in (a, b, x))
        scores = _beta_scores(a, b, x)
        if which == 2:
            return g * ((scores[0] ** m * scores[1] ** n - (a * (1 - x) - b * x) * out) / (x * (1 - x)))
        shared, own = polygamma(1, a + b), polygamma(1, (a, b)[which])
        slope = apply(BETA_MOMENT, a, b, x, m + (1 - which), n + which) - scores[which] * out
        slope = slope + m * (shared if which else shared - own) * apply(BETA_MOMENT, a, b, x, m - 1, n)
        return g * (slope + n * (shared - own if which else shared) * apply(BETA_MOMENT, a, b, x, m, n - 1))

    return rule


# As GAMMA_MOMENT, for powers of the scores of a and of b, and divided by x (1 - x) times the density.
BETA_MOMENT = Elementwise(
    name="beta_moment",
    inputs=("a", "b", "x", "m", "n"),
    promote=promotion.inexact,
    scalar={"f": rounded_once(moments.of_beta)},
    gradients={"m": None, "n": None, **{name: _beta_moment_gradient(at) for at, name in enumerate("abx")}},
)


def beta_slope(a: Any, b: Any, x: Tensor, in_b: Any, *, of_tail: bool) -> Tensor:
    """As `gamma_slope`, for `betainc`. `in_b` is 0 or 1."""
    at_end = (x == 0) | (x == 1)
    inside = where(at_end, 0.5, x)
    scale = inside * (1 - inside)
    scale = apply(BETA_DENSITY, a, b, inside) * scale if of_tail else scale
    return where(at_end, 0, apply(BETA_MOMENT, a, b, inside, 1 - in_b, in_b) * scale)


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
    gradients={
        "a": lambda g, a, x: g * gamma_slope(a, tensor_like(x, g), of_tail=True),
        "x": lambda g, a, x: g * apply(GAMMA_DENSITY, a, x),
    },
)


def gammainc(a: TensorLike, x: TensorLike) -> Tensor:
    """Return the regularised lower incomplete gamma function: the mass of a gamma distribution below x.

    It is within 64 ULP for `a` up to 1,000, and 512 up to 100,000. Beyond, the relative error is under 1e-4 in float32
    and 1e-10 in float64. A negative argument gives NaN.
    """
    return apply(GAMMAINC, a, x)


GAMMAINCC = Elementwise(
    name="gammaincc",
    inputs=("a", "x"),
    promote=promotion.inexact,
    scalar={"f": rounded_once(incomplete_gamma.gammaincc)},
    gradients={
        "a": lambda g, a, x: -g * gamma_slope(a, tensor_like(x, g), of_tail=True),
        "x": lambda g, a, x: -g * apply(GAMMA_DENSITY, a, x),
    },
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
        "a": lambda g, a, b, x, out: g * (out * (log(where(out == 0, 1, x)) + digamma_rise(a, b))),
        "b": lambda g, a, b, x, out: g * (out * (log1p(where(out == 0, 0, -x)) + digamma_rise(b, a))),
        "x": _beta_density_gradient,
    },
)

BETAINC = Elementwise(
    name="betainc",
    inputs=("a", "b", "x"),
    promote=promotion.inexact,
    scalar={"f": rounded_once(incomplete_beta.betainc)},
    gradients={
        "a": lambda g, a, b, x: g * beta_slope(a, b, tensor_like(x, g), 0, of_tail=True),
        "b": lambda g, a, b, x: g * beta_slope(a, b, tensor_like(x, g), 1, of_tail=True),
        "x": lambda g, a, b, x: g * apply(BETA_DENSITY, a, b, x),
    },
)


def betainc(a: TensorLike, b: TensorLike, x: TensorLike) -> Tensor:
    """Return the regularised incomplete beta function: the mass of a beta distribution below x.

    Its bounds are those of `gammainc`, for the smaller parameter. It is NaN for a negative one or an x outside [0, 1].
    """
    return apply(BETAINC, a, b, x)


def _either_end_gradient(g: Tensor, flipped: Tensor, a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    return where(flipped, -g, g) * apply(BETA_DENSITY, where(flipped, b, a), where(flipped, a, b), x)


def _either_end_slope(g: Tensor, flipped: Tensor, a: Tensor, b: Tensor, x: Tensor, in_b: int) -> Tensor:
    second = where(flipped, tensor_like(1 - in_b, x), in_b)
    return where(flipped, -g, g) * beta_slope(where(flipped, b, a), where(flipped, a, b), x, second, of_tail=True)


# `betainc(a, b, 1 - x if flipped else x)`, which keeps the digits of a point near either end.
BETAINC_FROM_EITHER_END = Elementwise(
    name="incomplete_beta",
    inputs=("flipped", "a", "b", "x"),
    promote=lambda op, given: ((bool_, float64, float64, float64), float64),
    scalar={"f": rounded_once(incomplete_beta.from_either_end)},
    gradients={
        "flipped": None,
        "a": lambda g, flipped, a, b, x: _either_end_slope(g, flipped, a, b, x, 0),
        "b": lambda g, flipped, a, b, x: _either_end_slope(g, flipped, a, b, x, 1),
        "x": _either_end_gradient,
    },
)
