"""The elliptic, exponential and trigonometric integrals, and Lambert's W."""

import math
from typing import Any

import ml_dtypes
import numpy as np

from tiops import special
from tiops._dtypes import DType
from tiops.testing._row import Range, Row, Sampler, scipy_special

_EI_ROOT = 0.3725074107813666


def _closing_in(rng: np.random.Generator, dtype: DType, count: int) -> Any:
    """Return sizes from 1 down to the dtype's last digit."""
    return 2.0 ** -rng.uniform(0, ml_dtypes.finfo(dtype).nmant, count)


def _around(*points: float) -> Sampler:
    """Sample ever closer to some points, and from 1/16 to where an exponential is out of range."""

    def sample(rng: np.random.Generator, dtype: DType, count: int) -> list[Any]:
        size, top = count // 2, math.log2(ml_dtypes.finfo(dtype).maxexp)
        near = rng.choice(points, size) * (1 + rng.choice([-1, 1], size) * _closing_in(rng, dtype, size))
        return [np.concatenate([near, rng.choice([-1, 1], size) * 2.0 ** rng.uniform(-4, top, size)])]

    return sample


def _row(name: str, span: Range, exact: Any, ulps: float, *points: float, **options: Any) -> Row:
    reference = options.pop("reference", lambda x: getattr(scipy_special(), name)(x))
    options = {"quick": False, "reference_ulps": 64, **options}
    return Row(f"special.{name}", reference, (span,), ulps=ulps, exact=exact, hard=_around(*points), **options)


def _expi(x: Any) -> Any:
    """SciPy's overflows with exp, is NaN beyond that, and keeps no digits near the root."""
    far = np.exp(x / 2) / x * sum(math.factorial(k) / x**k for k in range(12)) * np.exp(x / 2)
    step = x - _EI_ROOT - 1.3140183414386028e-17
    near = np.exp(_EI_ROOT) / _EI_ROOT * step * (1 + step * (1 - 1 / _EI_ROOT) / 2)
    return np.select([x > 750, x > 700, np.abs(step) < 1e-5], [np.inf, far, near], scipy_special().expi(x))


def _near_branch_point(rng: np.random.Generator, dtype: DType, count: int) -> list[Any]:
    turns = np.exp(1j * np.pi * np.where(rng.random(count) < 0.25, 0, rng.uniform(-1, 1, count)))
    return [turns * _closing_in(rng, np.finfo(dtype).dtype, count) ** rng.choice([0.1, 1], count) - 1 / math.e]


def _lambert(k: int) -> Row:
    def reference(z: Any) -> Any:
        """SciPy's iteration overflows at the ends of the range, and stops too soon near the branch point."""
        log_z = np.log(z) + 2j * np.pi * k
        w = log_z - np.log(log_z)
        for _ in range(8):
            w = log_z - np.log(w)
        extreme = (np.abs(log_z.real) > 300) & (z.imag != 0) & (k != 0 or np.abs(z) > 1)
        value = np.where(extreme, w, scipy_special().lambertw(z, k))
        beyond = z + 1 / math.e - 1.2428753672788363e-17
        p = np.sqrt(2 * math.e * beyond) * (-1 if k else 1)
        touches = (np.abs(beyond) < 1e-7) & (k == 0 or (k == -1 and z.imag >= 0))
        value = np.where(touches, np.polyval([11 / 72, -1 / 3, 1, -1], p), value)
        return np.select([np.isnan(z), np.isinf(z)], [complex(np.nan, np.nan), log_z], value)

    return Row(
        f"special.lambertw:{k}" if k else "special.lambertw",
        reference,
        ((0.125, 8.0),),
        "c",
        exact=lambda mp, z: mp.lambertw(z, k),
        hard=_near_branch_point,
        call=(lambda z: special.lambertw(z, k)) if k else None,
        quick=False,
    )


ROWS = [
    _row("ellipk", (-1.0, 0.875), lambda mp, m: mp.ellipk(m) if m < 1 else None, 6, -1, 0.5, 1, quick=True),
    _row("ellipe", (-1.0, 0.875), lambda mp, m: mp.ellipe(m) if m < 1 else None, 6, -1, 0.5, 1),
    _row("exp1", (0.125, 16.0), lambda mp, x: mp.e1(x) if x < 800 else None, 10, 1, 20),
    _row("expi", (0.125, 12.0), lambda mp, x: mp.ei(x) if abs(x) < 800 else None, 12, _EI_ROOT, 6, 44, reference=_expi),
    _row(
        "sici:sine",
        (-16.0, 16.0),
        lambda mp, x: mp.si(x),
        4,
        *(2, 40),
        reference=lambda x: np.where(x == 0, x, scipy_special().sici(x)[0]),
        call=lambda x: special.sici(x)[0],
    ),
    _row(
        "sici:cosine",
        (0.125, 16.0),
        lambda mp, x: mp.ci(abs(x)),
        8,
        *(2, 40),
        reference=lambda x: scipy_special().sici(x)[1],
        call=lambda x: special.sici(x)[1],
        floor=lambda x: np.minimum(1, 1 / np.abs(x)),
    ),
    *map(_lambert, (0, -1, 3)),
]
