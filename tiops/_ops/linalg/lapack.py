"""Makes ops of LAPACK's functions, as NumPy has them."""

import math
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import NDArray

from tiops import _dtypes, _shapes
from tiops._dispatch import promotion
from tiops._dispatch.apply import as_tensor
from tiops._dispatch.kinds.array import LibraryCall
from tiops._dispatch.op import Rule, Signature
from tiops._dtypes import DType
from tiops._ops.create.conversion import astype, narrowed
from tiops._ops.create.filled import zeros_like
from tiops._ops.shape.joining import as_tensors
from tiops._ops.shape.views import expand_dims, moveaxis, reshape, squeeze
from tiops._shapes import Shape
from tiops._tensor.tensor import Layout, Tensor, TensorLike

Array: TypeAlias = NDArray[Any]
Gradients: TypeAlias = Sequence[Tensor | None]  # of an op's several results


def scipy_linalg() -> Any:
    """Import `scipy.linalg` for what NumPy lacks only when that runs, to keep `import tiops` quick."""
    return import_module("scipy.linalg")


def check_matrices(op: str, x: Tensor, *, square: bool = False) -> Tensor:
    if x.ndim < 2 or (square and x.shape[-2] != x.shape[-1]):
        raise LinAlgError(f"{op}: needs {'square ' * square}matrices in the last two axes, got shape {x.shape}")
    return x


def as_floats(op: str, *tensors: Tensor) -> tuple[list[Tensor], DType]:
    """Return tensors in a dtype that LAPACK has, and the dtype that they promote to, which is that of the results."""
    _, dtype = promotion.inexact(op, [tensor.dtype for tensor in tensors])
    return [astype(tensor, _dtypes.widened(dtype), copy=False) for tensor in tensors], dtype


def as_matrices(op: str, x: TensorLike, *, square: bool = False) -> tuple[Tensor, DType]:
    """Return the input of a `lapack_op`, which converts it, and the dtype of the results."""
    tensor = check_matrices(op, as_tensor(op, x), square=square)
    return tensor, promotion.inexact(op, [tensor.dtype])[1]


def as_system(op: str, a: TensorLike, b: TensorLike) -> tuple[Tensor, Tensor, DType]:
    """Return square matrices and their right-hand sides in one dtype of LAPACK's, and the dtype of the solutions."""
    (matrix, right), dtype = as_floats(op, *as_tensors(op, [a, b]))
    shape = check_matrices(op, matrix, square=True).shape
    if right.shape[-2:][:1] != shape[-1:]:
        raise LinAlgError(f"{op}: matrices of shape {shape} need {shape[-1]} rows on the right, got {right.shape}")
    _shapes.broadcast(op, [shape[:-2], right.shape[:-2]])
    return matrix, right, dtype


def solved_layout(a: Layout, b: Layout) -> tuple[DType, Shape]:
    return b.dtype, _shapes.broadcast("solve", [a.shape[:-2], b.shape[:-2]]) + b.shape[-2:]


def in_columns(solve: Callable[[Tensor], Tensor], b: Tensor, rank: int | None = None) -> Tensor:
    """Give a solver a vector as a column. If its matrix has the `rank` 2, it takes a whole stack as more columns."""
    if b.ndim == 1:
        return squeeze(solve(expand_dims(b, -1)), -1)
    if b.ndim == 2 or rank != 2:
        return solve(b)
    rows = moveaxis(b, -2, 0)
    found = solve(reshape(rows, (rows.shape[0], math.prod(rows.shape[1:]))))
    return moveaxis(reshape(found, rows.shape), 0, -2).copy()


def handed_out(results: Sequence[Tensor], dtype: DType) -> list[Tensor]:
    """Narrow a decomposition's results. Its rule reads them, so on the tape the caller gets copies, free to change."""
    return [narrowed(x.copy() if x._tracked else x, dtype) for x in results]


def or_zeros(g: Gradients, *results: Tensor) -> list[Tensor]:
    return [zeros_like(result) if given is None else given for given, result in zip(g, results, strict=True)]


def finite(array: Array) -> Array:
    """Guard an iterative method, which may otherwise print to the terminal or never return."""
    if not np.isfinite(array).all():
        raise LinAlgError("the input has an infinity or a NaN")
    return array


def lapack_op(
    name: str,
    function: Callable[..., Any],
    result: Callable[..., Any] = lambda x, *_: (x.dtype, x.shape),
    outputs: tuple[str, ...] = (),
    *,
    kernels: Callable[..., Callable[..., Any] | None] = LibraryCall.kernels,
    waits: bool = False,
    **gradients: Rule | None,
) -> LibraryCall:
    """Return the op of a NumPy function. It has an input for each of `gradients`, converted to a dtype of LAPACK's.

    `result` takes their layouts, and gives a dtype and a shape, or a list with those of each of the `outputs`.
    `kernels` and `waits` are the op's fields.
    """

    def rule(name: str, *layouts: Layout, **params: Any) -> Signature:
        dtypes = tuple(_dtypes.widened(promotion.inexact(name, [x.dtype])[1]) for x in layouts)
        found = result(*(x._replace(dtype=dtype) for x, dtype in zip(layouts, dtypes, strict=True)))
        (dtype, shape), *others = found if outputs else [found]
        return Signature(dtypes, dtype, shape, tuple(others))

    return LibraryCall(
        name=name,
        inputs=tuple(gradients),
        outputs=outputs,
        gradients=gradients,
        rule=rule,
        function=function,
        kernels=kernels,
        waits=waits,
    )


def per_matrix(results: Callable[..., Any]) -> Callable[..., Any]:
    """Return a `result` for several outputs, from a function of one matrix's dtype, rows and columns."""
    return lambda x, *_: [(dtype, x.shape[:-2] + shape) for dtype, shape in results(x.dtype, *x.shape[-2:])]
