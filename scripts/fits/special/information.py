import mpmath as mp
from minimax import Fit, Number


def atanh(double: bool) -> Fit:
    """atanh(s) = s + s**3 P(s**2), for |s| <= 1/3"""

    def rest(u: Number) -> Number:
        return (mp.atanh(mp.sqrt(u)) / mp.sqrt(u) - 1) / u

    return Fit(rest, mp.sqrt, 0, mp.mpf(1) / 9, 10 if double else 4)


TABLES = [atanh]
