from collections.abc import Callable

import mpmath as mp
from minimax import Fit, Number


def _up_to_half(function: Callable[[Number], Number], double: bool) -> Fit:
    return Fit(function, lambda t: 1 / function(t), 0, 0.5, 21 if double else 10)


def first(double: bool) -> Fit:
    """K(t) = P(t), for t <= 1/2"""
    return _up_to_half(mp.ellipk, double)


def gap(double: bool) -> Fit:
    """K(t) - E(t) = t P(t), for t <= 1/2"""
    return _up_to_half(lambda t: (mp.ellipk(t) - mp.ellipe(t)) / t, double)


def regular(double: bool) -> Fit:
    """K(1 - t) = P(t) - log(t) K(t) / pi, for t <= 1/2"""
    return _up_to_half(lambda t: mp.ellipk(1 - t) + mp.log(t) * mp.ellipk(t) / mp.pi, double)


TABLES = [first, gap, regular]
