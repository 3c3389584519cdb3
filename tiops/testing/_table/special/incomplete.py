"""The incomplete gamma and beta functions, where a parameter is at most 1,000."""

from collections.abc import Callable
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np

from tiops._dtypes import DType
from tiops.testing._references.incomplete import beta_tail, gamma_tail
from tiops.testing._row import Row
from tiops.testing._verify import has_mpmath

_LARGEST = 1000.0
_NEGLIGIBLE = -1600  # the log of a leading factor whose tail underflows, even when a tiny parameter divides it


def _parameters(rng: np.random.Generator, dtype: DType, count: int, largest: float) -> Any:
    """Mix large parameters, moderate ones, the halves that statistics uses, and tiny ones."""
    lowest = ml_dtypes.finfo(dtype).minexp
    sorts = [
        rng.uniform(0, largest, count),
        2.0 ** rng.uniform(-8, np.log2(largest), count),
        rng.integers(1, 24, count) / 2,
        2.0 ** (lowest * rng.random(count) ** 3),
    ]
    return np.choose(rng.integers(0, len(sorts), count), sorts)


def _deviations(rng: np.random.Generator, count: int) -> Any:
    return rng.normal(size=count) * 2.0 ** rng.uniform(-3, 4, count)


def gamma_samples(rng: np.random.Generator, dtype: DType, count: int, largest: float = _LARGEST) -> list[Any]:
    """Sample from the mean out into both tails."""
    a = _parameters(rng, dtype, count, largest)
    return [a, np.maximum(a, 1) * np.exp(_deviations(rng, count) / np.sqrt(np.maximum(a, 1)))]


def beta_samples(rng: np.random.Generator, dtype: DType, count: int, largest: float = _LARGEST) -> list[Any]:
    a, b = _parameters(rng, dtype, count, largest), _parameters(rng, dtype, count, largest)
    p, q = np.maximum(a, 1), np.maximum(b, 1)
    return [a, b, 1 / (1 + q / p * np.exp(_deviations(rng, count) * np.sqrt(1 / p + 1 / q)))]


def _covered(*inputs: Any, largest: float = _LARGEST) -> Any:
    """Leave out the parameters that have a wider bound."""
    all_large = np.all([(p > _LARGEST) & np.isfinite(p) for p in inputs[:-1]], 0) & np.any(
        [p > largest for p in inputs[:-1]], 0
    )
    return ~all_large


def _complement(mp: Any, tail: Callable[[], Any], log_size: Any) -> Any:
    """Return `1 - tail()`, with enough digits for a result near exp(log_size)."""
    with mp.extraprec(int(max(-1.5 * log_size, 0)) + 40):
        return 1 - tail()


# mpmath's own functions fail to converge for large parameters, so these sum series whose terms are all positive.


def exact_gamma(mp: Any, a: Any, x: Any, *, upper: bool) -> Any:
    def log_factor() -> Any:
        return a * mp.log(x) - x - mp.loggamma(a)

    def lower() -> Any:
        return mp.exp(log_factor()) / a * mp.hypsum(1, 1, "RR", [mp.one, a + 1], x, maxterms=10**6)

    if log_factor() < _NEGLIGIBLE:
        return None
    return _complement(mp, lower, log_factor()) if upper else lower()


def exact_beta(mp: Any, a: Any, b: Any, x: Any) -> Any:
    def log_factor() -> Any:
        return a * mp.log(x) + b * mp.log1p(-x) + mp.loggamma(a + b) - mp.loggamma(a) - mp.loggamma(b)

    def tail(first: Any, z: Any) -> Any:
        return mp.exp(log_factor()) / first * mp.hypsum(2, 1, "RRR", [a + b, mp.one, first + 1], z, maxterms=10**6)

    with mp.extraprec(max(mp.mag(a + b), 0)):
        if log_factor() < _NEGLIGIBLE:
            return None
        return tail(a, x) if x < 0.75 else _complement(mp, lambda: tail(b, 1 - x), log_factor())


def _row(name: str, reference: Any, exact: Callable[..., Any], hard: Any, *ranges: tuple[float, float]) -> Row:
    return Row(
        f"special.{name}",
        reference,
        ranges,
        ulps=64,
        exact=exact,
        reference_ulps=2**16,
        hard=hard,
        applies=_covered,
        floor=lambda *_: 0.0 if has_mpmath() else 2.0**-960,  # SciPy underflows too soon
    )


_USUAL = (0.125, 8.0)

ROWS = [
    *(
        _row(name, partial(gamma_tail, name), exact, gamma_samples, _USUAL, _USUAL)
        for name, exact in [
            ("gammainc", lambda mp, a, x: exact_gamma(mp.mp, a, x, upper=False)),
            ("gammaincc", lambda mp, a, x: exact_gamma(mp.mp, a, x, upper=True)),
        ]
    ),
    _row("betainc", beta_tail, lambda mp, *xs: exact_beta(mp.mp, *xs), beta_samples, _USUAL, _USUAL, (0.02, 0.98)),
]
