"""Triangular systems, and what all the solvers with SciPy's signatures share."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.array import LibraryCall
from tiops._dispatch.kinds.elementwise import Elementwise
from tiops._ops.create.conversion import narrowed
from tiops._ops.create.grids import tril, triu
from tiops._ops.linalg import blocked
from tiops._ops.linalg.lapack import Array, as_system, in_columns, lapack_op, scipy_linalg, solved_layout
from tiops._ops.linalg.matmul import hermitian
from tiops._scalar.control import require
from tiops._tensor.tensor import Layout, Tensor, TensorLike


@cache
def _finite(op: str) -> Elementwise:
    def scalar(x: Any) -> Any:
        require(x.is_finite(), "the input has an infinity or a NaN; pass check_finite=False to go on with it")
        return x

    return Elementwise(name=op, scalar={"fc": scalar}, may_fault="fc", gradients={"x": lambda g: g})


def finite_if(wanted: bool, op: str, x: Tensor) -> Tensor:
    """Return x, but raise ValueError unless it is finite, as SciPy's `check_finite` does."""
    return apply(_finite(op), x) if wanted else x


def transposer(op: str, trans: int | str) -> Callable[[Tensor], Tensor] | None:
    """Return what SciPy's `trans` does to a matrix, if anything."""
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(f"{op}: trans must be 0, 1, 2, 'N', 'T' or 'C', got {trans!r}")
    return None if trans in (0, "N") else hermitian if trans in (2, "C") else lambda x: x.mT


def _on_host(a: Array, b: Array, *, lower: bool, unit: bool, raises: bool) -> Array:
    if raises and not unit and not np.diagonal(a, 0, -2, -1).all():
        raise LinAlgError("singular matrix")
    batch, trsm = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), scipy_linalg().get_blas_funcs("trsm", dtype=b.dtype)
    a, b, out = *(np.broadcast_to(x, batch + x.shape[-2:]) for x in (a, b)), np.empty(batch + b.shape[-2:], b.dtype)
    is_turned: bool = a.strides[a.ndim - 1] == a.itemsize  # BLAS reads by columns
    for at in np.ndindex(batch) if out.size else ():
        out[at] = trsm(
            1, a[at].T if is_turned else a[at], b[at], lower=lower != is_turned, trans_a=is_turned, diag=unit
        )
    return out


def _kernels(a: Layout, b: Layout, *, raises: bool, **params: Any) -> Callable[..., Any] | None:
    op = "solve_triangular" if raises else None
    return blocked.on_stacks(blocked.substituted, 2, op=op, **params) if blocked.has_kernels(a, b) else None


def _b_gradient(g: Tensor, a: Tensor, lower: bool, unit: bool) -> Tensor:
    return substituted(hermitian(a), g, lower=not lower, unit=unit)


def _a_gradient(g: Tensor, a: Tensor, out: Tensor, lower: bool, unit: bool) -> Tensor:
    whole = -_b_gradient(g, a, lower, unit) @ hermitian(out)
    return tril(whole, -int(unit)) if lower else triu(whole, int(unit))


def _triangular_op(*, waits: bool) -> LibraryCall:
    return lapack_op(
        "solve_triangular", _on_host, solved_layout, kernels=_kernels, waits=waits, a=_a_gradient, b=_b_gradient
    )


_SUBSTITUTE, _SOLVE_TRIANGULAR = _triangular_op(waits=False), _triangular_op(waits=True)


def substituted(a: Tensor, b: Tensor, *, lower: bool, unit: bool = False) -> Tensor:
    """Solve with one triangle of a, for matrices of one dtype. A zero on the diagonal gives infinities or NaNs."""
    return apply(_SUBSTITUTE, a, b, lower=lower, unit=unit, raises=False)


def solve_triangular(
    a: TensorLike,
    b: TensorLike,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Tensor:
    """Return the solution of `a @ x == b`, for the upper or the `lower` triangle of a. Shapes are as in `solve`.

    With `trans` 1 or "T" the triangle is transposed, and with 2 or "C" also conjugated. A zero on its diagonal raises
    LinAlgError, unless a `unit_diagonal` stands in for that. With `check_finite`, an infinity or a NaN anywhere in the
    inputs raises ValueError. No input is ever overwritten.
    """
    op = "solve_triangular"
    turn, (matrix, right, dtype) = transposer(op, trans), as_system(op, a, b)
    matrix, right = finite_if(check_finite, op, matrix), finite_if(check_finite, op, right)
    params: dict[str, Any] = {"lower": bool(lower) != bool(turn), "unit": bool(unit_diagonal), "raises": True}
    matrix = turn(matrix) if turn else matrix
    return narrowed(in_columns(lambda b: apply(_SOLVE_TRIANGULAR, matrix, b, **params), right, matrix.ndim), dtype)
