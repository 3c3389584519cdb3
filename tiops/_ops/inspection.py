"""Questions about dtypes, devices and the namespace itself. None of them runs anything."""

import math
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

from tiops import _dtypes, _shapes
from tiops._dispatch import literals
from tiops._dispatch.symbols import example_of
from tiops._dtypes import DType, DTypeLike, Weak
from tiops._runtime import devices
from tiops._runtime.places import PLACES, DeviceLike, Place
from tiops._shapes import Shape
from tiops._tensor import foreign, host
from tiops._tensor.tensor import Tensor, TensorLike

Kind: TypeAlias = DTypeLike | tuple[DTypeLike, ...]

API_VERSION = "2025.12"
_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", API_VERSION)
_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}


def namespace(api_version: str | None) -> ModuleType:
    if api_version is not None and api_version not in _VERSIONS:
        raise ValueError(f"__array_namespace__: unknown version {api_version!r}; use one of {', '.join(_VERSIONS)}")
    return import_module("tiops")


def _dtype_of(op: str, item: object) -> DType:
    """Return the dtype that something is, names or has."""
    if isinstance(own := getattr(item, "dtype", None), np.dtype) and own.kind in "biufcV" and own.names is None:
        return _dtypes.parse(op, own)  # without reading it, which for a Dask array would compute it
    return foreign.dtype_of(op, foreign.as_numpy(op, item)) if foreign.is_array(item) else _dtypes.parse(op, item)


def operand_type(op: str, item: object) -> DType | Weak:
    """Return what an array, a dtype or a number brings to promotion."""
    is_data = isinstance(example_of(item), (list, tuple, range, *_dtypes.WEAKS))
    return literals.type_of(op, item) if is_data else _dtype_of(op, example_of(item))


def result_type(*arrays_and_dtypes: TensorLike | DTypeLike) -> DType:
    """Return the dtype in which arrays, dtypes and Python numbers meet in an op such as `add`."""
    if not arrays_and_dtypes:
        raise ValueError("result_type: needs at least one array, dtype or number")
    return _dtypes.promote("result_type", [operand_type("result_type", item) for item in arrays_and_dtypes])


def can_cast(from_: TensorLike | DTypeLike, to: DTypeLike, /) -> bool:
    """Return whether promotion takes one dtype to another. It takes any integer to any float, unlike NumPy's."""
    source, target = _dtype_of("can_cast", from_), _dtypes.parse("can_cast", to)
    try:
        return _dtypes.promote("can_cast", [source, target]) is target
    except TypeError:
        return False


def promote_types(type1: DTypeLike, type2: DTypeLike, /) -> DType:
    """Return `result_type` of two dtypes."""
    return _dtypes.promote("promote_types", [_dtypes.parse("promote_types", item) for item in (type1, type2)])


def issubdtype(arg1: DTypeLike, arg2: DTypeLike) -> bool:
    """Return whether a dtype is another, or belongs to a class such as `floating`, which here bfloat16 does too."""
    if arg1 in (_dtypes.bfloat16, _dtypes.bfloat16.type) and arg2 in (np.floating, np.inexact, np.number):
        return True
    return bool(np.issubdtype(arg1, arg2))


def iscomplexobj(x: TensorLike, /) -> bool:
    """Return whether an array's dtype is complex."""
    return result_type(x).kind == "c"


def isrealobj(x: TensorLike, /) -> bool:
    """Return whether an array's dtype is not complex."""
    return not iscomplexobj(x)


def isscalar(element: object) -> bool:
    """Return whether something is a number, a string, or a 0-d tensor, which stands for NumPy's scalars."""
    return element.ndim == 0 if isinstance(element, Tensor) else np.isscalar(example_of(element))


