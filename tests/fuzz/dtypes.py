"""The dtype rules of docs/tensors.md, written again so that tiops's own are not their judge."""

import ml_dtypes
import numpy as np

from fuzz.program import Unfit

DEFAULT = np.dtype("float32")
_BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
_OF_NUMBERS = {bool: np.dtype(bool), int: np.dtype("int64"), float: DEFAULT, complex: np.dtype("complex64")}
_KEEP_DIGITS = ("add", "subtract", "floor_divide", "remainder", "fmod", "sin", "cos", "tan")


def is_number(item):
    return type(item) in _OF_NUMBERS


def dtype_of(item):
    return _OF_NUMBERS.get(type(item)) if is_number(item) else item.dtype


def kind(dtype):
    return "f" if dtype == _BFLOAT16 else dtype.kind


def level(item):
    return {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}[kind(dtype_of(item))]


def is_inexact(item):
    return level(item) >= 2


def promoted(operands):
    arrays = [item for item in operands if not is_number(item)]
    highest = max(operands, key=level)
    if not arrays:
        return dtype_of(highest)
    top = max(map(level, arrays))
    if level(highest) > top and top < 2:
        return dtype_of(highest)
    dtypes = {item.dtype for item in arrays if level(item) >= min(top, 2)}
    if level(highest) > top:
        dtypes.add(dtype_of(highest))
    if len(dtypes) == 1:
        return dtypes.pop()
    dtype = np.result_type(*(DEFAULT if dtype == _BFLOAT16 else dtype for dtype in dtypes))
    if top == 1 and dtype.kind == "f":
        raise Unfit("no integer holds both")
    return dtype


def with_integers(op, dtype, operands, integers):
    """Return the dtype of a float result from some integer arrays, and the one in which they are read."""
    if kind(dtype) not in "fc" or not integers:
        return dtype, dtype
    long = any(item.itemsize > 2 for item in integers)
    if op == "divide" and long and all(is_number(item) or not is_inexact(item) for item in operands):
        dtype = np.result_type(dtype, np.float64)
    least = np.float64 if long and op in _KEEP_DIGITS else DEFAULT
    widens = op in _KEEP_DIGITS or (op in ("multiply", "divide") and any(item.dtype != bool for item in integers))
    return dtype, np.result_type(DEFAULT if dtype == _BFLOAT16 else dtype, least) if widens else dtype


def converted(item, dtype):
    """A Python integer that does not fit is an OverflowError."""
    if is_number(item) and dtype.kind in "iu":
        return np.array(item, dtype)
    array = np.asarray(item)
    return (array.real if array.dtype.kind == "c" and dtype.kind not in "cb" else array).astype(dtype)


def widened(array, real=np.float64):
    return array.astype({2: real, 3: np.result_type(real, 1j)}.get(level(array), array.dtype))
