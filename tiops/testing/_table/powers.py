"""Powers and roots."""

from typing import Any

import ml_dtypes
import numpy as np

from tiops._dtypes import DType
from tiops.testing._row import ANYWHERE, POSITIVE, Row
from tiops.testing._table.arithmetic import product_is_finite
from tiops.testing._table.exponential import near_one, to_overflow


def alike_in_size(rng: np.random.Generator, dtype: DType, count: int) -> list[Any]:
    """Sample pairs of any size, often at the ends of the range, in which neither number is lost beside the other."""
    info = ml_dtypes.finfo(dtype)
    exponents = rng.integers(2 * info.minexp, 2 * info.maxexp, count)
    exponents = np.clip(exponents, info.minexp - rng.integers(-2, info.nmant, count), info.maxexp)
    return list(np.ldexp(rng.uniform(-1, 1, (2, count)), exponents))


def _at_the_ends(rng: np.random.Generator, dtype: DType, count: int) -> list[Any]:
    x, y = alike_in_size(rng, dtype, count)
    return [x + 1j * y if dtype.kind == "c" else x]


def _large_exponents(rng: np.random.Generator, dtype: DType, count: int) -> list[Any]:
    """Pair bases with exponents that spread the results over the whole range, where log's error counts most."""
    if dtype.kind == "c":
        return [rng.normal(size=count) + 1j * rng.normal(size=count), rng.choice([2, -3.4, -2, -0.1, 0.7, 5.4], count)]
    x = np.where(rng.random(count) < 0.5, near_one(rng, dtype, count)[0], rng.uniform(0.5, 2, count)).astype(dtype)
    y = to_overflow(rng, dtype, count)[0] / np.log(x.astype(float))
    negative = rng.random(count) < 0.2
    return [np.where(negative, -x, x), np.where(negative, np.rint(y), y)]


def _pow_applies(x: Any, y: Any) -> Any:
    if x.dtype.kind == "c":  # the error grows with the exponent
        return (np.abs(y) <= 10) & np.isfinite(x) & (x != 0) & np.isfinite(np.abs(x) ** y.real) & np.isfinite(np.abs(x))
    return (y >= 0) | (x.dtype.kind == "f")


ROWS = [
    Row("sqrt", np.sqrt, (POSITIVE,), "fc", complex_ulps=3, exact=lambda mp, x: mp.sqrt(x), hard=_at_the_ends),
    Row("rsqrt", lambda x: 1 / np.sqrt(x), (POSITIVE,), ulps=1.5, exact=lambda mp, x: 1 / mp.sqrt(x), hard=near_one),
    Row("cbrt", np.cbrt, (POSITIVE,), ulps=1, exact=lambda mp, x: mp.sign(x) * mp.cbrt(abs(x)), hard=near_one),
    Row("hypot", np.hypot, (ANYWHERE, ANYWHERE), ulps=1.5, exact=lambda mp, x, y: mp.hypot(x, y), hard=alike_in_size),
    Row(
        "square",
        np.square,
        kinds="iufc",
        complex_ulps=3,
        exact=lambda mp, x: x * x,
        applies=lambda x: product_is_finite(x, x),
        flushes=True,
    ),
    Row(
        "pow",
        np.power,
        (POSITIVE, ANYWHERE),
        "iufc",
        ulps=1,
        exact=lambda mp, x, y: mp.power(x, y) if abs(y * mp.log(abs(x))) < 1e4 else None,
        reference_ulps=2000,  # NumPy's complex power loses about |y log x| ULP
        hard=_large_exponents,
        applies=_pow_applies,
    ),
]
