"""Repeating, padding, and NumPy's ways to join and split."""

from functools import partial
from typing import Any

import numpy as np

import tiops
from tiops.testing._row import ANYWHERE, Row


def _row(name: str, use: Any, count: int = 1, **options: Any) -> Row:
    """`use` takes NumPy's function or tiops's, and then the arrays."""
    reference, function = (getattr(source, name.partition(":")[0]) for source in (np, tiops))
    return Row.moving(name, partial(use, reference), partial(use, function), (ANYWHERE,) * count, **options)


def _padding(mode: str) -> Row:
    return _row(f"pad:{mode}", lambda f, x: f(x, ((1, 0), (0, 0), (2, 4)), mode))


ROWS = [
    _row("broadcast_arrays", lambda f, x: f(x, np.zeros((2, 1, 1, 1)))[0], runs="view"),
    _row("tile", lambda f, x: f(x, (2, 1, 1, 2))),
    _row("repeat", lambda f, x: f(x, 2, 1)),
    _row("repeat:each", lambda f, x: f(x, [2, 0, 3][-x.shape[-1] :], -1)),
    _row("roll", lambda f, x: f(x, (1, -2), (0, 1))),
    _row("pad", lambda f, x: f(x, (1, 0), constant_values=1)),
    *map(_padding, ("constant", "edge", "reflect", "symmetric", "wrap")),
    Row.moving(
        "lib.stride_tricks.sliding_window_view",
        lambda x: np.lib.stride_tricks.sliding_window_view(x, (2, 2), (1, 0)),  # type: ignore[call-overload, unused-ignore]
        lambda x: tiops.lib.stride_tricks.sliding_window_view(x, (2, 2), (1, 0)),
        runs="view",
    ),
    _row("array", lambda f, x, y: f([x, y]), 2),
    _row("ravel", lambda f, x: f(x), runs="view"),
    _row("atleast_1d", lambda f, x: f(x), runs="view"),
    _row("atleast_2d", lambda f, x: f(x.reshape(-1)), runs="view"),
    _row("vstack", lambda f, x, y: f([x, y]), 2),
    _row("hstack", lambda f, x, y: f([x, y]), 2),
    _row("column_stack", lambda f, x, y: f([x.reshape(-1), y.reshape(-1)]), 2),
    _row("split", lambda f, x: f(x, [1, 3], 1)[1], runs="view"),
    _row("array_split", lambda f, x: f(x, 2, 1)[1], runs="view"),
]
