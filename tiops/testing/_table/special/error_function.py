"""The error function's kin, logits and entropies."""

import math
from functools import cache
from typing import Any

import ml_dtypes
import numpy as np

from tiops._dtypes import DType
from tiops.testing._row import ANYWHERE, POSITIVE, Row, Sampler, scipy_special

_PROBABILITY = (0.0625, 0.9375)
# A float64 reference that rounds the argument of its exponential, which reaches 745, is this far off.
ROUNDED_EXPONENT_ULPS = 4000.0


def gaussian_tails(rate: float) -> Sampler:
    """Sample evenly on both sides, until after exp(-rate * x**2) underflows."""

    def sample(rng: np.random.Generator, dtype: DType, count: int) -> list[Any]:
        reach = math.sqrt((6 - math.log(ml_dtypes.finfo(dtype).smallest_subnormal)) / rate)
        return [rng.uniform(-reach, reach, count)]

    return sample


def _close_pairs(rng: np.random.Generator, dtype: DType, count: int) -> list[Any]:
    x = 2.0 ** rng.uniform(ml_dtypes.finfo(dtype).minexp - 8, 8, count)
    return [x, x * (1 + rng.uniform(-1, 1, count) * 2.0 ** -rng.uniform(0, ml_dtypes.finfo(dtype).nmant, count))]


def _probabilities(rng: np.random.Generator, dtype: DType, count: int) -> list[Any]:
    """Sample at every distance from 0, 1/2 and 1."""
    info = ml_dtypes.finfo(dtype)
    near = 2.0 ** -rng.uniform(1, info.nmant + 2, count)
    tiny = 2.0 ** rng.uniform(math.log2(info.smallest_subnormal), 0, count)
    return [np.choose(rng.integers(0, 6, count), [tiny, near, 0.5 - near, 0.5 + near, 1 - near, rng.random(count)])]


def _signed_probabilities(rng: np.random.Generator, dtype: DType, count: int) -> list[Any]:
    return [_probabilities(rng, dtype, count)[0] * rng.choice([-1, 1], count)]


def _erfc(x: Any) -> Any:
    """SciPy's own is 0 where the result is subnormal."""
    return np.where(x > 26, scipy_special().erfcx(x) * np.exp(-x * x), scipy_special().erfc(x))


def ndtr(x: Any) -> Any:
    return _erfc(-x * math.sqrt(0.5)) / 2


def exact_ndtr(mp: Any, x: Any) -> Any:
    return mp.ncdf(min(max(x, -100), 100))  # mpmath overflows far beyond where float64 has settled


def _exact_erfcx(mp: Any, x: Any) -> Any:
    x = max(x, -100)
    return mp.exp(x * x) * mp.erfc(x) if x < 1e12 else 1 / (mp.sqrt(mp.pi) * x)


def _exact_log_ndtr(mp: Any, x: Any) -> Any:
    if x > 0:
        return mp.log1p(-exact_ndtr(mp, -x))
    return mp.log(_exact_erfcx(mp, -x / mp.sqrt(2)) / 2) - x * x / 2


def _exact_erfinv(mp: Any, x: Any) -> Any:
    """One step of Newton's method doubles the digits of SciPy's value."""
    y = mp.mpf(float(scipy_special().erfinv(float(x))))
    return y - (mp.erf(y) - x) * mp.sqrt(mp.pi) / 2 * mp.exp(y * y) if mp.isfinite(y) else y


def _exact_ndtri(mp: Any, p: Any) -> Any:
    y = mp.mpf(float(scipy_special().ndtri(float(p))))
    return y - (mp.ncdf(y) - p) / mp.npdf(y) if mp.isfinite(y) else y


def _exact_erfcinv(mp: Any, p: Any) -> Any:
    """Newton's method on the logarithm, since SciPy's value is rough for a subnormal p."""
    y = mp.mpf(float(_erfcinv(float(p))))
    return y + mp.log((tail := mp.erfc(y)) / p) * tail * mp.sqrt(mp.pi) / 2 * mp.exp(y * y) if mp.isfinite(y) else y


