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


def normal_tail(double: bool) -> Fit:
    """(x + 4) erfcx(x / sqrt(2)) = P(x / (x + 4) - 1/2), from 0 to where the normal distribution's tail underflows"""

    def function(t: Number) -> Number:
        x = 4 * (_HALF + t) / (_HALF - t)
        return (x + 4) * _erfcx(x / mp.sqrt(2))

    far = mp.mpf(40 if double else 16)
    return Fit(function, lambda t: 1 / function(t), -_HALF, far / (far + 4) - _HALF, 23 if double else 10)


TABLES = [erfcx, erfcx_slope, normal_tail]
