"""The Cholesky and LU factorisations as SciPy has them, with their solves."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from tiops import _dtypes
from tiops._backends.gpu.linalg.pivoted import BAD_PIVOT
from tiops._dispatch.apply import apply, apply_all, as_tensor, moved
from tiops._dispatch.kinds.array import LibraryCall
from tiops._dispatch.op import Signature
from tiops._ops.create.conversion import narrowed
from tiops._ops.create.filled import zero_gradient
from tiops._ops.create.grids import tril, triu
from tiops._ops.elementwise.comparison import where
from tiops._ops.linalg import blocked
from tiops._ops.linalg.lapack import (
    Array,
    Gradients,
    as_floats,
    as_system,
    check_matrices,
    handed_out,
    in_columns,
    lapack_op,
    per_matrix,
    scipy_linalg,
    solved_layout,
)
from tiops._ops.linalg.matmul import hermitian
from tiops._ops.linalg.matrices import as_column, lower_half, on_diagonal, onto_lower
from tiops._ops.linalg.substitution import finite_if, substituted, transposer
from tiops._ops.shape.joining import concat
from tiops._ops.shape.views import sliced
from tiops._tensor.tensor import Layout, Tensor, TensorLike


def _cholesky_gradient(g: Tensor, out: Tensor) -> Tensor:
    turned = hermitian(out)
    half_solved = substituted(turned, lower_half(turned @ g), lower=False)
    return onto_lower(substituted(turned, hermitian(half_solved), lower=False))


def cholesky_op(name: str) -> LibraryCall:
    def kernels(x: Layout) -> Callable[..., Any] | None:
        return None if x.device == "cpu" else blocked.on_stacks(blocked.cholesky_factor, 2, op=name)

    return lapack_op(name, np.linalg.cholesky, kernels=kernels, waits=True, x=_cholesky_gradient)


_CHO_FACTOR = cholesky_op("cho_factor")


def cho_factor(
    a: TensorLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Tensor, bool]:
    """Return the upper or the `lower` Cholesky factor of each matrix, and `lower`: the pair that `cho_solve` takes.

    The factor is `cholesky`'s, with zeros in its other triangle. The other options are as in `solve_triangular`.
    """
    (x,), dtype = as_floats("cho_factor", check_matrices("cho_factor", as_tensor("cho_factor", a), square=True))
    x = finite_if(check_finite, "cho_factor", x)
    return narrowed(apply(_CHO_FACTOR, x) if lower else apply(_CHO_FACTOR, x.mT).mT, dtype), bool(lower)


def cho_solve(
    c_and_lower: tuple[TensorLike, Any], b: TensorLike, overwrite_b: bool = False, check_finite: bool = True
) -> Tensor:
    """Return the solution of `a @ x == b`, given `cho_factor(a)`. Shapes are as in `solve`.

    The options are as in `solve_triangular`. A zero on the factor's diagonal gives infinities or NaNs.
    """
    c, lower = c_and_lower
    if len(sides := {*np.asarray(lower, bool).flat}) > 1:  # SciPy's cho_factor gives one for each matrix
        raise ValueError("cho_solve: the factors must be all lower or all upper")
    factor, right, dtype = as_system("cho_solve", c, b)
    factor, right = finite_if(check_finite, "cho_solve", factor), finite_if(check_finite, "cho_solve", right)
    low, high = (factor, hermitian(factor)) if any(sides) else (hermitian(factor), factor)

    def solve(b: Tensor) -> Tensor:
        return substituted(high, substituted(low, b, lower=True), lower=False)

    return narrowed(in_columns(solve, right, factor.ndim), dtype)


def _swap_rule(op: str, pivots: Layout, b: Layout, undoes: bool) -> Signature:
    index = _dtypes.int32 if pivots.dtype is _dtypes.int32 else _dtypes.int64
    return Signature((index, b.dtype), b.dtype, solved_layout(pivots, b)[1])


def _swap_on_host(pivots: Array, b: Array, undoes: bool) -> Array:
    rows, lines = b.shape[-2], pivots.reshape(int(np.prod(pivots.shape[:-2])), pivots.shape[-2])
    if ((lines < 0) | (lines >= rows)).any():
        raise ValueError(BAD_PIVOT)
    order, each = np.tile(np.arange(rows), (len(lines), 1)), np.arange(len(lines))
    if len(lines) == 1:  # Python's integers are quicker than arrays of one element
        found = order[0].tolist()
        for k, row in enumerate(lines[0].tolist()):
            found[k], found[row] = found[row], found[k]
        order[0] = found
    else:
        for k, chosen in enumerate(lines.T):
            order[each, k], order[each, chosen] = order[each, chosen], order[each, k]
    order = (order.argsort() if undoes else order).reshape(*pivots.shape[:-2], rows, 1)
    return np.take_along_axis(b[(None,) * (order.ndim - b.ndim)], order[(None,) * (b.ndim - order.ndim)], -2)


def _swap_kernels(pivots: Layout, b: Layout, undoes: bool) -> Callable[..., Any] | None:
    is_ours = b.device != "cpu" and blocked.has_kernels(b)
    return blocked.on_stacks(blocked.swapped, 2, undoes=undoes, checks=True) if is_ours else None


# Swaps each row with the one that a column of pivots names, in turn, or undoes that.
_SWAP: LibraryCall = LibraryCall(
    name="lu_solve",
    inputs=("pivots", "b"),
    rule=_swap_rule,
    function=_swap_on_host,
    kernels=_swap_kernels,
    gradients={"pivots": None, "b": lambda g, pivots, undoes: apply(_SWAP, pivots, g, undoes=not undoes)},
)


def _lu_on_host(x: Array) -> tuple[Array, Array]:
    lu, pivots = np.empty(x.shape, x.dtype), np.empty((*x.shape[:-2], min(x.shape[-2:])), np.int32)
    getrf = scipy_linalg().get_lapack_funcs("getrf", dtype=x.dtype)
    for at in np.ndindex(x.shape[:-2]) if x.size else ():
        lu[at], pivots[at], _ = getrf(x[at])
    return lu, pivots


def _lu_gradient(g: Gradients, lu: Tensor, pivots: Tensor) -> Tensor:
    """The rows or the columns beyond the leading square are a triangular solve with one of its factors."""
    if g[0] is None:
        return zero_gradient(lu)
    rows, columns = lu.shape[-2:]
    first, rest = slice(min(rows, columns)), slice(min(rows, columns), None)
    square, own = (sliced(x, {-2: first, -1: first}) for x in (lu, g[0]))
    turned = hermitian(square)
    if rows < columns:
        beyond = substituted(turned, sliced(g[0], {-1: rest}), lower=False, unit=True)
        own = own - tril(beyond @ hermitian(sliced(lu, {-1: rest})), -1)
    elif rows > columns:
        beyond = hermitian(substituted(square, hermitian(sliced(g[0], {-2: rest})), lower=False))
        own = own - triu(hermitian(sliced(lu, {-2: rest})) @ beyond)
    inner = tril(where(on_diagonal(turned), 1, triu(turned)) @ own, -1) + triu(own @ tril(turned))
    half_solved = substituted(turned, inner, lower=False, unit=True)
    total = hermitian(substituted(square, hermitian(half_solved), lower=False))
    if rows != columns:
        total = concat([total, beyond], -1 if rows < columns else -2)
    return apply(_SWAP, as_column(pivots), total, undoes=True)


_LU = lapack_op(
    "lu_factor",
    _lu_on_host,
    per_matrix(lambda dtype, m, n: [(dtype, (m, n)), (_dtypes.int32, (min(m, n),))]),
    ("lu", "pivots"),
    kernels=lambda x: blocked.on_stacks(blocked.factored, 2, 1) if blocked.has_kernels(x) else None,
    x=_lu_gradient,
)


def lu_factor(a: TensorLike, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Tensor, Tensor]:
    """Return `(lu, piv)`: both triangles of each matrix's LU factorisation, and the row that each was swapped with.

    L's diagonal of ones is left out. A singular matrix leaves a zero on U's, with no warning, and has no gradient.
    The options are as in `solve_triangular`. A GPU leaves matrices of over 65,536 rows to the host.
    """
    (x,), dtype = as_floats("lu_factor", check_matrices("lu_factor", as_tensor("lu_factor", a)))
    lu, pivots = handed_out(apply_all(_LU, finite_if(check_finite, "lu_factor", x)), dtype)
    return lu, pivots


def lu_solve(
    lu_and_piv: tuple[TensorLike, TensorLike],
    b: TensorLike,
    trans: int | str = 0,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Tensor:
    """Return the solution of `a @ x == b`, given `lu_factor(a)`. Shapes are as in `solve`.

    A singular matrix gives infinities or NaNs. The options are as in `solve_triangular`, but only b is checked.
    """
    (factors, piv), turn = lu_and_piv, transposer("lu_solve", trans)
    lu, right, dtype = as_system("lu_solve", factors, b)
    pivots = piv if isinstance(piv, Tensor) else moved(as_tensor("lu_solve", piv), lu._layout.device)
    if pivots.dtype.kind not in "iu":
        raise TypeError(f"lu_solve: the pivots must be integers, got {pivots.dtype}")
    if pivots.shape[-1:] != lu.shape[-1:]:
        raise LinAlgError(f"lu_solve: factors of shape {lu.shape} need {lu.shape[-1]} pivots each, got {pivots.shape}")
    pivots, lu = as_column(pivots), turn(lu) if turn else lu

    def solve(b: Tensor) -> Tensor:
        b = substituted(lu, b if turn else apply(_SWAP, pivots, b, undoes=False), lower=True, unit=not turn)
        b = substituted(lu, b, lower=False, unit=bool(turn))
        return apply(_SWAP, pivots, b, undoes=True) if turn else b

    return narrowed(in_columns(solve, finite_if(check_finite, "lu_solve", right), max(lu.ndim, pivots.ndim)), dtype)
