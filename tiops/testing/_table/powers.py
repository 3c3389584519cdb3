"""Powers and roots."""

from typing import Any

import numpy as np

from tiops._dtypes import DType
from tiops.testing._row import ANYWHERE, POSITIVE, Row
from tiops.testing._table.arithmetic import finite_if_complex
from tiops.testing._table.exponential import near_one, to_overflow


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
        return (np.abs(y) <= 10) & np.isfinite(x) & (x != 0) & (np.abs(np.log(np.abs(x))) < 80)
    return (y >= 0) | (x.dtype.kind == "f")


ROWS = [
    Row("sqrt", np.sqrt, (POSITIVE,), exact=lambda mp, x: mp.sqrt(x)),
    Row(
        "square",
        np.square,
        kinds="iufc",
        complex_ulps=3,
        exact=lambda mp, x: x * x,
        applies=lambda x: finite_if_complex(x, (np.abs(x) ** 2).astype(np.float32) * x / x),
        flushes=True,
    ),
    Row(
        "pow",
        np.power,
        (POSITIVE, ANYWHERE),
        "iufc",
        ulps=2,
        exact=lambda mp, x, y: mp.power(x, y) if abs(y * mp.log(abs(x))) < 1e4 else None,
        reference_ulps=2000,  # NumPy's complex power loses about |y log x| ULP
        hard=_large_exponents,
        applies=_pow_applies,
    ),
]
