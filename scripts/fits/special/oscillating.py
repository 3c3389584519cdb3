from collections.abc import Callable
from functools import cache

import mpmath as mp
from minimax import Fit, Number

_FAR = 4  # as in tiops/_math/special/bessel/oscillating.py


def _near(function: Callable[[Number], Number], weight: Callable[[Number], Number], terms: int) -> Fit:
    half = _FAR**2 // 2
    return Fit(lambda t: function(mp.sqrt(t + half)), lambda t: weight(mp.sqrt(t + half)), -half, half, terms)


def _regular(order: int, x: Number) -> Number:
    """Return Y(order, x) less its logarithm and its pole."""
    with mp.workdps(30):
        return mp.bessely(order, x) - 2 / mp.pi * (mp.log(x) * mp.besselj(order, x) - order / x)


@cache
def _amplitude(order: int, t: Number) -> Number:
    x = 2 * _FAR / (t + 1)
    with mp.workdps(30):
        return mp.hankel1(order, x) * mp.expj(-x) * mp.sqrt(x)


def _far(order: int, part: Callable[[Number], Number], double: bool) -> Fit:
    return Fit(lambda t: part(_amplitude(order, t)), lambda t: 1, -1, 1, 19 if double else 8)


def j0_near(double: bool) -> Fit:
    """j0(x) = 1 + x**2 P(x**2 - 8), for x <= 4"""
    return _near(lambda x: (mp.besselj(0, x) - 1) / x**2, lambda x: x**2, 12 if double else 7)


def j1_near(double: bool) -> Fit:
    """j1(x) / x = 1/2 + x**2 P(x**2 - 8), for x <= 4"""
    return _near(lambda x: (mp.besselj(1, x) / x - 0.5) / x**2, lambda x: x**2 * (x + 1), 12 if double else 7)


def y0_near(double: bool) -> Fit:
    """y0(x) = 2 / pi log(x) j0(x) + P(x**2 - 8), for x <= 4"""
    return _near(lambda x: _regular(0, x), lambda x: 1, 13 if double else 8)


def y1_near(double: bool) -> Fit:
    """y1(x) = 2 / pi (log(x) j1(x) - 1 / x) + x P(x**2 - 8), for x <= 4"""
    return _near(lambda x: _regular(1, x) / x, lambda x: x + 0.5, 13 if double else 8)


def h0_real(double: bool) -> Fit:
    """The real part of (j0(x) + i y0(x)) exp(-i x) sqrt(x) is P(8 / x - 1), for x >= 4"""
    return _far(0, mp.re, double)


def h0_imag(double: bool) -> Fit:
    """Its imaginary part"""
    return _far(0, mp.im, double)


def h1_real(double: bool) -> Fit:
    """The real part of (j1(x) + i y1(x)) exp(-i x) sqrt(x) is P(8 / x - 1), for x >= 4"""
    return _far(1, mp.re, double)


def h1_imag(double: bool) -> Fit:
    """Its imaginary part"""
    return _far(1, mp.im, double)


TABLES = [j0_near, j1_near, y0_near, y1_near, h0_real, h0_imag, h1_real, h1_imag]
