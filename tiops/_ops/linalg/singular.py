"""The singular value decomposition, and what follows from it: ranks, pseudo-inverses and least squares."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from tiops import _dtypes, _shapes
from tiops._dispatch.apply import apply, apply_all, promote_device
from tiops._dtypes import DType
from tiops._errors import GradientError
from tiops._ops.create.conversion import asarray, narrowed
from tiops._ops.create.filled import zeros
from tiops._ops.elementwise.comparison import where
from tiops._ops.linalg.lapack import (
    Array,
    Gradients,
    as_floats,
    as_matrices,
    finite,
    handed_out,
    or_zeros,
    per_matrix,
)
from tiops._ops.linalg.matmul import hermitian
from tiops._ops.linalg.matrices import as_column, as_row, on_diagonal
from tiops._ops.linalg.products import vecdot
from tiops._ops.linalg.spectral_plans import plan_pinv, plan_svd, plan_svdvals
from tiops._ops.linalg.ties import Probe, Term, decomposition, epsilon, gaps_of, is_close, largest, quotients
from tiops._ops.shape.joining import as_tensors
from tiops._ops.shape.views import reshape
from tiops._tensor.tensor import Tensor, TensorLike


class SVDResult(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


def _svd_gradient(g: Gradients, u: Tensor, s: Tensor, vh: Tensor, eps: float, probe: Probe) -> Tensor:
    rows, columns = u.shape[-2], vh.shape[-1]

    def terms(g: Gradients, s: Tensor) -> list[Term]:
        g_u, g_vh = or_zeros(g[::2], u, vh)
        left, right = hermitian(u) @ g_u, vh @ hermitian(g_vh)
        sizes = largest(g_u, -2) + largest(g_vh, -1)
        # The two sets of vectors turn together over the values' differences, and against each other over their sums.
        together, against = ((mixed - hermitian(mixed)) * 0.5 for mixed in (left + right, left - right))
        pairs, means = as_row(sizes) + as_column(sizes), as_row(s) * 0.5 + as_column(s) * 0.5
        found = [Term(together, gaps_of(s), pairs), Term(against * 0.5, means, pairs)]
        if rows == columns:
            return found
        # The longer vectors also turn toward the space that they leave out, whose values are zero.
        outward = g_u - u @ left if rows > columns else hermitian(g_vh - hermitian(right) @ vh)
        return [*found, Term(outward, as_row(s), as_row(sizes))]

    (together, against, *outward), (g_s,) = quotients(terms, g, s, 1, probe, eps), or_zeros(g[1:2], s)
    inner = together + against + where(on_diagonal(together), as_row(g_s), 0)
    if rows == columns:
        return u @ inner @ vh
    return (u @ inner + outward[0]) @ vh if rows > columns else u @ (inner @ vh + hermitian(outward[0]))


SVD = decomposition(
    "svd",
    lambda x, eps: np.linalg.svd(finite(x), full_matrices=False),
    per_matrix(lambda dtype, m, n: [(dtype, (m, k := min(m, n))), (_dtypes.real_of(dtype), (k,)), (dtype, (k, n))]),
    ("u", "s", "vh"),
    kernels=lambda x, eps: plan_svd(x),
    waits=True,
    ties=lambda s, eps: is_close(gaps_of(s), s, eps) | is_close(as_row(s), s, eps),
    vectors=lambda u, vh: [u, vh],
    x=_svd_gradient,
)


def _vectors_of(x: Tensor) -> Sequence[Tensor]:
    return apply_all(SVD, x, eps=epsilon(x.dtype))[::2]


def _values_gradient(g: Tensor, x: Tensor) -> Tensor:
    u, vh = _vectors_of(x)
    return (u * as_row(g)) @ vh


def _full_svd_gradient(g: Gradients, x: Tensor) -> Tensor:
    if g[0] is not None or g[1] is None or g[2] is not None:
        raise GradientError(
            "svd: the full U and Vh of a matrix that is not square have no gradient; use full_matrices=False"
        )
    return _values_gradient(g[1], x)


FULL_SVD = decomposition(
    "svd",
    lambda x: np.linalg.svd(finite(x)),
    per_matrix(lambda dtype, m, n: [(dtype, (m, m)), (_dtypes.real_of(dtype), (min(m, n),)), (dtype, (n, n))]),
    ("u", "s", "vh"),
    kernels=lambda x: plan_svd(x, full=True),
    waits=True,
    vectors=_vectors_of,
    x=_full_svd_gradient,
)
SVDVALS = decomposition(
    "svdvals",
    lambda x: np.linalg.svdvals(finite(x)),
    lambda x: (_dtypes.real_of(x.dtype), (*x.shape[:-2], min(x.shape[-2:]))),
    kernels=plan_svdvals,
    waits=True,
    vectors=_vectors_of,
    x=_values_gradient,
)


def svd(x: TensorLike, /, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    """Return `(U, S, Vh)`: the singular vectors and the descending singular values. Without `compute_uv`, just S.

    The vectors' gradients need a loss that their signs or phases do not change and, unless the matrices are square,
    `full_matrices=False`. Values may be equal wherever the loss has a derivative.
    """
    a, dtype = as_matrices("svd", x)
    if not compute_uv:
        return svdvals(x)
    if full_matrices and a.shape[-2] != a.shape[-1]:
        return SVDResult(*(narrowed(part, dtype) for part in apply_all(FULL_SVD, a)))
    return SVDResult(*handed_out(apply_all(SVD, a, eps=epsilon(dtype)), dtype))


def svdvals(x: TensorLike, /) -> Tensor:
    """Return each matrix's singular values, in descending order."""
    a, dtype = as_matrices("svdvals", x)
    return narrowed(apply(SVDVALS, a), dtype)


