"""The inverses of the incomplete functions, for parameters from 1/64 to 1,000, where SciPy's start Newton's method."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tiops._dtypes import DType
from tiops.testing._row import Range, Row, scipy_special
from tiops.testing._table.special.incomplete import exact_beta, exact_gamma

_USUAL, _MASS = (0.5, 20.0), (0.01, 0.99)


def _samples(parameters: int, rng: np.random.Generator, dtype: DType, count: int) -> list[Any]:
    small = 2.0 ** -(100 * rng.random(count) ** 3 + 1)
    masses = np.choose(rng.integers(0, 4, count), [small, small, 1 - small, 0.5 - small])
    return [*(2.0 ** rng.uniform(-6, 10, count) for _ in range(parameters)), masses]


def _covered(*inputs: Any) -> Any:
    *parameters, mass = inputs
    usual = [~(np.abs(p) < 2.0**-6) & ~(p > 1000) for p in parameters]
    return np.all(usual, 0) & ~((mass > 0) & (mass < 2.0**-102))


def _polished(mp: Any, start: float, step: Callable[[Any], Any]) -> Any:
    if not 1e-300 < abs(start) < 1e150:
        return None
    x = mp.mpf(start)
    for _ in range(4):
        x += (change := step(x))
        if abs(change) < 1e-11 * abs(x):
            return x
    raise AssertionError(f"the reference did not settle from {start}")


def _exact_gamma(name: str, mp: Any, a: Any, y: Any) -> Any:
    def step(x: Any) -> Any:
        below = 1 - y if name == "gammainccinv" else y
        return (below - exact_gamma(mp.mp, a, x, upper=False)) * mp.exp(mp.loggamma(a) + x - (a - 1) * mp.log(x))

    with mp.extraprec(64):
        return _polished(mp, getattr(scipy_special(), name)(float(a), float(y)), step)


def _exact_beta(mp: Any, a: Any, b: Any, y: Any) -> Any:
    def step(x: Any) -> Any:
        return (y - exact_beta(mp.mp, a, b, x)) * mp.beta(a, b) / (x ** (a - 1) * (1 - x) ** (b - 1))

    start = float(_betaincinv(float(a), float(b), float(y)))
    return _polished(mp, start, step) if start < 1 - 1e-13 else None


def _exact_t(mp: Any, df: Any, p: Any) -> Any:
    def step(t: Any) -> Any:
        tail, share = min(p, 1 - p), df / (df + t * t)
        density = share ** ((df + 1) / 2) / (mp.beta(df / 2, 0.5) * mp.sqrt(df))
        return (exact_beta(mp.mp, df / 2, mp.mpf(0.5), share) / 2 - tail) / density * mp.sign(t)

    with mp.extraprec(128):
        return _polished(mp, float(_stdtrit(float(df), float(p))), step)


def _stdtrit(df: Any, p: Any) -> Any:
    """SciPy's own loses digits near 1/2 and in the far tails, and is +inf at 0."""
    both, inverse = 2 * np.minimum(p, 1 - p), scipy_special().betaincinv
    near, far = inverse(0.5, df / 2, 1 - both), inverse(df / 2, 0.5, both)
    size = np.sqrt(df * np.where((both > 0.5) & (near < 0.5), near / (1 - near), (1 - far) / far))
    power = np.sqrt(df) * (both * df / 2 * scipy_special().beta(df / 2, 0.5)) ** (-1 / np.asarray(df))
    return np.copysign(np.where(far < 1e-100, power, size), p - 0.5)


def _row(name: str, reference: Any, exact: Callable[..., Any], gain: Callable[..., Any], *ranges: Range) -> Row:
    """`gain(x, *parameters)` is how sensitive x is to the mass."""

    def floor(*inputs: Any) -> Any:
        x = np.abs(reference(*inputs))
        return np.maximum(np.nan_to_num(x * np.maximum(gain(x, *inputs[:-1]), 1)), 2.0**-940)  # SciPy stops sooner

    return Row(
        f"special.{name}",
        reference,
        (*ranges, _MASS),
        ulps=32,
        exact=exact,
        reference_ulps=2**16,
        hard=partial(_samples, len(ranges)),
        applies=_covered,
        floor=floor,
        quick=False,
    )


def _in_scipy(name: str, *inputs: Any) -> Any:
    """SciPy takes some negative masses for 0."""
    valid = np.all([p > 0 for p in inputs[:-1]], 0) & (inputs[-1] >= 0)
    return np.where(valid, getattr(scipy_special(), name)(*inputs), np.nan)


def _betaincinv(a: Any, b: Any, y: Any) -> Any:
    """SciPy's can stop short near 1e-17, or give NaN there, where the power law is already exact."""
    x = _in_scipy("betaincinv", a, b, y)
    law = (y * a * scipy_special().beta(a, b)) ** (1 / np.asarray(a))
    failed = np.isnan(x) & (np.minimum(np.minimum(a, b), y) > 0) & (y < 1) & (law * (1 + b) < 1e-14)
    return np.where(((x > 0) & (x < 1e-16)) | failed, law, x)


ROWS = [
    *(
        _row(
            name, partial(_in_scipy, name), partial(_exact_gamma, name), lambda x, a: np.fmin(1 / a, -np.log(x)), _USUAL
        )
        for name in ("gammaincinv", "gammainccinv")
    ),
    _row("betaincinv", _betaincinv, _exact_beta, lambda x, a, b: 1 / np.fmin(a, b), *[_USUAL] * 2),
    _row("stdtrit", _stdtrit, _exact_t, lambda x, df: 1 / df, (1.0, 30.0)),
]
