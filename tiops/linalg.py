"""Linear algebra: the Array API's extension, with the rest of NumPy's functions and SciPy's solvers.

Functions work on the matrices in the last two axes. The CPU mostly runs LAPACK, and a GPU kernels; docs/devices.md
lists what it leaves to the host. They compute 16-bit floats in float32, and take integers as the default float.
"""

import math
from collections.abc import Iterable
from typing import Any

from numpy.linalg import LinAlgError

from tiops import _shapes
from tiops._composite.norms import matrix_norm, norm, vector_norm
from tiops._dispatch.apply import as_tensor
from tiops._dtypes import DTypeLike
from tiops._ops.create.conversion import narrowed, single_at_least
from tiops._ops.create.grids import eye
from tiops._ops.elementwise.comparison import where
from tiops._ops.linalg import products
from tiops._ops.linalg.determinants import det, slogdet
from tiops._ops.linalg.eigen import eig, eigh, eigvals, eigvalsh
from tiops._ops.linalg.einsum import einsum
from tiops._ops.linalg.exponential import expm
from tiops._ops.linalg.factors import cho_factor, cho_solve, lu_factor, lu_solve
from tiops._ops.linalg.lapack import check_matrices
from tiops._ops.linalg.matmul import matmul
from tiops._ops.linalg.products import tensordot, vecdot
from tiops._ops.linalg.singular import lstsq, matrix_rank, pinv, svd, svdvals
from tiops._ops.linalg.solving import inv, matrix_power, solve
from tiops._ops.linalg.substitution import solve_triangular
from tiops._ops.linalg.triangular import cholesky, qr
from tiops._ops.linalg.tridiagonal import tridiagonal_solve
from tiops._ops.shape import views
from tiops._ops.shape.joining import as_tensors
from tiops._ops.shape.views import matrix_transpose
from tiops._tensor.tensor import Tensor, TensorLike

__all__ = [
    "LinAlgError",
    "cho_factor",
    "cho_solve",
    "cholesky",
    "cond",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "expm",
    "inv",
    "lstsq",
    "lu_factor",
    "lu_solve",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "multi_dot",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
    "tensordot",
    "tensorinv",
    "tensorsolve",
    "trace",
    "tridiagonal_solve",
    "vecdot",
    "vector_norm",
]


def cross(x1: TensorLike, x2: TensorLike, /, *, axis: int = -1) -> Tensor:
    """Return the cross products of the vectors of size 3 along an axis. The other axes broadcast."""
    return products.cross(x1, x2, axis=axis)


def diagonal(x: TensorLike, /, *, offset: int = 0) -> Tensor:
    """Return a view of each matrix's diagonal. A positive offset is above the main one."""
    return views.diagonal(check_matrices("diagonal", as_tensor("diagonal", x)), offset, -2, -1)


def outer(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """Return the matrix of every product of an element of one vector and an element of another."""
    x, y = as_tensors("outer", [x1, x2])
    if x.ndim != 1 or y.ndim != 1:
        raise ValueError(f"outer: needs two vectors, got shapes {x.shape} and {y.shape}; tiops.outer flattens them")
    return products.outer(x, y)


def trace(x: TensorLike, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Tensor:
    """Return the sum of each matrix's diagonal, in the dtype that `sum` gives."""
    return products.trace(check_matrices("trace", as_tensor("trace", x)), offset, -2, -1, dtype)


_LONGEST_CHAIN = 50  # `einsum` has 52 labels


def multi_dot(arrays: Iterable[TensorLike], /) -> Tensor:
    """Return a chain of matrices' product, in the order that `einsum` finds cheap. The ends may be vectors."""
    factors = as_tensors("multi_dot", arrays)
    if len(ranks := [x.ndim for x in factors]) == 2:
        return products.dot(*factors)
    if len(ranks) < 2 or set(ranks[1:-1]) - {2} or {ranks[0], ranks[-1]} - {1, 2}:
        raise LinAlgError(f"multi_dot: needs two or more matrices, or vectors at the ends, got ranks {ranks}")
    while len(factors) > _LONGEST_CHAIN:
        factors = [multi_dot(factors[:_LONGEST_CHAIN]), *factors[_LONGEST_CHAIN:]]
    labels = [[at, at + 1] for at in range(len(factors))]
    labels[0], labels[-1] = labels[0][-ranks[0] :], labels[-1][: ranks[-1]]
    operands: list[Any] = [item for pair in zip(factors, labels, strict=True) for item in pair]
    return einsum(*operands, [*labels[0][:-1], *labels[-1][1:]])


def cond(x: TensorLike, /, p: float | str | None = None) -> Tensor:
    """Return each matrix's norm times that of its inverse, by default in the 2-norm. It is inf for a singular one."""
    tensor = check_matrices("cond", as_tensor("cond", x))
    if 0 in tensor.shape[-2:]:
        raise LinAlgError(f"cond: a matrix of shape {tensor.shape} has no elements")
    wide = single_at_least(tensor)
    if p in (None, 2, -2):
        values = svdvals(wide)
        ratio = values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
        return narrowed(where(values[..., 0] == 0, math.inf, ratio), tensor.dtype)
    is_singular = slogdet(wide.detach()).sign == 0
    safe = where(is_singular[..., None, None], eye(wide.shape[-1], dtype=bool, device=wide.device), wide)
    order: Any = p
    ratio = matrix_norm(safe, ord=order) * matrix_norm(inv(safe), ord=order)
    return narrowed(where(is_singular, math.inf, ratio), tensor.dtype)


def _as_square(op: str, a: Tensor, split: int) -> Tensor:
    if (size := math.prod(a.shape[:split])) != math.prod(a.shape[split:]):
        raise LinAlgError(f"{op}: the first {split} axes of shape {a.shape} must have as many elements as the rest")
    return views.reshape(a, (size, size))


def tensorinv(a: TensorLike, ind: int = 2) -> Tensor:
    """Return the inverse under `tensordot` over `ind` axes. Its shape is `a.shape[ind:] + a.shape[:ind]`."""
    tensor = as_tensor("tensorinv", a)
    if ind < 1:
        raise ValueError(f"tensorinv: ind must be positive, got {ind}")
    return views.reshape(inv(_as_square("tensorinv", tensor, ind)), tensor.shape[ind:] + tensor.shape[:ind])


def tensorsolve(a: TensorLike, b: TensorLike, axes: _shapes.AxisLike = None) -> Tensor:
    """Return x with `tensordot(a, x, x.ndim) == b`. Any `axes` of a are first moved to its end."""
    tensor, right = as_tensors("tensorsolve", (a, b))
    moved = () if axes is None else _shapes.ordered_axes("tensorsolve", axes, tensor.ndim)
    tensor = views.moveaxis(tensor, moved, range(-len(moved), 0))
    found = solve(_as_square("tensorsolve", tensor, right.ndim), views.reshape(right, -1))
    return views.reshape(found, tensor.shape[right.ndim :])
