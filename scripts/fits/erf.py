import mpmath as mp
from minimax import Fit, Number

_SPLIT = 0.75


def _ratio(t: Number) -> Number:
    return mp.erf(mp.sqrt(t)) / mp.sqrt(t)


def erf_near_zero(double: bool) -> Fit:
    """erf(x) = x + x P(x**2), for |x| <= 3 / 4"""
    return Fit(lambda t: _ratio(t) - 1, lambda t: 1 / _ratio(t), 0, _SPLIT**2, 11 if double else 6)


def log_erfc(double: bool) -> Fit:
    """log2(4 erfc(3 / 4 + t)) = P(t), as far as erf needs it"""
    # The floor under the weight keeps P near the function where erfc is too small to matter.
    floor = mp.mpf(2) ** (-50 if double else -22)
    return Fit(
        lambda t: mp.log(4 * mp.erfc(_SPLIT + t), 2),
        lambda t: (mp.erfc(_SPLIT + t) + floor) * mp.ln2,
        0,
        (6 if double else 4) - _SPLIT,
        19 if double else 7,
    )


TABLES = [erf_near_zero, log_erfc]
