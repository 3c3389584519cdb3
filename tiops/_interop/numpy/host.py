"""Calls that tiops lacks run in NumPy, on the host. They lose neither a gradient nor a write."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tiops import _dtypes, _trees
from tiops._dispatch.kinds.view import check_writable
from tiops._errors import LostGradient, TraceError
from tiops._interop.numpy.operands import leaves, mapped, tensors
from tiops._ops.create.conversion import to_numpy
from tiops._tensor.tensor import Tensor
from tiops._transforms.autograd.escapes import would_lose


def _has_floats(tree: Any) -> bool:
    numeric = (leaf for leaf in leaves(tree) if isinstance(leaf, float | complex) or hasattr(leaf, "__array__"))
    dtypes = (leaf.dtype if isinstance(leaf, Tensor) else np.asarray(leaf).dtype for leaf in numeric)
    return any(map(_dtypes.is_inexact, dtypes))


def _check_gradient(op: str, inputs: Any, results: Any) -> None:
    if any(x.requires_grad for x in tensors(inputs)) and _has_floats(results) and any(map(would_lose, tensors(inputs))):
        raise LostGradient(
            f"np.{op}: this call runs in NumPy, which would lose a tensor's gradient; .detach() it if that is meant"
        )


def run(op: str, function: Callable[..., Any], arguments: Any, options: dict[str, Any], written: Any = None) -> Any:
    """Call NumPy with arrays for tensors. `written` is what the call changes, and its tensors get their new values."""
    inputs, targets = (arguments, options), {id(x): x for x in tensors(written)}
    for target in targets.values():
        check_writable(f"np.{op}", target)
    try:
        arrays = {id(x): to_numpy(x, copy=id(x) in targets or None).view() for x in tensors(inputs)}
    except TraceError as error:
        raise TraceError(f"np.{op}: this call runs in NumPy, which needs values: {error}") from None
    read = [array for key, array in arrays.items() if key not in targets]
    for array in read:
        array.flags.writeable = False  # so a write that nobody foresaw is an error, and is not lost
    _check_gradient(op, inputs, mapped(lambda x: arrays[id(x)], written))
    arguments, options = mapped(lambda x: arrays[id(x)], inputs)
    result = function(*arguments, **options)
    _check_gradient(op, inputs, result)
    for key, target in targets.items():
        target[...] = arrays[key]
    owners = {id(arrays[key]): target for key, target in targets.items()}

    def returned(item: Any) -> Tensor | Any:
        if isinstance(item, np.ndarray) and any(np.may_share_memory(item, array) for array in read):
            item = item.copy()
            item.flags.writeable = False  # NumPy's is a view, so a write to it is meant for the tensor
        return owners.get(id(item), item)

    items, structure = _trees.flatten(result)
    return _trees.unflatten(structure, map(returned, items))
