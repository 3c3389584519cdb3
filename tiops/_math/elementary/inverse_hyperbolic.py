"""asinh, acosh and atanh. Each is log1p of a sum of two positive terms, which reaches it unrounded."""

import math

from tiops._math.elementary.log import finite_log1p, is_tiny
from tiops._scalar.floats import Float
from tiops._scalar.pairs import as_pair, ordered_sum
from tiops._scalar.precision import Precision
from tiops._scalar.values import Int, select


def far_exponent(precision: Precision) -> int:
    """Beyond 2 to this power, 1 is lost beside a number. Up to it, the square does not overflow."""
    return precision.digits + 4


def asinh(x: Float, scale: Int | None = None) -> Float:
    """log1p(x + x**2 / (1 + sqrt(1 + x**2))), or far out log(2x). Within 2 ULP. `scale` times ln 2 is added."""
    size = abs(x)
    far, square = size > 2.0 ** far_exponent(x.precision), size * size
    excess = select(far, as_pair(size), ordered_sum(size, square / ((square + 1.0).sqrt() + 1.0)))
    result = finite_log1p(excess, far.to("i32") if scale is None else far.to("i32") + scale)
    return select(is_tiny(x) | ~x.is_finite(), x, result.with_sign_of(x))


def acosh(x: Float) -> Float:
    """log1p(sqrt(t**2 + 2t) + t) with t = x - 1, or far out log(2x). Within 2.5 ULP."""
    far, t = x > 2.0 ** far_exponent(x.precision), x - 1.0
    result = finite_log1p(select(far, as_pair(x), ordered_sum(t.mul_add(t, t + t).sqrt(), t)), far.to("i32"))
    return select(x >= 1.0, select(x.is_infinite(), x, result), math.nan)


def atanh(x: Float) -> Float:
    """log1p(2x + 2x**2 / (1 - x)) / 2. Within 2 ULP."""
    size = abs(x)
    twice = size + size
    rest = twice * size / (1.0 - size)
    outer = size > 0.5
    result = finite_log1p(ordered_sum(select(outer, rest, twice), select(outer, twice, rest))) * 0.5
    result = select(size < 1.0, result, select(size == 1.0, x.constant(math.inf), math.nan))
    return select(is_tiny(x), x, result.with_sign_of(x))
