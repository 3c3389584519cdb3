"""Linear systems, inverses and powers."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tiops import _shapes
from tiops._dispatch.apply import apply, as_tensor
from tiops._ops.create.conversion import astype, narrowed
from tiops._ops.elementwise.comparison import where
from tiops._ops.linalg import blocked
from tiops._ops.linalg.lapack import (
    as_floats,
    as_matrices,
    as_system,
    check_matrices,
    in_columns,
    lapack_op,
    solved_layout,
)
from tiops._ops.linalg.matmul import hermitian
from tiops._ops.linalg.matrices import on_diagonal
from tiops._ops.linalg.products import widened_together
from tiops._tensor.tensor import Layout, Tensor, TensorLike


def solve_hermitian(a: Tensor, b: Tensor) -> Tensor:
    """Return `inv(hermitian(a)) @ b`, for tensors of one dtype."""
    return apply(SOLVE_AGAIN, hermitian(a), b)


def _solve_kernels(a: Layout, b: Layout) -> Callable[..., Any] | None:
    return blocked.on_stacks(blocked.solution, 2, op="solve") if blocked.has_kernels(a, b) else None


SOLVE = lapack_op(
    "solve",
    np.linalg.solve,
    solved_layout,
    kernels=_solve_kernels,
    waits=True,
    a=lambda g, a, out: -solve_hermitian(a, g) @ hermitian(out),
    b=lambda g, a: solve_hermitian(a, g),
)
SOLVE_AGAIN = replace(SOLVE, waits=False)  # for a matrix that is known not to be singular


def solve(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """Return the solution of `x1 @ x == x2`. It is a vector if x2 has one axis; otherwise both are stacks of matrices.

    An exactly singular matrix raises LinAlgError.
    """
    a, b, dtype = as_system("solve", x1, x2)
    return narrowed(in_columns(lambda b: apply(SOLVE, a, b), b, a.ndim), dtype)


def _inv_gradient(g: Tensor, out: Tensor) -> Tensor:
    turned = hermitian(out)
    return -(turned @ g @ turned)


def _inv_kernels(x: Layout) -> Callable[..., Any] | None:
    return blocked.on_stacks(blocked.inverse, 2) if blocked.has_kernels(x) else None


INV = lapack_op("inv", np.linalg.inv, kernels=_inv_kernels, waits=True, x=_inv_gradient)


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
