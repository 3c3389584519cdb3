"""Pooling of one example, whose last axes are those in space."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tiops._dtypes import bfloat16, float32, float64
from tiops.nn import functional
from tiops.testing._row import POSITIVE, Row


def layer_row(name: str, reference: Callable[..., Any], *arguments: Any, ulps: float = 0, **keywords: Any) -> Row:
    """Return the row of a function that takes an input with one more axis in front, and some other arguments."""

    def call(x: Any) -> Any:
        return getattr(functional, name.partition(":")[0])(x[None], *arguments, **keywords)[0]

    options: dict[str, Any] = {"ulps": ulps, "only": (bfloat16, float32, float64), "quick": name == "max_pool2d"}
    return Row(f"nn.functional.{name}", reference, (POSITIVE,), call=call, elementwise=False, **options)


def _pairs(x: Any, rank: int, fold: Callable[..., Any], padding: float | None = None) -> Any:
    """Fold the windows that have two taps along each axis."""
    if padding is not None:
        x = np.pad(x, [(0, 0)] * (3 - rank) + [(1, 1)] * rank, constant_values=padding)
    axes: Any = tuple(range(-rank, 0))
    return fold(sliding_window_view(x, (2,) * rank, axes), axis=axes)


def _halves(x: Any, rank: int, fold: Callable[..., Any]) -> Any:
    for axis in range(-rank, 0):
        size = x.shape[axis]
        x = np.stack([fold(x.take(part, axis), axis) for part in (range(-(-size // 2)), range(size // 2, size))], axis)
    return x


def _rows(rank: int) -> list[Row]:
    return [
        layer_row(f"max_pool{rank}d", lambda x: _pairs(x, rank, np.max, -np.inf), 2, 1, 1),
        layer_row(f"avg_pool{rank}d", lambda x: _pairs(x, rank, np.mean, 0), 2, 1, 1, ulps=4),
        layer_row(f"adaptive_max_pool{rank}d", lambda x: _halves(x, rank, np.max), 2),
        layer_row(f"adaptive_avg_pool{rank}d", lambda x: _halves(x, rank, np.mean), 2, ulps=12),
    ]


ROWS = [row for rank in (1, 2, 3) for row in _rows(rank)]
