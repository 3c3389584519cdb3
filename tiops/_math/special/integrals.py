"""The exponential, sine and cosine integrals.

Near zero each is a logarithm and an entire function, and far out a polynomial in 1 / x times its leading term.
In between that factor is a polynomial in log(x), which moves its singularity at 0 out of the way.
"""

import math
from fractions import Fraction
from typing import Any

from tiops._math.coefficients.special import integrals as fitted
from tiops._math.elementary.circular import cis
from tiops._math.elementary.exp import exp_parts, is_tiny
from tiops._math.elementary.log import finite_log1p, log
from tiops._scalar.complexes import Complex
from tiops._scalar.constants import PI
from tiops._scalar.floats import Float
from tiops._scalar.pairs import as_pair
from tiops._scalar.precision import DOUBLE, SINGLE
from tiops._scalar.values import select

_ROOT = Fraction("0.37250741078136663446199186658011913353568949777165")  # of Ei
_OUT_OF_RANGE = {SINGLE: 110.0, DOUBLE: 750.0}  # from here on, E1 rounds to 0 and Ei to infinity


def _times_exp_over(x: Float, factor: Float) -> Float:
    """Return `factor * exp(x) / |x|`, with exp's power of two applied last."""
    x = x.within(_OUT_OF_RANGE[x.precision])
    mantissa, n = exp_parts(x)
    return (mantissa * factor / abs(x)).scaled(n)


def _inverse(x: Float, scale: float) -> Float:
    return x.constant(scale).rough_divide(abs(x).within(2.0**100))


def exp1(x: Float) -> Float:
    """Within 10 ULP."""
    logarithm, precision = log(x), x.precision
    near = (1.0 - x).polynomial(fitted.E1_NEAR[precision]) - logarithm
    middle = (logarithm - 1.5).polynomial(fitted.E1_MIDDLE[precision])
    factor = select(x < 20.0, middle, _inverse(x, 20.0).polynomial(fitted.E1_FAR[precision]))
    return select(x > 1.0, _times_exp_over(-x, factor), select(x >= 0.0, near, math.nan))


def _positive_expi(x: Float) -> Float:
    """The logarithm is of x over the root, so that near it both terms have the sign of the result."""
    precision, root = x.precision, as_pair(x).constant(_ROOT)
    mantissa, exponent = x.split(0.25)
    logarithm = finite_log1p(as_pair(((mantissa - root.high) - root.low) * (1 / _ROOT)), exponent)
    near = ((x - root.high) - root.low).mul_add(x.polynomial(fitted.EI_NEAR[precision]), logarithm)
    middle = (log(x) - 2.75).polynomial(fitted.EI_MIDDLE[precision])
    factor = select(x < 44.0, middle, _inverse(x, 44.0).polynomial(fitted.EI_FAR[precision]))
    return select(x < 6.0, near, _times_exp_over(x, factor))


def expi(x: Float) -> Float:
    """Within 12 ULP, near its root too."""
    return select(x > 0.0, _positive_expi(x), -exp1(-x))


def _auxiliary(x: Float, logarithm: Float) -> tuple[Float, Float, Complex]:
    """Return x f(x) and x g(x), with which Si - pi / 2 and Ci are sums of a sine and a cosine; and those."""
    inverse, s = _inverse(x, 1.0), logarithm - 2.25
    square = (inverse * inverse) * 1600.0

    def either(middle: Any, far: Any) -> Float:
        return select(x < 40.0, s.polynomial(middle[x.precision]), square.polynomial(far[x.precision]))

    return either(fitted.F_MIDDLE, fitted.F_FAR), either(fitted.G_MIDDLE, fitted.G_FAR) * inverse, cis(x)


def si(x: Float) -> Float:
    """Within 4 ULP."""
    size, square = abs(x), x * x
    near = size.mul_add(square * square.polynomial(fitted.SI_NEAR[x.precision]), size)
    f, g, unit = _auxiliary(size, log(size))
    far = PI / 2 - f.mul_add(unit.real, g * unit.imag) * _inverse(x, 1.0)
    value = select(x.is_infinite(), x.constant(PI / 2), select(size < 2.0, near, far))
    return select(is_tiny(x) | x.is_nan(), x, value.with_sign_of(x))


def ci(x: Float) -> Float:
    """The real part, within 8 ULP of the result or of min(1, 1 / |x|). As in SciPy, -inf gives NaN."""
    size = abs(x)
    logarithm = log(size)
    f, g, unit = _auxiliary(size, logarithm)
    near = (x * x).polynomial(fitted.CI_NEAR[x.precision]) + logarithm
    return select(x == math.inf, 0.0, select(size < 2.0, near, f.mul_add(unit.imag, -(g * unit.real)) / size))
