"""The solvers that have SciPy's and JAX's names. As in `linalg`, the matrices are small and well conditioned."""

from collections.abc import Callable
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import numpy as np

from tiops import _dtypes
from tiops.testing._row import Row


def _tridiagonal(dl: Any, d: Any, du: Any, b: Any) -> Any:
    dense = dl[..., None] * np.eye(3, k=-1) + d[..., None] * np.eye(3) + du[..., None] * np.eye(3, k=1)
    return np.linalg.solve(dense, b)


def _row(name: str, call: Callable[..., Any], inputs: int = 1, **options: Any) -> Row:
    """Return the row of `call(module, *arrays)`. Errors are counted at the size of the largest result."""

    def reference(*arrays: Any) -> Any:
        linalg = SimpleNamespace(**vars(import_module("scipy.linalg")), tridiagonal_solve=_tridiagonal)
        return np.stack([call(linalg, *each) for each in zip(*arrays, strict=True)])  # SciPy 1.13 takes no stacks

    usual = {"ulps": 8, "complex_ulps": 16, "runs": "blas", "floor": lambda *arrays: np.abs(reference(*arrays)).max()}
    return Row(
        f"linalg.{name}",
        reference,
        ((-1.0, 1.0),) * inputs,
        kinds="biufc",
        only=(_dtypes.float32, _dtypes.float64, _dtypes.complex64),
        call=lambda *tensors: call(import_module("tiops.linalg"), *tensors),
        elementwise=False,
        quick=False,
        **{**usual, **options},
    )


def _square(x: Any, added: Any = ((20, 0), (0, 8))) -> Any:
    return x[..., :2, :2] + np.array(added, np.float32)


def _crossed(x: Any) -> Any:
    """Return matrices whose rows must be swapped."""
    return _square(x, ((0, 8), (20, 0)))


def _cho_factor(linalg: Any, x: Any) -> Any:
    factor, _ = linalg.cho_factor(_square(x))
    return factor[..., 0, :] + factor[..., 1, 1:]  # SciPy may leave anything in the other triangle


def _tridiagonal_solve(linalg: Any, x: Any, y: Any) -> Any:
    x, y = (item.reshape(*item.shape[:-2], item.shape[-2] * item.shape[-1]) for item in (x, y))
    diagonal = x[..., 3:6] + np.array([0, 0, 16], np.float32)
    return linalg.tridiagonal_solve(x[..., :3] + 8, diagonal, y[..., :3] + 8, y[..., 3:6, None])


ROWS = [
    _row("solve_triangular", lambda linalg, x, y: linalg.solve_triangular(_square(x), y[..., :2, :], "T"), 2),
    _row("cho_factor", _cho_factor),
    _row("cho_solve", lambda linalg, x, y: linalg.cho_solve((_square(x), True), y[..., :2, :]), 2),
    _row("lu_factor", lambda linalg, x: linalg.lu_factor(_crossed(x))[0]),
    _row("lu_solve", lambda linalg, x, y: linalg.lu_solve(linalg.lu_factor(_crossed(x)), y[..., :2, :]), 2),
    _row("tridiagonal_solve", _tridiagonal_solve, 2, runs="kernels"),
    _row("expm", lambda linalg, x: linalg.expm(x[..., :2, :2]), runs="kernels"),
]
