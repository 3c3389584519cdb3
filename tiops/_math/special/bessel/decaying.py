"""The modified Bessel functions K of orders 0 and 1, their scaled forms, and their slopes.

Up to 1 they are polynomials in x**2 and a logarithm. From there on they are exp(-x) / sqrt(x) times a polynomial in
1 / (x + 1).
"""

import math

from tiops._math.coefficients.special import decaying as fitted
from tiops._math.elementary.exp import exp_parts
from tiops._math.elementary.log import log
from tiops._scalar.floats import Float
from tiops._scalar.precision import DOUBLE, SINGLE, Precision
from tiops._scalar.values import select

_UNDERFLOWED = {SINGLE: 110.0, DOUBLE: 750.0}


def _square(x: Float) -> Float:
    inner = abs(x).within(1.0)
    return inner * inner


def _k0_near(x: Float) -> Float:
    square = _square(x)
    i0, rest = (square.polynomial(table[x.precision]) for table in (fitted.I0_NEAR, fitted.K0_NEAR))
    return (-log(x)).mul_add(i0, rest)


def _k1_times_x_near(x: Float) -> Float:
    square = _square(x)
    i1, rest = (square.polynomial(table[x.precision]) for table in (fitted.I1_NEAR, fitted.K1_NEAR))
    return square.mul_add(log(x).within(1000.0).mul_add(i1, rest), 1.0)


def _far(x: Float, table: dict[Precision, tuple[float, ...]]) -> Float:
    t = x.constant(4.0).rough_divide(abs(x).within(2.0**100) + 1.0) - 1.0
    return t.polynomial(table[x.precision])


def _joined(x: Float, near: Float, divisor: Float, far: Float, *, scaled: bool) -> Float:
    """Return `near / divisor` up to 1, and `far exp(-x) / sqrt(x)` from there on; if `scaled`, times exp(x)."""
    is_near = abs(x) < 1.0
    if scaled:
        mantissa, n = exp_parts(abs(x).within(1.0))
        top = select(is_near, near * mantissa * x.power_of_two(n), far)
        result = top / select(is_near, divisor, abs(x).sqrt())
    else:
        size = abs(x).within(_UNDERFLOWED[x.precision])
        mantissa, n = exp_parts(-size)
        quotient = select(is_near, near, far * mantissa) / select(is_near, divisor, size.sqrt())
        result = select(is_near, quotient, quotient.scaled(n))
    return select(x >= 0.0, result, math.nan)


def k0(x: Float, *, scaled: bool = False) -> Float:
    return _joined(x, _k0_near(x), x.constant(1.0), _far(x, fitted.K0_FAR), scaled=scaled)


def k1(x: Float, *, scaled: bool = False) -> Float:
    return _joined(x, _k1_times_x_near(x), abs(x), _far(x, fitted.K1_FAR), scaled=scaled)


def k1_slope(x: Float) -> Float:
    """-k0(x) - k1(x) / x."""
    return -(k0(x) + k1(x) / abs(x))


# The slopes of the scaled functions hold k1e - k0e, which is only 1 / (2x) of either, and so has its own fit.


def _gap_times_x_near(x: Float) -> Float:
    return (-x).mul_add(_k0_near(x).within(1000.0), _k1_times_x_near(x))


def k0e_slope(x: Float) -> Float:
    """k0e(x) - k1e(x)."""
    return -_joined(x, _gap_times_x_near(x), abs(x), _far(x, fitted.GAP_FAR) / abs(x), scaled=True)


def k1e_slope(x: Float) -> Float:
    """k1e(x) - k0e(x) - k1e(x) / x."""
    near, far = x.mul_add(_gap_times_x_near(x), -_k1_times_x_near(x)), _far(x, fitted.GAP_FAR) - _far(x, fitted.K1_FAR)
    return _joined(x, near, abs(x), far, scaled=True) / abs(x)
