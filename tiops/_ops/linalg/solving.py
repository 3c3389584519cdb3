"""Linear systems, inverses and powers."""

import numpy as np
from numpy.linalg import LinAlgError

from tiops import _shapes
from tiops._dispatch.apply import apply, as_tensor
from tiops._ops.create.conversion import astype, narrowed
from tiops._ops.elementwise.comparison import where
from tiops._ops.linalg.lapack import as_floats, as_matrices, check_matrices, lapack_op
from tiops._ops.linalg.matmul import hermitian
from tiops._ops.linalg.matrices import as_column, on_diagonal
from tiops._ops.linalg.products import widened_together
from tiops._ops.shape.joining import as_tensors
from tiops._ops.shape.views import squeeze
from tiops._tensor.tensor import Tensor, TensorLike


def solve_hermitian(a: Tensor, b: Tensor) -> Tensor:
    """Return `inv(hermitian(a)) @ b`, for tensors of one dtype."""
    return apply(SOLVE, hermitian(a), b)


SOLVE = lapack_op(
    "solve",
    np.linalg.solve,
    lambda a, b: (a.dtype, _shapes.broadcast("solve", [a.shape[:-2], b.shape[:-2]]) + b.shape[-2:]),
    a=lambda g, a, out: -solve_hermitian(a, g) @ hermitian(out),
    b=lambda g, a: solve_hermitian(a, g),
)


def solve(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """Return the solution of `x1 @ x == x2`. It is a vector if x2 has one axis; otherwise both are stacks of matrices.

    An exactly singular matrix raises LinAlgError.
    """
    (a, b), dtype = as_floats("solve", *as_tensors("solve", [x1, x2]))
    check_matrices("solve", a, square=True)
    if b.shape[-2:][:1] != a.shape[-1:]:
        raise LinAlgError(f"solve: matrices of shape {a.shape} need {a.shape[-1]} rows on the right, got {b.shape}")
    return narrowed(apply(SOLVE, a, b) if b.ndim > 1 else squeeze(apply(SOLVE, a, as_column(b)), -1), dtype)


def _inv_gradient(g: Tensor, out: Tensor) -> Tensor:
    turned = hermitian(out)
    return -(turned @ g @ turned)


INV = lapack_op("inv", np.linalg.inv, x=_inv_gradient)


def inv(x: TensorLike, /) -> Tensor:
    """Return the inverse of each matrix. An exactly singular one raises LinAlgError."""
    a, dtype = as_matrices("inv", x, square=True)
    return narrowed(apply(INV, a), dtype)


def matrix_power(x: TensorLike, n: int, /) -> Tensor:
    """Return each matrix to an integer power, by repeated squaring. A negative power is one of `inv(x)`."""
    tensor = check_matrices("matrix_power", as_tensor("matrix_power", x), square=True)
    if isinstance(n, list | tuple):
        raise TypeError(f"matrix_power: n must be an integer, got {n!r}")
    (power,) = _shapes.integers("matrix_power", "n", n)
    if power == 0:
        return where(False, tensor, on_diagonal(tensor))  # which keeps the shape, the dtype, and a zero gradient
    (base,), dtype = as_floats("matrix_power", tensor) if power < 0 else widened_together("matrix_power", [tensor])
    result = base = apply(INV, base) if power < 0 else base
    for bit in f"{abs(power):b}"[1:]:
        result = result @ result @ base if bit == "1" else result @ result
    return astype(result, dtype, copy=result is tensor)
