"""Inputs for checks: special values, random bit patterns, and each op's usual range."""

import itertools
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from tiops import _dtypes
from tiops._dtypes import DType
from tiops._tensor.host import converted
from tiops.testing._row import Range, Row


def special_values(dtype: DType) -> NDArray[Any]:
    dtype = _dtypes.parse("special_values", dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        info, bits = np.iinfo(dtype), 8 * dtype.itemsize
        numbers = {0, 1, 2, 3, 7, bits - 1, bits, bits + 1, info.max - 1, info.max, info.min, info.min + 1, -1, -2, -7}
        return np.array(sorted(n for n in numbers if n >= info.min), dtype)
    if dtype.kind == "c":
        parts = np.array([0.0, -0.0, 0.5, 1.0, -1.0, -2.0, np.inf, -np.inf, np.nan], _dtypes.real_of(dtype))
        return np.array(list(itertools.product(parts, parts))).view(dtype).ravel()
    limits = ml_dtypes.finfo(dtype)
    edges = [limits.smallest_subnormal, limits.smallest_normal, limits.max, 1 + limits.eps, 1 - limits.epsneg]
    whole = 2.0**limits.nmant
    sizes = [0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, whole - 0.5, whole + 1, 2 * whole, np.inf, np.nan, *map(float, edges)]
    return converted(np.array([*sizes, *(-size for size in sizes)]), dtype)


def random_bits(rng: np.random.Generator, dtype: DType, count: int) -> NDArray[Any]:
    """Return values of every size that the dtype has, each exponent as likely as any other."""
    if dtype.kind == "b":
        return rng.random(count) < 0.5
    return np.frombuffer(rng.bytes(count * dtype.itemsize), dtype).copy()


def usual(rng: np.random.Generator, dtype: DType, span: Range, shape: int | tuple[int, ...]) -> NDArray[Any]:
    real, dtype = rng.uniform(*span, shape), _dtypes.parse("usual", dtype)
    if dtype.kind == "c":
        return converted(real + 1j * rng.uniform(-2, 2, shape), dtype)
    if dtype.kind == "b":
        return np.asarray(real > sum(span) / 2)
    return converted(np.rint(np.abs(real) if dtype.kind == "u" else real) if dtype.kind in "iu" else real, dtype)


def samples(row: Row, dtype: DType, count: int, seed: int = 0) -> list[NDArray[Any]]:
    """Return an array for each input of an op, with about `count` elements of each sort."""
    rng, dtype = np.random.default_rng(seed), _dtypes.parse("samples", dtype)
    if not row.elementwise:
        return [usual(rng, dtype, span, (7, count // 7, 3)) for span in row.ranges]
    lots = [
        [grid.ravel() for grid in np.meshgrid(*[special_values(dtype)] * len(row.ranges))]
        if len(row.ranges) < 3
        else None,
        [rng.choice(special_values(dtype), count) for _ in row.ranges] if len(row.ranges) >= 3 else None,
        [random_bits(rng, dtype, count) for _ in row.ranges],
        [usual(rng, dtype, span, count) for span in row.ranges],
    ]
    with np.errstate(all="ignore"):
        if row.hard is not None and _dtypes.is_inexact(dtype):
            lots.append([converted(np.asarray(array), dtype) for array in row.hard(rng, dtype, count)])
        arrays = [np.concatenate(pieces) for pieces in zip(*filter(None, lots), strict=True)]
        if row.applies is None:
            return arrays
        keep = row.applies(*(converted(array, _dtypes.widest(dtype)) for array in arrays))
    return [array[np.broadcast_to(keep, array.shape)] for array in arrays]
