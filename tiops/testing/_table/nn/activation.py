"""Activations beyond those that are special functions, and the layers that draw."""

from typing import Any

import numpy as np

from tiops._dtypes import float32
from tiops._ops.random.sampling import seed
from tiops.nn import functional
from tiops.testing._references import draws
from tiops.testing._references.variates import fraction
from tiops.testing._row import ANYWHERE, Row, scipy_special
from tiops.testing._table.nn.layers import row

_SEED = 7
_SCALE, _ALPHA = "1.0507009873554804934193349852946", "1.6732632423543772848170429916717"


def _each(name: str, reference: Any, *numbers: float, **options: Any) -> Row:
    function = getattr(functional, name)
    return Row(f"nn.functional.{name}", reference, call=lambda x: function(x, *numbers), quick=False, **options)


def _gate(x: Any) -> Any:
    return np.clip(x + 3, 0, 6) / 6


def _mish(x: Any) -> Any:
    return np.where(x == -np.inf, -0.0, x * np.tanh(np.logaddexp(0, x)))


def _tanhshrink(x: Any) -> Any:
    return np.where(np.abs(x) < 0.01, x**3 * np.polyval([-62 / 2835, 17 / 315, -2 / 15, 1 / 3], x * x), x - np.tanh(x))


def _exact_tanhshrink(mp: Any, x: Any) -> Any:
    return x**3 / 3 if abs(x) < 1e-12 else x - mp.tanh(x)


def _seeded(name: str, reference: Any, call: Any, **options: Any) -> Row:
    def seeded(x: Any) -> Any:
        seed(_SEED)
        return call(x)

    return row(name, reference, seeded, **options)


def _channel_dropout(rank: int) -> Row:
    def reference(x: Any) -> Any:
        return np.where(draws.uniform(_SEED, 0, (*x.shape[:2], 1), float32) >= 0.5, x * 2, 0)

    def call(x: Any) -> Any:
        return getattr(functional, f"dropout{rank}d")(x[(..., *[None] * (rank - 1))]).reshape(x.shape)

    return _seeded(f"dropout{rank}d", reference, call, ulps=0, double_ulps=0)


def _rrelu(x: Any) -> Any:
    return np.where(x > 0, x, x * (draws.uniform(_SEED, 0, x.shape, float32).astype(float) / 4 + 0.25))


def _gumbel_softmax(x: Any) -> Any:
    words = draws.philox_words(_SEED, 0, 2 * x.size)
    noise = -np.log(-np.log(fraction(words[0::2] << 32 | words[1::2])))
    return scipy_special().softmax((x + noise.reshape(x.shape)) / 4, -1)


ROWS = [
    _each("tanh", np.tanh, ulps=1, exact=lambda mp, x: mp.tanh(x)),
    _each("relu6", lambda x: np.where(x < 0, 0, np.minimum(x, 6)), ranges=((-4.0, 8.0),), ulps=0),
    _each("hardtanh", lambda x: np.clip(x, -1.5, 2), -1.5, 2, ulps=0),
    _each("hardsigmoid", _gate, ulps=2),
    _each("hardswish", lambda x: np.where(x <= -3, -0.0, x * _gate(x)), ulps=3, flushes=True),
    _each("hardshrink", lambda x: np.where(np.abs(x) <= 0.5, 0, x), ulps=0),
    _each("softshrink", lambda x: np.where(np.abs(x) <= 0.5, 0, x - np.copysign(0.5, x))),
    _each("threshold", lambda x: np.where(x <= 0.5, -2, x), 0.5, -2, ulps=0),
    _each("softsign", lambda x: np.where(np.isinf(x), np.sign(x), x / (1 + np.abs(x))), ulps=2),
    _each("tanhshrink", _tanhshrink, ulps=6, exact=_exact_tanhshrink, reference_ulps=1e5, flushes=True),
    _each(
        "selu",
        lambda x: float(_SCALE) * np.where(x > 0, x, float(_ALPHA) * np.expm1(x)),
        ulps=4,
        exact=lambda mp, x: mp.mpf(_SCALE) * (x if x > 0 else mp.mpf(_ALPHA) * mp.expm1(max(x, -2000))),
    ),
    _each(
        "celu",
        lambda x: np.where(x > 0, x, 1.75 * np.expm1(x / 1.75)),
        1.75,
        ulps=4,
        exact=lambda mp, x: x if x > 0 else 1.75 * mp.expm1(max(x, -4000) / 1.75),
    ),
    _each(
        "mish",
        _mish,
        ranges=((-8.0, 8.0),),
        ulps=8,
        exact=lambda mp, x: x * mp.tanh(mp.log1p(mp.exp(min(max(x, -2000), 2000)))),
        reference_ulps=1024,
    ),
    row(
        "prelu",
        lambda x, w: np.where(x > 0, x, x * w.min((0, 2))[:, None]),
        lambda x, w: functional.prelu(x, w.min((0, 2))),
        ANYWHERE,
        ANYWHERE,
        ulps=1,
    ),
    row("glu", lambda x: x[..., :1] * scipy_special().expit(x[..., 1:2]), lambda x: functional.glu(x[..., :2])),
    row("softmin", lambda x: scipy_special().softmax(-x, -1), functional.softmin, (-1.0, 1.0)),
    _seeded("rrelu", _rrelu, lambda x: functional.rrelu(x, 0.25, 0.5, True)),
    _seeded("gumbel_softmax", _gumbel_softmax, lambda x: functional.gumbel_softmax(x, 4), ulps=24),
    *map(_channel_dropout, (1, 2, 3)),
]
