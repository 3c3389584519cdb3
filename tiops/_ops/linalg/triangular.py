"""The Cholesky and QR factorisations."""

from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from tiops._dispatch.apply import apply, apply_all
from tiops._dtypes import int32
from tiops._errors import GradientError
from tiops._ops.create.conversion import narrowed
from tiops._ops.create.filled import ones, positions
from tiops._ops.elementwise.checks import checked
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.floating import isfinite
from tiops._ops.linalg.factors import cholesky_op
from tiops._ops.linalg.lapack import (
    Gradients,
    as_matrices,
    handed_out,
    or_zeros,
    per_matrix,
)
from tiops._ops.linalg.matmul import hermitian
from tiops._ops.linalg.matrices import as_row, lower_half, on_diagonal, quotient_or_zero
from tiops._ops.linalg.spectral_plans import plan_qr
from tiops._ops.linalg.substitution import substituted
from tiops._ops.linalg.ties import Probe, arbitrary, decomposition
from tiops._ops.shape.views import SLICE, diagonal, embed, sliced
from tiops._tensor.tensor import Tensor, TensorLike

CHOLESKY = cholesky_op("cholesky")


def cholesky(x: TensorLike, /, *, upper: bool = False) -> Tensor:
    """Return the lower triangular L for which `L @ L.conj().mT` is x, or with `upper` that conjugate transpose.

    Only the same triangle of x is read, and gets a gradient. If x is not positive definite, it raises LinAlgError.
    """
    a, dtype = as_matrices("cholesky", x, square=True)
    return narrowed(apply(CHOLESKY, a.mT).mT if upper else apply(CHOLESKY, a), dtype)


class QRResult(NamedTuple):
    Q: Tensor
    R: Tensor


def _refuse_free(g: Gradients, q: Tensor, r: Tensor, free: Tensor, result: Tensor, probe: Probe) -> Tensor:
    """Return a result, unless the loss uses some free columns of q."""
    if (generic := probe.generic() if probe.is_varying() else (g, probe)) is None:
        return _refused(free, result)
    given, used = generic

    def uses() -> list[Tensor]:
        """A column's gradient may be 0 only because its weights in r are."""
        g_q, g_r = or_zeros(given, q, r)
        changes = used.along(1, arbitrary(r._layout)), used.elsewhere(ones((), abs(r).dtype, device=r.device))
        first, second = (or_zeros(change[:1], q)[0] != 0 for change in changes)
        is_finite = isfinite(g_q).all((-2, -1))[..., None]  # or else the result shows it
        return [free & is_finite & (((g_q != 0) | first | second).any(-2) | (g_r != 0).any(-1))]

    return result if (found := used.when(free, uses)) is None else _refused(found[0], result)


def _refused(columns: Tensor, result: Tensor) -> Tensor:
    message = "from a column that depends on earlier ones, Q's are not unique, so they have no gradient; use `svd`"
    return checked("qr", message, as_row(~columns), result, GradientError)


def _qr_gradient(g: Gradients, q: Tensor, r: Tensor, probe: Probe | None) -> Tensor:
    """A column that depends on earlier ones leaves q's free from there on, so a loss must not use those."""
    g_q, g_r = or_zeros(g, q, r)
    square, mixed = sliced(r, {-1: slice(q.shape[-1])}), hermitian(q) @ g_q
    turning = mixed + r @ hermitian(g_r)
    pull = (g_q - q @ mixed if q.shape[-2] > q.shape[-1] else 0) + q @ lower_half(turning - hermitian(turning))
    free = diagonal(square, 0, -2, -1) == 0
    left = hermitian(substituted(square + (on_diagonal(square) & as_row(free)), hermitian(pull), lower=False))
    if q.shape[-2] == q.shape[-1] and q.dtype.kind != "c":  # the others fix the last one, but for its sign
        free = free & (positions(q.shape[-1], int32, q.device) < q.shape[-1] - 1)
    if probe is None or g[0] is None:
        left = quotient_or_zero(left, as_row(~free))
    else:
        left = _refuse_free(g, q, r, free.cumsum(-1) > 0, where(as_row(free), 0, left), probe)
    if r.shape[-1] > q.shape[-1]:
        left = embed(left, (*left.shape[:-1], r.shape[-1]), SLICE, spans=tuple((0, 1, n) for n in left.shape))
    return q @ g_r + left


def _tall_complete_gradient(g: Gradients, x: Tensor) -> Tensor:
    if g[0] is not None or g[1] is None:
        raise GradientError('qr: the complete Q of a tall matrix is not unique, so has no gradient; use mode="reduced"')
    q, r = apply_all(QR, x)
    return _qr_gradient([None, sliced(g[1], {-2: slice(x.shape[-1])})], q, r, None)


QR = decomposition(
    "qr",
    np.linalg.qr,
    per_matrix(lambda dtype, m, n: [(dtype, (m, min(m, n))), (dtype, (min(m, n), n))]),
    ("q", "r"),
    kernels=plan_qr,
    ties=lambda r: diagonal(r, 0, -2, -1) == 0,
    x=_qr_gradient,
)
TALL_COMPLETE_QR = decomposition(
    "qr",
    lambda x: np.linalg.qr(x, "complete"),
    per_matrix(lambda dtype, m, n: [(dtype, (m, m)), (dtype, (m, n))]),
    ("q", "r"),
    kernels=partial(plan_qr, complete=True),
    x=_tall_complete_gradient,
)


def qr(x: TensorLike, /, mode: Literal["reduced", "complete", "r"] = "reduced") -> Any:
    """Return `(Q, R)`: orthonormal columns and an upper triangle whose product is x. Mode "r" returns R alone.

    From a column that depends on earlier ones, Q's columns are not unique, and the gradient of a loss that uses
    them raises GradientError. So does that of the "complete" Q of a tall matrix.
    """
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"qr: mode must be 'reduced', 'complete' or 'r', got {mode!r}")
    a, dtype = as_matrices("qr", x)
    op = TALL_COMPLETE_QR if mode == "complete" and a.shape[-2] > a.shape[-1] else QR
    result = QRResult(*handed_out(apply_all(op, a), dtype))
    return result.R if mode == "r" else result
