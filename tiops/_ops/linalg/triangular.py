"""The Cholesky and QR factorisations."""

from typing import Any, Literal, NamedTuple

import numpy as np

from tiops._core.apply import apply
from tiops._core.tensor import Tensor, TensorLike
from tiops._core.tracing import sized
from tiops._errors import GradientError
from tiops._ops.joining import concat
from tiops._ops.linalg.lapack import Decomposition, as_matrices, narrowed, routine
from tiops._ops.linalg.matrices import lower_half, onto_lower
from tiops._ops.linalg.solving import SOLVE, solve_hermitian
from tiops._ops.matmul import hermitian
from tiops._ops.shaping import SLICE, embed, sliced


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


def _through_square(q: Tensor, r: Tensor, m: Tensor, g_q: Tensor | None = None) -> Tensor:
    """Return the gradient of the columns for which r is square, given `m = r @ g_r.H - g_q.H @ q`."""
    lower = lower_half(m)
    total = q @ (lower + hermitian(lower))
    square = sliced(r, {-1: slice(q.shape[-1])})
    return hermitian(apply(SOLVE, square, hermitian(total if g_q is None else total + g_q)))


def _q_gradient(g: Tensor, x: Tensor, q: Tensor, r: Tensor) -> Tensor:
    if q.shape[-1] > x.shape[-1]:
        raise GradientError('qr: the complete Q of a tall matrix is not unique, so has no gradient; use mode="reduced"')
    left = _through_square(q, r, -(hermitian(g) @ q), g)
    return left if left.shape == x.shape else embed(left, x.shape, SLICE, spans=tuple((0, 1, n) for n in left.shape))


def _r_gradient(g: Tensor, x: Tensor, q: Tensor, r: Tensor) -> Tensor:
    k = min(x.shape[-2:])
    if q.shape[-1] > k:
        return _r_gradient(sliced(g, {-2: slice(k)}), x, *QR(x))
    m = sliced(r, {-1: slice(k)}) @ hermitian(sliced(g, {-1: slice(k)}))
    if x.shape[-1] == k:
        return _through_square(q, r, m)
    # The further columns of a wide r are `q.H @ x`, so they move with q.
    g_rest = sliced(g, {-1: slice(k, None)})
    g_q = sliced(x, {-1: slice(k, None)}) @ hermitian(g_rest)
    return concat([_through_square(q, r, m - hermitian(g_q) @ q, g_q), q @ g_rest], -1)


QR: Decomposition = Decomposition(
    "qr",
    np.linalg.qr,
    lambda dtype, m, n: [(dtype, (m, min(m, n))), (dtype, (min(m, n), n))],
    [_q_gradient, _r_gradient],
)
COMPLETE_QR = Decomposition(
    "qr",
    lambda x: np.linalg.qr(x, "complete"),
    lambda dtype, m, n: [(dtype, (m, m)), (dtype, (m, n))],
    [_q_gradient, _r_gradient],
)


@sized
def qr(x: TensorLike, /, mode: Literal["reduced", "complete", "r"] = "reduced") -> Any:
    """Return `(Q, R)`: orthonormal columns and an upper triangle whose product is x. Mode "r" returns R alone.

    The gradient needs independent leading columns. The "complete" Q of a tall matrix has none.
    """
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"qr: mode must be 'reduced', 'complete' or 'r', got {mode!r}")
    a, dtype = as_matrices("qr", x)
    result = QRResult(*(narrowed(part, dtype) for part in (COMPLETE_QR if mode == "complete" else QR)(a)))
    return result.R if mode == "r" else result
