import mpmath as mp
from minimax import Fit


def _fit(terms: int) -> Fit:
    reach = mp.log(2) / 2 * mp.mpf("1.002")  # the rounding of x / ln 2 can pick the farther integer
    return Fit(lambda r: (mp.expm1(r) - r) / r**2, lambda r: r**2 / mp.exp(r), -reach, reach, terms)


def exp(double: bool) -> Fit:
    """exp(r) = 1 + r + r**2 P(r)"""
    return _fit(10 if double else 5)


def exp_fine(double: bool) -> Fit:
    """The same with a term more, for pow."""
    return _fit(11 if double else 6)


def exp2(double: bool) -> Fit:
    """2**f = 1 + f P(f), for |f| <= 1 / 2"""
    return Fit(lambda f: mp.powm1(2, f) / f, lambda f: f / 2**f, -0.5, 0.5, 12 if double else 6)


TABLES = [exp, exp_fine, exp2]
