"""Tridiagonal systems."""

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from tiops import _shapes
from tiops._backends.linalg.tridiagonal import ROW, plan_sweeps
from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.array import LibraryCall
from tiops._dtypes import int32
from tiops._ops.create.conversion import narrowed
from tiops._ops.create.filled import positions
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.parts import adjoint
from tiops._ops.linalg import blocked
from tiops._ops.linalg.lapack import Array, as_floats, in_columns, lapack_op, solved_layout
from tiops._ops.linalg.matrices import as_column
from tiops._ops.shape.joining import as_tensors, concat, stack, unstack
from tiops._ops.shape.repeating import roll
from tiops._ops.shape.views import broadcast_to, permute_dims
from tiops._tensor.tensor import Tensor, TensorLike


def _swept(bands: Tensor, b: Tensor, *, perturbs: bool) -> Tensor:
    count, n, width = b.shape
    if b._layout.device == "cpu":
        rows = blocked.new(b, (count * width, n + 1, ROW))
    else:  # neighbouring threads touch neighbouring memory
        rows = permute_dims(blocked.new(b, (n + 1, ROW, count * width)), (2, 0, 1))
    return blocked.launch(plan_sweeps, bands, b, rows, blocked.new(b), perturbs=perturbs)


def _nothing(bands: Array, b: Array, perturbs: bool) -> Array:
    """Only empty systems come to the host."""
    return np.empty(np.broadcast_shapes(bands.shape[:-2], b.shape[:-2]) + b.shape[-2:], b.dtype)


def _b_gradient(g: Tensor, bands: Tensor, perturbs: bool) -> Tensor:
    below, middle, above = unstack(adjoint(bands), axis=-1)
    return apply(_SOLVE_AGAIN, stack([roll(above, 1, -1), middle, roll(below, -1, -1)], -1), g, perturbs=perturbs)


def _bands_gradient(g: Tensor, bands: Tensor, out: Tensor, perturbs: bool) -> Tensor:
    pulled, x, n = -_b_gradient(g, bands, perturbs), adjoint(out), out.shape[-2]
    sums = concat([(pulled * roll(x, shift, -2)).sum(-1, keepdims=True) for shift in (1, 0, -1)], -1)
    places = as_column(positions(n, int32, out.device)) + positions(3, int32, out.device)  # each one's column, plus 1
    return where((places > 0) & (places <= n), sums, 0)


def _tridiagonal_op(*, waits: bool) -> LibraryCall:
    def kernels(*layouts: Any, perturbs: bool) -> Any:
        return blocked.on_stacks(_swept, 2, perturbs=perturbs)

    name = "tridiagonal_solve"
    return lapack_op(name, _nothing, solved_layout, kernels=kernels, waits=waits, bands=_bands_gradient, b=_b_gradient)


_SOLVE, _SOLVE_AGAIN = _tridiagonal_op(waits=True), _tridiagonal_op(waits=False)


def tridiagonal_solve(
    dl: TensorLike, d: TensorLike, du: TensorLike, b: TensorLike, *, perturb_singular: bool = False
) -> Tensor:
    """Return the solution of `a @ x == b`, where row i of a holds `dl[..., i]`, `d[..., i]` and `du[..., i]`.

    `dl[..., 0]` and `du[..., -1]` are ignored, and b is as in `solve`. Rows are swapped as they need to be, so only
    an exactly singular matrix raises LinAlgError. `perturb_singular` instead raises each pivot to at least epsilon
    times the largest element of U.

    One thread takes each right-hand side, so a GPU needs thousands of them to be busy.
    """
    op = "tridiagonal_solve"
    (*diagonals, right), dtype = as_floats(op, *as_tensors(op, [dl, d, du, b]))
    shapes = [x.shape for x in diagonals]
    if not right.ndim or any(shape[-1:] != right.shape[-2:][:1] for shape in shapes):
        raise LinAlgError(
            f"{op}: each diagonal needs an element for each row of b, got shapes {shapes} and {right.shape}"
        )
    shape = _shapes.broadcast(op, shapes)
    _shapes.broadcast(op, [shape[:-1], right.shape[:-2]])
    bands = stack([broadcast_to(x, shape) for x in diagonals], -1)
    return narrowed(in_columns(lambda b: apply(_SOLVE, bands, b, perturbs=bool(perturb_singular)), right), dtype)
