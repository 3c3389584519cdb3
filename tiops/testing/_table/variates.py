"""The methods of `default_rng`'s generator, one for each of its kernels. The others are arithmetic on these."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tiops._dtypes import float64, int64
from tiops.random import default_rng
from tiops.testing._references.variates import Variates, fraction
from tiops.testing._row import ANYWHERE, POSITIVE, Range, Row

_SEED = 2**70 + 5
_CHANCE, _ITEMS = (0.01, 0.99), (20.0, 60.0)
# Their gradients keep a draw's quantile, and differences at one seed keep its bits. So these take whole numbers.
_WHOLE: dict[str, Any] = {"kinds": "i", "only": (int64,), "differentiable": ()}
_EXACT: dict[str, Any] = {"ulps": 0, "differentiable": ()}


def _row(method: str, reference: Callable[..., Any], *ranges: Range, call: Any = None, **options: Any) -> Row:
    """The reference takes the standard draws first. A `call` takes the method, and makes its parameters."""

    def drawn(*inputs: Any) -> Any:
        bound = getattr(default_rng(_SEED), method)
        return call(bound, *inputs) if call else bound(*inputs)

    return Row(
        f"random.default_rng:{method}",
        lambda *inputs: reference(Variates(_SEED, inputs[0].shape), *inputs),
        ranges,
        call=drawn,
        **{"elementwise": False, "quick": False, "only": (float64,), "ulps": 8, **options},
    )


def _located(method: str, standard: Callable[[Variates], Any]) -> Row:
    def floor(loc: Any, scale: Any) -> Any:
        return abs(loc) + scale

    return _row(method, lambda draws, loc, scale: loc + scale * standard(draws), ANYWHERE, POSITIVE, floor=floor)


def _logistic(draws: Variates) -> Any:
    u = fraction(draws.bits())
    return np.log(u / (1 - u))


def _trials(bits: Any, p: Any) -> Any:
    return np.ceil(np.log(fraction(bits)) / np.log1p(-p)).astype(np.int64)


def _logseries(draws: Variates, p: Any) -> Any:
    first, second = draws.halves()
    return _trials(first, (1 - p) ** fraction(second))


def _wald(draws: Variates, mean: Any, scale: Any) -> Any:
    y = draws.normal() ** 2 * mean / scale
    larger = 1 + (y + np.sqrt(y * y + 4 * y)) / 2
    return mean * np.where(draws.random() > larger / (1 + larger), larger, 1 / larger)


ROWS = [
    _located("normal", Variates.normal),
    _located("laplace", Variates.laplace),
    _located("logistic", _logistic),
    _located("gumbel", lambda draws: -np.log(draws.exponential())),
    _row("exponential", lambda draws, scale: scale * draws.exponential(), POSITIVE, ulps=4),
    _row("pareto", lambda draws, a: np.expm1(draws.exponential() / a), (2.0, 8.0), ulps=32),
    _row("power", lambda draws, a: np.exp(-draws.exponential() / a), (2.0, 8.0), ulps=32),
    _row("standard_cauchy", lambda draws, x: draws.cauchy(), ANYWHERE, call=lambda f, x: f(x.shape), **_WHOLE),
    _row("wald", _wald, (1.0, 9.0), (1.0, 9.0), ulps=16, **_WHOLE),
    _row(
        "standard_gamma",
        lambda draws, n: draws.gamma(n / 4),
        (1.0, 20.0),
        call=lambda f, n: f(n / 4),
        ulps=32,
        floor=lambda n: n / 4,
        **_WHOLE,
    ),
    _row("vonmises", Variates.vonmises, (0.01, 8.0), call=lambda f, kappa: f(0, kappa), differentiable=()),
    _row("geometric", lambda draws, p: _trials(draws.bits(), p), _CHANCE, **_EXACT),
    _row("logseries", _logseries, _CHANCE, **_EXACT),
    _row("zipf", Variates.zipf, (1.75, 4.0), **_EXACT),
    _row("poisson", Variates.poisson, (0.01, 30.0), **_EXACT),
    _row(
        "binomial",
        lambda draws, n, m: draws.binomial(n, m / 64),
        (0.0, 99.0),
        (1.0, 63.0),
        call=lambda f, n, m: f(n, m / 64),
        ulps=0,
        **_WHOLE,
    ),
    _row("hypergeometric", Variates.hypergeometric, _ITEMS, _ITEMS, (0.0, 40.0), ulps=0, **_WHOLE),
]
