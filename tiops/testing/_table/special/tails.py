"""The tails of distributions, for up to 2,000 degrees of freedom."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tiops._dtypes import DType
from tiops.testing._references.incomplete import either_end, gamma_tail
from tiops.testing._row import Range, Row, Sampler, scipy_special
from tiops.testing._table.special.incomplete import beta_samples, exact_beta, exact_gamma, gamma_samples

_FREEDOM = (0.5, 30.0)
_FAR = 2.0**60


def _covered(*inputs: Any) -> Any:
    """Keep to where SciPy's releases agree with each other, and mpmath needs few extra digits."""
    size = np.abs(inputs[-1])
    moderate = ~np.isfinite(size) | (size == 0) | ((size > 1 / _FAR) & (size < _FAR))
    return np.logical_and.reduce([moderate, *(np.isnan(p) | ((p > 2.0**-10) & (p <= 2000)) for p in inputs[:-1])])


def _chi_square_samples(rng: np.random.Generator, dtype: DType, count: int) -> list[Any]:
    return [2 * array for array in gamma_samples(rng, dtype, count)]


def _f_samples(rng: np.random.Generator, dtype: DType, count: int) -> list[Any]:
    a, b, x = beta_samples(rng, dtype, count)
    return [2 * a, 2 * b, b / a * x / (1 - x)]


def _t_samples(rng: np.random.Generator, dtype: DType, count: int) -> list[Any]:
    return [2.0 ** rng.uniform(-3, 11, count), rng.normal(size=count) * 2.0 ** rng.uniform(-12, 8, count)]


def _share_below(a: Any, b: Any, part: Any, rest: Any) -> Any:
    """`betainc(a, b, part / (part + rest))`. Older releases of SciPy lose digits in their own `fdtr` and `fdtrc`."""
    less = np.minimum(part, rest)
    return either_end(part > rest, a, b, np.where(less < 0, np.nan, less / (part + rest)))


def _exact_t(mp: Any, df: Any, t: Any) -> Any:
    tail = exact_beta(mp, df / 2, mp.mpf(0.5), df / (df + t * t))
    return tail and (tail / 2 if t < 0 else 1 - tail / 2)


def _row(name: str, reference: Any, exact: Callable[..., Any], hard: Sampler, ulps: float, *ranges: Range) -> Row:
    def finely(mp: Any, *inputs: Any) -> Any:
        with mp.extraprec(64):
            return exact(mp.mp, *inputs)

    return Row(
        f"special.{name}",
        reference or (lambda *inputs: getattr(scipy_special(), name)(*inputs)),
        ranges,
        ulps=1,
        double_ulps=ulps,
        exact=finely,
        reference_ulps=2**16,
        hard=hard,
        applies=_covered,
        floor=lambda *_: 2.0**-960,  # SciPy underflows too soon
    )


ROWS = [
    _row(
        "betaincc",
        lambda a, b, x: either_end(True, b, a, x),
        lambda mp, a, b, x: exact_beta(mp, b, a, 1 - x),
        beta_samples,
        64,
        *(_FREEDOM, _FREEDOM, (0.02, 0.98)),
    ),
    *(
        _row(
            name,
            lambda v, x, tail=tail: gamma_tail(tail, v / 2, x / 2),
            lambda mp, v, x, tail=tail: exact_gamma(mp, v / 2, x / 2, upper=tail == "gammaincc"),
            _chi_square_samples,
            64,
            *(_FREEDOM, _FREEDOM),
        )
        for name, tail in [("chdtr", "gammainc"), ("chdtrc", "gammaincc")]
    ),
    *(
        _row(name, reference, exact, _f_samples, 4096, _FREEDOM, _FREEDOM, (0.25, 4.0))
        for name, reference, exact in [
            (
                "fdtr",
                lambda n, d, x: _share_below(n / 2, d / 2, n * x, d),
                lambda mp, n, d, x: exact_beta(mp, n / 2, d / 2, n * x / (n * x + d)),
            ),
            (
                "fdtrc",
                lambda n, d, x: _share_below(d / 2, n / 2, d, n * x),
                lambda mp, n, d, x: exact_beta(mp, d / 2, n / 2, d / (n * x + d)),
            ),
        ]
    ),
    _row("stdtr", None, _exact_t, _t_samples, 4096, _FREEDOM, (-4.0, 4.0)),
]
