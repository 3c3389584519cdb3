import mpmath as mp
from minimax import Fit, Number

_REACH = (3 - 2 * mp.sqrt(2)) ** 2 * mp.mpf("1.001")


def _series(t: Number) -> Number:
    return (2 * mp.atanh(mp.sqrt(t)) / mp.sqrt(t) - 2) / t


def log(double: bool) -> Fit:
    """2 atanh(s) = 2s + s**3 P(s**2)"""
    return Fit(_series, lambda t: t / 2, 0, _REACH, 7 if double else 3)


def log_fine(double: bool) -> Fit:
    """2 atanh(s) = 2s + 2 s**3 / 3 + s**5 P(s**2)"""
    return Fit(lambda t: (_series(t) - mp.mpf(2) / 3) / t, lambda t: t**2 / 2, 0, _REACH, 8 if double else 3)


TABLES = [log, log_fine]
