"""Pooling of one example, whose last axes are those in space."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tiops._dtypes import bfloat16, float32, float64, int64
from tiops._ops.create.filled import positions
from tiops._ops.shape.views import broadcast_to
from tiops.nn import functional
from tiops.testing._row import POSITIVE, Row


def layer_row(name: str, reference: Callable[..., Any], *arguments: Any, ulps: float = 0, **keywords: Any) -> Row:
    """Return the row of a function that takes an input, in a batch of one unless it is 1-D, and other arguments."""

    def call(x: Any) -> Any:
        function = getattr(functional, name.partition(":")[0])
        return function(x, *arguments) if name.endswith("1d") else function(x[None], *arguments, **keywords)[0]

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


def _unpool_row(rank: int) -> Row:
    """Each element goes to the first place of its window."""
    name = f"max_unpool{rank}d"
    spaced: Any = (..., *[slice(None, None, 2)] * rank)

    def reference(x: Any) -> Any:
        out = np.zeros((*x.shape[:-rank], *(2 * size for size in x.shape[-rank:])))
        out[spaced] = x
        return out

    def call(x: Any) -> Any:
        at = positions([2 * size for size in x.shape[-rank:]], int64, x.device)[spaced]
        unpool = getattr(functional, name)
        return unpool(x, broadcast_to(at, x.shape), 2) if rank < 3 else unpool(x[None], at[None], 2)[0]

    return replace(layer_row(name, reference), call=call)


def _rows(rank: int) -> list[Row]:
    return [
        layer_row(f"max_pool{rank}d", lambda x: _pairs(x, rank, np.max, -np.inf), 2, 1, 1),
        layer_row(f"avg_pool{rank}d", lambda x: _pairs(x, rank, np.mean, 0), 2, 1, 1, ulps=4),
        layer_row(f"adaptive_max_pool{rank}d", lambda x: _halves(x, rank, np.max), 2),
        layer_row(f"adaptive_avg_pool{rank}d", lambda x: _halves(x, rank, np.mean), 2, ulps=12),
        layer_row(f"lp_pool{rank}d", lambda x: _pairs(x**2, rank, np.sum) ** 0.5, 2, 2, 1, ulps=6),
        _unpool_row(rank),
    ]


ROWS = [row for rank in (1, 2, 3) for row in _rows(rank)]
