"""The error function's kin, logits and entropies."""

import math
from typing import Any

import ml_dtypes
import numpy as np

from tiops._dtypes import DType
from tiops.testing._row import POSITIVE, Row, Sampler, scipy_special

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


ROWS = [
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