def _erfcinv(p: Any) -> Any:
    """SciPy's own rounds half of a subnormal p."""
    tail = scipy_special().ndtri_exp(np.log(p) - math.log(2)) * -math.sqrt(0.5)
    return np.where(p < 1e-300, tail, scipy_special().erfcinv(p))


def _exact_wofz(mp: Any, z: Any) -> Any:
    if abs(z) > 1e4:
        bell = 2 * mp.exp(-z * z) if z.imag < -abs(z.real) / 2 else 0
        return 1j / mp.sqrt(mp.pi) / z * mp.polyval([15 / 8, 3 / 4, 1 / 2, 1], 1 / (z * z)) + bell
    with mp.workprec(96):
        return mp.exp(-z * z) * mp.erfc(-1j * z)


def _around_the_origin(rng: np.random.Generator, dtype: DType, count: int) -> list[Any]:
    """Sample the disk in which the method's terms all count, and near the real axis and the diagonals."""
    x, y = rng.uniform(-9, 9, (2, count // 8))
    return [np.concatenate([x + 1j * y, x + 1j * y * 2.0 ** -rng.uniform(0, 40, y.size), x * y * (1 + 1j) + y / 99])]


def _exact_owens_t(mp: Any, h: Any, a: Any) -> Any:
    """Gauss and Legendre's rule, as far as the integrand counts. Where that is far, T(a h, 1 / a) gives the rest."""
    h, end = abs(h), min(abs(a), 10 / abs(h))
    if end > 1:
        first, second = exact_ndtr(mp, -h), exact_ndtr(mp, -h * end)
        return mp.sign(a) * ((first + second) / 2 - first * second - _exact_owens_t(mp, h * end, 1 / end))
    nodes = [(end * t, weight) for t, weight in _legendre_nodes(mp)]
    total = mp.fsum(weight * mp.exp(-min(h * h / 2, 1000) * (1 + t * t)) / (1 + t * t) for t, weight in nodes)
    return mp.sign(a) * end * total / (2 * mp.pi)


@cache
def _legendre_nodes(mp: Any) -> list[tuple[Any, Any]]:
    """Return the positive half of 96 nodes, with their weights."""
    nodes = mp.calculus.quadrature.GaussLegendre(mp.mp).calc_nodes(6, 96)
    return [(t, weight) for t, weight in nodes if t > 0]


def _owens_t(h: Any, a: Any) -> Any:
    """SciPy's own loses the sign of a zero, and digits where a is tiny."""
    value = np.where(np.abs(a) < 1e-8, a * np.exp(-h * h / 2) / (2 * np.pi), scipy_special().owens_t(h, a))
    return np.where(a < 0, -np.abs(value), np.abs(value))


def _owens_tails(rng: np.random.Generator, dtype: DType, count: int) -> list[Any]:
    h = gaussian_tails(0.5)(rng, dtype, count // 4)[0] * rng.choice([0.1, 1], count // 4)
    return [h, rng.uniform(-10, 10, h.size) / np.where(rng.random(h.size) < 0.5, h, 8)]


ROWS = [
    Row(
        "special.erfcinv",
        _erfcinv,
        ((0.0625, 1.9375),),
        ulps=6,
        exact=_exact_erfcinv,
        reference_ulps=16,
        hard=lambda rng, dtype, count: [np.abs(rng.choice([0, 2], count) - 2 * _probabilities(rng, dtype, count)[0])],
        quick=False,
    ),
    Row(
        "special.dawsn",
        lambda x: scipy_special().dawsn(x),
        ulps=6,
        exact=lambda mp, x: x * mp.hyp1f1(1, 1.5, -x * x) if abs(x) < 1e12 else 0.5 / x,
        reference_ulps=256,
        hard=lambda rng, dtype, count: [rng.uniform(-9, 9, count)],
        quick=False,
    ),
    Row(
        "special.wofz",
        lambda z: scipy_special().wofz(z),
        kinds="c",
        complex_ulps=12,
        exact=_exact_wofz,
        reference_ulps=2**14,
        hard=_around_the_origin,
        # Beyond that, a part is infinite, with the sign of a cosine or a sine whose angle SciPy rounds.
        applies=lambda z: ~((z.imag < -1e4) & (np.abs(z.imag) >= np.abs(z.real)) & np.isfinite(z)),
        floor=lambda z: np.nan_to_num(np.abs(scipy_special().wofz(z.real + 1j * np.abs(z.imag)))),
        flushes=True,
        quick=False,
    ),
    Row(
        "special.owens_t",
        _owens_t,
        (ANYWHERE, ANYWHERE),
        ulps=24,
        exact=_exact_owens_t,
        reference_ulps=2**14,
        hard=_owens_tails,
        quick=False,
    ),
    Row(
        "special.erfc",
        _erfc,
        ulps=8,
        exact=lambda mp, x: 2 * exact_ndtr(mp, -x * mp.sqrt(2)),
        reference_ulps=ROUNDED_EXPONENT_ULPS,
        hard=gaussian_tails(1.0),
    ),
    Row(
        "special.erfcx",
        lambda x: scipy_special().erfcx(x),
        ((-2.0, 12.0),),
        ulps=8,
        exact=_exact_erfcx,
        reference_ulps=ROUNDED_EXPONENT_ULPS,
        hard=gaussian_tails(1.0),
    ),
    Row(
        "special.erfinv",
        lambda x: np.copysign(scipy_special().erfinv(x), x),
        ((-0.9375, 0.9375),),
        ulps=6,
        exact=_exact_erfinv,
        hard=_signed_probabilities,
    ),
    Row(
        "special.ndtr",
        ndtr,
        ulps=8,
        exact=exact_ndtr,
        reference_ulps=ROUNDED_EXPONENT_ULPS,
        hard=gaussian_tails(0.5),
    ),
    Row(
        "special.log_ndtr",
        lambda x: np.where(x > 37, -ndtr(-x), scipy_special().log_ndtr(x)),
        ulps=8,
        exact=_exact_log_ndtr,
        reference_ulps=ROUNDED_EXPONENT_ULPS,
        hard=gaussian_tails(0.5),
    ),
    Row(
        "special.ndtri",
        lambda x: scipy_special().ndtri(x),
        (_PROBABILITY,),
        ulps=8,
        exact=_exact_ndtri,
        hard=_probabilities,
    ),
    Row(
        "special.logit",
        lambda x: np.where(np.abs(x - 0.5) < 0.25, 2 * np.arctanh(2 * x - 1), scipy_special().logit(x)),
        (_PROBABILITY,),
        ulps=4,
        exact=lambda mp, x: mp.log(x) - mp.log1p(-x),
        hard=_probabilities,
    ),
    Row(
        "special.xlogy",
        lambda x, y: scipy_special().xlogy(x, y),
        ((-4.0, 4.0), POSITIVE),
        ulps=4,
        exact=lambda mp, x, y: x * mp.log(y),
    ),
    Row(
        "special.xlog1py",
        lambda x, y: scipy_special().xlog1py(x, y),
        ((-4.0, 4.0), (-0.875, 4.0)),
        ulps=4,
        exact=lambda mp, x, y: x * mp.log1p(y),
    ),
    Row(
        "special.rel_entr",
        lambda x, y: scipy_special().rel_entr(x, y),
        (POSITIVE, POSITIVE),
        ulps=8,
        exact=lambda mp, x, y: x * mp.log(x / y) if min(x, y) > 0 else None,
        hard=_close_pairs,
    ),
    Row(
        "special.entr",
        lambda x: scipy_special().entr(x),
        (POSITIVE,),
        ulps=4,
        exact=lambda mp, x: -x * mp.log(x) if x > 0 else -mp.inf,
        hard=_probabilities,
    ),
]
