"""Inverse trigonometric and hyperbolic functions."""

from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from tiops._dtypes import DType
from tiops.testing._row import ANYWHERE, Range, Row
from tiops.testing._table.powers import alike_in_size

_INSIDE: Range = (-0.875, 0.875)


def near_branch_points(rng: np.random.Generator, dtype: DType, count: int) -> list[Any]:
    """Sample around 0, 1 and -1, and i and -i if complex. Each part's distance is of any size, and often moderate."""
    info = ml_dtypes.finfo(dtype)
    depths = rng.choice([2, info.nmant + 4, info.nmant - info.minexp], (2, count))
    x, y = np.ldexp(rng.uniform(-1, 1, (2, count)), -rng.integers(0, depths))
    return [
        rng.choice([0, 1, -1, 1j, -1j], count) + x + 1j * y if dtype.kind == "c" else rng.integers(-1, 2, count) + x
    ]


def with_more_digits(name: str) -> Callable[..., Any]:
    """Return mpmath's function, with as many more digits as its complex forms lose to very small or large parts."""

    def exact(mp: Any, x: Any) -> Any:
        with mp.extraprec(2 * max(abs(mp.mag(part)) for part in (x.real, x.imag) if part)):
            return getattr(mp, name)(x)

    return exact


def _arcsin(x: Any) -> Any:
    """C leaves a sign in asin(-inf + nan i) open, and NumPy's releases differ on it."""
    return np.arcsin(np.where(np.isnan(x.imag) & (x.real < 0), -np.conj(x), x))


def _arcsinh(x: Any) -> Any:
    """Likewise in asinh(nan - inf i)."""
    return np.arcsinh(np.where(np.isnan(x.real) & (x.imag < 0), np.conj(x), x))


def _arccosh(x: Any) -> Any:
    """acosh(0 + nan i) is nan + i pi / 2 in the standard, but not in NumPy 2.2."""
    return np.where((x.real == 0) & np.isnan(x.imag), np.nan + 0.5j * np.pi if np.iscomplexobj(x) else 0, np.arccosh(x))


def _row(name: str, reference: Callable[..., Any], span: Range, ulps: float = 2) -> Row:
    return Row(name, reference, (span,), "fc", ulps=ulps, exact=with_more_digits(name), hard=near_branch_points)


ROWS = [
    _row("asin", _arcsin, _INSIDE),
    _row("acos", np.arccos, _INSIDE),
    _row("atan", np.arctan, ANYWHERE),
    _row("asinh", _arcsinh, ANYWHERE),
    _row("acosh", _arccosh, (1.125, 4.0), ulps=2.5),
    _row("atanh", np.arctanh, _INSIDE),
    Row("atan2", np.arctan2, (ANYWHERE, ANYWHERE), ulps=2, exact=lambda mp, y, x: mp.atan2(y, x), hard=alike_in_size),
]
