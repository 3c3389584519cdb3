"""The logarithm: log(x) = e ln 2 + log(1 + f), with 1 + f in [sqrt(1/2), sqrt(2)).

With s = f / (2 + f), log(1 + f) = 2 atanh(s) = 2s + 2s**3 / 3 + ..., and |s| < 0.172.
"""

import math
from fractions import Fraction

from tiops._math.coefficients import log as fitted
from tiops._scalar.constants import LN2, LN10, split_for_exponents
from tiops._scalar.floats import Float, bits_of, overloadable
from tiops._scalar.pairs import Pair, as_pair, ordered_sum
from tiops._scalar.values import Bool, Int, select


def is_tiny(x: Float) -> Bool:
    """Return whether x**2 is lost beside x. There a function with slope 1 selects x, which a GPU cannot flush."""
    return x.magnitude < bits_of(2.0**-x.precision.digits, x.precision)


def _reduce(x: Float) -> tuple[Float, Int]:
    """Return `f` and `e` for |x|, both exact."""
    mantissa, exponent = x.split(math.sqrt(0.5))
    return mantissa - 1.0, exponent


def with_special_values(x: Float, logarithm: Float) -> Float:
    """Replace a logarithm of x, in any base, where x is not positive and finite."""
    nan_if_negative = x.with_bits(x.bits | (x.bits.signed() >> x.precision.width - 1).unsigned())
    special = select(x.is_zero(), -math.inf, nan_if_negative)
    return select(x.bits - 1 < x.precision.infinity - 1, logarithm, special)


def _series(f: Float, extra: Float) -> Float:
    """Return log(1 + f) - f + extra."""
    s = f.rough_divide(f + 2.0)
    square, half_f_square = s * s, f * (f * 0.5)
    # 2s = f - f**2 / 2 + s * f**2 / 2. In this form the exact f leads, and the error of s counts for little.
    return s.mul_add(square.mul_add(square.polynomial(fitted.LOG[f.precision]), half_f_square), extra) - half_f_square


@overloadable
def log(x: Float) -> Float:
    """Within 1 ULP."""
    f, e = _reduce(x)
    exponent = x.from_integer(e)
    ln2_high, ln2_low = split_for_exponents(LN2, x.precision)
    return with_special_values(x, exponent.mul_add(ln2_high, _series(f, exponent * ln2_low) + f))


def _log_in_base(x: Float, log_of_base: Fraction) -> Float:
    """Only the small terms are rounded before the last sum, so a whole result comes out exactly."""
    f, e = _reduce(x)
    exponent = x.from_integer(e)
    step_high, step_low = split_for_exponents(LN2 / log_of_base, x.precision)
    leading = as_pair(f).constant(1 / log_of_base) * f
    total = ordered_sum(exponent * step_high, leading.high)
    rest = _series(f, x.constant(0.0)).mul_add(1 / log_of_base, exponent.mul_add(step_low, leading.low + total.low))
    return with_special_values(x, total.high + rest)


@overloadable
def log2(x: Float) -> Float:
    """Within 1.5 ULP, and exact at powers of two."""
    return _log_in_base(x, LN2)


@overloadable
def log10(x: Float) -> Float:
    """Within 1.5 ULP, and exact at powers of ten."""
    return _log_in_base(x, LN10)


def log1p_terms(x: Pair, scale: Int | None = None) -> tuple[Float, Float]:
    """Return a large and a small term whose sum is within 0.5 ULP of log((1 + x) * 2**scale).

    It is log(u) + d / u, where u is 1 + x rounded and d is what that lost. x must be finite and above -1, and have
    no low part beyond 2**100. On a GPU a subnormal x is flushed.
    """
    u = x.high + 1.0
    f, e = _reduce(u)
    f = select(e == 0, x.high, f)
    lost = (select(e == 0, 0.0, x.high - (u - 1.0)) + x.low).rough_divide(u.within(2.0**100))
    exponent = u.from_integer(e if scale is None else e + scale)
    ln2_high, ln2_low = split_for_exponents(LN2, u.precision)
    leading = ordered_sum(exponent * ln2_high, f)
    return leading.high, _series(f, exponent.mul_add(ln2_low, lost + leading.low))


@overloadable
def finite_log1p(x: Pair, scale: Int | None = None) -> Float:
    """Return the sum of `log1p_terms`, which is within 1 ULP."""
    large, small = log1p_terms(x, scale)
    return large + small


@overloadable
def log1p(x: Float) -> Float:
    """Within 1.5 ULP."""
    return select(is_tiny(x), x, with_special_values(x + 1.0, finite_log1p(as_pair(x))))


@overloadable
def log_pair(x: Float, scale: Int | None = None) -> Pair:
    """Return log(|x| * 2**scale) for a finite non-zero x, with 11 more bits than x has."""
    f, e = _reduce(x)
    exponent = x.from_integer(e if scale is None else e + scale)
    s = as_pair(f) / ordered_sum(x.constant(2.0), f)
    square = s * s
    two_thirds = s.constant(Fraction(2, 3))
    higher = square.value() * square.high.polynomial(fitted.LOG_FINE[x.precision])
    series = ordered_sum(two_thirds.high, higher)
    odd_terms = square * s * Pair(series.high, series.low + two_thirds.low)
    fraction = Pair(s.high + s.high, s.low + s.low).plus_smaller(odd_terms)
    ln2_high, ln2_low = split_for_exponents(LN2, x.precision)
    total = ordered_sum(exponent * ln2_high, fraction.high)
    return ordered_sum(total.high, total.low + exponent.mul_add(ln2_low, fraction.low))


def short_log(x: Float) -> tuple[Float, Float]:
    """Return a `halved` number and the rest of log |x|, for a finite non-zero x. Their sum has 9 more bits than x.

    It takes half the steps of `log_pair` where multiply-adds may not be fused: each factor that counts is cut so short
    that its products are exact. The series is s (2 + t), with t = 2 s**2 / 3 + ...
    """
    f, e = _reduce(x)
    divisor = f + 2.0
    inverse, divisor_high = x.constant(1.0).rough_divide(divisor), halved(divisor)
    s_high = halved(f * inverse)
    s_low = s_high.mul_add((divisor_high - 2.0) - f, (-s_high).mul_add(divisor_high, f)) * inverse
    s = s_high + s_low
    square_high, twice = s_high * s_high, s + s_high
    square = s_low.mul_add(twice, square_high)

    shifter = 2.0 ** ((x.precision.digits + 1) // 2 + 1)  # leaves of t what a halved 2 + t holds
    factor = square_high.mul_add(Fraction(2, 3), shifter) - (shifter - 2.0)
    gap = s_low.mul_add(twice, (factor - 2.0).mul_add(-1.5, square_high))
    t_low = (square * square).mul_add(square.polynomial(fitted.LOG_FINE[x.precision]), gap * Fraction(2, 3))

    exponent = x.from_integer(e)
    ln2_high, ln2_low = split_for_exponents(LN2, x.precision)
    leading, rest = s_high * factor, s_low.mul_add(factor, s.mul_add(t_low, exponent * ln2_low))
    high = halved(exponent.mul_add(ln2_high, leading + rest))
    return high, (exponent.mul_add(ln2_high, -high) + leading) + rest


def halved(x: Float) -> Float:
    """Round to half the digits, so that the product of two such numbers is exact."""
    dropped = (x.precision.digits + 1) // 2
    return x.with_bits((x.bits + (1 << dropped - 1)) & -(1 << dropped))
