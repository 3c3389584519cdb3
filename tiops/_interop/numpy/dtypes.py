"""NumPy's promotion of integers to floats, which is wider than tiops's own. Dask predicts a chunk's dtype by it."""

from functools import lru_cache
from typing import Any

import numpy as np

from tiops import _dtypes, _trees
from tiops._dispatch import literals
from tiops._dispatch.inputs import device_of
from tiops._dispatch.symbols import example_of
from tiops._dtypes import DType
from tiops._interop.numpy.operands import leaves, operand, xp
from tiops._interop.numpy.route import Arguments
from tiops._ops.sort.quantiles import ELEMENT_METHODS
from tiops._tensor.tensor import Tensor

_OPERATORS = {"add", "subtract", "multiply", "divide", "floor_divide", "remainder", "divmod", "power", "matmul"}
_OPERANDS = ("a_min", "a_max", "min", "max", "default", "prepend", "append")  # those that come by name


def _type_of(item: Any) -> Any:
    """Return the dtype of an array, the type of a Python number, and None for anything else."""
    if type(item) is Tensor or isinstance(item := example_of(item), Tensor | np.ndarray | np.generic):
        return item.dtype
    return type(item) if type(item) in _dtypes.WEAKS else None


def _is_whole(item: Any) -> bool:
    own = _type_of(item)
    return isinstance(own, np.dtype) and own.kind in "biu"


def result_type(*items: Any) -> DType:
    """Return NumPy's dtype for arrays and numbers. It has no rules for bfloat16, which counts as in tiops."""
    types = [own for own in map(_type_of, items) if own is not None]
    given = [own if isinstance(own, np.dtype) else own(0) for own in types]
    dtype: DType = xp.result_type(*given) if _dtypes.bfloat16 in types else np.result_type(*given)
    return _dtypes.CANONICAL[dtype]


def _cast(item: Any, dtype: DType, device: str) -> Any:
    if not _is_whole(item):
        return item
    return xp.asarray(item, dtype, device=None if isinstance(item, Tensor) else device)


@lru_cache(maxsize=1024)
def _float_loop(ufunc: np.ufunc, kinds: tuple[type, ...], types: tuple[Any, ...]) -> tuple[DType, ...] | None:
    """The `kinds` of the types are in the key because NumPy holds float64 equal to `float`."""
    if any(own is None or (isinstance(own, np.dtype) and own == _dtypes.bfloat16) for own in types):
        return None
    try:
        loop = ufunc.resolve_dtypes((*(_dtypes.bool_ if own is bool else own for own in types), *[None] * ufunc.nout))
    except TypeError:
        return None
    return loop if loop[ufunc.nin].kind in "fc" else None


def for_ufunc(ufunc: np.ufunc, inputs: Any) -> Any:
    """Return inputs with their integers in the floats that NumPy would take them in."""
    if not any(map(_is_whole, inputs)):
        return inputs
    types = tuple(map(_type_of, inputs))
    if (loop := _float_loop(ufunc, tuple(map(type, types)), types)) is None:
        return inputs
    if any(dtype.kind in "iu" for dtype in loop):  # such as `ldexp`'s exponent, which then sets no precision
        return [
            item if dtype.kind in "iu" else xp.asarray(item, dtype, device=device_of(inputs))
            for item, dtype in zip(inputs, loop, strict=False)
        ]
    return [_cast(item, dtype, device_of(inputs)) for item, dtype in zip(inputs, loop, strict=False)]


def is_operator(ufunc: np.ufunc, inputs: Any) -> bool:
    """Return whether a call may be `array * tensor` or its kin, which must promote as `tensor * array` does."""
    return ufunc.__name__ in _OPERATORS and isinstance(inputs[0], np.ndarray | np.generic)


# What follows are the `promote`s of routes.


def unchanged(positional: list[Any], named: dict[str, Any]) -> Arguments:
    return positional, named


def together(positional: list[Any], named: dict[str, Any], start: int = 0) -> Arguments:
    """Promote the operands, which are the arguments from `start` on, with each other."""
    items, structure = _trees.flatten((positional[start:], {key: named[key] for key in _OPERANDS if key in named}))
    arrays = [item for item in items if isinstance(_type_of(item), np.dtype)]
    if all(_type_of(item) is None for item in items) or (arrays and not any(map(_is_whole, arrays))):
        return positional, named
    if not _dtypes.is_inexact(dtype := result_type(*items)):
        return positional, named
    device = device_of([*items, *leaves(positional)])
    if arrays:
        items = [_cast(item, dtype, device) for item in items]
    else:
        items = [xp.asarray(x, dtype, device=device) if literals.is_float(_type_of(x)) else x for x in items]
    rest, keywords = _trees.unflatten(structure, items)
    return [*positional[:start], *rest], named | keywords


def floats(positional: list[Any], named: dict[str, Any], count: int = 1, dtype: DType = _dtypes.float64) -> Arguments:
    """Take the first `count` arguments in a float dtype, if they are integers."""
    return [*(_cast(x, dtype, device_of(positional)) for x in positional[:count]), *positional[count:]], named


def by_keyword(positional: list[Any], named: dict[str, Any]) -> Arguments:
    """As `floats`, for a function that keeps more digits if it is given the `dtype`."""
    given = [*positional, named.get("y")]
    widens = any(map(_is_whole, given)) and result_type(*given).kind != "c"
    return positional, named | {"dtype": _dtypes.float64} if widens else named


def quantile(positional: list[Any], named: dict[str, Any]) -> Arguments:
    """At an integer, which is either end, nothing is interpolated."""
    at_ends = isinstance(positional[1], int) or _is_whole(positional[1])
    return (positional, named) if at_ends and "method" not in named else percentile(positional, named)


def percentile(positional: list[Any], named: dict[str, Any]) -> Arguments:
    return floats(positional, named, named.get("method") not in ELEMENT_METHODS)


def linspace(positional: list[Any], named: dict[str, Any]) -> Arguments:
    return positional, named | {"dtype": result_type(*positional, 1.0)} if any(map(_is_whole, positional)) else named


def bincount(positional: list[Any], named: dict[str, Any]) -> Arguments:
    return positional, named | {"weights": _cast(named.get("weights"), _dtypes.float64, device_of(positional))}


def angle(positional: list[Any], named: dict[str, Any]) -> Arguments:
    narrow = _type_of(positional[0]) != _dtypes.bool_
    return floats(positional, named, 1, result_type(positional[0], np.float16(0)) if narrow else _dtypes.float64)


def average(positional: list[Any], named: dict[str, Any]) -> Arguments:
    (a,), weights = floats(positional, named)[0], named.get("weights")
    weights = operand(weights, device_of([a])) if isinstance(weights, list | tuple) else weights
    return [a], named | {"weights": _cast(weights, result_type(a, weights), device_of([a, weights]))}


def sort_complex(positional: list[Any], named: dict[str, Any]) -> Arguments:
    """Only the 8- and 16-bit integers fit complex64, says NumPy."""
    (a,) = positional
    is_narrow = a.dtype.kind in "iu" and a.itemsize < 4
    return [a if a.dtype.kind == "c" else a.astype(_dtypes.float32 if is_narrow else _dtypes.float64)], named
