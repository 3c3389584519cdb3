"""Choosing elements, or among arrays, by conditions and indices."""

from collections.abc import Callable, Sequence
from typing import Any

from tiops import _dtypes, _shapes, _trees
from tiops._dispatch.apply import as_tensor, promote_device
from tiops._dispatch.inputs import device_of
from tiops._dispatch.interpreters import is_tracing
from tiops._ops.create.conversion import asarray
from tiops._ops.create.filled import zeros_like
from tiops._ops.elementwise.checks import checked
from tiops._ops.elementwise.comparison import where
from tiops._ops.index.nonzeros import flatnonzero, with_values
from tiops._ops.index.take import bounded, take, take_along_axis
from tiops._ops.inspection import ndim, result_type
from tiops._ops.shape.assembling import array
from tiops._ops.shape.joining import as_tensors, stack
from tiops._ops.shape.repeating import broadcast_arrays
from tiops._ops.shape.views import broadcast_to, expand_dims, sliced, squeeze
from tiops._shapes import AxisLike
from tiops._tensor.tensor import Tensor, TensorLike


def _promoted(items: Sequence[Any], device: str) -> list[Tensor]:
    """Return arrays and numbers as tensors of the dtype that they meet in."""
    dtype = result_type(*items)
    return [asarray(x, dtype, device=None if isinstance(x, Tensor) else device) for x in items]


def choose(a: TensorLike, choices: Any, *, mode: str = "raise") -> Tensor:
    """Return at each place the element of the choice that `a` numbers there. All the arrays broadcast.

    A number outside the choices is a ValueError, unless the mode is 'wrap' or 'clip'.
    """
    device = device_of(_trees.flatten([a, choices])[0])
    if isinstance(choices, list | tuple):
        choices = stack(broadcast_arrays(*_promoted(choices, device))) if choices else []
    table = asarray(choices, device=device)
    if not table.ndim or not table.shape[0]:
        raise ValueError(f"choose: needs at least one choice, got shape {table.shape}")
    at = bounded("choose", a, device, table.shape[0], mode)
    shape = _shapes.broadcast("choose", [at.shape, table.shape[1:]])
    at = broadcast_to(at, (1, *shape))
    if mode == "raise":
        at = checked("choose", "an index numbers no choice", (at >= 0) & (at < table.shape[0]), at)
    table = expand_dims(table, range(1, len(shape) + 2 - table.ndim))
    return squeeze(take_along_axis(table, at, 0), 0)


def select(condlist: Sequence[TensorLike], choicelist: Sequence[TensorLike], default: TensorLike = 0) -> Tensor:
    """Return at each place the choice of the first condition that holds there, or else the default."""
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError(f"select: got {len(condlist)} conditions and {len(choicelist)} choices")
    result, *choices = _promoted([default, *choicelist], device_of([*condlist, *choicelist, default]))
    for condition, choice in zip(condlist[::-1], choices[::-1], strict=True):
        result = where(condition, choice, result)
    return result


def piecewise(
    x: TensorLike, condlist: Any, funclist: Sequence[Callable[..., Any] | complex], *arguments: Any, **keywords: Any
) -> Tensor:
    """Return each function of the elements that its condition chooses, in x's dtype. A number stands for a constant.

    The last condition that holds decides. Where none does the result is 0, or that of one more function. In a graph a
    function gets all of x, and so must be elementwise.
    """
    tensor = promote_device(as_tensor("piecewise", x), *_trees.flatten([condlist, funclist, arguments, keywords])[0])
    is_one = not isinstance(condlist, list | tuple) and ndim(condlist) <= tensor.ndim
    masks = array([condlist] if is_one else condlist, _dtypes.bool_, device=tensor.device, copy=None)
    conditions = [*masks] if masks.ndim > tensor.ndim or not tensor.ndim else [masks]
    if len(funclist) == len(conditions) + 1:
        conditions.append(~stack(conditions).any(0))
    if len(funclist) != len(conditions):
        raise ValueError(
            f"piecewise: {len(conditions)} conditions take as many functions or one more, got {len(funclist)}"
        )
    result = zeros_like(tensor)
    for chosen, function in zip(conditions, funclist, strict=True):
        if not callable(function):
            result = where(chosen, asarray(function, tensor.dtype, device=tensor.device), result)
        elif is_tracing():  # what is not chosen must not make a gradient NaN
            values = function(where(chosen, tensor, tensor.detach()), *arguments, **keywords)
            result = where(chosen, asarray(values, tensor.dtype, device=tensor.device), result)
        elif (part := tensor[chosen]).size:
            result[chosen] = function(part, *arguments, **keywords)
    return result


def compress(condition: TensorLike, a: TensorLike, axis: int | None = None) -> Tensor:
    """Return the slices along an axis, or the elements, for which a vector is true. A short one is false beyond."""
    flags, tensor = as_tensors("compress", (condition, a), apart=True)
    if flags.ndim != 1:
        raise ValueError(f"compress: the condition must be a vector, got shape {flags.shape}")
    return take(tensor, flatnonzero(with_values("compress", flags)), axis)


def extract(condition: TensorLike, arr: TensorLike) -> Tensor:
    """Return the elements for which a condition is true, with both flattened."""
    flags, tensor = as_tensors("extract", (condition, arr), apart=True)
    return take(tensor, flatnonzero(with_values("extract", flags)))


def trim_zeros(filt: TensorLike, trim: str = "fb", axis: AxisLike = None) -> Tensor:
    """Return a view without the slices of zeros at the front ('f') and back ('b') of some axes, or of all."""
    tensor, ends = with_values("trim_zeros", filt), trim.lower()
    if ends not in ("f", "b", "fb", "bf"):
        raise ValueError(f"trim_zeros: trim must be 'f', 'b' or 'fb', got {trim!r}")
    cuts = {}
    for at in _shapes.parse_axes("trim_zeros", axis, tensor.ndim):
        kept = flatnonzero(tensor.any([other for other in range(tensor.ndim) if other != at]))
        if kept.size:
            cuts[at] = slice(int(kept[0]) if "f" in ends else None, int(kept[-1]) + 1 if "b" in ends else None)
        else:
            cuts[at] = slice(0)
    return sliced(tensor, cuts)
