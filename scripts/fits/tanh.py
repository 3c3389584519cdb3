import mpmath as mp
from minimax import Fit, Number

_SPLIT = 0.75


def _ratio(t: Number) -> Number:
    return mp.tanh(mp.sqrt(t)) / mp.sqrt(t)


def tanh_near_zero(double: bool) -> Fit | None:
    """tanh(x) = x + x**3 P(x**2), for |x| <= 3 / 4"""
    return None if double else Fit(lambda t: (_ratio(t) - 1) / t, lambda t: t / _ratio(t), 0, _SPLIT**2, 6)


def tanh_near_one(double: bool) -> Fit | None:
    """tanh(x) = 1 - v + v**2 P(v), with v = 2 exp(-2 x), for x >= 3 / 4"""
    return None if double else Fit(lambda v: 1 / (2 + v), lambda v: v**2, 0, 2 * mp.exp(-2 * _SPLIT), 6)


TABLES = [tanh_near_zero, tanh_near_one]
