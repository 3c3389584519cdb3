"""Eigenvalues and eigenvectors.

A complex eigenvector is fixed only up to a phase, so its gradient is that of a loss which does not depend on the phase.
"""

from typing import NamedTuple

import numpy as np

from tiops import _dtypes
from tiops._core.apply import apply
from tiops._core.tensor import Tensor, TensorLike
from tiops._core.tracing import sized
from tiops._dtypes import DType
from tiops._ops.linalg.lapack import Array, Decomposition, as_matrices, finite, narrowed, routine
from tiops._ops.linalg.matrices import as_column, as_row, inverse_gaps, onto_lower
from tiops._ops.linalg.solving import solve_hermitian
from tiops._ops.matmul import hermitian
from tiops._ops.shaping import diagonal


class EighResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class EigResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


def _lower(x: Array) -> Array:
    """What is not read may hold anything."""
    return finite(np.tril(x))


def _eigh_values_gradient(g: Tensor, x: Tensor, values: Tensor, vectors: Tensor) -> Tensor:
    return onto_lower((vectors * as_row(g)) @ hermitian(vectors))


def _eigh_vectors_gradient(g: Tensor, x: Tensor, values: Tensor, vectors: Tensor) -> Tensor:
    turned = hermitian(vectors)
    return onto_lower(vectors @ ((turned @ g) * inverse_gaps(values)) @ turned)


EIGH = Decomposition(
    "eigh",
    lambda x: np.linalg.eigh(_lower(x)),
    lambda dtype, m, n: [(_dtypes.real_of(dtype), (n,)), (dtype, (n, n))],
    [_eigh_values_gradient, _eigh_vectors_gradient],
)
EIGVALSH = routine(
    "eigvalsh",
    lambda x: np.linalg.eigvalsh(_lower(x)),
    lambda x: (_dtypes.real_of(x.dtype), x.shape[:-1]),
    x=lambda g, x: _eigh_values_gradient(g, x, *EIGH(x)),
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

    Only one triangle is read, and gets a gradient. The eigenvectors' gradient needs distinct eigenvalues.
    """
    a, dtype = _from_triangle("eigh", x, UPLO)
    return EighResult(*(narrowed(part, dtype) for part in EIGH(a)))


@sized
def eigvalsh(x: TensorLike, /, UPLO: str = "L") -> Tensor:
    """Return the ascending eigenvalues of Hermitian matrices. Only one triangle is read, and gets a gradient."""
    a, dtype = _from_triangle("eigvalsh", x, UPLO)
    return narrowed(apply(EIGVALSH, a), dtype)


def _eig_values_gradient(g: Tensor, x: Tensor, values: Tensor, vectors: Tensor) -> Tensor:
    return solve_hermitian(vectors, as_column(g) * hermitian(vectors))


def _eig_vectors_gradient(g: Tensor, x: Tensor, values: Tensor, vectors: Tensor) -> Tensor:
    turned = hermitian(vectors)
    mixed = turned @ g
    tangential = mixed - (turned @ vectors) * as_row(diagonal(mixed, 0, -2, -1).real)  # the vectors keep length 1
    return solve_hermitian(vectors, (tangential * inverse_gaps(values).conj()) @ turned)


EIG = Decomposition(
    "eig",
    lambda x: np.linalg.eig(finite(x)),
    lambda dtype, m, n: [(_dtypes.complex_of(dtype), (n,)), (_dtypes.complex_of(dtype), (n, n))],
    [_eig_values_gradient, _eig_vectors_gradient],
)


@sized
def eig(x: TensorLike, /) -> EigResult:
    """Return the `eigenvalues` of square matrices, in no set order, and unit `eigenvectors` as columns.

    Both are always complex. The eigenvectors' gradient needs distinct eigenvalues.
    """
    return EigResult(*EIG(as_matrices("eig", x, square=True)[0]))


@sized
def eigvals(x: TensorLike, /) -> Tensor:
    """Return the eigenvalues of square matrices, as complex numbers in the order that `eig` gives."""
    # The gradient needs the vectors in the values' order, and LAPACK does not promise the same order in two calls.
    return EIG(as_matrices("eigvals", x, square=True)[0])[0]
