from collections.abc import Callable
from functools import cache

import mpmath as mp
from minimax import Fit, Number


@cache
def _k(order: int, x: Number) -> Number:
    with mp.workdps(30):
        return mp.besselk(order, x)


def _near(function: Callable[[Number], Number], double: bool) -> Fit:
    return Fit(lambda u: function(mp.sqrt(u)), lambda u: 1, 0, 1, 8 if double else 5)


def _far(function: Callable[[Number], Number], terms: int) -> Fit:
    def scaled(t: Number) -> Number:
        x = 4 / (t + 1) - 1
        return function(x) * mp.exp(x) * mp.sqrt(x)

    return Fit(scaled, lambda t: 1 / scaled(t), -1, 1, terms)


def i0_near(double: bool) -> Fit:
    """i0(x) = P(x**2), for x <= 1"""
    return _near(lambda x: mp.besseli(0, x), double)


def i1_near(double: bool) -> Fit:
    """i1(x) = x P(x**2), for x <= 1"""
    return _near(lambda x: mp.besseli(1, x) / x, double)


def k0_near(double: bool) -> Fit:
    """k0(x) = P(x**2) - log(x) i0(x), for x <= 1"""
    return _near(lambda x: _k(0, x) + mp.log(x) * mp.besseli(0, x), double)


def k1_near(double: bool) -> Fit:
    """k1(x) = 1 / x + log(x) i1(x) + x P(x**2), for x <= 1"""
    return _near(lambda x: (_k(1, x) - 1 / x - mp.log(x) * mp.besseli(1, x)) / x, double)


def k0_far(double: bool) -> Fit:
    """k0e(x) = P(4 / (x + 1) - 1) / sqrt(x), for x >= 1"""
    return _far(lambda x: _k(0, x), 22 if double else 9)


def k1_far(double: bool) -> Fit:
    """k1e(x) = P(4 / (x + 1) - 1) / sqrt(x), for x >= 1"""
    return _far(lambda x: _k(1, x), 23 if double else 10)


def gap_far(double: bool) -> Fit:
    """k1e(x) - k0e(x) = P(4 / (x + 1) - 1) / x**1.5, for x >= 1"""
    return _far(lambda x: (_k(1, x) - _k(0, x)) * x, 22 if double else 10)


TABLES = [i0_near, i1_near, k0_near, k1_near, k0_far, k1_far, gap_far]
