"""Ranges, patterned matrices and the `*_like` functions."""

from typing import Any

import numpy as np

import tiops
from tiops import _dtypes
from tiops.testing._row import ANYWHERE, Row


def _made(name: str, reference: Any, call: Any, **options: Any) -> Row:
    return Row.moving(name, reference, call, differentiable=(), **options)


ROWS = [
    _made("empty", np.zeros_like, lambda x: tiops.empty(x.shape, x.dtype)),
    _made("empty_like", np.zeros_like, tiops.empty_like),
    _made("zeros_like", np.zeros_like, tiops.zeros_like),
    _made("ones_like", np.ones_like, tiops.ones_like),
    Row.moving("full_like", lambda x, y: y, tiops.full_like, (ANYWHERE,) * 2, differentiable=(1,)),
    _made("eye", lambda x: np.eye(4, 6, 1, x.dtype), lambda x: tiops.eye(4, 6, 1, x.dtype)),
    _made("identity", lambda x: np.identity(4, x.dtype), lambda x: tiops.identity(4, x.dtype)),
    _made(
        "arange",
        lambda x: np.arange(-700, 900, 7).astype(x.dtype),
        lambda x: tiops.arange(-700, 900, 7, x.dtype),
        kinds="iufc",
    ),
    Row(
        "linspace",
        lambda x, y: np.linspace(x, y, 7),
        (ANYWHERE,) * 2,
        kinds="fc",
        call=lambda x, y: tiops.linspace(x, y, 7),
        elementwise=False,
        floor=lambda x, y: np.where(np.iscomplexobj(x), 4.0, 0.0),  # NumPy divides a complex span less exactly
        only=(_dtypes.float16, _dtypes.float32, _dtypes.float64, _dtypes.complex128),
    ),
    Row.moving("tril", lambda x: np.tril(x, -1), lambda x: tiops.tril(x, -1)),
    Row.moving("triu", lambda x: np.triu(x, 1), lambda x: tiops.triu(x, 1)),
    Row.moving("diag", lambda x: np.diag(x.ravel()[:9], 2), lambda x: tiops.diag(x.reshape(-1)[:9], 2)),
    Row.moving("meshgrid", lambda x: np.meshgrid(x, [1, 2])[0], lambda x: tiops.meshgrid(x, [1, 2])[0]),
]
