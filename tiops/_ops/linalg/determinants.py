"""Determinants. Their first and second derivatives come from the adjugate, which a singular matrix has too."""

from typing import Any, NamedTuple

import numpy as np

from tiops import _dtypes
from tiops._dispatch.apply import apply, apply_all
from tiops._ops.create.conversion import narrowed
from tiops._ops.create.filled import zero_gradient
from tiops._ops.linalg import blocked
from tiops._ops.linalg.lapack import Array, Gradients, as_matrices, handed_out, lapack_op, per_matrix
from tiops._ops.linalg.matmul import hermitian
from tiops._ops.linalg.matrices import as_factor
from tiops._ops.linalg.products import trace
from tiops._ops.linalg.solving import INV
from tiops._tensor.tensor import Tensor, TensorLike


def _products_of_others(values: Array) -> Array:
    """Return, for each value along the last axis, the product of the rest. Logarithms keep it from overflowing."""
    logs = np.pad(np.log(values), [(0, 0)] * (values.ndim - 1) + [(1, 1)])
    before, after = np.cumsum(logs, -1)[..., :-2], np.cumsum(logs[..., ::-1], -1)[..., ::-1][..., 2:]
    products: Array = np.exp(before + after)
    return products


def _diagonalised(a: Array) -> tuple[Array, Array, Array, Array]:
    """Return `c, v, s, w` for which `adjugate(a + e) == c * v @ adjugate(diag(s) + w @ e @ v) @ w`, for any e."""
    usable = np.isfinite(a).all((-2, -1), keepdims=True)
    u, s, vh = np.linalg.svd(np.where(usable, a, 0).astype(_dtypes.widest(a.dtype)))
    phase = np.where(usable, (np.linalg.det(u) * np.linalg.det(vh))[..., None, None], np.nan)
    return phase, vh.conj().mT, s, u.conj().mT


def _adjugate(a: Array) -> Array:
    a = a.astype(_dtypes.widest(a.dtype))
    det = np.asarray(np.linalg.det(a))
    regular = np.isfinite(det) & (np.abs(det) >= np.finfo(float).smallest_normal)
    result = np.empty_like(a)
    result[regular] = det[regular][:, None, None] * np.linalg.inv(a[regular])
    phase, v, s, w = _diagonalised(a[~regular])
    result[~regular] = phase * (v * _products_of_others(s)[..., None, :]) @ w
    return result


def _adjugate_slope(a: Array, e: Array) -> Any:
    """Return the derivative of the adjugate at `a`, in the direction `e`."""
    phase, v, s, w = _diagonalised(a)
    same, turned = np.eye(a.shape[-1], dtype=bool), w @ e @ v
    without_two = np.where(same, 0, _products_of_others(np.where(same, 1, s[..., None, :])))
    on_diagonal = without_two @ np.diagonal(turned, 0, -2, -1)[..., None]
    return phase * v @ np.where(same, on_diagonal, -turned * without_two) @ w


def _pulled_back(g: Tensor, x: Tensor) -> Tensor:
    """The slope is a second derivative of `det`, so it is symmetric: it is its own pullback, but for conjugates."""
    return hermitian(apply(ADJUGATE_SLOPE, x, hermitian(g)))


def _slope_gradient(g: Tensor, x: Tensor, e: Tensor) -> Tensor:
    """Differentiate `det(x) * (tr(p) * tr(q) - tr(p @ q))`. This third derivative of `det` needs an inverse."""
    inverse = apply(INV, x)
    p, q = inverse @ e, inverse @ hermitian(g)
    tr_p, tr_q, tr_pq = (as_factor(trace(matrix, 0, -2, -1)) for matrix in (p, q, p @ q))
    total = (tr_p * tr_q - tr_pq) * inverse + (p @ q + q @ p - tr_q * p - tr_p * q) @ inverse
    return hermitian(as_factor(apply(DET, x)) * total)


ADJUGATE_SLOPE = lapack_op("det", _adjugate_slope, x=_slope_gradient, e=_pulled_back)
ADJUGATE = lapack_op("det", _adjugate, x=_pulled_back)
DET = lapack_op(
    "det",
    np.linalg.det,
    lambda x: (x.dtype, x.shape[:-2]),
    kernels=lambda x: None if x.device == "cpu" else blocked.on_stacks(blocked.determinant, 0),
    x=lambda g, x: as_factor(g) * hermitian(apply(ADJUGATE, x)),
)


def det(x: TensorLike, /) -> Tensor:
    """Return the determinant of each matrix. Two derivatives hold at singular ones too; they run on the host."""
    a, dtype = as_matrices("det", x, square=True)
    return narrowed(apply(DET, a), dtype)


class SlogdetResult(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


def _slogdet_gradient(g: Gradients, x: Tensor, sign: Tensor) -> Tensor:
    g_sign, weight = g
    if g_sign is not None and x.dtype.kind == "c":
        turning = (g_sign * sign.conj()).imag * 1j
        weight = turning if weight is None else weight + turning
    return zero_gradient(x) if weight is None else as_factor(weight) * hermitian(apply(INV, x))


SLOGDET = lapack_op(
    "slogdet",
    np.linalg.slogdet,
    per_matrix(lambda dtype, m, n: [(dtype, ()), (_dtypes.real_of(dtype), ())]),
    ("sign", "logabsdet"),
    kernels=lambda x: None if x.device == "cpu" else blocked.on_stacks(blocked.determinant, 0, 0, logarithm=True),
    x=_slogdet_gradient,
)


def slogdet(x: TensorLike, /) -> SlogdetResult:
    """Return the sign of each determinant and the logarithm of its size: 0 and -inf for a singular matrix.

    There the gradient raises LinAlgError.
    """
    a, dtype = as_matrices("slogdet", x, square=True)
    return SlogdetResult(*handed_out(apply_all(SLOGDET, a), dtype))
