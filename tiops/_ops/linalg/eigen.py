"""Eigenvalues and eigenvectors.

A complex eigenvector is fixed only up to a phase, so its gradient is that of a loss which does not depend on the phase.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from tiops import _dtypes
from tiops._dispatch.apply import apply
from tiops._dispatch.interpreters import sized
from tiops._dtypes import DType
from tiops._ops.elementwise.comparison import where
from tiops._ops.linalg.lapack import (
    Array,
    JointDecomposition,
    as_matrices,
    finite,
    is_differentiated,
    narrowed,
    routine,
)
from tiops._ops.linalg.matmul import hermitian
from tiops._ops.linalg.matrices import as_row, on_diagonal, onto_lower, over_gaps
from tiops._ops.linalg.solving import solve_hermitian
from tiops._ops.linalg.ties import linked, tilted
from tiops._ops.shape.views import diagonal
from tiops._tensor.tensor import Tensor, TensorLike


class EighResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class EigResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


def _lower(x: Array) -> Array:
    """What is not read may hold anything."""
    return finite(np.tril(x))


def _eigh_values_gradient(g: Tensor, x: Tensor) -> Tensor:
    vectors = (_EIGH_FOR_WEIGHTS if g._tracked else EIGH)(x)[1]
    return onto_lower((vectors * as_row(g)) @ hermitian(vectors))


def _eigh_gradient(outputs: list[Tensor], gradients: list[Tensor], used: Tensor, weighted: bool = False) -> Tensor:
    (values, vectors), (g_values, g_vectors) = outputs, gradients
    mixed = hermitian(vectors) @ g_vectors
    pulls, moved = abs(g_vectors).sum(-2), (g_values != 0) | weighted
    turning = over_gaps((mixed - hermitian(mixed)) * 0.5, values, pulls, moved, (used[0], used[1]))
    return onto_lower(vectors @ where(on_diagonal(mixed), as_row(g_values), turning) @ hermitian(vectors))


EIGH: JointDecomposition = JointDecomposition(
    "eigh",
    lambda x: np.linalg.eigh(_lower(x)),
    lambda dtype, m, n: [(_dtypes.real_of(dtype), (n,)), (dtype, (n, n))],
    _eigh_gradient,
)
# For vectors that are weighted by a function of the values, whose own gradient goes to another op.
_EIGH_FOR_WEIGHTS = EIGH.with_rule(partial(_eigh_gradient, weighted=True))
_TILTED_EIGH = EIGH.followed_by(lambda values, vectors: (values, tilted(vectors, values)))
EIGVALSH = routine(
    "eigvalsh",
    lambda x: np.linalg.eigvalsh(_lower(x)),
    lambda x: (_dtypes.real_of(x.dtype), x.shape[:-1]),
    x=_eigh_values_gradient,
)


def _from_triangle(op: str, x: TensorLike, triangle: str) -> tuple[Tensor, DType]:
    """Return matrices whose lower triangle stands for the same Hermitian matrix as the given triangle of x."""
    if triangle not in ("L", "U", "l", "u"):
        raise ValueError(f"{op}: UPLO must be 'L' or 'U', got {triangle!r}")
    a, dtype = as_matrices(op, x, square=True)
    return a if triangle in "Ll" else hermitian(a), dtype


@sized
def eigh(x: TensorLike, /, UPLO: str = "L") -> EighResult:
    """Return the ascending `eigenvalues` of Hermitian matrices, and the `eigenvectors` as columns.

    Only one triangle is read, and gets a gradient. Equal eigenvalues are as in `svd`.
    """
    a, dtype = _from_triangle("eigh", x, UPLO)
    parts = linked(x, *(_TILTED_EIGH if is_differentiated(a) else EIGH)(a))
    return EighResult(*(narrowed(part, dtype) for part in parts))


@sized
def eigvalsh(x: TensorLike, /, UPLO: str = "L") -> Tensor:
    """Return the ascending eigenvalues of Hermitian matrices. Only one triangle is read, and gets a gradient."""
    a, dtype = _from_triangle("eigvalsh", x, UPLO)
    return narrowed(linked(x, apply(EIGVALSH, a))[0], dtype)


def _eig_gradient(outputs: list[Tensor], gradients: list[Tensor], used: Tensor) -> Tensor:
    (values, vectors), (g_values, g_vectors) = outputs, gradients
    turned = hermitian(vectors)
    mixed = turned @ g_vectors
    tangential = mixed - (turned @ vectors) * as_row(diagonal(mixed, 0, -2, -1).real)  # the vectors keep length 1
    turning = over_gaps(tangential, values.conj(), abs(g_vectors).sum(-2), g_values != 0, (used[0], used[1]))
    return solve_hermitian(vectors, where(on_diagonal(mixed), as_row(g_values), turning) @ turned)


EIG = JointDecomposition(
    "eig",
    lambda x: np.linalg.eig(finite(x)),
    lambda dtype, m, n: [(_dtypes.complex_of(dtype), (n,)), (_dtypes.complex_of(dtype), (n, n))],
    _eig_gradient,
)
_TILTED_EIG = EIG.followed_by(lambda values, vectors: (values, tilted(vectors, values)))


@sized
def eig(x: TensorLike, /) -> EigResult:
    """Return the `eigenvalues` of square matrices, in no set order, and unit `eigenvectors` as columns.

    Both are always complex. For the gradient, equal eigenvalues are as in `svd`.
    """
    a, _ = as_matrices("eig", x, square=True)
    return EigResult(*linked(x, *(_TILTED_EIG if is_differentiated(a) else EIG)(a)))


@sized
def eigvals(x: TensorLike, /) -> Tensor:
    """Return the eigenvalues of square matrices, as complex numbers in the order that `eig` gives."""
    # The gradient needs the vectors in the values' order, and LAPACK does not promise the same order in two calls.
    return linked(x, EIG(as_matrices("eigvals", x, square=True)[0])[0])[0]
