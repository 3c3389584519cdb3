"""The zeta functions and polygamma."""

from typing import Any

import ml_dtypes
import numpy as np

import tiops
from tiops._dtypes import DType, bfloat16, float32, float64
from tiops.testing._row import Row, scipy_special

_TERMS = 12


def _riemann(x: Any) -> Any:
    """SciPy's loses digits beside its zeros, and overflows too soon."""
    special, s = scipy_special(), np.where(x < -0.5, np.maximum(x, -1000), -1)
    whole = np.rint(x / 2)
    sine = np.sin(np.pi * (x / 2 - whole)) * (1 - 2 * (whole % 2))
    size = np.exp(s * np.log(2 * np.pi) + special.gammaln(1 - s) + np.log(np.abs(sine) / np.pi)) * special.zeta(1 - s)
    return np.where(x < -0.5, np.where(sine == 0, 0.0, np.copysign(size, sine)), special.zeta(x))


def _riemann_samples(rng: np.random.Generator, dtype: DType, count: int) -> list[Any]:
    """Sample out to overflow, and beside the pole, the zeros and the change of method."""
    digits, size = ml_dtypes.finfo(dtype).nmant, count // 4
    offsets = rng.uniform(-1, 1, size) * 2.0 ** -rng.integers(0, digits, size)
    centres = rng.choice([*range(-20, 0, 2), 0, 0.5, 1, 1], size)
    far = rng.uniform(-270 if digits > 24 else -70, 70, size)
    return [np.concatenate([far, rng.uniform(-8, 2, size), centres + offsets])]


def exact_hurwitz(mp: Any, s: Any, q: Any) -> Any:
    """mpmath's own has an absolute error bound, and takes time in proportion to q."""
    if q < 0:
        left = exact_hurwitz(mp, s, mp.ceil(q) - q) - exact_hurwitz(mp, s, 1 - q)
        return exact_hurwitz(mp, s, q - mp.floor(q)) + (-1) ** int(s) * left
    w = q + _TERMS
    series, rising = w / (s - 1) + 0.5, s / w / 2
    for j in range(1, 16 if s < 6 * w else 0):
        series += mp.bernoulli(2 * j) * rising
        rising *= (s + 2 * j - 1) * (s + 2 * j) / (w * w * (2 * j + 1) * (2 * j + 2))
    return mp.fsum((q + k) ** -s for k in range(_TERMS)) + series * w**-s


def _hurwitz(s: Any, q: Any) -> Any:
    return np.where(np.isnan(s) | np.isnan(q), np.nan, scipy_special().zeta(s, q))


def _points(rng: np.random.Generator, count: int) -> Any:
    sorts = [2.0 ** rng.uniform(-20, 30, count), rng.uniform(-12, 12, count), rng.integers(-200, 8, count) / 2]
    return np.choose(rng.integers(0, len(sorts), count), sorts)


def _hurwitz_samples(rng: np.random.Generator, dtype: DType, count: int) -> list[Any]:
    q = _points(rng, count)
    return [np.where(q < 0, rng.integers(2, 24, count), 1 + 2.0 ** rng.uniform(-20, 7, count)), q]


def _is_moderate(s: Any, q: Any) -> Any:
    """SciPy takes time in proportion to a negative q, and has NaN where a power underflows."""
    return ~(np.abs(s) > 200) & ~(q < -1000) & ~(s * np.abs(np.log2(np.where(q == 0, 1, np.abs(q)))) > 900)


def _largest_term(s: Any, q: Any) -> Any:
    return np.where((q < 0) & (s % 2 == 1), np.abs(q - np.rint(q)) ** -s, 0.0)


def _polygamma(n: Any, x: Any) -> Any:
    return np.where(np.isnan(x), x, scipy_special().polygamma(n, x))


def _exact_polygamma(mp: Any, n: Any, x: Any) -> Any:
    return None if x < 0 and mp.isint(x) else (-1) ** int(n + 1) * mp.factorial(n) * exact_hurwitz(mp, n + 1, x)


ROWS = [
    Row(
        "special.zeta",
        _riemann,
        ((1.125, 10.0),),
        ulps=16,
        exact=lambda mp, x: mp.zeta(x) if x != 1 and 1e-20 < abs(x) < 300 else None,
        reference_ulps=2**13,
        hard=_riemann_samples,
        quick=False,
    ),
    Row(
        "special.zeta:hurwitz",
        _hurwitz,
        ((1.125, 10.0), (0.5, 10.0)),
        ulps=32,
        exact=lambda mp, s, q: None if s == 1 or (q < 0 and mp.isint(q)) else exact_hurwitz(mp, s, q),
        reference_ulps=2**16,
        hard=_hurwitz_samples,
        applies=_is_moderate,
        floor=_largest_term,
        call=lambda x, q: tiops.special.zeta(x, q),
        quick=False,
    ),
    Row(
        "special.polygamma",
        lambda x: _polygamma(2, x),
        ((0.125, 20.0),),
        ulps=32,
        exact=lambda mp, x: _exact_polygamma(mp, mp.mpf(2), x),
        reference_ulps=2**16,
        hard=lambda rng, dtype, count: [_points(rng, count)],
        applies=lambda x: _is_moderate(3, x),
        floor=lambda x: 2 * _largest_term(3, x),
        call=lambda x: tiops.special.polygamma(2, x),
        quick=False,
    ),
    Row(
        "special.polygamma:orders",
        lambda n, x: _polygamma(np.rint(n), x),
        ((1.0, 6.0), (0.5, 20.0)),
        ulps=32,
        exact=lambda mp, n, x: _exact_polygamma(mp, mp.nint(n), x),
        reference_ulps=2**16,
        differentiable=(1,),
        hard=lambda rng, dtype, count: [2.0 ** rng.uniform(0, 6, count), _points(rng, count)],
        applies=lambda n, x: (n >= 1) & (n < np.where(x < 0, 20, 100)) & _is_moderate(n + 2, x),
        floor=lambda n, x: scipy_special().gamma(np.rint(n) + 1) * _largest_term(np.rint(n) + 1, x),
        call=lambda n, x: tiops.special.polygamma(tiops.round(n.detach()), x),
        only=(bfloat16, float32, float64),  # it overflows float16
        quick=False,
    ),
]
