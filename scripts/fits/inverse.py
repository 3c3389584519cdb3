import mpmath as mp
from minimax import Fit


def asin(double: bool) -> Fit:
    """asin(x) = x + x**3 P(x**2), for |x| <= 1 / 2"""
    return Fit(lambda t: (mp.asin(mp.sqrt(t)) / mp.sqrt(t) - 1) / t, lambda t: t, 0, 0.25, 12 if double else 5)


def atan(double: bool) -> Fit:
    """atan(x) = x + x**3 P(x**2), for |x| <= 1"""
    return Fit(lambda t: (mp.atan(mp.sqrt(t)) / mp.sqrt(t) - 1) / t, lambda t: t, 0, 1, 20 if double else 9)


TABLES = [asin, atan]
