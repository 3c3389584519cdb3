"""log(x) = e ln 2 + 2 atanh(s), where x = m * 2**e with m in [sqrt(1/2), sqrt(2)), and s = (m - 1) / (m + 1).

Each function is within 0.55 ULP, and the power within 0.9.
"""

import math
from fractions import Fraction

from tiops._math.coefficients import double as fitted
from tiops._math.double.exponential import extended_exp
from tiops._math.elementary import log, power
from tiops._scalar.constants import LN2, LN10
from tiops._scalar.double.arithmetic import inverse
from tiops._scalar.double.extended import Extended, extended, times
from tiops._scalar.double.fixed import horner, series
from tiops._scalar.double.parts import INFINITE, NAN, SIGN, ZERO, Parts
from tiops._scalar.double.uint64 import (
    TOP,
    full_product,
    high,
    high_product,
    joined,
    leading,
    low,
    normalised,
    product,
    times_word,
    word,
    words_of,
)
from tiops._scalar.double.unpacked import UnpackedFloat
from tiops._scalar.floats import Float
from tiops._scalar.pairs import Pair
from tiops._scalar.precision import DOUBLE
from tiops._scalar.values import Int, select

_ROOT_TWO = int(math.sqrt(2) * 2**31)


def logarithm(
    x: Parts, scale: Int | None = None, *, excess: Parts | None = None, extend: bool = False, fine: bool = False
) -> Extended:
    """Return log(|x| * 2**scale) for a finite x that is not 0, within 2**-60 of its size.

    To `extend` it keeps the error under 2**-62 too. A `fine` one is within 2**-64 of its size, for an x with a
    float64's digits. The `excess` is x - 1, where that has digits which x has lost.
    """
    under_one = high(x.significand) > _ROOT_TWO
    own = x.exponent + under_one.to("i32")
    e = own if scale is None else own + scale
    distance = select(under_one, -x.significand << 1, x.significand << 2)  # |m - 1| * 2**65
    mean = select(under_one, x.significand >> 2, x.significand >> 1) + (TOP >> 1)  # (m + 1) * 2**62
    factor = inverse(mean, 126)
    four_s = high_product(distance, factor) << 1
    square = high_product(four_s, four_s)
    share = high_product(square, horner(square, series(fitted.ATANH[DOUBLE], 65, Fraction(1, 16))))  # times 2**69

    # With no multiple of ln 2 beside it, the result is as small as m - 1, which is then scaled up.
    sign = select(under_one, word(SIGN), 0)
    lifted, lift = normalised(distance)
    if excess is not None:
        sign, lifted = select(own == 0, excess.sign, sign), select(own == 0, excess.significand, lifted)
        lift = select(own == 0, -2 - excess.exponent, lift)
    lifted, lift = select(e == 0, lifted, distance), select(e == 0, lift, 0)
    two_s = high_product(lifted, factor)
    higher = high_product(two_s, share, small=True)
    if fine:  # the division's remainder gives five more bits
        upper, lower = full_product(two_s, mean)
        remainder = (low(lifted) << 25) - (low(upper) << 27 | high(lower) >> 5)
        higher += (high(product(remainder, high(factor))) >> 20).to("u64")
    size = two_s + (higher >> 5)
    words = [high(size), low(size), low(higher) << 27][: 2 + (extend or fine)]

    result_sign = select(e == 0, sign, e.unsigned())
    opposed = ((result_sign ^ sign).signed() >> 31).unsigned()
    first, *rest = times_word(words_of(LN2, len(words)), abs(e).unsigned(), [item ^ opposed for item in words])
    (first, second, third), zeros = leading([first + opposed, *rest], 3)
    exponent = select(first == 0, ZERO, 31 - zeros - lift)
    return Extended(Parts(result_sign, exponent, joined(first, second), finite=True), third)


def _with_special_values(x: UnpackedFloat, usual: Parts) -> Float:
    ordinary = x.is_finite() & ~x.sign_bit() & ~x.is_zero()
    special = select(x.is_zero(), INFINITE, select(x.sign_bit(), NAN, x.value.exponent))
    sign = select(ordinary, usual.sign, select(x.is_zero(), word(SIGN), 0))
    return UnpackedFloat(
        Parts(sign, select(ordinary, usual.exponent, special), select(ordinary, usual.significand, TOP))
    )


@log.log.on(UnpackedFloat)
def _log(x: UnpackedFloat) -> Float:
    return _with_special_values(x, logarithm(x.value).head)


@log.log2.on(UnpackedFloat)
def _(x: UnpackedFloat) -> Float:
    return _log(x) * (1 / LN2)


@log.log10.on(UnpackedFloat)
def _(x: UnpackedFloat) -> Float:
    return _log(x) * (1 / LN10)


@log.log1p.on(UnpackedFloat)
def _(x: UnpackedFloat) -> Float:
    total = x + 1.0
    return _with_special_values(total, logarithm(total.value, excess=x.value).head)


@log.finite_log1p.on(UnpackedFloat)
def _(x: Pair, scale: Int | None = None) -> Float:
    excess = x.value()
    assert isinstance(excess, UnpackedFloat)
    return UnpackedFloat(logarithm((excess + 1.0).value, scale, excess=excess.value).head)


@log.log_pair.on(UnpackedFloat)
def _(x: UnpackedFloat, scale: Int | None = None) -> Pair:
    return logarithm(x.value, scale, fine=True).pair()


@power.power.on(UnpackedFloat)
def _(x: UnpackedFloat, y: UnpackedFloat) -> Float:
    """The product with the logarithm is extended, since its error is a relative error of the result."""
    size = extended_exp(times(logarithm(x.value, fine=True), extended(y.value)))
    extreme = x.is_zero() | ~x.is_finite()
    size = select(extreme, select(x.is_zero() ^ y.sign_bit(), x.constant(0.0), math.inf), size)

    _, places = normalised(y.value.significand & -y.value.significand)  # after the leading one, of the last one
    undefined = x.is_nan() | y.is_nan() | (x.sign_bit() & ~extreme & (places > y.value.exponent))
    result = select(undefined, math.nan, size.negated_if(x.sign_bit() & (places == y.value.exponent)))
    return select(y.is_zero() | (x.bits == DOUBLE.one), 1.0, result)
