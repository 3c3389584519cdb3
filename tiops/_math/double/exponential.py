"""exp(x) = 2**n (1 + r P(r)), where r = x - n ln 2 is in [0, ln 2], and the functions that follow from it.

Each is within 0.55 ULP.
"""

from dataclasses import replace

from tiops._math.coefficients import double as fitted
from tiops._math.elementary import exp, hyperbolic
from tiops._scalar.constants import LN2
from tiops._scalar.double.extended import Extended
from tiops._scalar.double.fixed import horner, series, whole_and_fraction
from tiops._scalar.double.parts import NAN, Parts, from_fixed
from tiops._scalar.double.uint64 import high, high_product, joined, long, product, shifted_right, window, words_of
from tiops._scalar.double.unpacked import UnpackedFloat
from tiops._scalar.floats import Float
from tiops._scalar.pairs import Pair, as_pair
from tiops._scalar.precision import DOUBLE
from tiops._scalar.values import Bool, Int, integer, select

ONE = 1 << 62  # in the results of `power_series`
_FAR = 11  # from 2 to this power on, an exponential is far outside the range of float64


def _bounded(x: Parts) -> Parts:
    return replace(x, exponent=x.exponent.at_most(_FAR))


def reduced(whole: Int, fraction: Int, negative: Bool) -> tuple[Int, Int]:
    """Return r and n, given the size of x, which is under 2**13, in fixed point."""
    # This is a little too low, so that r is never negative.
    steps = high(product(whole << 19 | high(fraction) >> 13, int(2**31 / LN2)))
    steps = select(negative, steps + (2**18 + 4), steps) >> 18
    first, second, third = words_of(1 - LN2, 3)  # whole numbers drop out
    multiple = product(steps, second) + joined(steps * first, high(product(steps, third)))
    return select(negative, ~(fraction + multiple), fraction + multiple), select(negative, -steps, steps).signed()


def _slope(r: Int) -> Int:
    return horner(r, series(fitted.EXPM1[DOUBLE], 62))


def power_series(r: Int) -> Int:
    """Return exp(r) times `ONE`."""
    return high_product(r, _slope(r)) + ONE


def _mantissa_and_power(whole: Int, fraction: Int, negative: Bool) -> tuple[Float, Int]:
    r, n = reduced(whole, fraction, negative)
    return UnpackedFloat(from_fixed(power_series(r), 62, ONE)), n


def extended_exp(x: Extended) -> Float:
    """A product may start with zeros, so it is bounded a little farther out."""
    whole, *fraction = window(x.words(), (31 - x.head.exponent.at_most(_FAR + 1)).unsigned(), 3)
    mantissa, n = _mantissa_and_power(whole, joined(*fraction), x.head.sign_bit())
    return mantissa.scaled(n)


@exp.exp_parts.on(UnpackedFloat)
def _parts(x: UnpackedFloat, rest: UnpackedFloat | None = None) -> tuple[Float, Int]:
    whole, fraction = whole_and_fraction(_bounded(x.value))
    if rest is not None:
        small = select(x.value.exponent < _FAR, whole_and_fraction(rest.value)[1], 0)
        opposed = x.sign_bit() ^ rest.sign_bit()
        total = select(opposed, fraction - small, fraction + small)
        carried = select(opposed, high(total) > high(fraction), high(total) < high(fraction)).to("u32")
        whole, fraction = select(opposed, whole - carried, whole + carried), total
    return _mantissa_and_power(whole, fraction, x.sign_bit())


def unless_nan(x: UnpackedFloat, result: Float) -> Float:
    value = x.lift(result).value
    return UnpackedFloat(replace(value, exponent=select(x.is_nan(), NAN, value.exponent), finite=x.value.finite))


def _finite_exp(x: UnpackedFloat) -> Float:
    mantissa, n = _parts(x)
    return mantissa.scaled(n)


def _finite_expm1(x: UnpackedFloat) -> Float:
    """Return exp(|x|) - 1. Where n is 0, r is x, whose own significand has all the digits."""
    r, n = reduced(*whole_and_fraction(_bounded(x.value)), x.sign_bit().constant(False))
    growth = high_product(select(n == 0, x.value.significand, r), _slope(r))
    total = growth + ONE - shifted_right(long(ONE), n.unsigned())
    return UnpackedFloat(from_fixed(total, 62 - select(n == 0, x.value.exponent + 1, n), ONE >> 2))


@exp.exp_pair_parts.on(UnpackedFloat)
def _(x: Pair) -> tuple[Pair, Int]:
    mantissa, n = exp.exp_parts(x.high, x.low)
    return as_pair(mantissa), n


@exp.exp.on(UnpackedFloat)
def _(x: UnpackedFloat) -> Float:
    return unless_nan(x, _finite_exp(x))


@exp.exp2_parts.on(UnpackedFloat)
def _exp2_parts(x: UnpackedFloat) -> tuple[Float, Int]:
    whole, fraction = whole_and_fraction(_bounded(x.value))
    r = high_product(select(x.sign_bit(), ~fraction, fraction), long(int(LN2 * 2**64)))
    return UnpackedFloat(from_fixed(power_series(r), 62, ONE)), select(x.sign_bit(), ~whole, whole).signed()


@exp.exp2.on(UnpackedFloat)
def _(x: UnpackedFloat) -> Float:
    mantissa, n = _exp2_parts(x)
    return unless_nan(x, mantissa.scaled(n))


@exp.expm1.on(UnpackedFloat)
def _(x: UnpackedFloat) -> Float:
    growth = _finite_expm1(x)
    return unless_nan(x, select(x.sign_bit(), growth / (growth + 1.0), growth).with_sign_of(x))


@exp.sigmoid.on(UnpackedFloat)
def _(x: UnpackedFloat) -> Float:
    return unless_nan(x, 1.0 / (_finite_exp(-x) + 1.0))


@hyperbolic.tanh.on(UnpackedFloat)
def _(x: UnpackedFloat) -> Float:
    growth = _finite_expm1(x.scaled(integer(1)))
    return unless_nan(x, (growth / (growth + 2.0)).with_sign_of(x))


@hyperbolic.sinh_cosh_parts.on(UnpackedFloat)
def _(x: UnpackedFloat) -> tuple[Float, Float, Int]:
    growth = _finite_expm1(x)
    whole = growth + 1.0
    inverse = 1.0 / whole
    return unless_nan(x, growth.mul_add(inverse, growth)), unless_nan(x, whole + inverse), integer(-1)
