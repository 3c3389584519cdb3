"""Seeded draws rest on every bit of these coefficients, so a change here changes the stream."""

import mpmath as mp
from minimax import Fit, Number


def logarithm(double: bool) -> Fit:
    """-log2(1 - d) = d P(d), for 1 - d from sqrt(1/2) to sqrt(2) in float32, and from 1 - 2**-8 to 1 in float64"""
    low, high = (0, mp.mpf(2) ** -8) if double else (1 - mp.sqrt(2), 1 - mp.sqrt(0.5))
    return Fit(lambda d: -mp.log(1 - d, 2) / d, lambda d: d, low, high, 5 if double else 9)


def _ratio(w: Number) -> Number:
    x = mp.sqrt(1 - 2**-w)
    with mp.workdps(45):
        return mp.sqrt(2) * mp.erfinv(x) / x


def _piece(low: int, high: int, size: float, double: bool) -> Fit:
    """In float64 the polynomial is P over a size, which brings it into [1, 2), and its argument is within 1/2."""
    middle, (unit, size) = mp.mpf(low + high) / 2, (high - low, size) if double else (1, 1)
    end, weight = (high - middle) / unit, size / _ratio(middle)
    return Fit(lambda t: _ratio(middle + t * unit) / size, lambda t: weight, -end, end, 19 if double else 8)


def below_4(double: bool) -> Fit:
    """sqrt(2) erfinv(x) / x, for w = -log2(1 - x**2) below 4: P(w - 2) in float32, 1.25 P((w - 2) / 4) in float64"""
    return _piece(0, 4, 1.25, double)


def below_8(double: bool) -> Fit:
    """The same from 4 to 8: P(w - 6), or 2 P((w - 6) / 4)"""
    return _piece(4, 8, 2, double)


def below_16(double: bool) -> Fit:
    """The same from 8 to 16: P(w - 12), or 3 P((w - 12) / 8)"""
    return _piece(8, 16, 3, double)


def below_32(double: bool) -> Fit:
    """The same from 16 to 32: P(w - 24), or 4 P((w - 24) / 16)"""
    return _piece(16, 32, 4, double)


def below_64(double: bool) -> Fit:
    """The same from 32 to 64: P(w - 48), or 6 P((w - 48) / 32)"""
    return _piece(32, 64, 6, double)


TABLES = [logarithm, below_4, below_8, below_16, below_32, below_64]