def _is_of(op: str, dtype: DType, kind: Kind) -> bool:
    def matches(one: DTypeLike) -> bool:
        if not isinstance(one, str):
            return dtype is _dtypes.parse(op, one)
        if one not in _KINDS:
            raise ValueError(f"{op}: unknown kind {one!r}; use a dtype or one of {', '.join(map(repr, _KINDS))}")
        return _dtypes.kind(dtype) in _KINDS[one]

    return True in [matches(one) for one in (kind if isinstance(kind, tuple) else (kind,))]


def isdtype(dtype: DTypeLike, kind: Kind) -> bool:
    """Return whether a dtype is of a kind: a name such as 'real floating', a dtype, or any of a tuple of them."""
    return _is_of("isdtype", _dtypes.parse("isdtype", dtype), kind)


@dataclass(frozen=True)
class FloatLimits:
    dtype: DType
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    smallest_subnormal: float
    tiny: float
    epsneg: float
    resolution: float
    precision: int
    nmant: int
    minexp: int
    maxexp: int


@dataclass(frozen=True)
class IntegerLimits:
    dtype: DType
    bits: int
    max: int
    min: int


def finfo(type: TensorLike | DTypeLike, /) -> FloatLimits:
    """Return the limits of a float dtype, or of a complex one's parts, as Python numbers under NumPy's names."""
    dtype = _dtypes.real_of(_dtype_of("finfo", type))
    if not _dtypes.is_inexact(dtype):
        raise ValueError(f"finfo: {dtype} is not a float or complex dtype; use iinfo for integers")
    limits = ml_dtypes.finfo(dtype)
    fields = FloatLimits.__annotations__.items()
    return FloatLimits(dtype, **{name: kind(getattr(limits, name)) for name, kind in fields if name != "dtype"})


def iinfo(type: TensorLike | DTypeLike, /) -> IntegerLimits:
    """Return the limits of an integer dtype."""
    dtype = _dtype_of("iinfo", type)
    if dtype.kind not in "iu":
        raise ValueError(f"iinfo: {dtype} is not an integer dtype; use finfo for floats")
    limits = np.iinfo(dtype)
    return IntegerLimits(dtype, limits.bits, limits.max, limits.min)


def _shape_of(op: str, x: TensorLike) -> Shape:
    if isinstance(x, Tensor):
        return x.shape
    return () if isinstance(example_of(x), _dtypes.WEAKS) else host.as_array(op, x).shape


def shape(x: TensorLike, /) -> Shape:
    """Return the shape of a tensor, or of data that could become one."""
    return _shape_of("shape", x)


def ndim(x: TensorLike, /) -> int:
    """Return the number of axes."""
    return len(_shape_of("ndim", x))


def size(x: TensorLike, /, axis: _shapes.AxisLike = None) -> int:
    """Return the number of elements, in all or along some axes."""
    sizes = _shape_of("size", x)
    return math.prod(sizes[at] for at in _shapes.parse_axes("size", axis, len(sizes)))


class __array_namespace_info__:
    """What the Array API standard lets a caller ask of tiops. Every device has every dtype."""

    __module__ = "tiops"

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": _shapes.MAX_RANK}

    def default_device(self) -> Place:
        return PLACES[devices.get_device()]

    def devices(self) -> tuple[Place, ...]:
        return tuple(PLACES[name] for name in devices.devices())

    def default_dtypes(self, *, device: DeviceLike | None = None) -> dict[str, DType]:
        devices.resolve("default_dtypes", device)
        return {
            "real floating": _dtypes.of_weak(float),
            "complex floating": _dtypes.of_weak(complex),
            "integral": _dtypes.of_weak(int),
            "indexing": _dtypes.int64,
        }

    def dtypes(self, *, device: DeviceLike | None = None, kind: Kind | None = None) -> dict[str, DType]:
        """Return the standard's dtypes by name. float16 and bfloat16 work too, but are not among them."""
        devices.resolve("dtypes", device)
        standard = [dtype for dtype in _dtypes.ALL if _dtypes.widened(dtype) is dtype]
        return {dtype.name: dtype for dtype in standard if kind is None or _is_of("dtypes", dtype, kind)}
