import mpmath as mp
from minimax import Fit, Number

_HALF = mp.mpf(1) / 2


def _erfcx(x: Number) -> Number:
    return mp.exp(x * x) * mp.erfc(x)


def _x_at(t: Number) -> Number:
    return 3 * (_HALF + t) / (_HALF - t)


def erfcx(double: bool) -> Fit:
    """(x + 1/2) erfcx(x) = 1/2 + u P(u - 1/2), with u = x / (x + 3), for x >= 0"""

    def function(t: Number) -> Number:
        x = _x_at(t)
        return ((x + _HALF) * _erfcx(x) - _HALF) / (t + _HALF)

    return Fit(function, lambda t: 2 * t + 1, -_HALF, _HALF, 24 if double else 11)


def erfcx_slope(double: bool) -> Fit:
    """(x + 1)**2 erfcx'(x) = P(u - 1/2), with the same u"""

    def function(t: Number) -> Number:
        x = _x_at(t)
        return (x + 1) ** 2 * 2 * (x * _erfcx(x) - 1 / mp.sqrt(mp.pi))

    return Fit(function, lambda t: 1 / function(t), -_HALF, _HALF, 26 if double else 12)


TABLES = [erfcx, erfcx_slope]
