from collections.abc import Callable

import mpmath as mp
from minimax import Fit, Number


def _even(function: Callable[[Number], Number], high: float, terms: int) -> Fit:
    return Fit(lambda u: function(mp.sqrt(u)), lambda u: 1 / function(mp.sqrt(u)), 0, high, terms)


def slope(double: bool) -> Fit:
    """(1 / gamma(1 - m) - 1 / gamma(1 + m)) / 2m = P(m**2), for |m| <= 1/2"""
    return _even(lambda m: (mp.rgamma(1 - m) - mp.rgamma(1 + m)) / (2 * m), 0.25, 8 if double else 4)


def mean(double: bool) -> Fit:
    """(1 / gamma(1 - m) + 1 / gamma(1 + m)) / 2 = P(m**2), for |m| <= 1/2"""
    return _even(lambda m: (mp.rgamma(1 - m) + mp.rgamma(1 + m)) / 2, 0.25, 8 if double else 5)


def sinh(double: bool) -> Fit:
    """sinh(s) = s P(s**2), for |s| <= 1"""
    return _even(lambda s: mp.sinh(s) / s, 1, 8 if double else 4)


TABLES = [slope, mean, sinh]
