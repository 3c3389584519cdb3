"""The tails of the beta, chi-square, F and t distributions, from which tests get their p-values.

They compute in float64 whatever the dtype, since a far tail magnifies the rounding of their argument by hundreds.
"""

import math
from typing import Any

from tiops import _dtypes
from tiops._dispatch import literals, promotion
from tiops._dispatch.apply import apply
from tiops._dispatch.inputs import as_input, device_of
from tiops._dispatch.kinds.elementwise import FULL, Elementwise, identity
from tiops._dispatch.op import check_call, spec_of
from tiops._dtypes import DType, float64
from tiops._ops.create.conversion import astype
from tiops._ops.elementwise.clipping import clip
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.exponential import exp
from tiops._ops.elementwise.logarithm import log, log1p
from tiops._ops.elementwise.rules import differentiated_as, tensor_like
from tiops._ops.special.incomplete import BETA_MOMENT, BETAINC_FROM_EITHER_END, gammainc, gammaincc
from tiops._ops.special.ratios import betaln
from tiops._tensor.tensor import Tensor, TensorLike

_MOST_FREEDOM = 1e30  # beyond it, Student's distribution is the normal one
_FAR = 1e15  # beyond this t, its tail is a power


def _in_float64(op: str, *arguments: TensorLike) -> tuple[list[Tensor], DType]:
    """Return the arguments as dense float64 tensors of one shape, and the result's dtype.

    The incomplete functions take seconds to compile, and so one kernel serves every mix of dtypes and numbers.
    """
    device = device_of(arguments)
    ready = [as_input(op, item, device) for item in literals.with_arrays(op, arguments)]
    rules = Elementwise(name=op, promote=promotion.inexact, scalar={"f": identity})
    _, dtype, shape, _ = check_call(rules, device, [spec_of(item) for item in ready], {})
    return [apply(FULL, item, shape=shape, dtype=float64, device=device) for item in ready], dtype


def _share_below(a: Tensor, b: Tensor, part: Any, rest: Any) -> Tensor:
    """Return `betainc(a, b, part / (part + rest))`, from the smaller share, which keeps its digits."""
    flipped = part > rest
    return apply(BETAINC_FROM_EITHER_END, flipped, a, b, where(flipped, rest, part) / (part + rest))


def betaincc(a: TensorLike, b: TensorLike, x: TensorLike) -> Tensor:
    """Return `1 - betainc(a, b, x)` without cancellation, with that function's float64 bounds."""
    (p, q, z), dtype = _in_float64("betaincc", a, b, x)
    flipped = apply(FULL, True, shape=z.shape, dtype=_dtypes.bool_, device=z._layout.device)
    return astype(apply(BETAINC_FROM_EITHER_END, flipped, q, p, z), dtype, copy=False)


def chdtr(v: TensorLike, x: TensorLike) -> Tensor:
    """Return the mass below x of a chi-square distribution with `v` degrees of freedom.

    It has `gammainc`'s float64 bounds, for `a = v / 2`.
    """
    (freedom, z), dtype = _in_float64("chdtr", v, x)
    return astype(gammainc(freedom * 0.5, z * 0.5), dtype, copy=False)


def chdtrc(v: TensorLike, x: TensorLike) -> Tensor:
    """Return `1 - chdtr(v, x)` without cancellation."""
    (freedom, z), dtype = _in_float64("chdtrc", v, x)
    return astype(gammaincc(freedom * 0.5, z * 0.5), dtype, copy=False)


def _f_tail(op: str, dfn: TensorLike, dfd: TensorLike, x: TensorLike, *, upper: bool) -> Tensor:
    (top, bottom, z), dtype = _in_float64(op, dfn, dfd, x)
    ratio = top / bottom
    ratio = where((z == 0) | (z == math.inf), ratio.detach(), ratio)  # or its zero gradient would be 0 times infinity
    a, b, odds = top * 0.5, bottom * 0.5, z * ratio
    tail = _share_below(b, a, 1.0, odds) if upper else _share_below(a, b, odds, 1.0)
    return astype(where((top > 0) & (bottom > 0) & (z >= 0), tail, math.nan), dtype, copy=False)


def fdtr(dfn: TensorLike, dfd: TensorLike, x: TensorLike) -> Tensor:
    """Return the mass below x of an F distribution with `dfn` and `dfd` degrees of freedom.

    Its relative error is under 1e-12 if either of them is at most 2,000, and grows to 1e-9 where both are 2e8. It is
    NaN for a negative argument.
    """
    return _f_tail("fdtr", dfn, dfd, x, upper=False)


def fdtrc(dfn: TensorLike, dfd: TensorLike, x: TensorLike) -> Tensor:
    """Return `1 - fdtr(dfn, dfd, x)` without cancellation."""
    return _f_tail("fdtrc", dfn, dfd, x, upper=True)


def t_density(df: Tensor, t: Tensor) -> Tensor:
    n, near = clip(df, None, _MOST_FREEDOM), clip(t, -_FAR, _FAR)
    fall = log1p(near * near / n) * 0.5 + log(clip(abs(t), _FAR, None) / _FAR)
    return exp(-(betaln(n * 0.5, 0.5) + log(n) * 0.5 + fall * (n + 1)))


def t_drift(df: Tensor, t: Tensor) -> Tensor:
    """Return a quantile's derivative in df. The incomplete beta function's terms cancel, so this is in float64.

    For a large df even that is not enough, and Fisher's expansion of the normal score takes over.
    """
    n, z = astype(df, float64, copy=False), astype(where(abs(t) == math.inf, 0, t), float64, copy=False)
    size = clip(abs(z), 1 / _FAR, _FAR)
    square = size * size
    large = n > (square + 1) * 1e5
    v, inverse = where(large, 1, n), 1 / where(large, n, math.inf)
    flipped, half = v > square, tensor_like(0.5, n)
    a, b, x = where(flipped, half, v * 0.5), where(flipped, v * 0.5, half), where(flipped, square, v) / (v + square)
    second = astype(flipped, float64)
    moment = apply(BETA_MOMENT, a, b, x, 1 - second, second)
    direct = where(flipped, -moment, moment) * 0.25 + (0.5 - log(clip(abs(z), _FAR, None) / _FAR)) / v
    series = (square + 1) * 0.25 - square * (square - 1) * inverse / 12
    return astype(z * where(large, -series * inverse * inverse, direct), t.dtype, copy=False)


# Through the incomplete beta function, the slope at 0 would be 0 times infinity.
_as_stdtr = differentiated_as(
    "stdtr",
    df=lambda g, df, t: -g * (t_density(df, t) * t_drift(df, t)),
    t=lambda g, df, t: g * t_density(df, t),
)


def stdtr(df: TensorLike, t: TensorLike) -> Tensor:
    """Return the mass below t of Student's t distribution with `df` degrees of freedom.

    Its relative error is under 1e-12. Where `t**2 / df` overflows float64 it is 0 or 1, and it is NaN unless `df` is
    positive.
    """
    (freedom, at), dtype = _in_float64("stdtr", df, t)
    n, z = clip(freedom.detach(), None, _MOST_FREEDOM), at.detach()
    half = apply(FULL, 0.5, shape=z.shape, dtype=float64, device=z._layout.device)
    tail = _share_below(n * 0.5, half, 1.0, z * z / n) * 0.5
    return astype(_as_stdtr(where(n > 0, where(z < 0, tail, 1 - tail), math.nan), freedom, at), dtype, copy=False)
