"""Matrix products and their kin."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from tiops import _dtypes
from tiops.testing._row import ANYWHERE, Row

_FEW = _dtypes.bool_, _dtypes.int16, _dtypes.float32, _dtypes.complex128


def _product(name: str, call: Callable[..., Any], inputs: int = 2, **options: Any) -> Row:
    """Return the row of `call(namespace, *arrays)`. A sum may cancel, so its error is counted at its terms' size."""

    def floor(*arrays: Any) -> Any:
        return call(np, *(np.abs(array).astype(float) for array in arrays))

    # In float64 the bound covers the reference's own error too.
    usual = {"kinds": "biufc", "only": _FEW, "ulps": 4, "double_ulps": 16, "complex_ulps": 16, "floor": floor}
    return Row(
        name,
        lambda *arrays: call(np, *arrays),
        (ANYWHERE,) * inputs,
        call=lambda *tensors: call(import_module("tiops"), *tensors),
        elementwise=False,
        **{**usual, "runs": "blas", **options},
    )


def _triples(x: Any) -> Any:
    return x.reshape(-1, 3)


_CROSSED: dict[str, Any] = {"kinds": "iufc", "runs": "kernels", "floor": lambda *_: 16.0}

ROWS = [
    _product("matmul", lambda xp, x, y: xp.matmul(x.mT, y), only=(*_FEW, _dtypes.float16, _dtypes.float64)),
    _product("tensordot", lambda xp, x, y: xp.tensordot(x, y, ((1, 0), (1, 0)))),
    _product("dot", lambda xp, x, y: xp.dot(x.mT, y[1])),
    _product("inner", lambda xp, x, y: xp.inner(x.mT, y.mT)),
    _product("vdot", lambda xp, x, y: xp.vdot(x, y)),
    _product("vecdot", lambda xp, x, y: xp.vecdot(x, y, axis=-2)),
    _product("einsum", lambda xp, x, y: xp.einsum("bji,bjk->kb", x, y)),
    _product("outer", lambda xp, x, y: xp.outer(x[:, 0], y[:, 1]), runs="kernels"),
    _product("linalg.outer", lambda xp, x, y: xp.linalg.outer(x[:, 0, 0], y[0, 1]), runs="kernels"),
    _product("kron", lambda xp, x, y: xp.kron(x[:, :2], y[0, :3]), runs="kernels"),
    _product("trace", lambda xp, x: xp.trace(x, 1), 1, runs="kernels"),
    _product("linalg.trace", lambda xp, x: xp.linalg.trace(x, offset=-1), 1, runs="kernels"),
    _product("linalg.diagonal", lambda xp, x: xp.linalg.diagonal(x, offset=-1), 1, runs="view"),
    _product("linalg.matrix_power", lambda xp, x: xp.linalg.matrix_power(x[:, :2, :2], 3), 1),
    _product("cross", lambda xp, x, y: xp.cross(_triples(x), _triples(y)), **_CROSSED),
    _product("linalg.cross", lambda xp, x, y: xp.linalg.cross(_triples(x).T, _triples(y).T, axis=0), **_CROSSED),
]
