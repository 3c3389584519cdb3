import mpmath as mp
from minimax import Fit, Number


def _ratio(t: Number) -> Number:
    return mp.erf(mp.sqrt(t)) / mp.sqrt(t)


def erf_near_zero(double: bool) -> Fit:
    """erf(x) = x + x P(x**2), for |x| <= 1"""
    return Fit(lambda t: _ratio(t) - 1, lambda t: 1 / _ratio(t), 0, 1, 13 if double else 7)


def log_erfc(double: bool) -> Fit:
    """log(erfc(1 + t)) = P(t), as far as erf needs it"""
    # The floor under the weight keeps P near the function where erfc is too small to matter.
    floor = mp.mpf(2) ** (-50 if double else -22)
    return Fit(
        lambda t: mp.log(mp.erfc(1 + t)), lambda t: mp.erfc(1 + t) + floor, 0, 5 if double else 3, 18 if double else 7
    )


TABLES = [erf_near_zero, log_erfc]
