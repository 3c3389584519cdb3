"""The dtypes, the default among them, and promotion."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

DType: TypeAlias = np.dtype[Any]
DTypeLike: TypeAlias = DType | type | str
# A Python number has no dtype of its own: it adapts to the arrays that it meets.
Weak: TypeAlias = type[bool] | type[int] | type[float] | type[complex]

bool_: DType = np.dtype("bool")
int8: DType = np.dtype("int8")
int16: DType = np.dtype("int16")
int32: DType = np.dtype("int32")
int64: DType = np.dtype("int64")
uint8: DType = np.dtype("uint8")
uint16: DType = np.dtype("uint16")
uint32: DType = np.dtype("uint32")
uint64: DType = np.dtype("uint64")
float16: DType = np.dtype("float16")
# A copy: unpickling an array from ml_dtypes before 0.5.4 changes the flags of NumPy's one object, and so its hash.
bfloat16: DType = np.dtype(ml_dtypes.bfloat16).newbyteorder("=")
float32: DType = np.dtype("float32")
float64: DType = np.dtype("float64")
complex64: DType = np.dtype("complex64")
complex128: DType = np.dtype("complex128")

INTEGERS = (int8, int16, int32, int64, uint8, uint16, uint32, uint64)
FLOATS = (float16, bfloat16, float32, float64)
COMPLEXES = (complex64, complex128)
ALL = (bool_, *INTEGERS, *FLOATS, *COMPLEXES)
WEAKS: tuple[Weak, ...] = (bool, int, float, complex)


class _Canonical(dict[DType, DType]):
    """Finds bfloat16 whatever its hash has become."""

    def __contains__(self, dtype: object) -> bool:
        return super().__contains__(dtype) or dtype == bfloat16

    def __missing__(self, dtype: DType) -> DType:
        if dtype != bfloat16:
            raise KeyError(dtype)
        return bfloat16


# Maps each dtype to the one object above, so that `is` compares them ("q" and "l" are both int64).
CANONICAL = _Canonical({dtype: dtype for dtype in ALL})
KIND_NAMES = {"b": "bool", "i": "signed integer", "u": "unsigned integer", "f": "real float", "c": "complex"}
_LEVELS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}
_WEAK_LEVELS = {bool: 0, int: 1, float: 2, complex: 3}

default = float32  # a small call reads it as `_dtypes.default`, which is quicker than a call


def get_default_dtype() -> DType:
    """Return the dtype of Python floats and of creation functions: float32 unless it was set."""
    return default


def set_default_dtype(dtype: DTypeLike) -> None:
    """Set the dtype of Python floats and of creation functions to a real float type."""
    global default
    chosen = parse("set_default_dtype", dtype)
    if kind(chosen) != "f":
        raise TypeError(f"set_default_dtype: got {chosen}; use float16, bfloat16, float32 or float64")
    default = chosen


def parse(op: str, dtype: object) -> DType:
    """Return the dtype that an object or a string names."""
    if isinstance(dtype, np.dtype) and (known := CANONICAL.get(dtype)) is not None:
        return known
    try:
        if dtype is not None:  # NumPy reads None as float64
            return CANONICAL[np.dtype(dtype).newbyteorder("=")]  # type: ignore[call-overload]
    except (TypeError, ValueError, KeyError, SyntaxError):
        pass
    raise TypeError(f"{op}: unsupported dtype {dtype!r}; use one of {', '.join(map(str, ALL))}")


def kind(dtype: DType) -> str:
    """Return NumPy's kind letter, with bfloat16 among the floats."""
    return "f" if dtype == bfloat16 else dtype.kind


def is_inexact(dtype: DType) -> bool:
    return kind(dtype) in "fc"


def real_of(dtype: DType) -> DType:
    """Return the dtype of a value's real part."""
    return {complex64: float32, complex128: float64}.get(dtype, dtype)


def complex_of(dtype: DType) -> DType:
    """Return the narrowest complex dtype that holds an inexact one."""
    return complex128 if real_of(dtype) is float64 else complex64


def widened(dtype: DType) -> DType:
    """Return the dtype that arithmetic on `dtype` is done in: float32 for the 16-bit floats."""
    return float32 if dtype in (float16, bfloat16) else dtype


def holding(dtype: DType) -> DType:
    """As `widened`, and for integers the float that keeps their digits, as far as any does."""
    return widened(dtype) if is_inexact(dtype) else float64 if dtype.itemsize > 2 else float32


def widest(dtype: DType) -> DType:
    """Return float64 for a real float, complex128 for a complex one, and any other dtype as it is."""
    return {"f": float64, "c": complex128}.get(kind(dtype), dtype)


def check_cast(op: str, source: DType, target: DType, casting: str) -> None:
    """Raise unless one of NumPy's rules for `casting` allows a conversion."""
    if casting == "same_kind":  # NumPy does not count bfloat16 among the floats
        allowed = "buifc".index(kind(source)) <= "buifc".index(kind(target))
    else:
        allowed = np.can_cast(source, target, casting)  # type: ignore[arg-type]
    if not allowed:
        raise TypeError(f"{op}: cannot cast {source} to {target} with casting={casting!r}; use astype")


def of_weak(weak: Weak) -> DType:
    """Return the dtype of a Python number that meets no array."""
    return (bool_, int64, default, complex_of(default))[_WEAK_LEVELS[weak]]


def promote(op: str, operands: Sequence[DType | Weak]) -> DType:
    """Return the dtype in which operands meet.

    Within a kind this is the Array API's table. Across kinds the higher kind keeps its dtype, so nothing
    becomes float64 unasked.
    """
    if len({*map(id, operands)}) == 1 and isinstance(operands[0], np.dtype):
        return operands[0]
    strong = [operand for operand in operands if isinstance(operand, np.dtype)]
    weak = max((o for o in operands if not isinstance(o, np.dtype)), key=_WEAK_LEVELS.__getitem__, default=bool)
    if not strong:
        return of_weak(weak)
    strong.sort(key=lambda dtype: -_LEVELS[kind(dtype)])
    dtype = reduce(lambda higher, lower: _promote_pair(op, higher, lower), strong)
    if _WEAK_LEVELS[weak] <= _LEVELS[kind(dtype)]:
        return dtype
    return complex_of(dtype) if kind(dtype) == "f" else of_weak(weak)


def _promote_pair(op: str, higher: DType, lower: DType) -> DType:
    if higher is lower or (is_inexact(higher) and not is_inexact(lower)):
        return higher
    result = CANONICAL[np.promote_types(widened(higher), widened(lower))]
    if is_inexact(result) and not is_inexact(higher):
        raise TypeError(f"{op}: no integer dtype holds both {higher} and {lower}; cast one with astype")
    return result
