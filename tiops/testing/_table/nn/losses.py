"""Losses, and distances between vectors. A loss is the mean, so that no term's cancellation shows."""

from typing import Any

import numpy as np

from tiops.nn import functional
from tiops.testing._row import ANYWHERE, POSITIVE, Row
from tiops.testing._table.nn.layers import one, row

_SHARE = (0.125, 0.875)


def _mean(name: str, terms: Any, *ranges: Any, call: Any = None, **options: Any) -> Row:
    call = call or getattr(functional, name)
    return row(name, lambda *inputs: np.mean(terms(*inputs)), call, *(ranges or (ANYWHERE,) * 2), **options)


def _signs(x: Any) -> Any:
    return (x > 2) * 2 - 1


def _length(x: Any) -> Any:
    return np.sqrt((x * x).sum(-1))


def _cosine(x: Any, y: Any) -> Any:
    return (x * y).sum(-1) / (_length(x) * _length(y))


def _huber(x: Any, y: Any) -> Any:
    return np.where((gap := np.abs(x - y)) < 2, gap * gap / 2, 2 * gap - 2)


def _of_logits(x: Any, y: Any) -> Any:
    return y * np.logaddexp(0, -x) + (1 - y) * np.logaddexp(0, x)


def _cosine_embedding(x: Any, y: Any) -> Any:
    cosine = (x * y).sum(-1) / np.sqrt((_length(x) ** 2 + 1e-12) * (_length(y) ** 2 + 1e-12))
    return np.where(_signs(y.max(1)) == 1, 1 - cosine, np.maximum(cosine, 0))


ROWS = [
    row("normalize", lambda x: x / _length(x)[..., None], lambda x: functional.normalize(x, dim=-1)),
    row(
        "cosine_similarity", _cosine, lambda x, y: functional.cosine_similarity(x, y, -1), ANYWHERE, ANYWHERE, floor=one
    ),
    row("pairwise_distance", lambda x, y: _length(x - y + 1e-6), functional.pairwise_distance, ANYWHERE, ANYWHERE),
    _mean("mse_loss", lambda x, y: (x - y) ** 2),
    _mean("l1_loss", lambda x, y: np.abs(x - y)),
    _mean("huber_loss", _huber, call=lambda x, y: functional.huber_loss(x, y, delta=2)),
    _mean("smooth_l1_loss", lambda x, y: _huber(x, y) / 2, call=lambda x, y: functional.smooth_l1_loss(x, y, beta=2)),
    _mean("poisson_nll_loss", lambda x, y: np.exp(x) - x * y, ANYWHERE, POSITIVE),
    _mean("gaussian_nll_loss", lambda x, y, var: (np.log(var) + (x - y) ** 2 / var) / 2, ANYWHERE, ANYWHERE, POSITIVE),
    _mean("binary_cross_entropy", lambda x, y: -y * np.log(x) - (1 - y) * np.log1p(-x), _SHARE, _SHARE),
    _mean("binary_cross_entropy_with_logits", _of_logits, ANYWHERE, _SHARE),
    _mean("multilabel_soft_margin_loss", _of_logits, ANYWHERE, _SHARE),
    _mean("kl_div", lambda x, y: y * (np.log(y) - x), (-4.0, -1.0), _SHARE),
    _mean(
        "nll_loss",
        lambda x: -x.max(1),
        (-4.0, -1.0),
        call=lambda x: functional.nll_loss(x, x.argmax(1)),
    ),
    _mean("soft_margin_loss", lambda x, y: np.logaddexp(0, -x * y)),
    _mean("margin_ranking_loss", lambda x, y, sign: np.maximum(sign * (y - x), 0), *[ANYWHERE] * 3),
    _mean(
        "hinge_embedding_loss",
        lambda x: np.where(_signs(x) == 1, x, np.maximum(1 - x, 0)),
        POSITIVE,
        call=lambda x: functional.hinge_embedding_loss(x, _signs(x)),
    ),
    _mean(
        "cosine_embedding_loss",
        lambda x, y: _cosine_embedding(x[0], y[0]),
        call=lambda x, y: functional.cosine_embedding_loss(x[0], y[0], _signs(y[0].max(1))),
    ),
    _mean(
        "triplet_margin_loss",
        lambda a, p, n: np.maximum(1 + _length(a - p + 1e-6) - _length(a - n + 1e-6), 0),
        *[ANYWHERE] * 3,
    ),
]
