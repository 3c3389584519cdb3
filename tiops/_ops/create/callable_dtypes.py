"""The dtypes under their public names, and under NumPy's names for C's types."""

from typing import Any

import numpy as np

from tiops import _dtypes
from tiops._dispatch.symbols import compute, example_of
from tiops._dtypes import DType
from tiops._ops.create.scalars import astype
from tiops._ops.shape.assembling import array
from tiops._tensor.tensor import Tensor


class CallableDType:
    """A dtype that also converts, as `np.float32` does. NumPy's dtypes cannot be subclassed, so this stands for one.

    It equals that dtype, and has its hash and attributes. NumPy reads it through `dtype`, as it does JAX's.
    """

    __slots__ = ("__name__", "__numpy_dtype__", "dtype")
    __module__ = "tiops"
    __class__: Any = np.dtype  # for `isinstance`, which heeds it before NumPy 2.6

    def __init__(self, dtype: DType) -> None:
        self.dtype = self.__numpy_dtype__ = dtype
        self.__name__ = dtype.name

    def __call__(self, x: Any = 0, /, *imag: Any) -> Any:
        """A number gives NumPy's scalar, which has a dtype and needs no device. An array gives a tensor."""
        if imag or isinstance(example_of(x), int | float | complex | str | np.generic):
            return compute(self.dtype.type, x, *imag)
        return astype(x, self.dtype) if isinstance(x, Tensor) else array(x, self.dtype)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.dtype, name)

    def __eq__(self, other: object) -> bool:
        return self.dtype == other

    def __lt__(self, other: Any) -> Any:
        return self.dtype < other

    def __le__(self, other: Any) -> Any:
        return self.dtype <= other

    def __gt__(self, other: Any) -> Any:
        return self.dtype > other

    def __ge__(self, other: Any) -> Any:
        return self.dtype >= other

    def __hash__(self) -> int:
        return hash(self.dtype)

    def __instancecheck__(self, instance: object) -> bool:
        return isinstance(example_of(instance), self.dtype.type)

    def __reduce__(self) -> str:
        return self.dtype.name

    def __repr__(self) -> str:
        return repr(self.dtype)

    def __str__(self) -> str:
        return str(self.dtype)


def _callable(dtype: DType) -> Any:
    return CallableDType(dtype)  # to a type checker it is both a dtype and a function


bool_ = _callable(_dtypes.bool_)
int8, int16, int32, int64, uint8, uint16, uint32, uint64 = map(_callable, _dtypes.INTEGERS)
float16, bfloat16, float32, float64 = map(_callable, _dtypes.FLOATS)
complex64, complex128 = map(_callable, _dtypes.COMPLEXES)

byte, short, intc, ubyte, ushort, uintc = int8, int16, int32, uint8, uint16, uint32
int_ = intp = longlong = int64
uint = uintp = ulonglong = uint64
half, single, double, csingle, cdouble = float16, float32, float64, complex64, complex128
