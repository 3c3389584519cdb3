"""Python's floats, alone or in lists, have no dtype: they take the precision of the arrays that they meet."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tiops import _dtypes
from tiops._dispatch.symbols import example_of
from tiops._dtypes import WEAKS, DType, Weak
from tiops._tensor import host
from tiops._tensor.tensor import Tensor


def is_float(own: DType | Weak) -> bool:
    """Return whether a type is Python's float or complex. NumPy holds float64 equal to `float`, so `in` fails."""
    return own is float or own is complex


def type_of(op: str, data: object) -> DType | Weak:
    """Return what a number, a list or an array brings to promotion."""
    data = example_of(data)
    if isinstance(data, Tensor):
        return data.dtype
    if isinstance(data, WEAKS) and not isinstance(data, np.generic):
        return next(kind for kind in WEAKS if isinstance(data, kind))
    leaves = host.leaves_of(op, data)
    dtype = _dtypes.promote(op, [*leaves] or [float])
    if _dtypes.is_inexact(dtype) and not any(isinstance(x, np.dtype) and _dtypes.is_inexact(x) for x in leaves):
        return complex if dtype.kind == "c" else float
    return dtype


def exact_dtype(op: str, data: object) -> DType | None:
    """Return the dtype that keeps every digit of data, if it is made of Python floats."""
    return _dtypes.promote(op, [own, _dtypes.float64]) if is_float(own := type_of(op, data)) else None


def dtypes_of(op: str, items: Sequence[Any]) -> list[DType | None]:
    """Return the dtype to read each operand in, if it is made of Python floats and meets an array of floats."""
    if all(isinstance(item, Tensor) for item in items):
        return [None] * len(items)
    types = [type_of(op, item) for item in items]
    floats = {_dtypes.real_of(own) for own in types if isinstance(own, np.dtype) and _dtypes.is_inexact(own)}
    return [_dtypes.promote(op, [*floats, own]) if floats and is_float(own) else None for own in types]


def with_arrays(op: str, items: Sequence[Any], met: DType | None = None) -> list[Any]:
    """Return operands with NumPy arrays for the lists that take their precision from the others, or from a dtype."""
    dtypes = dtypes_of(op, items if met is None else [*items, met.type(0)])
    return [
        host.as_array(op, item, dtype) if dtype is not None and isinstance(item, list | tuple) else item
        for item, dtype in zip(items, dtypes, strict=False)
    ]
