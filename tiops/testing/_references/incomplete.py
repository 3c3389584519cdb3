"""SciPy's incomplete gamma and beta functions, mended where they fail or its releases differ."""

from typing import Any

import numpy as np

from tiops.testing._row import scipy_special

_TINY = 2.0**-64  # SciPy fails for the smallest parameters, where the first term of a series is exact


def gamma_tail(name: str, a: Any, x: Any) -> Any:
    inside, upper = (x > 0) & np.isfinite(x), a * scipy_special().exp1(x)
    tiny = inside & (a > 0) & (a < _TINY)
    cases = [np.isnan(a) | np.isnan(x), tiny]  # older releases of SciPy lose a NaN beside a zero or an infinity
    return np.select(cases, [np.nan, upper if name == "gammaincc" else 1.0], getattr(scipy_special(), name)(a, x))


def _beta_inside(a: Any, b: Any, x: Any) -> Any:
    """SciPy's, mended for a tiny b or x, where the result goes as b and as x**a, for the arcsine law near 1,
    and for a b so huge that the distribution is a gamma one.
    """
    least_b, least_x = np.maximum(b, _TINY**2), np.maximum(x, _TINY**15)
    value = scipy_special().betainc(a, least_b, least_x) * (b / least_b) * (x / least_x) ** a
    arcsine = np.arctan2(np.sqrt(x), np.sqrt(1 - x)) / (np.pi / 2)
    cases = [a + b < _TINY, (a == 0.5) & (b == 0.5), b * _TINY**12 > np.maximum(a, 1)]
    return np.select(cases, [b / (a + b), arcsine, gamma_tail("gammainc", a, b * x)], value)


def beta_tail(a: Any, b: Any, x: Any) -> Any:
    """Older releases of SciPy have NaN for a parameter that is zero or infinite."""
    all_at_zero, all_at_one = (a == 0) | np.isinf(b), (b == 0) | np.isinf(a)
    valid = (a >= 0) & (b >= 0) & (x >= 0) & (x <= 1) & ~(all_at_zero & all_at_one)
    cases = [~valid, x == 0, (x == 1) | all_at_zero, all_at_one]
    return np.select(cases, [np.nan, 0.0, 1.0, 0.0], _beta_inside(a, b, x))


def either_end(flipped: Any, a: Any, b: Any, x: Any) -> Any:
    """Return `betainc(a, b, 1 - x if flipped else x)`."""
    plain = beta_tail(a, b, np.where(flipped & ((x == 0) | (x == 1)), 1 - x, x))
    inside = (x > 0) & (x < 1) & (np.minimum(a, b) > 0) & np.isfinite(a + b)
    arcsine = np.arctan2(np.sqrt(1 - x), np.sqrt(x)) / (np.pi / 2)
    upper = np.where((a == 0.5) & (b == 0.5), arcsine, scipy_special().betaincc(b, a, x))
    return np.where(flipped & inside, np.where(x < 0.5, upper, _beta_inside(a, b, 1 - x)), plain)
