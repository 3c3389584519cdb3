import mpmath as mp
from minimax import Fit

_OCTANT = (mp.pi / 4) ** 2 * mp.mpf("1.01")


def atan(double: bool) -> Fit:
    """atan(x) = x + x**3 P(x**2), for |x| <= tan(pi / 8)"""
    reach = mp.tan(mp.pi / 8) ** 2 * mp.mpf("1.001")
    return Fit(lambda t: (mp.atan(mp.sqrt(t)) / mp.sqrt(t) - 1) / t, lambda t: t, 0, reach, 12 if double else 5)


def sin(double: bool) -> Fit:
    """sin(x) = x + x**3 P(x**2), for |x| <= pi / 4"""
    return Fit(lambda t: (mp.sinc(mp.sqrt(t)) - 1) / t, lambda t: t, 0, _OCTANT, 6 if double else 3)


def cos(double: bool) -> Fit:
    """cos(x) = 1 - x**2 / 2 + x**4 P(x**2), for |x| <= pi / 4"""
    return Fit(lambda t: (mp.cos(mp.sqrt(t)) - 1 + t / 2) / t**2, lambda t: t**2, 0, _OCTANT, 6 if double else 3)


TABLES = [atan, sin, cos]
