"""Measures of error that need no import of tiops, which stays out of its peers' processes."""

from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import mpmath
import numpy as np


def sample(arrays: Sequence[np.ndarray], most: int) -> list[np.ndarray]:
    """Return evenly spaced elements. The step is odd, so that they fall in every lane of a vector."""
    return [array[:: -(-array.size // most) | 1] for array in arrays]


def widen(array: np.ndarray) -> np.ndarray:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64, copy=False)


def _worst_ulp(distance: np.ndarray, size: np.ndarray, dtype: np.dtype) -> float:
    info = ml_dtypes.finfo(dtype)
    exponent = np.frexp(np.maximum(size, float(info.smallest_normal)))[1]
    return float(np.max(distance / np.ldexp(1.0, exponent - 1 - info.nmant)))


def ulp_error(
    result: np.ndarray, inputs: Sequence[np.ndarray], double: Callable[..., Any], precise: Callable[..., Any]
) -> float:
    """Return the worst error of a sample, in ULP of the result's dtype. A complex number's unit is its modulus's.

    The reference is `double` on 65,536 elements in float64, or if that is no wider, `precise` on 4,096 in mpmath.
    """
    if result.dtype not in (np.float64, np.complex128):
        found, *given = map(widen, sample([result, *inputs], 1 << 16))
        right = double(*given)
        return _worst_ulp(np.abs(found - right), np.abs(right), result.dtype)
    with mpmath.workprec(100):
        found, *given = (np.array([*map(mpmath.mpmathify, x.tolist())]) for x in sample([result, *inputs], 1 << 12))
        right = np.array([*map(precise, *given)])
        return _worst_ulp(np.abs(found - right).astype(float), np.abs(right).astype(float), result.dtype)


def normwise_error(results: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> float:
    """Return an array's largest error over its largest right value, for the worst of the arrays."""
    errors = []
    for result, right in zip(results, expected, strict=True):
        assert (result.shape, result.dtype) == (np.shape(right), np.float32)
        errors.append(np.abs(result - right).max() / np.abs(right).max())
    return float(np.max(errors))
