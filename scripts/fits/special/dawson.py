import mpmath as mp
from minimax import Fit, Number

_SPLIT = mp.mpf(32) / 81  # q at x = 3.5, as in tiops/_math/special/faddeeva.py


def _fit(near: bool, low: Number, high: Number, middle: float, terms: int) -> Fit:
    def factor(t: Number) -> Number:
        q = t + middle
        return 8 * (1 - q) * q**3 if near else q

    def function(t: Number) -> Number:
        square = 8 / (t + middle) - 8
        return ((1 + 2 * square) * mp.hyp1f1(1, 1.5, -square) - 1) / factor(t)

    return Fit(function, lambda t: 1 / function(t), low - middle, high - middle, terms)


def near(double: bool) -> Fit:
    """(1 + 2 x**2) dawsn(x) / x = 1 + x**2 q**4 P(q - 11/16), with q = 8 / (8 + x**2), for x <= 3.5"""
    return _fit(True, _SPLIT, 1, 0.6875, 27 if double else 14)


def far(double: bool) -> Fit:
    """(1 + 2 x**2) dawsn(x) / x = 1 + q P(q - 3/16), from there on"""
    return _fit(False, 0, _SPLIT, 0.1875, 34 if double else 12)


TABLES = [near, far]
