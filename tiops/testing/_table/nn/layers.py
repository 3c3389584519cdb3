"""Linear and normalising layers, on arrays of three axes."""

from typing import Any

import numpy as np

from tiops._dtypes import bfloat16, float32, float64
from tiops.nn import functional
from tiops.testing._row import ANYWHERE, POSITIVE, Range, Row

_TOKENS = np.array([[1, 0, 1], [0, 0, 1]])


def row(name: str, reference: Any, call: Any, *ranges: Range, **options: Any) -> Row:
    options = {"ulps": 12, "double_ulps": 24, "only": (bfloat16, float32, float64), "quick": False, **options}
    return Row(f"nn.functional.{name}", reference, ranges or (ANYWHERE,), call=call, elementwise=False, **options)


def one(*inputs: Any) -> float:
    """A floor for results that are differences of terms near 1."""
    return 1.0


def _standard(x: Any, axes: tuple[int, ...]) -> Any:
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


ROWS = [
    row(
        "linear",
        lambda x, w: x @ w[0].T + w.min((0, 2)),
        lambda x, w: functional.linear(x, w[0], w.min((0, 2))),
        POSITIVE,
        POSITIVE,
    ),
    row(
        "bilinear",
        lambda x, w: np.einsum("abi,kij,abj->abk", x[..., :2], w[:, :2], x),
        lambda x, w: functional.bilinear(x[..., :2], x, w[:, :2]),
        POSITIVE,
        POSITIVE,
    ),
    row("embedding", lambda w: w[0][_TOKENS], lambda w: functional.embedding(_TOKENS, w[0]), ulps=0, double_ulps=0),
    row(
        "batch_norm",
        lambda x, w: _standard(x, (0, 2)) * w.max((0, 2))[:, None] / 4,
        lambda x, w: functional.batch_norm(x, None, None, w.max((0, 2)) / 4, training=True),
        ANYWHERE,
        POSITIVE,
        floor=one,
    ),
    row(
        "batch_norm:running",
        lambda x, y: (x - y.min((0, 2))[:, None]) / np.sqrt(y.max((0, 2))[:, None] + 1e-5),
        lambda x, y: functional.batch_norm(x, y.min((0, 2)), y.max((0, 2))),
        ANYWHERE,
        POSITIVE,
    ),
    row("group_norm", lambda x: _standard(x, (1, 2)), lambda x: functional.group_norm(x, 1), floor=one),
    row(
        "instance_norm",
        lambda x: _standard(x.swapaxes(1, 2), (2,)),
        lambda x: functional.instance_norm(x.swapaxes(1, 2)),
        floor=one,
    ),
    row(
        "rms_norm",
        lambda x: x / np.sqrt((x * x).mean((1, 2), keepdims=True) + 0.25),
        lambda x: functional.rms_norm(x, x.shape[1:], eps=0.25),
    ),
]
