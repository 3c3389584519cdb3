"""Eigenvalues and eigenvectors.

A complex eigenvector is fixed only up to a phase, so its gradient is that of a loss which does not depend on the phase.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tiops import _dtypes
from tiops._dispatch.apply import apply, apply_all
from tiops._ops.create.conversion import narrowed
from tiops._ops.elementwise.comparison import where
from tiops._ops.linalg.lapack import (
    Array,
    Gradients,
    as_matrices,
    finite,
    handed_out,
    is_differentiated,
    lapack_op,
    or_zeros,
    per_matrix,
)
from tiops._ops.linalg.matmul import hermitian
from tiops._ops.linalg.matrices import as_row, on_diagonal, onto_lower, over_gaps
from tiops._ops.linalg.solving import solve_hermitian
from tiops._ops.linalg.ties import Use, across_calls, tilted
from tiops._ops.shape.views import diagonal
from tiops._tensor.tensor import Tensor, TensorLike


class EighResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class EigResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


def _lower(x: Array, upper: bool) -> Array:
    """Return the triangle that is read, as a lower one. The other may hold anything."""
    return finite(np.tril(x.conj().mT if upper else x))


def _onto_triangle(gradient: Tensor, upper: bool) -> Tensor:
    return hermitian(onto_lower(gradient)) if upper else onto_lower(gradient)


def _tilted(values: Array, vectors: Array) -> tuple[Array, Array]:
    return values, tilted(vectors, values)


def _use(g: Gradients, values: Tensor) -> Use:
    return Use(values, g[0] if g[1] is None else None)


def _eigh_gradient(g: Gradients, values: Tensor, vectors: Tensor, upper: bool, weighted: bool) -> Tensor:
    """`weighted` vectors are so by a function of the values, whose own gradient goes to another op."""
    g_values, g_vectors = or_zeros(g, values, vectors)
    mixed = hermitian(vectors) @ g_vectors
    pulls, moved = abs(g_vectors).sum(-2), (g_values != 0) | weighted
    turning = over_gaps((mixed - hermitian(mixed)) * 0.5, values, pulls, moved, (g[0] is not None, g[1] is not None))
    return _onto_triangle(vectors @ where(on_diagonal(mixed), as_row(g_values), turning) @ hermitian(vectors), upper)


EIGH = lapack_op(
    "eigh",
    lambda x, upper, weighted: np.linalg.eigh(_lower(x, upper)),
    per_matrix(lambda dtype, m, n: [(_dtypes.real_of(dtype), (n,)), (dtype, (n, n))]),
    ("values", "vectors"),
    x=_eigh_gradient,
)
_TAPED_EIGH = replace(
    EIGH,
    function=lambda x, **params: _tilted(*EIGH.function(x, **params)),
    gradients={
        "x": lambda g, values, vectors, upper, siblings: across_calls(
            _eigh_gradient(g, values, vectors, upper, False), _use(g, values), siblings
        )
    },
)


def _eigvalsh_gradient(g: Tensor, x: Tensor, upper: bool, siblings: list[Use]) -> Tensor:
    values, vectors = apply_all(EIGH, x, upper=upper, weighted=g._tracked)
    return across_calls(_onto_triangle((vectors * as_row(g)) @ hermitian(vectors), upper), Use(values, g), siblings)


EIGVALSH = lapack_op(
    "eigvalsh",
    lambda x, upper: np.linalg.eigvalsh(_lower(x, upper)),
    lambda x: (_dtypes.real_of(x.dtype), x.shape[:-1]),
    x=_eigvalsh_gradient,
)


def _is_upper(op: str, triangle: str) -> bool:
    if triangle not in ("L", "U", "l", "u"):
        raise ValueError(f"{op}: UPLO must be 'L' or 'U', got {triangle!r}")
    return triangle in "Uu"


def eigh(x: TensorLike, /, UPLO: str = "L") -> EighResult:
    """Return the ascending `eigenvalues` of Hermitian matrices, and the `eigenvectors` as columns.

    Only one triangle is read, and gets a gradient. Equal eigenvalues are as in `svd`.
    """
    upper, (a, dtype) = _is_upper("eigh", UPLO), as_matrices("eigh", x, square=True)
    op = _TAPED_EIGH if is_differentiated(a) else EIGH
    return EighResult(*handed_out(apply_all(op, a, upper=upper, weighted=False), dtype))


def eigvalsh(x: TensorLike, /, UPLO: str = "L") -> Tensor:
    """Return the ascending eigenvalues of Hermitian matrices. Only one triangle is read, and gets a gradient."""
    upper, (a, dtype) = _is_upper("eigvalsh", UPLO), as_matrices("eigvalsh", x, square=True)
    return narrowed(apply(EIGVALSH, a, upper=upper), dtype)


def _eig_gradient(g: Gradients, values: Tensor, vectors: Tensor, siblings: list[Use]) -> Tensor:
    (g_values, g_vectors), used = or_zeros(g, values, vectors), (g[0] is not None, g[1] is not None)
    turned = hermitian(vectors)
    mixed = turned @ g_vectors
    tangential = mixed - (turned @ vectors) * as_row(diagonal(mixed, 0, -2, -1).real)  # the vectors keep length 1
    turning = over_gaps(tangential, values.conj(), abs(g_vectors).sum(-2), g_values != 0, used)
    gradient = solve_hermitian(vectors, where(on_diagonal(mixed), as_row(g_values), turning) @ turned)
    return across_calls(gradient, _use(g, values), siblings)


EIG = lapack_op(
    "eig",
    lambda x: np.linalg.eig(finite(x)),
    per_matrix(lambda dtype, m, n: [(_dtypes.complex_of(dtype), (n,)), (_dtypes.complex_of(dtype), (n, n))]),
    ("values", "vectors"),
    x=_eig_gradient,
)
_TAPED_EIG = replace(EIG, function=lambda x: _tilted(*EIG.function(x)))


def eig(x: TensorLike, /) -> EigResult:
    """Return the `eigenvalues` of square matrices, in no set order, and unit `eigenvectors` as columns.

    Both are always complex. For the gradient, equal eigenvalues are as in `svd`.
    """
    a, dtype = as_matrices("eig", x, square=True)
    return EigResult(*handed_out(apply_all(_TAPED_EIG if is_differentiated(a) else EIG, a), dtype))


def eigvals(x: TensorLike, /) -> Tensor:
    """Return the eigenvalues of square matrices, as complex numbers in the order that `eig` gives."""
    # The gradient needs the vectors in the values' order, and LAPACK does not promise the same order in two calls.
    a, dtype = as_matrices("eigvals", x, square=True)
    return handed_out(apply_all(EIG, a)[:1], dtype)[0]