def _tolerance(op: str, a: Tensor, dtype: DType, **given: TensorLike | None) -> Tensor:
    """Return the one tolerance that was given, or else the default `rtol`, as a tensor that suits a's batch."""
    chosen = [value for value in given.values() if value is not None]
    if len(chosen) > 1:
        raise ValueError(f"{op}: give {' or '.join(given)}, not both")
    real = _dtypes.real_of(_dtypes.widened(dtype))
    tolerance = asarray(chosen[0] if chosen else max(a.shape[-2:]) * float(np.finfo(real).eps), real, device=a.device)
    _shapes.check_broadcasts_to(op, tolerance.shape, a.shape[:-2])
    return tolerance


def _counted(s: Any, rtol: Any) -> Any:
    """Return which singular values are not taken for zero. It takes tensors or arrays."""
    return s > rtol[..., None] * s[..., :1]


def matrix_rank(x: TensorLike, /, tol: TensorLike | None = None, *, rtol: TensorLike | None = None) -> Tensor:
    """Count each matrix's singular values over `rtol` times the largest, or over `tol`, as an int64.

    By default `rtol` is the longer side times the epsilon of the dtype, or of float32 for a 16-bit float.
    """
    a, dtype = as_matrices("matrix_rank", x)
    a = promote_device(a, tol, rtol)
    tolerance, s = _tolerance("matrix_rank", a, dtype, tol=tol, rtol=rtol), apply(SVDVALS, a)
    return (_counted(s, tolerance) if tol is None else s > as_column(tolerance)).sum(-1)


def _pseudo_inverse(x: Array, rtol: Array) -> tuple[Array, Array]:
    u, s, vh = np.linalg.svd(finite(x).astype(_dtypes.widest(x.dtype)), full_matrices=False)
    return (vh.conj().mT * np.where(_counted(s, rtol), 1 / s, 0)[..., None, :]) @ u.conj().mT, s


def _pinv_gradient(g: Tensor, x: Tensor, p: Tensor) -> Tensor:
    """Golub and Pereyra's derivative at constant rank. No step makes a square matrix of the longer side."""
    if x.shape[-2] < x.shape[-1]:
        return hermitian(_pinv_gradient(hermitian(g), hermitian(x), hermitian(p)))
    turned, g_turned = hermitian(p), hermitian(g)
    left, right = g_turned @ (p @ turned), turned @ (p @ g_turned)
    return (left - x @ (p @ left)) + (right - right @ (p @ x)) - turned @ (g @ turned)


