"""For tiops/_math/double, whose arithmetic has 64 bits, and is cheapest on an argument that is never negative."""

import mpmath as mp
from minimax import Fit, Number

_EIGHTH_TURN = mp.pi / 4 * mp.mpf("1.0001")


def expm1(double: bool) -> Fit | None:
    """exp(r) = 1 + r P(r), for r in [0, ln 2]"""
    return Fit(lambda r: mp.expm1(r) / r, lambda r: 1, 0, mp.log(2) * mp.mpf("1.0001"), 13) if double else None


def _atanh(t: Number) -> Number:
    return (mp.atanh(mp.sqrt(t)) / mp.sqrt(t) - 1) / t


def atanh(double: bool) -> Fit | None:
    """atanh(s) = s + s**3 P(s**2), for |s| <= 3 - sqrt(8)"""
    return Fit(_atanh, lambda t: t, 0, (3 - mp.sqrt(8)) ** 2 * mp.mpf("1.0001"), 9) if double else None


def sin(double: bool) -> Fit | None:
    """sin(r) = r P(r**2), for |r| <= pi / 4"""
    return Fit(lambda t: mp.sinc(mp.sqrt(t)), lambda t: 1, 0, _EIGHTH_TURN**2, 8) if double else None


def cos(double: bool) -> Fit | None:
    """cos(r) = P(r**2)"""
    return Fit(lambda t: mp.cos(mp.sqrt(t)), lambda t: 1, 0, _EIGHTH_TURN**2, 8) if double else None


def atan(double: bool) -> Fit | None:
    """atan(t) = t P(t**2), for |t| <= tan(pi / 8)"""
    reach = (mp.sqrt(2) - 1) ** 2 * mp.mpf("1.0001")
    return Fit(lambda u: mp.atan(mp.sqrt(u)) / mp.sqrt(u), lambda u: 1, 0, reach, 13) if double else None


def erf(double: bool) -> Fit | None:
    """erf(x) = x (1 + P(x**2)), for |x| <= 3 / 2"""
    return Fit(lambda t: mp.erf(mp.sqrt(t)) / mp.sqrt(t) - 1, lambda t: 1, 0, 2.25, 16) if double else None


def erfc_decay(double: bool) -> Fit | None:
    """erfc(3 / 2 + t) = exp(-P(t)), as far as erf needs it"""
    floor = mp.mpf(2) ** -50  # keeps P near the function where erfc is too small to matter
    return Fit(lambda t: -mp.log(mp.erfc(1.5 + t)), lambda t: mp.erfc(1.5 + t) + floor, 0, 4.5, 16) if double else None


TABLES = [expm1, atanh, sin, cos, atan, erf, erfc_decay]
