"""Sine, cosine and tangent of real numbers: an exact reduction to [-pi / 4, pi / 4], and polynomials there."""

import math
from fractions import Fraction
from functools import singledispatch

from tiops._math import quadrants
from tiops._math.complexes import Complex
from tiops._math.exp import is_tiny
from tiops._math.floats import Float
from tiops._math.pairs import ordered_sum
from tiops._math.turns import cis_reduced
from tiops._math.values import select


@singledispatch
def cis(x: Float, rate: Fraction = Fraction(1)) -> Complex:
    """Return cos + i sin of `x * rate`, each within 1 ULP, or NaN if x is not finite.

    The sine of a tiny x is x at any rate: the product may underflow, so it is left to the caller.
    """
    r, quadrant = quadrants.reduced(x, rate)
    unit = select(x.is_finite(), cis_reduced(ordered_sum(r.high, r.low), quadrant), complex(math.nan, math.nan))
    return Complex(unit.real, select(is_tiny(x), x, unit.imag.negated_if(x.sign_bit())))


@singledispatch
def sin(x: Float) -> Float:
    """Within 1.5 ULP."""
    return cis(x).imag


@singledispatch
def cos(x: Float) -> Float:
    """Within 1.5 ULP."""
    return cis(x).real


def tan(x: Float) -> Float:
    """sin / cos, within 3 ULP."""
    unit = cis(x)
    return select(x.is_finite(), unit.imag / unit.real, math.nan)


def tan_slope(x: Float) -> Float:
    """1 / cos**2, within 6 ULP."""
    cosine = cos(x)
    return select(x.is_finite(), 1.0 / (cosine * cosine), math.nan)
