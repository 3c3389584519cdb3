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


ROWS = [
    _product("matmul", lambda xp, x, y: xp.matmul(x.mT, y), only=(*_FEW, _dtypes.float16, _dtypes.float64)),
]
