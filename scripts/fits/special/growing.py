from collections.abc import Callable

import mpmath as mp
from minimax import Fit, Number


def _far(double: bool) -> int:
    """Return `_FAR` of tiops/_math/special/bessel/growing.py."""
    return 10 if double else 6


def _near(order: int, double: bool) -> Fit:
    def series(u: Number) -> Number:
        return mp.besseli(order, mp.sqrt(u)) / mp.sqrt(u) ** order

    first = mp.mpf(2) ** -order
    return Fit(lambda u: (series(u) - first) / u, lambda u: u / series(u), 0, _far(double) ** 2, 16 if double else 8)


def _tail(function: Callable[[Number], Number], double: bool, terms: int) -> Fit:
    def scaled(t: Number) -> Number:
        x = 2 * _far(double) / (t + 1)
        return function(x) * mp.exp(-x) * mp.sqrt(x)

    return Fit(scaled, lambda t: 1 / scaled(t), -1, 1, terms)


def i0_near(double: bool) -> Fit:
    """i0(x) = 1 + x**2 P(x**2), for x <= far"""
    return _near(0, double)


def i1_near(double: bool) -> Fit:
    """i1(x) / x = 1/2 + x**2 P(x**2), for x <= far"""
    return _near(1, double)


def i0_far(double: bool) -> Fit:
    """i0e(x) = P(2 far / x - 1) / sqrt(x), for x >= far"""
    return _tail(lambda x: mp.besseli(0, x), double, 20 if double else 8)


def i1_far(double: bool) -> Fit:
    """i1e(x) = P(2 far / x - 1) / sqrt(x), for x >= far"""
    return _tail(lambda x: mp.besseli(1, x), double, 20 if double else 8)


def gap_far(double: bool) -> Fit:
    """i0e(x) - i1e(x) = P(2 far / x - 1) / x**1.5, for x >= far"""
    return _tail(lambda x: (mp.besseli(0, x) - mp.besseli(1, x)) * x, double, 22 if double else 10)


TABLES = [i0_near, i1_near, i0_far, i1_far, gap_far]
