"""A ufunc's `reduce`, `accumulate`, `reduceat` and `at`. Each takes the ufunc, and tiops's function for it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tiops import _dtypes, _shapes
from tiops._composite.numerics.folds import Step, fold_at, fold_rows, fold_running, fold_slices
from tiops._dispatch.kinds.reduction import reduced_shape
from tiops._dispatch.kinds.view import check_writable
from tiops._dispatch.symbols import example_of
from tiops._dtypes import DType
from tiops._interop.numpy import reductions
from tiops._interop.numpy.operands import NO_VALUE, NotOnDevice, check_dtype, operand, store, xp
from tiops._ops.create.filled import check_holds
from tiops._ops.index.positions import as_indices
from tiops._ops.index.subscript import add_at, selected_by
from tiops._ops.index.writing import as_mask
from tiops._tensor.tensor import Tensor

Function = Callable[..., Tensor]

_REDUCTIONS = {
    **{"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min", "fmax": "nanmax", "fmin": "nanmin"},
    **{"logical_and": "all", "logical_or": "any"},
}
_ASSOCIATIVE = {*_REDUCTIONS, "logical_xor", "bitwise_and", "bitwise_or", "bitwise_xor"}
_ASSOCIATIVE |= {"logaddexp", "logaddexp2", "hypot", "gcd"}


def _converted(ufunc: np.ufunc, x: Tensor, dtype: Any, out: Tensor | None) -> Tensor:
    """Return the terms in the dtype in which NumPy would fold them."""
    signature = None if dtype is None else np.dtype(dtype), None, None
    given = None if out is None else out.dtype, x.dtype, None
    total, term, _ = ufunc.resolve_dtypes(given, signature=signature, casting="unsafe", reduction=True)
    check_dtype(total)
    if term != total:
        raise NotOnDevice
    return x.astype(total, copy=False)


def _step(ufunc: np.ufunc, function: Function) -> Step:
    return Step(
        lambda total, term: function(total, term).astype(total.dtype, copy=False), ufunc.__name__ in _ASSOCIATIVE
    )


def _one_axis(op: str, x: Tensor, axis: Any) -> int:
    if not x.ndim:
        raise TypeError(f"{op}: needs a tensor that has an axis")
    if len(axes := _shapes.parse_axes(op, axis, x.ndim)) != 1:
        raise ValueError(f"{op}: takes one axis, got {axis!r} for a tensor of rank {x.ndim}")
    return axes[0]


def reduce(
    ufunc: np.ufunc,
    function: Function,
    x: Tensor,
    axis: Any = 0,
    dtype: Any = None,
    out: tuple[Any, ...] = (None,),
    keepdims: bool = False,
    initial: Any = NO_VALUE,
    where: Any = True,
) -> Any:
    name, axis = ufunc.__name__, axis if x.ndim or axis not in (0, -1) else None
    if name in _REDUCTIONS:
        dtype = reductions.accumulator(x, dtype, out[0]) if name in ("add", "multiply") else dtype
        initial = None if initial is NO_VALUE else initial
        return store(name, out[0], reductions.fold(_REDUCTIONS[name], x, axis, dtype, keepdims, initial, where))
    op, step = f"{name}.reduce", _step(ufunc, function)
    x, axes = _converted(ufunc, x, dtype, out[0]), _shapes.parse_axes(op, axis, x.ndim)
    if len(axes) > 1 and not step.is_associative and ufunc.identity is None:
        raise ValueError(f"{op}: the order of its terms matters, so it takes one axis, got {len(axes)}")
    count, shape = math.prod(x.shape[at] for at in axes), reduced_shape(x.shape, axes, False)

    def rows(whole: Tensor) -> Any:
        return xp.moveaxis(xp.broadcast_to(whole, x.shape), axes, range(len(axes))).reshape((count, *shape))

    identity = None if ufunc.identity is None else np.array(ufunc.identity).astype(x.dtype)
    initial, chosen = (
        identity if initial is NO_VALUE else initial,
        None if where is True else as_mask(op, where, x.device),
    )
    if initial is None and (chosen is not None or count == 0):
        raise ValueError(f"{op}: has no identity, so with `where` or with no elements it needs `initial`")
    if chosen is not None and step.is_associative:
        x, chosen = xp.where(chosen, x, identity), None
    terms = rows(x)
    first, terms = (
        (terms[0], terms[1:]) if initial is None else (xp.full(shape, initial, x.dtype, device=x.device), terms)
    )
    result = fold_rows(step, first, terms, None if chosen is None else rows(chosen))
    return store(op, out[0], result.reshape(reduced_shape(x.shape, axes, bool(keepdims))))


def accumulate(
    ufunc: np.ufunc, function: Function, x: Tensor, axis: Any = 0, dtype: Any = None, out: tuple[Any, ...] = (None,)
) -> Any:
    name = ufunc.__name__
    at = _one_axis(op := f"{name}.accumulate", x, axis)
    if name in ("add", "multiply") and (dtype is None or np.dtype(dtype) != bool):
        return store(
            op, out[0], (xp.cumsum if name == "add" else xp.cumprod)(x, at, reductions.accumulator(x, dtype, out[0]))
        )
    terms = xp.moveaxis(_converted(ufunc, x, dtype, out[0]), at, 0)
    return store(op, out[0], xp.moveaxis(fold_running(_step(ufunc, function), terms, terms, None), 0, at))


def reduceat(
    ufunc: np.ufunc,
    function: Function,
    x: Tensor,
    indices: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: tuple[Any, ...] = (None,),
) -> Any:
    at = _one_axis(op := f"{ufunc.__name__}.reduceat", x, axis)
    firsts, terms = as_indices(op, indices, x._layout.device), xp.moveaxis(_converted(ufunc, x, dtype, out[0]), at, 0)
    if firsts.dtype.kind not in "biu":
        raise TypeError(f"{op}: indices must be integers, got {firsts.dtype}")
    if firsts.ndim != 1:
        raise ValueError(f"{op}: indices must be a vector, got shape {firsts.shape}")
    step = None if ufunc is np.add and terms.dtype.kind != "b" else _step(ufunc, function)
    return store(op, out[0], xp.moveaxis(fold_slices(op, step, terms, firsts), 0, at))


def _terms(op: str, x: Tensor, values: Any, is_associative: bool) -> Tensor:
    """Return the values for `at`. To be joined in a tree they take x's dtype, unless that may not hold them."""
    check_holds(op, x.dtype, values)
    values = operand(values, x.device)
    dtype: DType = getattr(values, "dtype", None) or np.result_type(example_of(values))
    fits = type(values) is int and x.dtype.kind in "iu" and np.iinfo(x.dtype).min <= values <= np.iinfo(x.dtype).max
    if is_associative and (fits or _dtypes.is_inexact(x.dtype) or np.can_cast(dtype, x.dtype)):
        dtype = x.dtype
    terms: Tensor = xp.asarray(values, dtype, device=x.device)
    return terms


