"""The Cholesky and QR factorisations."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from tiops._dispatch.apply import apply
from tiops._dispatch.interpreters import sized
from tiops._dtypes import int32
from tiops._errors import GradientError
from tiops._ops.create.filled import positions, zeros, zeros_like
from tiops._ops.elementwise.comparison import where
from tiops._ops.linalg.lapack import (
    Array,
    Decomposition,
    JointDecomposition,
    as_matrices,
    is_differentiated,
    narrowed,
    routine,
)
from tiops._ops.linalg.matmul import hermitian
from tiops._ops.linalg.matrices import as_row, lower_half, on_diagonal, onto_lower, quotient_or_zero
from tiops._ops.linalg.solving import SOLVE, solve_hermitian
from tiops._ops.linalg.ties import tilted
from tiops._ops.shape.views import SLICE, diagonal, embed, sliced
from tiops._tensor.tensor import Tensor, TensorLike


def _cholesky_gradient(g: Tensor, out: Tensor) -> Tensor:
    half_solved = solve_hermitian(out, lower_half(hermitian(out) @ g))
    return onto_lower(solve_hermitian(out, hermitian(half_solved)))


CHOLESKY = routine("cholesky", np.linalg.cholesky, x=_cholesky_gradient)


@sized
def cholesky(x: TensorLike, /, *, upper: bool = False) -> Tensor:
    """Return the lower triangular L for which `L @ L.conj().mT` is x, or with `upper` that conjugate transpose.

    Only the same triangle of x is read, and gets a gradient. If x is not positive definite, it raises LinAlgError.
    """
    a, dtype = as_matrices("cholesky", x, square=True)
    return narrowed(apply(CHOLESKY, a.mT).mT if upper else apply(CHOLESKY, a), dtype)


class QRResult(NamedTuple):
    Q: Tensor
    R: Tensor


def _qr_gradient(outputs: list[Tensor], gradients: list[Tensor], used: Tensor) -> Tensor:
    """A column that depends on earlier ones leaves q's free from there on, so a loss must not use those."""
    (q, r), (g_q, g_r) = outputs, gradients
    square, mixed = sliced(r, {-1: slice(q.shape[-1])}), hermitian(q) @ g_q
    turning = mixed + r @ hermitian(g_r)
    pull = (g_q - q @ mixed if q.shape[-2] > q.shape[-1] else 0) + q @ lower_half(turning - hermitian(turning))
    free = diagonal(square, 0, -2, -1) == 0
    left = hermitian(apply(SOLVE, square + (on_diagonal(square) & as_row(free)), hermitian(pull)))
    if q.shape[-2] == q.shape[-1] and q.dtype.kind != "c":  # the others fix the last one, but for its sign
        free = free & (positions(q.shape[-1], int32, q.device) < q.shape[-1] - 1)
    is_used = (g_q != 0).any(-2) | used[0] & (g_r != 0).any(-1)
    unknown = where(as_row((free.cumsum(-1) > 0) & is_used), math.nan, zeros_like(left))
    left = quotient_or_zero(left, as_row(~free)) + unknown
    if r.shape[-1] > q.shape[-1]:
        left = embed(left, (*left.shape[:-1], r.shape[-1]), SLICE, spans=tuple((0, 1, n) for n in left.shape))
    return q @ g_r + left


def _no_gradient(*_: Tensor) -> Tensor:
    raise GradientError('qr: the complete Q of a tall matrix is not unique, so has no gradient; use mode="reduced"')


def _tall_r_gradient(g: Tensor, x: Tensor, *_: Tensor) -> Tensor:
    q, r = QR(x)
    return _qr_gradient([q, r], [zeros_like(q), sliced(g, {-2: slice(x.shape[-1])})], zeros(2, bool, device=x.device))


def _free_columns_tilted(q: Array, r: Array) -> tuple[Array, Array]:
    """They are as free as the singular vectors of zeros."""
    fixed = np.cumprod(np.diagonal(r, 0, -2, -1) != 0, -1)
    return tilted(q, fixed * np.arange(1.0, q.shape[-1] + 1)), r


QR: JointDecomposition = JointDecomposition(
    "qr", np.linalg.qr, lambda dtype, m, n: [(dtype, (m, min(m, n))), (dtype, (min(m, n), n))], _qr_gradient
)
_TILTED_QR = QR.followed_by(_free_columns_tilted)
TALL_COMPLETE_QR = Decomposition(
    "qr",
    lambda x: np.linalg.qr(x, "complete"),
    lambda dtype, m, n: [(dtype, (m, m)), (dtype, (m, n))],
    [_no_gradient, _tall_r_gradient],
)


@sized
def qr(x: TensorLike, /, mode: Literal["reduced", "complete", "r"] = "reduced") -> Any:
    """Return `(Q, R)`: orthonormal columns and an upper triangle whose product is x. Mode "r" returns R alone.

    From a column that depends on earlier ones, Q's columns are not unique, and a loss that uses them has a NaN
    gradient. The "complete" Q of a tall matrix has none.
    """
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"qr: mode must be 'reduced', 'complete' or 'r', got {mode!r}")
    a, dtype = as_matrices("qr", x)
    reduced = _TILTED_QR if is_differentiated(a) else QR
    decompose = TALL_COMPLETE_QR if mode == "complete" and a.shape[-2] > a.shape[-1] else reduced
    result = QRResult(*(narrowed(part, dtype) for part in decompose(a)))
    return result.R if mode == "r" else result
