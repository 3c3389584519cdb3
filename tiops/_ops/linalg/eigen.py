"""Eigenvalues and eigenvectors.

A complex eigenvector is fixed only up to a phase, so its gradient is that of a loss which does not depend on the phase.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tiops import _dtypes
from tiops._dispatch.apply import apply, apply_all
from tiops._errors import GradientError
from tiops._ops.create.conversion import narrowed
from tiops._ops.elementwise.checks import checked
from tiops._ops.elementwise.comparison import where
from tiops._ops.linalg.lapack import (
    Array,
    Gradients,
    as_matrices,
    finite,
    handed_out,
    or_zeros,
    per_matrix,
)
from tiops._ops.linalg.matmul import hermitian
from tiops._ops.linalg.matrices import as_column, as_row, on_diagonal, onto_lower
from tiops._ops.linalg.solving import solve_hermitian
from tiops._ops.linalg.spectral_plans import plan_eigh, plan_eigvalsh
from tiops._ops.linalg.ties import Probe, Term, arbitrary, decomposition, epsilon, gaps_of, is_close, largest, quotients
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


def _ties(values: Tensor, eps: float) -> Tensor:
    return is_close(gaps_of(values), values, eps)


def _pairs(g_vectors: Tensor) -> Tensor:
    sizes = largest(g_vectors, -2)
    return as_row(sizes) + as_column(sizes)


def _eigh_gradient(g: Gradients, values: Tensor, vectors: Tensor, upper: bool, eps: float, probe: Probe) -> Tensor:
    def terms(g: Gradients, values: Tensor) -> list[Term]:
        (g_vectors,) = or_zeros(g[1:], vectors)
        mixed = hermitian(vectors) @ g_vectors
        return [Term((mixed - hermitian(mixed)) * 0.5, gaps_of(values), _pairs(g_vectors))]

    (turning,), (g_values,) = quotients(terms, g, values, 0, probe, eps), or_zeros(g[:1], values)
    return _onto_triangle(vectors @ where(on_diagonal(turning), as_row(g_values), turning) @ hermitian(vectors), upper)


EIGH = decomposition(
    "eigh",
    lambda x, upper, eps: np.linalg.eigh(_lower(x, upper)),
    per_matrix(lambda dtype, m, n: [(_dtypes.real_of(dtype), (n,)), (dtype, (n, n))]),
    ("values", "vectors"),
    kernels=plan_eigh,
    waits=True,
    ties=_ties,
    vectors=lambda vectors: [vectors],
    x=_eigh_gradient,
)


def _vectors_of(x: Tensor, upper: bool) -> Sequence[Tensor]:
    return apply_all(EIGH, x, upper=upper, eps=epsilon(x.dtype))[1:]


def _eigvalsh_gradient(g: Tensor, x: Tensor, upper: bool) -> Tensor:
    (vectors,) = _vectors_of(x, upper)
    return _onto_triangle((vectors * as_row(g)) @ hermitian(vectors), upper)


EIGVALSH = decomposition(
    "eigvalsh",
    lambda x, upper: np.linalg.eigvalsh(_lower(x, upper)),
    lambda x: (_dtypes.real_of(x.dtype), x.shape[:-1]),
    kernels=plan_eigvalsh,
    waits=True,
    vectors=_vectors_of,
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
    return EighResult(*handed_out(apply_all(EIGH, a, upper=upper, eps=epsilon(dtype)), dtype))


def eigvalsh(x: TensorLike, /, UPLO: str = "L") -> Tensor:
    """Return the ascending eigenvalues of Hermitian matrices. Only one triangle is read, and gets a gradient."""
    upper, (a, dtype) = _is_upper("eigvalsh", UPLO), as_matrices("eigvalsh", x, square=True)
    return narrowed(apply(EIGVALSH, a, upper=upper), dtype)


def _refuse_defective(g: Gradients, values: Tensor, vectors: Tensor, eps: float, probe: Probe) -> Tensor:
    """Return the vectors, unless equal values share one and the loss needs what has been lost with the other.

    Even the other values need that, for their left vectors. Only a multiple of their sum does not.
    """
    fixed, cosines = values.detach(), abs(hermitian(vectors.detach()) @ vectors.detach())
    shared = _ties(fixed, eps) & (cosines >= 1 - 4 * epsilon(vectors.dtype))

    def is_lost(g: Gradients) -> Tensor:
        g_values, g_vectors = (part.detach() for part in or_zeros(g, fixed, vectors))
        is_uneven = abs(as_row(g_values) - as_column(g_values)) > as_row(abs(g_values)) * eps**0.5
        lost: Tensor = (is_uneven | (g_vectors != 0)).any((-2, -1), keepdims=True)
        return shared & lost

    direction = where(shared.any(-1), arbitrary(values._layout), 0)
    if (found := probe.when(shared, lambda: [is_lost(g) | is_lost(probe.along(0, direction))])) is None:
        return vectors
    message = "a matrix has too few independent eigenvectors, so its gradient cannot be found; try `expm` or `svd`"
    return checked("eig", message, ~found[0], vectors, GradientError)


def _eig_gradient(g: Gradients, values: Tensor, vectors: Tensor, eps: float, probe: Probe) -> Tensor:
    vectors = _refuse_defective(g, values, vectors, eps, probe)
    turned = hermitian(vectors)

    def terms(g: Gradients, values: Tensor) -> list[Term]:
        (g_vectors,) = or_zeros(g[1:], vectors)
        mixed = turned @ g_vectors
        tangential = mixed - (turned @ vectors) * as_row(diagonal(mixed, 0, -2, -1).real)  # the vectors keep length 1
        return [Term(tangential, gaps_of(values.conj()), _pairs(g_vectors))]

    (turning,), (g_values,) = quotients(terms, g, values, 0, probe, eps), or_zeros(g[:1], values)
    return solve_hermitian(vectors, where(on_diagonal(turning), as_row(g_values), turning) @ turned)


EIG = decomposition(
    "eig",
    lambda x, eps: np.linalg.eig(finite(x)),
    per_matrix(lambda dtype, m, n: [(_dtypes.complex_of(dtype), (n,)), (_dtypes.complex_of(dtype), (n, n))]),
    ("values", "vectors"),
    ties=_ties,
    vectors=lambda vectors: [vectors],
    x=_eig_gradient,
)


def eig(x: TensorLike, /) -> EigResult:
    """Return the `eigenvalues` of square matrices, in no set order, and unit `eigenvectors` as columns.

    Both are always complex. For the gradient, equal eigenvalues are as in `svd`.
    """
    a, dtype = as_matrices("eig", x, square=True)
    return EigResult(*handed_out(apply_all(EIG, a, eps=epsilon(dtype)), dtype))


def eigvals(x: TensorLike, /) -> Tensor:
    """Return the eigenvalues of square matrices, as complex numbers in the order that `eig` gives."""
    # The gradient needs the vectors in the values' order, and LAPACK does not promise the same order in two calls.
    a, dtype = as_matrices("eigvals", x, square=True)
    return handed_out(apply_all(EIG, a, eps=epsilon(dtype))[:1], dtype)[0]
