"""Augmented assignment, which changes a tensor as it does a NumPy array."""

from collections.abc import Callable
from dataclasses import replace

from tiops import _dtypes
from tiops._core.apply import apply
from tiops._core.elementwise import COPY, FULL
from tiops._core.placeholder import Placeholder
from tiops._core.tensor import Tensor, TensorLike
from tiops._core.views import check_writable, write
from tiops._errors import GradientError
from tiops._kernels import faults
from tiops._ops.conversion import astype
from tiops._shapes import FreeSize

# Holds a result to its target's shape, where only a run of a static Program can tell.
_FIT = replace(FULL, name="in-place update")


def update(target: Tensor, op: Callable[[TensorLike, TensorLike], Tensor], other: TensorLike) -> Tensor:
    """Do `target = op(target, other)` in target's memory. The result is computed first, so an error loses nothing."""
    if isinstance(target._buffer, Placeholder) and target._buffer.is_number:
        return op(target, other)
    old = target
    if target._tracked or (isinstance(other, Tensor) and other._tracked):
        old = apply(COPY, target)  # the tape may need the values that are about to be overwritten
    return assign(op.__name__, target, op(old, old if other is target else other))


def assign(op: str, target: Tensor, result: Tensor) -> Tensor:
    """Give a tensor the values, and the place on the tape, of an op's result."""
    name = f"in-place {op}"
    check_writable(name, target)
    if result.requires_grad and target.requires_grad and target._node is None:
        raise GradientError(f"{name}: the tensor is a leaf that needs a gradient; update it inside `with no_grad():`")
    if any(isinstance(size, FreeSize) for size in (*result.shape, *target.shape)):
        result = apply(_FIT, result, shape=target.shape, dtype=result.dtype)
    elif result.shape != target.shape:
        raise ValueError(f"{name}: the result's shape {result.shape} is not the tensor's, {target.shape}")
    if _dtypes.kind(result.dtype) != _dtypes.kind(target.dtype):
        raise TypeError(f"{name}: a {target.dtype} tensor cannot hold the {result.dtype} result")
    result = astype(result, target.dtype, copy=False)
    faults.raise_pending(target._layout.device)  # on a GPU, the result may yet turn out not to be valid
    write(target, result)
    if result.requires_grad:
        target._tracked, target._node = True, result._node
    return target
