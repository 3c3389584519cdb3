"""Indexing, gather and scatter."""

from typing import Any

import numpy as np

import tiops
from tiops import _dtypes
from tiops._tensor.tensor import Tensor
from tiops.testing._row import ANYWHERE, Row

_REPEATS = [1, 0, -1, 1]
_ALONG = np.reshape([1, 0, -1, 1, 1, 0], (1, 6, 1))
_BINS = np.array([3, 0, 3, 1, 0, 3])


def _assigned(x: Any, y: Any) -> Any:
    out = x.copy()
    out[:, _REPEATS] = y[:, [0, 1, 1, 0]]
    out[1:, ::-2] = y[:-1, ::2]
    return out


def _weighted(weights: Tensor) -> Tensor:
    return tiops.bincount(_BINS, weights.ravel()[: _BINS.size], minlength=5)


ROWS = [
    Row.moving("copy", np.copy, tiops.copy),
    Row.moving("take", lambda x: np.take(x, _REPEATS, 1), lambda x: tiops.take(x, _REPEATS, 1)),
    Row.moving("take:index", lambda x: x[1, ::-1, _REPEATS], lambda x: x[1, ::-1, _REPEATS]),
    Row.moving("take:assign", _assigned, _assigned, (ANYWHERE,) * 2),
    Row.moving(
        "take_along_axis", lambda x: np.take_along_axis(x, _ALONG, 1), lambda x: tiops.take_along_axis(x, _ALONG, 1)
    ),
    Row(
        "bincount",
        lambda weights: np.bincount(_BINS, weights.ravel()[: _BINS.size], minlength=5),
        ((0.5, 4.0),),
        ulps=1,
        kinds="biuf",
        call=_weighted,
        elementwise=False,
        traces=False,
        only=(_dtypes.float16, _dtypes.float32, _dtypes.float64),
    ),
]
