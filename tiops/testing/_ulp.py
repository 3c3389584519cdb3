"""Error in units in the last place."""

import math
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from tiops import _dtypes
from tiops._dtypes import DType
from tiops._tensor.tensor import Tensor, TensorLike


def ulp_error(actual: TensorLike, expected: Any, *, floor: Any = 0.0) -> NDArray[np.float64]:
    """Return each element's error, in units in the last place of `actual`'s dtype at the expected value.

    `expected` should be wider than `actual`: float64 for float32, and for float64 a list or an object array of
    mpmath numbers, Decimals or Fractions. A correctly rounded result is then within 0.5. A wrong NaN, infinity
    or sign of zero is infinitely wrong, and so is an unequal integer. For complex numbers the unit is that of
    the modulus, and the signs of zeros are not compared.

    To count absolute error near a function's zeros, give `floor`, a number or an array: where the expected value
    is smaller than that, the unit is the floor's.
    """
    got, want = (np.asarray(item.detach() if isinstance(item, Tensor) else item) for item in (actual, expected))
    dtype = _dtypes.parse("ulp_error", got.dtype)
    if got.shape != want.shape:
        raise ValueError(f"ulp_error: the shapes {got.shape} and {want.shape} differ")
    if not _dtypes.is_inexact(dtype):
        return np.asarray(np.where(got == want, 0.0, math.inf))
    with np.errstate(all="ignore"):
        least = np.broadcast_to(floor, got.shape).ravel()
        return _errors(got.ravel().astype(_dtypes.widest(dtype)), want.ravel(), dtype, least).reshape(got.shape)


def _unit(size: NDArray[Any], dtype: DType) -> NDArray[Any]:
    info = ml_dtypes.finfo(_dtypes.real_of(dtype))
    exponent = np.frexp(np.clip(size, float(info.smallest_normal), np.finfo(float).max))[1]
    unit: NDArray[Any] = np.ldexp(1.0, exponent - 1 - info.nmant)
    return unit


def _errors(got: NDArray[Any], want: NDArray[Any], dtype: DType, floor: NDArray[Any]) -> NDArray[np.float64]:
    exact = want.dtype == object
    if not exact and want.dtype.itemsize < 8:
        want = want.astype(np.complex128 if want.dtype.kind == "c" else np.float64)
    near = np.array([_nearest(number) for number in want]) if exact else want
    size = np.hypot(*(np.nan_to_num(part, posinf=0, neginf=0) for part in (near.real, near.imag))).astype(float)
    largest = float(ml_dtypes.finfo(_dtypes.real_of(dtype)).max)
    unit = _unit(np.fmax(np.minimum(size, largest), floor), dtype)
    errors = np.zeros(got.shape)
    for part in ("real", "imag") if "c" in (dtype.kind, near.dtype.kind) else ("real",):
        a, b = getattr(got, part), getattr(near, part)
        error = (np.abs(a - b) / unit).astype(float)
        if exact:
            for i in np.flatnonzero(np.isfinite(error)):
                number = getattr(want[i], part)
                kind = float if isinstance(number, int) else type(number)
                error[i] = abs(number - kind(float(a[i]))) / kind(float(unit[i]))
        overflowed = np.isinf(a) & (a == b.astype(_dtypes.real_of(dtype)).astype(float))
        error = np.where(overflowed | (np.isnan(a) & np.isnan(b)), 0.0, np.where(np.isnan(error), math.inf, error))
        errors = np.hypot(errors, error)
    if dtype.kind != "c":
        errors[(got == 0) & (near == 0) & (np.signbit(got) != np.signbit(near.real))] = math.inf
    return errors


def _nearest(number: Any) -> float | complex:
    return complex(number) if number.imag != 0 else float(number.real)
