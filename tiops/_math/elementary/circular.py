"""Sine, cosine and tangent of real numbers: an exact reduction to [-pi / 4, pi / 4], and polynomials there."""

import math
from fractions import Fraction

from tiops._math.elementary import quadrants
from tiops._math.elementary.exp import is_tiny
from tiops._math.elementary.turns import cis_reduced
from tiops._scalar.complexes import Complex
from tiops._scalar.control import rarely
from tiops._scalar.floats import Float, overloadable
from tiops._scalar.hardware import GuardedFloat
from tiops._scalar.pairs import Pair, ordered_sum
from tiops._scalar.precision import SINGLE
from tiops._scalar.values import Int, select


def _unit(r: Pair, quadrant: Int) -> Complex:
    return cis_reduced(ordered_sum(r.high, r.low), quadrant)


@overloadable
def cis(x: Float, rate: Fraction = Fraction(1)) -> Complex:
    """Return cos + i sin of `x * rate`, each within 1 ULP, or NaN if x is not finite.

    The sine of a tiny x is x at any rate: the product may underflow, so it is left to the caller.
    """

    def anywhere() -> Complex:
        return select(x.is_finite(), _unit(*quadrants.reduced(x, rate)), complex(math.nan, math.nan))

    if isinstance(x, GuardedFloat) and x.precision is SINGLE and rate == 1:
        r, quadrant, failed = quadrants.reduced_quickly(x)
        unit = rarely(failed, anywhere, _unit(r, quadrant))
    else:
        unit = anywhere()
    return Complex(unit.real, select(is_tiny(x), x, unit.imag.negated_if(x.sign_bit())))


@overloadable
def sin(x: Float) -> Float:
    """Within 1 ULP."""
    return cis(x).imag


@overloadable
def cos(x: Float) -> Float:
    """Within 1 ULP."""
    return cis(x).real


def tan(x: Float) -> Float:
    """sin / cos, within 3 ULP."""
    unit = cis(x)
    return select(x.is_finite(), unit.imag / unit.real, math.nan)


def tan_slope(x: Float) -> Float:
    """1 / cos**2, within 6 ULP."""
    cosine = cos(x)
    return select(x.is_finite(), 1.0 / (cosine * cosine), math.nan)
