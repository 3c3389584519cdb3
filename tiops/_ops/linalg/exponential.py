"""The matrix exponential, by scaling and squaring: a Padé approximant of `exp(a / 2**s)` is squared s times."""

import math

import numpy as np

from tiops import _dtypes
from tiops._dispatch.apply import apply
from tiops._ops.create.conversion import narrowed
from tiops._ops.create.filled import zeros_like
from tiops._ops.elementwise.clipping import clip, maximum
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.floating import isfinite
from tiops._ops.elementwise.powers import sqrt
from tiops._ops.elementwise.rounding import binade
from tiops._ops.linalg.lapack import as_matrices, lapack_op
from tiops._ops.linalg.matmul import hermitian
from tiops._ops.linalg.matrices import as_column, as_row, on_diagonal
from tiops._ops.linalg.solving import SOLVE_AGAIN
from tiops._ops.shape.joining import concat
from tiops._ops.shape.views import diagonal, sliced
from tiops._tensor import host
from tiops._tensor.tensor import Tensor, TensorLike

# By the bytes of a real number: the approximant's degree, and a norm up to which its error is under a rounding.
_DEGREES = {4: (5, 1.8), 8: (9, 2.0)}
_MATRIX = -2, -1


def _scales(a: Tensor, reach: float) -> Tensor:
    """Return each matrix's `2**s`.

    The error is a series in powers of a, which the roots of the fourth and fifth powers' norms bound. Those may be
    far less than its own norm. Taken of `abs(a)`, they cost only vectors, and bound rounding too.
    """
    sizes = abs(a)
    sums, norms = sizes.sum(-2, keepdims=True), []
    for power in range(5):
        sums = sums @ sizes if power else sums
        norms.append(sums.max(-1, keepdims=True))
    root = maximum(sqrt(sqrt(norms[3])), norms[4] ** 0.2)
    size = where(root < norms[0], root, norms[0])  # the powers may have overflowed
    return binade(clip(size * (2 / reach), 1.0, float(np.finfo(sizes.dtype).max)))


def _minus_identity(a: Tensor, degree: int) -> Tensor:
    """Return the approximant less the identity. It is `(even + odd) / (even - odd)`, for a polynomial's two parts."""
    weights = [math.comb(degree, k) / math.perm(2 * degree, k) for k in range(degree + 1)]
    powers = [on_diagonal(a).astype(a.dtype), a @ a]
    while len(powers) <= degree // 2:
        powers.append(powers[-1] @ powers[1])
    even, odd = (sum(x * c for x, c in zip(powers[::-1], weights[at::2][::-1], strict=True)) for at in (0, 1))
    odd = a @ odd
    return apply(SOLVE_AGAIN, even - odd, odd * 2)


def _exponential(x: Tensor) -> Tensor:
    """Each 1 of the identity stays apart until its sum falls under a half, or squaring would lose the slow modes."""
    degree, reach = _DEGREES[_dtypes.real_of(x.dtype).itemsize]
    is_finite, is_diagonal = isfinite(x).all(_MATRIX, keepdims=True), on_diagonal(x)
    x = where(is_finite, x, 0)
    scales = _scales(x, reach)
    rest = _minus_identity(x / scales, degree)
    ones = zeros_like(diagonal(rest.real, 0, *_MATRIX)) + 1
    for done in range(math.frexp(host.to_array(scales).max())[1] - 1):
        moved = where(abs(diagonal(rest, 0, *_MATRIX) + 1) < 0.5, ones, 0)
        rest, ones = rest + where(is_diagonal, as_row(moved), 0), ones - moved
        rest = where(scales > 2.0**done, rest @ rest + rest * (as_row(ones) + as_column(ones)), rest)
    return where(is_finite, rest + where(is_diagonal, as_row(ones), 0), math.nan).detach()


def _gradient(g: Tensor, x: Tensor) -> Tensor:
    """The derivative in a direction is a corner of the exponential of `[[x, direction], [0, x]]`."""
    if not x.size:
        return g
    peak, turned, n = abs(g.detach()).max(_MATRIX, keepdims=True), hermitian(x), x.shape[-1]
    unit = where(peak == 0, 1, binade(peak))  # so that the size of g adds no squarings
    whole = concat([concat([turned, g / unit], -1), concat([zeros_like(turned), turned], -1)], -2)
    return sliced(apply(EXPM, whole), {-2: slice(n), -1: slice(n, None)}) * unit


EXPM = lapack_op("expm", np.copy, kernels=lambda x: _exponential, x=_gradient)  # only empty matrices come to the host


def expm(A: TensorLike) -> Tensor:
    """Return the exponential of each square matrix. That of one with an infinity or a NaN is all NaN.

    On a GPU it waits once, also in a graph, to learn from the matrices' norms how often to square.
    """
    a, dtype = as_matrices("expm", A, square=True)
    return narrowed(apply(EXPM, a), dtype)
