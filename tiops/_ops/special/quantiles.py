"""The inverses of the incomplete gamma and beta functions. The implicit function theorem gives their gradients."""

import math
from collections.abc import Callable

from tiops._dispatch import promotion
from tiops._dispatch.apply import apply
from tiops._dispatch.inputs import device_of
from tiops._dispatch.kinds.elementwise import Elementwise
from tiops._dispatch.op import Rule
from tiops._math.special.gamma import quantiles, shortcuts
from tiops._ops.elementwise.rules import tensor_like
from tiops._ops.special.incomplete import BETA_DENSITY, GAMMA_DENSITY, beta_slope, gamma_slope
from tiops._ops.special.tails import t_density, t_drift
from tiops._scalar.widening import rounded_once
from tiops._tensor.tensor import Tensor, TensorLike


class _Shortcut(Elementwise):
    stands_alone = True  # fused with a loop, it would not vectorise


def _quantile(name: str, **gradients: Rule) -> Callable[..., Tensor]:
    """Return the function that applies a quantile's op, given a rule for each input.

    The op loops, which the CPU cannot vectorise. So there a shortcut runs first, and the op finishes what that leaves.
    """
    shortcut = _Shortcut(
        name=name,
        inputs=(*gradients,),
        promote=promotion.inexact,
        scalar={"f": rounded_once(getattr(shortcuts, name))},
        gradients=dict.fromkeys(gradients),
    )
    op = Elementwise(
        name=name,
        inputs=("found", *gradients),
        promote=promotion.inexact,
        scalar={"f": rounded_once(quantiles.unless_found(getattr(quantiles, name)))},
        gradients={"found": None, **gradients},
    )
    return lambda *inputs: apply(op, apply(shortcut, *inputs) if device_of(inputs) == "cpu" else math.nan, *inputs)


_gammaincinv = _quantile(
    "gammaincinv",
    a=lambda g, a, out: -g * gamma_slope(a, out, of_tail=False),
    y=lambda g, a, out: g / apply(GAMMA_DENSITY, a, out),
)


def gammaincinv(a: TensorLike, y: TensorLike) -> Tensor:
    """Return the x at which `gammainc(a, x)` is y. It is NaN for a negative `a` or a y outside [0, 1].

    It is within 32 ULP, times `min(1 / a, abs(log(x)))` if that is over 1, since x is then as sensitive to y.
    """
    return _gammaincinv(a, y)


_gammainccinv = _quantile(
    "gammainccinv",
    a=lambda g, a, out: -g * gamma_slope(a, out, of_tail=False),
    y=lambda g, a, out: -g / apply(GAMMA_DENSITY, a, out),
)


def gammainccinv(a: TensorLike, y: TensorLike) -> Tensor:
    """Return the x at which `gammaincc(a, x)` is y, with the bound of `gammaincinv`."""
    return _gammainccinv(a, y)


_betaincinv = _quantile(
    "betaincinv",
    a=lambda g, a, b, out: -g * beta_slope(a, b, out, 0, of_tail=False),
    b=lambda g, a, b, out: -g * beta_slope(a, b, out, 1, of_tail=False),
    y=lambda g, a, b, out: g / apply(BETA_DENSITY, a, b, out),
)


def betaincinv(a: TensorLike, b: TensorLike, y: TensorLike) -> Tensor:
    """Return the x at which `betainc(a, b, x)` is y. It is NaN unless a and b are positive and y is in [0, 1].

    It is within 32 ULP, times `1 / min(a, b)` if that is over 1, since x can then be that sensitive to y.
    """
    return _betaincinv(a, b, y)


_stdtrit = _quantile(
    "stdtrit", df=lambda g, df, out: g * t_drift(df, out), p=lambda g, df, out: g / t_density(tensor_like(df, out), out)
)


def stdtrit(df: TensorLike, p: TensorLike) -> Tensor:
    """Return the t at which `stdtr(df, t)` is p. It is NaN unless `df` is positive and p is in [0, 1].

    It is within 32 ULP, times `1 / df` if that is over 1. It computes in its own dtype, and its gradient in `df` in
    float64.
    """
    return _stdtrit(df, p)
