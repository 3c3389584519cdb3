import mpmath as mp
from minimax import Fit, Number

_HALF = mp.mpf(1) / 2


def log_gamma_near_two(double: bool) -> Fit:
    """log gamma(2 + t) = t P(t), for |t| <= 1/2"""
    return Fit(lambda t: mp.loggamma(2 + t) / t, lambda t: 3, -_HALF, _HALF, 18 if double else 8)


def stirling(double: bool) -> Fit:
    """log gamma(x) = (x - 1/2) log x - x + log(2 pi) / 2 + P(1 / x**2) / x, for x >= 5.5"""

    def rest(u: Number) -> Number:
        x = 1 / mp.sqrt(u)
        return (mp.loggamma(x) - (x - _HALF) * mp.log(x) + x - mp.log(2 * mp.pi) / 2) * x

    return Fit(rest, mp.sqrt, 0, mp.mpf(4) / 121, 7 if double else 3)


def sinc(double: bool) -> Fit:
    """sin(pi r) / pi = r + r**3 P(r**2), for |r| <= 1/2"""
    return Fit(
        lambda u: (mp.sincpi(mp.sqrt(u)) - 1) / u, lambda u: u / mp.sincpi(mp.sqrt(u)), 0, _HALF**2, 8 if double else 4
    )


def cotangent(double: bool) -> Fit:
    """pi cot(pi r) = 1 / r + r P(r**2), for |r| <= 1/2"""

    def rest(u: Number) -> Number:
        r = mp.sqrt(u)
        return (mp.pi * mp.cot(mp.pi * r) - 1 / r) / r

    return Fit(rest, mp.sqrt, 0, _HALF**2, 15 if double else 7)


def digamma_near_root(double: bool) -> Fit:
    """digamma(x) = (x - root) P(x - 3/2), for x in [1, 2]"""
    root = mp.findroot(mp.digamma, 1.46)
    return Fit(lambda t: mp.digamma(t + 1.5) / (t + 1.5 - root), lambda t: t + 1.5, -_HALF, _HALF, 23 if double else 11)


def digamma_tail(double: bool) -> Fit:
    """digamma(x) = log x - 1 / (2x) + P(1 / x**2) / x**2, for x >= 6"""

    def rest(u: Number) -> Number:
        x = 1 / mp.sqrt(u)
        return (mp.digamma(x) - mp.log(x) + _HALF / x) / u

    return Fit(rest, lambda u: u, 0, mp.mpf(1) / 36, 6 if double else 2)


def trigamma_tail(double: bool) -> Fit:
    """trigamma(x) = 1 / x + 1 / (2 x**2) + P(1 / x**2) / x**3, for x >= 4"""

    def rest(u: Number) -> Number:
        x = 1 / mp.sqrt(u)
        return (mp.psi(1, x) * x - 1 - _HALF / x) / u

    return Fit(rest, lambda u: u, 0, mp.mpf(1) / 16, 9 if double else 3)


TABLES = [log_gamma_near_two, stirling, sinc, cotangent, digamma_near_root, digamma_tail, trigamma_tail]
