"""Linear algebra: the Array API's extension, with NumPy's `norm` and `lstsq`.

Functions work on the matrices in the last two axes. Decompositions run in LAPACK on the host, and their results
return to the input's device. They compute 16-bit floats in float32, and take integers as the default float.
"""

from numpy.linalg import LinAlgError

from tiops._composite.norms import matrix_norm, norm, vector_norm
from tiops._dispatch.apply import as_tensor
from tiops._dtypes import DTypeLike
from tiops._ops.linalg import products
from tiops._ops.linalg.determinants import det, slogdet
from tiops._ops.linalg.eigen import eig, eigh, eigvals, eigvalsh
from tiops._ops.linalg.lapack import check_matrices
from tiops._ops.linalg.matmul import matmul
from tiops._ops.linalg.products import tensordot, vecdot
from tiops._ops.linalg.singular import lstsq, matrix_rank, pinv, svd, svdvals
from tiops._ops.linalg.solving import inv, matrix_power, solve
from tiops._ops.linalg.triangular import cholesky, qr
from tiops._ops.shape import views
from tiops._ops.shape.joining import as_tensors
from tiops._ops.shape.views import matrix_transpose
from tiops._tensor.tensor import Tensor, TensorLike

__all__ = [
    "LinAlgError",
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "lstsq",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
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
