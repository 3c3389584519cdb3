"""The gamma function and its kin."""

import math
from typing import Any

import ml_dtypes
import numpy as np

import tiops
from tiops._dtypes import DType
from tiops.testing._row import POSITIVE, Row, scipy_special


def _gamma(x: Any) -> Any:
    """SciPy's underflows too soon, to zeros of the wrong sign under -2**31, and its poles vary between releases."""
    steps = np.where(x < -170, 16, 0)
    value = np.abs(scipy_special().gamma(x + steps) / math.prod(np.where(steps, x + k, 1) for k in range(16)))
    return np.select([x == 0, x > 0, x == np.floor(x), np.floor(x) % 2 == 1], [1 / x, value, np.nan, -value], value)


def _gammaln(x: Any) -> Any:
    """SciPy's overflows for a subnormal x, and only its complex one keeps the digits near 1 and 2."""
    near_zero = (np.abs(np.abs(x - 1.5) - 0.5) < 0.2) & (x != 1) & (x != 2)
    values = [-np.log(np.abs(x)), scipy_special().loggamma(np.where(near_zero, x, 1) + 0j).real]
    return np.select([np.abs(x) < 2.0**-60, near_zero], values, scipy_special().gammaln(x))


def _digamma(x: Any) -> Any:
    """SciPy's loses digits beside the poles, where it takes the tangent of an angle near pi."""
    positive = scipy_special().digamma(np.where(x < 0, 1 - x, x))
    r = x - np.rint(x)
    return np.where(x < 0, np.where(r == 0, np.nan, positive - np.pi / np.tan(np.pi * r)), positive)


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


def _gammasgn(x: Any) -> Any:
    """Older releases of SciPy have 0 at the poles."""
    return np.select([np.isnan(x), x >= 0, x == np.floor(x)], [x, np.copysign(1, x), np.nan], 1 - 2 * (np.floor(x) % 2))


ROWS = [
    Row(
        "special.gamma",
        _gamma,
        (POSITIVE,),
        ulps=8,
        exact=lambda mp, x: mp.gamma(x) if abs(x) < 200 else None,
        reference_ulps=16,
        hard=_hard,
    ),
    Row(
        "special.gammaln",
        _gammaln,
        (POSITIVE,),
        ulps=8,
        exact=lambda mp, x: None if _is_pole(mp, x) else mp.loggamma(x).real,
        reference_ulps=64,
        hard=_hard,
        floor=_absolute_if_negative,
    ),
    Row(
        "special.digamma",
        _digamma,
        (POSITIVE,),
        ulps=8,
        exact=lambda mp, x: mp.digamma(x) if x > 0 else mp.digamma(1 - x) - mp.pi * mp.cospi(x) / mp.sinpi(x),
        reference_ulps=128,
        hard=_hard,
        floor=_absolute_if_negative,
    ),
    Row("special.gammasgn", _gammasgn, ((-10.0, 10.0),), ulps=0, differentiable=(), hard=_hard),
    Row(
        "special.multigammaln",
        lambda a: 1.5 * math.log(math.pi) + sum(_gammaln(a - j / 2) for j in range(3)),
        ((1.25, 20.0),),
        ulps=16,
        exact=lambda mp, a: 1.5 * mp.log(mp.pi) + sum(mp.loggamma(a - j / 2) for j in range(3)),
        reference_ulps=64,
        applies=lambda a: ~(a <= 1),
        floor=lambda a: 1.0,
        call=lambda a: tiops.special.multigammaln(a, 3),
        quick=False,
    ),
]
