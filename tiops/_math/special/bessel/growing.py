"""The modified Bessel functions of orders 0 and 1, their scaled forms, and their derivatives.

Near zero they are polynomials in x**2 with positive terms. Farther out they are exp(x) / sqrt(x) times a
polynomial in 1 / x, and exp's power of two is applied last, so nothing overflows before the result does.
"""

import math

from tiops._math.coefficients.special import growing as fitted
from tiops._math.elementary.exp import exp_parts
from tiops._scalar.floats import Float
from tiops._scalar.precision import DOUBLE, SINGLE, Precision
from tiops._scalar.values import select

_FAR = {SINGLE: 6.0, DOUBLE: 10.0}
_OVERFLOWED = {SINGLE: 100.0, DOUBLE: 720.0}


def _inner(x: Float) -> Float:
    return abs(x).within(_FAR[x.precision])


def _i0_near(x: Float) -> Float:
    square = x * x
    return square.mul_add(square.polynomial(fitted.I0_NEAR[x.precision]), 1.0)


def _i1_over_x_near(x: Float) -> Float:
    square = x * x
    return square.mul_add(square.polynomial(fitted.I1_NEAR[x.precision]), 0.5)


def _far(x: Float, table: dict[Precision, tuple[float, ...]]) -> Float:
    t = x.constant(2 * _FAR[x.precision]).rough_divide(abs(x).within(2.0**100)) - 1.0
    return t.polynomial(table[x.precision])


def _growing(x: Float, near: Float, far: Float) -> Float:
    """Return `near` near zero, and `far * exp(|x|) / sqrt(|x|)` elsewhere. As in SciPy, an infinity gives NaN."""
    size = abs(x).within(_OVERFLOWED[x.precision])
    mantissa, n = exp_parts(size)
    result = select(size < _FAR[x.precision], near, (mantissa * far / size.sqrt()).scaled(n))
    return select(x.is_finite(), result, math.nan)


def _decaying(x: Float, near: Float, far: Float) -> Float:
    """Return `near * exp(-|x|)` near zero, and `far / sqrt(|x|)` elsewhere."""
    mantissa, n = exp_parts(-_inner(x))
    return select(abs(x) < _FAR[x.precision], near * mantissa * x.power_of_two(n), far / abs(x).sqrt())


def _odd(x: Float, size: Float) -> Float:
    """Finish i1 or i1e. Halving by division keeps subnormals on a GPU; and as in SciPy, -0 gives 0."""
    return select(abs(x) < 2.0**-60, abs(x) / 2.0, size).negated_if(x < 0.0)


def i0(x: Float) -> Float:
    """Within 10 ULP."""
    return _growing(x, _i0_near(_inner(x)), _far(x, fitted.I0_FAR))


def i0e(x: Float) -> Float:
    """Within 10 ULP."""
    return _decaying(x, _i0_near(_inner(x)), _far(x, fitted.I0_FAR))


def i1(x: Float) -> Float:
    """Within 10 ULP."""
    inner = _inner(x)
    return _odd(x, _growing(x, inner * _i1_over_x_near(inner), _far(x, fitted.I1_FAR)))


def i1e(x: Float) -> Float:
    """Within 10 ULP."""
    inner = _inner(x)
    return _odd(x, _decaying(x, inner * _i1_over_x_near(inner), _far(x, fitted.I1_FAR)))


def i1_slope(x: Float) -> Float:
    """i0(x) - i1(x) / x, which is 1/2 at 0 and finite for as long as its true value is."""
    inner = _inner(x)
    far = _far(x, fitted.I0_FAR) - _far(x, fitted.I1_FAR) / abs(x)
    return _growing(x, _i0_near(inner) - _i1_over_x_near(inner), far)


# The slopes of the scaled functions hold i0e - i1e, which is only 1 / (2x) of either, and so has its own fit.
# Near zero it is a plain difference, which loses four or five bits at most.


def i0e_slope(x: Float) -> Float:
    """i1e(x) - sign(x) i0e(x), and 0 at the kink."""
    inner = _inner(x)
    gap = _decaying(x, _i0_near(inner) - inner * _i1_over_x_near(inner), _far(x, fitted.GAP_FAR) / abs(x))
    return select(x.is_zero(), 0.0, gap.negated_if(x > 0.0))


def i1e_slope(x: Float) -> Float:
    """i0e(x) - i1e(|x|) - i1e(x) / x."""
    inner = _inner(x)
    far = (_far(x, fitted.GAP_FAR) - _far(x, fitted.I1_FAR)) / abs(x)
    return _decaying(x, _i0_near(inner) - (inner + 1.0) * _i1_over_x_near(inner), far)