def at(ufunc: np.ufunc, function: Function, x: Any, key: Any, values: Any = None) -> None:
    op = f"np.{ufunc.__name__}.at"
    if not isinstance(x, Tensor):
        raise NotOnDevice
    if (values is None) != (ufunc.nin == 1):
        raise ValueError(f"{op}: {'takes no' if ufunc.nin == 1 else 'needs a'} second operand")
    check_writable(op, x)
    is_associative = ufunc.__name__ in _ASSOCIATIVE
    terms = _terms(op, x, False if values is None else values, is_associative)
    if ufunc is np.add and x.dtype.kind != "b" and np.result_type(x.dtype, terms.dtype).kind in (x.dtype.kind, "i"):
        return add_at(x, key, terms.astype(x.dtype, copy=False))  # integers wrap alike at any width
    loop = ufunc.resolve_dtypes((*(x.dtype, terms.dtype)[: ufunc.nin], None), casting="unsafe")
    check_dtype(loop[-1])

    def applied(*operands: Tensor) -> Tensor:
        ready = (item.astype(own, copy=False) for item, own in zip(operands, loop[:-1], strict=False))
        return function(*ready).astype(x.dtype, copy=False)

    is_exact = terms.dtype == x.dtype and loop[-1] in (x.dtype, _dtypes.bool_)
    part, selection = selected_by(x, key)
    if selection is not None:
        return fold_at(op, Step(applied, is_exact and is_associative), part, selection, terms)
    part[...] = applied(part.copy(), xp.broadcast_to(terms, part.shape).copy())
    return None


FOLDS: dict[str, Callable[..., Any]] = {"reduce": reduce, "accumulate": accumulate, "reduceat": reduceat, "at": at}
