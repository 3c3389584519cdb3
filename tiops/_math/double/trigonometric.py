"""Sine and cosine: x = r + n pi / 2 with |r| <= pi / 4, and a polynomial in r**2. Each is within 0.55 ULP."""

from dataclasses import replace
from fractions import Fraction

from tiops._math.coefficients import double as fitted
from tiops._math.elementary import circular, quadrants, turns
from tiops._math.elementary.exp import is_tiny
from tiops._math.elementary.quadrants import LONG_PI
from tiops._scalar.complexes import Complex
from tiops._scalar.control import rarely
from tiops._scalar.double.fixed import horner, series, squared, whole_and_fraction
from tiops._scalar.double.parts import NAN, SIGN, Parts, from_fixed
from tiops._scalar.double.uint64 import TOP, high, high_product, joined, leading, long, times_word, word, words_of
from tiops._scalar.double.unpacked import UnpackedFloat
from tiops._scalar.floats import Float
from tiops._scalar.precision import DOUBLE
from tiops._scalar.values import Bool, Int, select

_SINE, _COSINE = series(fitted.SIN[DOUBLE], 63), series(fitted.COS[DOUBLE], 63)

# A reduced angle is the parts of r, with the quadrant n in the unused low bits of the sign's word.


def _reduced_from_afar(x: UnpackedFloat, rate: Fraction) -> Parts:
    pair, quadrant = quadrants.reduced(x, rate)
    r = x.lift(pair.value()).value
    return r.signed_by(r.sign & SIGN | quadrant.unsigned() & 3)


def _reduced(x: UnpackedFloat) -> Parts:
    """Reduce |x|. No float64 is within 2**-61 of a multiple of pi / 2, so 128 bits after the point leave r 64."""
    whole, fraction = whole_and_fraction(x.value.scaled(-1))  # halved, so that r / 2 is a signed fraction
    n = high(high_product(joined(whole, high(fraction)), long(int(2**65 / LONG_PI))) + (1 << 30) << 1)
    _, first, second, *rest, _ = times_word(words_of(LONG_PI / 4, 5), n)
    surplus = joined(first, second) - fraction
    flip = (high(surplus).signed() >> 31).unsigned()
    words, zeros = leading([item ^ flip for item in (high(surplus), surplus.to("u32"), *rest)], 2)
    r = select(n == 0, x.value.signed_by(word(0)), Parts(~flip & SIGN | n & 3, -zeros, joined(*words)))
    far = x.is_finite() & (x.value.exponent > 31)
    return replace(rarely(far, lambda: _reduced_from_afar(x, Fraction(1)), r), finite=True)


def _as_float(x: Int) -> Float:
    return UnpackedFloat(from_fixed(x, 63, TOP >> 1))


def _defined(x: UnpackedFloat, result: Float) -> Float:
    value = x.lift(result).value
    return UnpackedFloat(replace(value, exponent=select(x.is_finite(), value.exponent, NAN), finite=x.value.finite))


def _is_set(quadrant: Int, bit: int) -> Bool:
    return (quadrant & bit) != 0


def _sine(x: UnpackedFloat, quarter_turns: int) -> Float:
    """Return sin(|x| + quarter_turns * pi / 2). One evaluation serves, with the terms that the quadrant picks."""
    r = _reduced(x)
    quadrant = r.sign + quarter_turns
    odd = _is_set(quadrant, 1)
    size = select(odd, 1.0, UnpackedFloat(r)) * _as_float(horner(squared(r), _SINE, _COSINE, is_second=odd))
    return _defined(x, size.negated_if(_is_set(quadrant, 2)))


def cis_reduced(r: Parts, quadrant: Int) -> Complex:
    """Return cos + i sin of `r + quadrant * pi / 2`."""
    square, odd = squared(r), _is_set(quadrant, 1)
    sine, cosine = UnpackedFloat(r) * _as_float(horner(square, _SINE)), _as_float(horner(square, _COSINE))
    return Complex(
        select(odd, sine, cosine).negated_if(_is_set(quadrant + 1, 2)),
        select(odd, cosine, sine).negated_if(_is_set(quadrant, 2)),
    )


@turns.cis_rounded.on(UnpackedFloat)
def _(r: UnpackedFloat, quadrant: Int) -> Complex:
    return cis_reduced(r.value, quadrant)


@circular.sin.on(UnpackedFloat)
def _(x: UnpackedFloat) -> Float:
    return _sine(x, 0).negated_if(x.sign_bit())


@circular.cos.on(UnpackedFloat)
def _(x: UnpackedFloat) -> Float:
    return _sine(x, 1)


@circular.cis.on(UnpackedFloat)
def _(x: UnpackedFloat, rate: Fraction = Fraction(1)) -> Complex:
    r = _reduced(x) if rate == 1 else _reduced_from_afar(x, rate)
    unit = cis_reduced(r, r.sign)
    sine = unit.imag.negated_if(x.sign_bit())
    return Complex(_defined(x, unit.real), _defined(x, sine if rate == 1 else select(is_tiny(x), x, sine)))
