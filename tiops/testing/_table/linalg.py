"""Decompositions and norms. These rows take small, well-conditioned matrices, and results that no phase changes."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from tiops import _dtypes
from tiops.testing._row import Row

_SMALL = (-1.0, 1.0)


def _row(name: str, call: Callable[..., Any], inputs: int = 1, **options: Any) -> Row:
    """Return the row of `call(function, *arrays)`. Errors are counted at the size of the largest result."""
    function = name.partition(":")[0]

    def reference(*arrays: Any) -> Any:
        return call(getattr(np.linalg, function), *arrays)

    usual = {
        "kinds": "biufc",
        "only": (_dtypes.float32, _dtypes.float64, _dtypes.complex64),
        "ulps": 8,
        "complex_ulps": 16,
        "floor": lambda *arrays: np.abs(reference(*arrays)).max(),
        "runs": "host",
    }
    return Row(
        f"linalg.{name}",
        reference,
        (_SMALL,) * inputs,
        call=lambda *tensors: call(getattr(import_module("tiops.linalg"), function), *tensors),
        elementwise=False,
        **{**usual, **options},
    )


def _spread(x: Any, columns: int = 2) -> Any:
    """Return matrices of two rows, with a diagonal that keeps their eigenvalues and singular values apart."""
    part = x[:, :2, :columns]
    return part + (np.eye(2, part.shape[-1]) * [[20], [8]]).astype(np.float32)


def _tall(x: Any) -> Any:
    return _spread(x, 3).mT


def _weighed(vectors: Any, values: Any) -> Any:
    return (vectors * values[..., None, :] ** 2) @ vectors.conj().mT


def _rebuilt(u: Any, s: Any, vh: Any) -> Any:
    return (u * s[..., None, :] ** 2) @ vh


def _signed(sign: Any, log: Any) -> Any:
    return sign * log


def _norm(name: str, call: Callable[..., Any], **options: Any) -> Row:
    return _row(name, call, **{"runs": "kernels", "floor": None, "ulps": 4, "double_ulps": 16, **options})


ROWS = [
    _row("solve", lambda solve, x, y: solve(_spread(x), y[:, :2]), 2, runs="blas"),
    _row("inv", lambda inv, x: inv(_spread(x)), runs="blas", quick=False),
    _row("det", lambda det, x: det(_spread(x)), runs="blas", quick=False),
    _row("slogdet", lambda slogdet, x: _signed(*slogdet(_spread(x))), runs="blas", quick=False),
    _row("cholesky", lambda cholesky, x: cholesky(_spread(x)), runs="blas", quick=False),
    _row("qr", lambda qr, x: qr(_tall(x)).Q + qr(_tall(x)).R[:, :1] / 16, runs="blas"),
    _row("eigh", lambda eigh, x: _weighed(*eigh(_spread(x))[::-1]), runs="blas"),
    _row("eigvalsh", lambda eigvalsh, x: eigvalsh(_spread(x)), runs="blas"),
    _row("eig", lambda eig, x: _weighed(*eig(_spread(x))[::-1]) * (1 + 0j)),
    _row("eigvals", lambda eigvals, x: (eigvals(_spread(x)) ** 2).sum(-1) * (1 + 0j)),
    _row("svd", lambda svd, x: _rebuilt(*svd(_tall(x), full_matrices=False)), runs="blas"),
    _row("svdvals", lambda svdvals, x: svdvals(_tall(x)), runs="blas"),
    _row("pinv", lambda pinv, x: pinv(_tall(x)), runs="blas"),
    _row("lstsq", lambda lstsq, x, y: lstsq(x.reshape(-1, 3)[:, :2], (x + y).reshape(-1, 3))[0], 2, runs="blas"),
    _row("matrix_rank", lambda rank, x: rank(_spread(x), rtol=0.4), differentiable=(), runs="blas"),
    _norm("vector_norm", lambda norm, x: norm(x, axis=(0, 2))),
    _norm("vector_norm:3", lambda norm, x: norm(x, axis=-1, ord=3), only=(_dtypes.float32,)),
    _norm("matrix_norm", lambda norm, x: norm(x, ord=np.inf)),
    _norm("matrix_norm:nuc", lambda norm, x: norm(_tall(x), ord="nuc"), runs="blas"),
    _norm("norm", lambda norm, x: norm(x, axis=-1)),
]
