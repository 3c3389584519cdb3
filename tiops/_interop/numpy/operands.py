"""NumPy's rules for operands, casting and `out`, which its ufuncs and its other functions share."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tiops import _dtypes, _trees
from tiops._dispatch.symbols import Symbol
from tiops._dtypes import check_cast
from tiops._ops.index.updates import is_taped
from tiops._ops.inspection import namespace
from tiops._tensor.tensor import Tensor
from tiops._tensor.views import root_of

xp: Any = namespace(None)  # tiops itself, where NumPy's names are looked up

NO_VALUE = vars(np)["_NoValue"]  # what NumPy passes for an argument that was left out
_NUMBERS = (int, float, complex)


class NotOnDevice(Exception):
    """tiops lacks what an argument asks for, so the call is NumPy's to make."""


def leaves(tree: Any) -> list[Any]:
    return _trees.flatten(tree)[0]


def tensors(tree: Any) -> Iterator[Tensor]:
    return (leaf for leaf in leaves(tree) if isinstance(leaf, Tensor))


def mapped(function: Callable[[Tensor], Any], tree: Any) -> Any:
    """Return a tree with a function applied to its tensors."""
    items, structure = _trees.flatten(tree)
    return _trees.unflatten(structure, (function(item) if isinstance(item, Tensor) else item for item in items))


def check_dtype(dtype: Any) -> None:
    if dtype is not None and np.dtype(dtype).newbyteorder("=") not in _dtypes.CANONICAL:
        raise NotOnDevice


def check_data(item: Any) -> None:
    """Leave to NumPy what no tensor can hold, such as strings, dates, objects and masks."""
    if isinstance(item, np.ma.MaskedArray):
        raise NotOnDevice
    if not isinstance(item, (Tensor, Symbol, *_NUMBERS)):
        check_dtype(item.dtype if isinstance(getattr(item, "dtype", None), np.dtype) else np.asarray(item).dtype)


def operand(item: Any, device: Any) -> Any:
    """Return a tensor or a number as it is, and other data as a tensor. As in NumPy, a list of floats is float64."""
    if isinstance(item, list | tuple) and any(isinstance(leaf, Tensor | Symbol) for leaf in leaves(item)):
        return xp.array(item, device=device)
    item = np.asarray(item) if isinstance(item, list | tuple) else item
    check_data(item)
    # A copy, since the tape may keep it, and would not see the array change.
    return xp.asarray(item, device=device, copy=True) if isinstance(item, np.ndarray) else item


def spared(inputs: Any, out: Any) -> Any:
    """Return inputs with copies of those that the tape may need after `out` is written."""
    roots = {id(root_of(target)) for target in tensors(out) if is_taped(target, *leaves(inputs))}
    return mapped(lambda x: x.copy() if id(root_of(x)) in roots else x, inputs)


def store(op: str, out: Tensor | None, result: Tensor, casting: str = "same_kind") -> Tensor:
    """Return a result, in `out` if there is one."""
    if out is None:
        return result
    check_cast(f"np.{op}", result.dtype, out.dtype, casting)
    if result.shape != out.shape:
        raise ValueError(f"np.{op}: the result has shape {result.shape}, but `out` has {out.shape}")
    out[...] = xp.astype(result, out.dtype, copy=False)
    return out


def attempt(on_device: Callable[[], Any], on_host: Callable[[], Any], inputs: Any) -> Any:
    """Make a call in tiops, or in NumPy if tiops lacks it, as it does strings and some complex functions."""
    try:
        return on_device()
    except NotOnDevice:
        pass
    except TypeError as error:
        lacked = "unsupported dtype complex" in str(error) and not any(x.requires_grad for x in tensors(inputs))
        if not lacked and "tensors hold numbers" not in str(error):
            raise
    return on_host()


def wraps_arrays(other: object) -> bool:
    """Return whether an operand takes over ufuncs, as xarray's and Dask's arrays do, or refuses them."""
    plain = np.ndarray.__array_ufunc__
    return not isinstance(other, Tensor | Symbol) and getattr(type(other), "__array_ufunc__", plain) is not plain
