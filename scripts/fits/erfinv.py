import mpmath as mp
from minimax import Fit, Number


def _ratio(w: Number) -> Number:
    x = mp.sqrt(-mp.expm1(-w))
    with mp.workdps(30):
        return mp.erfinv(x) / x


def _tail_ratio(v: Number) -> Number:
    with mp.workdps(30):
        s = v**-4
        return mp.findroot(lambda y: mp.log(mp.erfc(y) / 2) / s + 1, mp.sqrt(s - mp.log(4 * mp.pi * s) / 2)) * v**2


def central(double: bool) -> Fit:
    """erfinv(x) = x P(w - 2), with w = -log(1 - x**2), for q = (1 - |x|) / 2 >= 2**-8"""
    return Fit(lambda t: _ratio(t + 2), lambda t: 1 / _ratio(t + 2), -2, mp.mpf("2.17"), 20 if double else 9)


def tail(double: bool) -> Fit:
    """|erfinv(x)| = sqrt(s) P(s**(-1/4) - 0.4375), with s = -log(q), from there to the smallest subnormal q"""
    middle = mp.mpf("0.4375")
    low, high = (1 / mp.root(s, 4) - middle for s in (745 if double else 104, mp.mpf("5.54")))
    return Fit(lambda t: _tail_ratio(t + middle), lambda t: 1, low, high, 23 if double else 9)


TABLES = [central, tail]
