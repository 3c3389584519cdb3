"""The Bessel functions J and Y of orders 0 and 1.

Up to 4 they are polynomials in x**2, with a logarithm for Y. From there on, J + iY is exp(ix) / sqrt(x) times a
complex polynomial in 1 / x. So the angle is x itself, which is reduced exactly whatever its size.
"""

import math

from tiops._math.coefficients.special import oscillating as fitted
from tiops._math.elementary.circular import cis
from tiops._math.elementary.log import log
from tiops._scalar.complexes import Complex
from tiops._scalar.constants import PI
from tiops._scalar.floats import Float
from tiops._scalar.values import select

FAR = 4.0
_AMPLITUDES = (fitted.H0_REAL, fitted.H0_IMAG), (fitted.H1_REAL, fitted.H1_IMAG)


def hankel(order: int, size: Float, unit: Complex) -> Complex:
    """Return J + iY at a size from `FAR` on, given exp(i size). An infinity gives NaN, as in SciPy."""
    inverse_root = size.constant(1.0).rough_divide(size.sqrt())
    t = (inverse_root * inverse_root).within(1 / FAR).mul_add(2 * FAR, -1.0)
    real, imag = (t.polynomial(table[size.precision]) for table in _AMPLITUDES[order])
    j, y = real.mul_add(unit.real, -imag * unit.imag), real.mul_add(unit.imag, imag * unit.real)
    return Complex(j * inverse_root, y * inverse_root)


def _far(order: int, x: Float) -> Complex:
    return hankel(order, abs(x), cis(abs(x)))


def _square(x: Float) -> tuple[Float, Float]:
    """Return x**2, and the polynomials' argument."""
    inner = abs(x).within(FAR)
    return inner * inner, inner.mul_add(inner, -(FAR**2) / 2)


def _j0_near(x: Float) -> Float:
    square, t = _square(x)
    return square.mul_add(t.polynomial(fitted.J0_NEAR[x.precision]), 1.0)


def _j1_over_x_near(x: Float) -> Float:
    square, t = _square(x)
    return square.mul_add(t.polynomial(fitted.J1_NEAR[x.precision]), 0.5)


def y0_near(x: Float) -> Float:
    return (log(x) * (2 / PI)).mul_add(_j0_near(x), _square(x)[1].polynomial(fitted.Y0_NEAR[x.precision]))


def y1_times_x_near(x: Float) -> Float:
    square, t = _square(x)
    logarithm = log(x).within(1000.0) * (2 / PI)
    return square.mul_add(logarithm.mul_add(_j1_over_x_near(x), t.polynomial(fitted.Y1_NEAR[x.precision])), -2 / PI)


def j0(x: Float) -> Float:
    return select(abs(x) < FAR, _j0_near(x), _far(0, x).real)


def j1(x: Float) -> Float:
    size = abs(x)
    # Halving by division keeps subnormals on a GPU.
    near = select(size < 2.0**-60, size / 2.0, size * _j1_over_x_near(x))
    return select(size < FAR, near, _far(1, x).real).negated_if(x.sign_bit())


def j1_slope(x: Float) -> Float:
    """j0(x) - j1(x) / x, which is 1/2 at 0."""
    return select(abs(x) < FAR, _j0_near(x) - _j1_over_x_near(x), _far(0, x).real - _far(1, x).real / abs(x))


def y0(x: Float) -> Float:
    return select(x < FAR, y0_near(x), _far(0, x).imag)


def y1(x: Float) -> Float:
    return select(x < 0.0, math.nan, select(x < FAR, y1_times_x_near(x) / abs(x), _far(1, x).imag))


def y1_slope(x: Float) -> Float:
    """y0(x) - y1(x) / x."""
    return select(x.is_zero(), math.inf, y0(x) - y1(x) / x)
