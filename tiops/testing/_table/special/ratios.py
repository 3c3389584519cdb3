"""Quotients of gamma functions, where SciPy's are accurate. The tests take mpmath over the rest of the range."""

from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from tiops._dtypes import DType
from tiops.testing._row import Range, Row, scipy_special


def _reference(name: str) -> Callable[..., Any]:
    """SciPy's, in which the sign of a pole or a zero is an accident, and a pole can hide a NaN."""

    def mended(x: Any, y: Any) -> Any:
        value = getattr(scipy_special(), name)(x, y)
        value = np.where(np.isinf(value) & (name != "betaln"), np.inf, value + 0.0)
        value = np.where((name == "poch") & (x <= 0) & (x % 1 == 0) & (y % 1 != 0), 0.0, value)  # it rounds x + y
        return np.where(np.isnan(y) | (np.isnan(x) & (name != "poch")), np.nan, value)

    return mended


def _hard(rng: np.random.Generator, dtype: DType, count: int) -> list[Any]:
    """Mix sizes up to 2**16 with small numbers of either sign: any, whole, halves, and those beside a pole."""

    def one() -> Any:
        whole = rng.integers(-30, 30, count)
        near = whole + rng.uniform(-1, 1, count) * 2.0 ** -rng.integers(0, min(ml_dtypes.finfo(dtype).nmant, 20), count)
        sorts = [2.0 ** rng.uniform(-16, 16, count), rng.uniform(-30, 30, count), whole, whole / 2, near]
        return np.choose(rng.integers(0, len(sorts), count), sorts)

    return [one(), one()]


def _row(name: str, exact: Callable[..., Any], is_plain: Callable[..., Any], *ranges: Range) -> Row:
    def applies(x: Any, y: Any) -> Any:
        sizes = np.abs([x, y])
        moderate = np.all(np.isnan(sizes) | (sizes == 0) | ((sizes > 2.0**-20) & (sizes < 2.0**17)), 0)
        cancels = (name == "binom") & (x == 0) & (y % 0.5 != 0)  # SciPy's, and mpmath is not asked at 0
        return ~cancels & moderate & (is_plain(x, y) | ~np.any(sizes > 60, 0))

    return Row(
        f"special.{name}",
        _reference(name),
        ranges,
        ulps=32,
        exact=exact,
        reference_ulps=2**32,
        hard=_hard,
        applies=applies,
        floor=lambda *_: float(name == "betaln"),
        quick=False,
    )


def _beta(mp: Any, a: Any, b: Any) -> Any:
    return mp.gammaprod([a, b], [mp.fadd(a, b, exact=True)])


def _binom(mp: Any, n: Any, k: Any) -> Any:
    top, first, second = (mp.fadd(x, 1, exact=True) for x in (n, k, mp.fsub(n, k, exact=True)))
    return mp.gammaprod([top], [first, second])


def _poch(mp: Any, z: Any, m: Any) -> Any:
    return mp.gammaprod([mp.fadd(z, m, exact=True)], [z])


def _both_positive(x: Any, y: Any) -> Any:
    return (x > 0) & (y > 0)


_USUAL = (0.125, 20.0)

ROWS = [
    _row("beta", _beta, _both_positive, _USUAL, _USUAL),
    _row("betaln", lambda mp, a, b: mp.log(abs(_beta(mp, a, b))), _both_positive, _USUAL, _USUAL),
    _row("poch", _poch, _both_positive, (0.125, 6.0), (0.0, 4.0)),  # float16 holds these gradients
    _row("binom", _binom, lambda n, k: (n > k) & (k > 0), (8.0, 14.0), (0.0, 8.0)),
]