def _truncated_gradient(g: Tensor, x: Tensor, p: Tensor) -> Tensor:
    """Add what the dropped values contribute, which under the default tolerance is no more than rounding."""
    u, s, vh = apply_all(SVD, x, eps=epsilon(x.dtype))
    kept = (vh.mT * (p @ u)).sum(-2).real * s > 0.5
    pairs, s_kept = as_column(kept) & ~as_row(kept), where(as_column(kept), as_column(s), 1)
    ratio = where(pairs, as_row(s), 0) / s_kept
    weight, turned = ratio / (1 - ratio * ratio) / s_kept / s_kept, vh @ g @ u
    inner = (weight + weight.mT) * turned + (weight * ratio + (weight * ratio).mT) * hermitian(turned)
    return _pinv_gradient(g, x, p) + u @ inner @ vh


def _pinv_and_values_gradient(g: Gradients, x: Tensor, p: Tensor, truncated: bool) -> Tensor:
    terms = [] if g[0] is None else [(_truncated_gradient if truncated else _pinv_gradient)(g[0], x, p)]
    terms += [] if g[1] is None else [_values_gradient(g[1], x)]
    return sum(terms[1:], terms[0])


PINV = decomposition(
    "pinv",
    lambda x, rtol, truncated: _pseudo_inverse(x, rtol),
    per_matrix(lambda dtype, m, n: [(dtype, (n, m)), (_dtypes.real_of(dtype), (min(m, n),))]),
    ("p", "s"),
    kernels=plan_pinv,
    waits=True,
    x=_pinv_and_values_gradient,
    rtol=None,
)


def pinv(x: TensorLike, /, rcond: TensorLike | None = None, *, rtol: TensorLike | None = None) -> Tensor:
    """Return the pseudo-inverse of each matrix. `rtol`, or `rcond`, is as in `matrix_rank`.

    The gradient takes the rank as constant.
    """
    a, dtype = as_matrices("pinv", x)
    a = promote_device(a, rcond, rtol)
    tolerance, truncated = _tolerance("pinv", a, dtype, rcond=rcond, rtol=rtol), rcond is not None or rtol is not None
    return handed_out(apply_all(PINV, a, tolerance, truncated=truncated)[:1], dtype)[0]


class LstsqResult(NamedTuple):
    solution: Tensor
    residuals: Tensor
    rank: Tensor
    singular_values: Tensor


def lstsq(a: TensorLike, b: TensorLike, rcond: TensorLike | None = None) -> LstsqResult:
    """Return the shortest x that minimises `norm(b - a @ x)`, the residuals, a's rank, and its singular values.

    The residuals are each column's sum of squares if `a` is tall, whatever its rank, and otherwise empty.
    `rcond` is `matrix_rank`'s `rtol`.
    """
    (x, y), dtype = as_floats("lstsq", *as_tensors("lstsq", [a, b]))
    if x.ndim != 2 or y.ndim > 2 or x.shape[:1] != y.shape[:1]:
        raise LinAlgError(f"lstsq: needs a matrix, and a vector or matrix with as many rows, got {x.shape}, {y.shape}")
    rtol = _tolerance("lstsq", x := promote_device(x, rcond), dtype, rcond=rcond)
    rtol = where(rtol < 0, float(np.finfo(rtol.dtype).eps), rtol)  # as in LAPACK
    inverse, s = apply_all(PINV, x, rtol, truncated=rcond is not None)
    solution = inverse @ y
    solution = solution + inverse @ (y - x @ solution)  # recovers the digits that a product with an inverse loses
    residuals = zeros(0, s.dtype, device=s.device)
    if x.shape[0] > x.shape[1]:
        misses = y - x @ solution
        residuals = reshape(vecdot(misses, misses, axis=0).real, y.shape[1:] or 1)
    return LstsqResult(
        narrowed(solution, dtype), narrowed(residuals, dtype), _counted(s, rtol).sum(), narrowed(s, dtype)
    )
