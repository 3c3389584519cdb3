"""Jacobians: the function runs once, and `vmap` takes a whole basis through its derivative."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from tiops import _dtypes, _trees
from tiops._ops.create.filled import positions
from tiops._ops.elementwise.parts import adjoint
from tiops._ops.shape.views import moveaxis, reshape
from tiops._tensor.tensor import Tensor
from tiops._transforms.autograd.functional import Linearised, linearising
from tiops._transforms.vmap.function import vmap

Blocks = list[list[Any]]  # for each leaf of the result, a tensor for each leaf of the arguments, or None


def _on_basis(linear: Callable[[Any], Any], structure: _trees.Structure, leaves: Sequence[Any], count: int) -> Blocks:
    """For each leaf, return the `count` leaves of what a map gives for its unit vectors, with its own axes first."""

    def columns(at: int, model: Tensor) -> list[Any]:
        def column(index: Tensor) -> list[Any]:
            unit = (positions(model.shape, index.dtype, index.device) == index).astype(model.dtype)
            given = (unit if other == at else None for other in range(len(leaves)))
            return _trees.flatten(linear(_trees.unflatten(structure, given)))[0]

        found = vmap(column)(positions(model.size, _dtypes.int32, model.device))
        return [None if x is None else reshape(x, model.shape + x.shape[1:]) for x in found]

    return [[None] * count if leaf is None else columns(at, leaf) for at, leaf in enumerate(leaves)]


def _check_kinds(op: str, what: str, leaves: Sequence[Any], kinds: str, instead: str = "") -> None:
    for dtype in (leaf.dtype for leaf in leaves if leaf is not None):
        if _dtypes.kind(dtype) not in kinds:
            allowed = " or ".join(_dtypes.KIND_NAMES[kind] for kind in kinds)
            raise TypeError(f"{op}: the {what} must be {allowed}, got {dtype}{instead * (dtype.kind == 'c')}")


def _by_rows(op: str, call: Linearised, holomorphic: bool) -> Blocks:
    _check_kinds(op, "results", call.outputs, "c" if holomorphic else "f", "; use jacfwd, or holomorphic=True")
    rows = _on_basis(call.pull, call.output_structure, call.outputs, len(call.inputs))
    return [[adjoint(x) if holomorphic and x is not None else x for x in row] for row in rows]


def _by_columns(op: str, call: Linearised, holomorphic: bool) -> Blocks:
    _check_kinds(op, "results", call.outputs, "fc")
    _check_kinds(op, "arguments", call.inputs, "c" if holomorphic else "f", "; use jacrev, or holomorphic=True")
    columns = _on_basis(call.pushforward(), call.input_structure, call.inputs, len(call.outputs))

    def turned(block: Tensor | None, x: Any) -> Tensor | None:
        return None if block is None else moveaxis(block, range(x.ndim), range(-x.ndim, 0))

    return [
        [turned(blocks[at], x) for blocks, x in zip(columns, call.inputs, strict=True)]
        for at in range(len(call.outputs))
    ]


def _jacobian(
    op: str, blocks: Callable[..., Blocks], function: Callable[..., Any], argnums: Any, has_aux: bool, holomorphic: bool
) -> Callable[..., Any]:
    linearise, several = linearising(op, function, argnums, has_aux), isinstance(argnums, tuple | list)

    @wraps(function, updated=())
    def jacobian(*arguments: Any, **keywords: Any) -> Any:
        call = linearise(arguments, keywords)
        if holomorphic:
            _check_kinds(op, "arguments and results", [*call.inputs, *call.outputs], "c")
        rows = (_trees.unflatten(call.input_structure, row) for row in blocks(op, call, holomorphic))
        leaves = (
            None if out is None else row if several else row[0] for out, row in zip(call.outputs, rows, strict=True)
        )
        found = _trees.unflatten(call.output_structure, leaves)
        return (found, call.aux()) if has_aux else found

    return jacobian


def jacrev(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False, holomorphic: bool = False
) -> Callable[..., Any]:
    """Return a function that gives the Jacobian, row by row: the cheaper way if there are few results.

    It is nested as the result is, and within that as the argument is. Each block has the result's axes, and then the
    argument's. `argnums` and `has_aux` are as in `grad`. Complex results need the promise that it is `holomorphic`.
    """
    return _jacobian("jacrev", _by_rows, function, argnums, has_aux, holomorphic)


def jacfwd(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False, holomorphic: bool = False
) -> Callable[..., Any]:
    """As `jacrev`, but column by column: the cheaper way if there are few arguments.

    Complex arguments need the promise that the function is `holomorphic`.
    """
    return _jacobian("jacfwd", _by_columns, function, argnums, has_aux, holomorphic)


def jacobian(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False, holomorphic: bool = False
) -> Callable[..., Any]:
    """Return what `jacrev` does."""
    return _jacobian("jacobian", _by_rows, function, argnums, has_aux, holomorphic)


def hessian(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False, holomorphic: bool = False
) -> Callable[..., Any]:
    """Return a function that gives the Jacobian of the Jacobian: the result's axes, and then twice the argument's."""
    first = _jacobian("hessian", _by_rows, function, argnums, has_aux, holomorphic)
    return _jacobian("hessian", _by_columns, first, argnums, has_aux, holomorphic)
