"""Assignment, which changes a tensor as they do a NumPy array."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from tiops import _dtypes
from tiops._backends.gpu import faults
from tiops._dispatch import interpreters
from tiops._dispatch.apply import apply
from tiops._dispatch.inputs import from_array
from tiops._dispatch.kinds.elementwise import COPY, FULL
from tiops._dispatch.kinds.view import ALIAS, check_writable
from tiops._dispatch.symbols import Symbol, example_of
from tiops._ops.create.conversion import astype
from tiops._ops.create.filled import check_holds, full
from tiops._ops.index.gather_scatter import scatter, scatter_into
from tiops._ops.index.positions import Selection
from tiops._ops.index.updates import commit, is_taped
from tiops._ops.shape.views import reshape
from tiops._shapes import FreeSize, Shape, broadcasts_to, is_empty
from tiops._tensor import host
from tiops._tensor.copies import overlaps
from tiops._tensor.placeholder import Placeholder
from tiops._tensor.tensor import Layout, Tensor, view

# Holds a result to its target's shape, where only a run of a static Program can tell.
_FIT = replace(FULL, name="in-place update")


def assign(op: str, target: Tensor, result: Tensor) -> Tensor:
    """Give a tensor the values, and the place on the tape, of an op's result."""
    name = f"in-place {op}"
    check_writable(name, target)
    if any(isinstance(size, FreeSize) for size in (*result.shape, *target.shape)):
        result = apply(_FIT, result, shape=target.shape, dtype=result.dtype)
    elif result.shape != target.shape:
        raise ValueError(f"{name}: the result's shape {result.shape} is not the tensor's, {target.shape}")
    if _dtypes.kind(result.dtype) != _dtypes.kind(target.dtype):
        raise TypeError(f"{name}: a {target.dtype} tensor cannot hold the {result.dtype} result")
    commit(name, target, astype(result, target.dtype, copy=False))
    return target


def as_values(op: str, values: Any, target: Tensor) -> Tensor:
    """Return what is assigned to a tensor in that tensor's dtype, converted as NumPy does."""
    device, dtype, _, _ = target._layout
    check_holds(op, dtype, values)
    if isinstance(values, Tensor):
        if values._layout.device != device and not interpreters.only_device():
            raise ValueError(
                f"{op}: the tensors are on two devices, '{device}' and '{values.device}'; move one with .to(device)"
            )
        return astype(values, dtype, copy=False)
    array = host.as_array(op, example_of(values), dtype, device)
    if array.ndim:
        return from_array(op, array, device, copy=interpreters.is_tracing())
    return full((), values if isinstance(values, Symbol) else array, dtype, device=device)


def fitted(op: str, values: Tensor, shape: Shape) -> Tensor:
    """Return values that broadcast to a shape. As in NumPy, they may have extra axes of size 1 in front."""
    extra = max(values.ndim - len(shape), 0)
    if math.prod(values.shape[:extra]) != 1 or not broadcasts_to(values.shape[extra:], shape):
        raise ValueError(f"{op}: values of shape {values.shape} do not broadcast to the shape {shape} that is indexed")
    return reshape(values, values.shape[extra:]) if extra else values


def put(op: str, target: Tensor, selection: Selection, values: Tensor) -> None:
    """Write values of a writable tensor's dtype to a selection of it."""
    values = fitted(op, values, selection.shape_in(target.shape))
    if isinstance(target._buffer, Placeholder) or is_taped(target, values):
        commit(op, target, scatter(target, selection, values), changes=not is_empty(selection.at.shape))
    else:
        faults.check(selection.at._buffer)
        faults.check(values._buffer)
        values = values.detach()
        scatter_into(target, selection, apply(COPY, values) if overlaps(target, values) else values)


def _twin(x: Tensor) -> Tensor:
    """Return a traced tensor's value as a root of its own. A graph's values never change, so it needs no copy."""
    if not isinstance(x._buffer, Placeholder) or x._layout != Layout.dense(*x._layout[:3]):
        return apply(COPY, x)
    twin = view(Placeholder(x._buffer.owner, x._buffer.var), x._layout)
    if x._tracked and interpreters.is_recording():
        twin._tracked, twin._node = True, apply(ALIAS, x)._node
    return twin


@interpreters.sized
def updated(x: Tensor, change: Callable[..., None], *arguments: Any) -> Tensor:
    twin = _twin(x)
    change(twin, *arguments)
    return twin


def modify(op: str, target: Tensor, change: Callable[..., None], *arguments: Any) -> None:
    """Call a function that reads sizes in Python and changes a tensor. A Program may have to wait for those sizes."""
    check_writable(op, target)
    if isinstance(interpreters.evaluator(), interpreters.Lister):
        commit(op, target, updated(target, change, *arguments))
    else:
        change(target, *arguments)
