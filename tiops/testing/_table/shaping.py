"""Views, and joining."""

from typing import Any

import numpy as np

import tiops
from tiops.testing._row import ANYWHERE, Row


def _view(name: str, *arguments: Any) -> Row:
    reference, function = getattr(np, name), getattr(tiops, name)
    return Row.moving(name, lambda x: reference(x, *arguments), lambda x: function(x, *arguments), runs="view")


ROWS = [
    _view("reshape", (-1, 3)),
    _view("permute_dims", (2, 0, 1)),
    _view("moveaxis", 0, -1),
    _view("swapaxes", 0, 1),
    _view("matrix_transpose"),
    _view("expand_dims", (0, 2)),
    _view("squeeze"),
    _view("flip", (0, 2)),
    _view("diagonal", 1, 1, 2),
    Row.moving(
        "broadcast_to",
        lambda x: np.broadcast_to(x, (2, *x.shape)),
        lambda x: tiops.broadcast_to(x, (2, *x.shape)),
        runs="view",
    ),
    Row.moving("unstack", lambda x: x[..., 1], lambda x: tiops.unstack(x, axis=-1)[1], runs="view"),
    Row.moving("concat", lambda *xs: np.concatenate(xs, 1), lambda *xs: tiops.concat(xs, 1), (ANYWHERE,) * 2),
    Row.moving("stack", lambda *xs: np.stack(xs, -2), lambda *xs: tiops.stack(xs, -2), (ANYWHERE,) * 2),
]
