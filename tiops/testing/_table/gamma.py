"""The gamma function and its kin."""

from typing import Any

import ml_dtypes
import numpy as np

from tiops._dtypes import DType
from tiops._ops.special.gamma import DIGAMMA, GAMMA, GAMMALN
from tiops.testing._row import POSITIVE, Row


def _hard(rng: np.random.Generator, dtype: DType, count: int) -> list[Any]:
    """Sample up to overflow and underflow, beside the poles and the zeros, and between large negative integers."""
    digits, size = ml_dtypes.finfo(dtype).nmant, count // 4
    reach = 190 if digits > 24 else 45
    offsets = rng.uniform(-1, 1, size) * 2.0 ** -rng.integers(0, digits, size)
    centres = rng.choice([*range(-20, 7), 1, 2, 1.4616321449683622, -0.5, 0.5, 1.5, 2.5, 5.5], size)
    far = -(2.0 ** rng.uniform(0, digits, size))
    return [np.concatenate([rng.uniform(-reach, reach, size), rng.uniform(-8, 8, size), centres + offsets, far])]


def _absolute_if_negative(x: Any) -> Any:
    return np.where(x < 0, 1.0, 0.0)


def _is_pole(mp: Any, x: Any) -> bool:
    return bool(x < 0 and mp.isint(x))


ROWS = [
    Row(
        "special.gamma",
        GAMMA.reference,
        (POSITIVE,),
        ulps=8,
        exact=lambda mp, x: mp.gamma(x) if abs(x) < 200 else None,
        reference_ulps=16,
        hard=_hard,
    ),
    Row(
        "special.gammaln",
        GAMMALN.reference,
        (POSITIVE,),
        ulps=8,
        exact=lambda mp, x: None if _is_pole(mp, x) else mp.loggamma(x).real,
        reference_ulps=64,
        hard=_hard,
        floor=_absolute_if_negative,
    ),
    Row(
        "special.digamma",
        DIGAMMA.reference,
        (POSITIVE,),
        ulps=8,
        exact=lambda mp, x: mp.digamma(x) if x > 0 else mp.digamma(1 - x) - mp.pi * mp.cospi(x) / mp.sinpi(x),
        reference_ulps=128,
        hard=_hard,
        floor=_absolute_if_negative,
    ),
]
