import mpmath as mp
from minimax import Fit


def cbrt(double: bool) -> Fit:
    """cbrt(1 + f) = P(f), for f in [0, 1], to a little over half of the digits"""
    return Fit(lambda f: mp.cbrt(1 + f), lambda f: 1 / mp.cbrt(1 + f), 0, 1, 11 if double else 5)


TABLES = [cbrt]
