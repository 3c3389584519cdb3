"""exp, log and their kin."""

import math
from typing import Any

import ml_dtypes
import numpy as np

from tiops._dtypes import DType
from tiops.testing._row import POSITIVE, Row, scipy_special


def to_overflow(rng: np.random.Generator, dtype: DType, count: int) -> list[Any]:
    """Sample the arguments of exp evenly, from before it underflows until after it overflows."""
    info = ml_dtypes.finfo(dtype)
    return [rng.uniform(math.log(info.smallest_subnormal) - 2, math.log(info.max) + 2, count)]


def near_one(rng: np.random.Generator, dtype: DType, count: int) -> list[Any]:
    offset = rng.uniform(-0.5, 0.5, count) * 2.0 ** -rng.integers(0, ml_dtypes.finfo(dtype).nmant, count)
    return [(1 + offset) * np.exp(1j * rng.uniform(-4, 4, count)) if dtype.kind == "c" else 1 + offset]


ROWS = [
    Row("exp", np.exp, ulps=1.5, exact=lambda mp, x: mp.exp(x), hard=to_overflow),
    Row("expm1", np.expm1, ulps=1.5, exact=lambda mp, x: mp.expm1(x), hard=to_overflow),
    Row("log", np.log, (POSITIVE,), "fc", ulps=1.5, complex_ulps=2, exact=lambda mp, x: mp.log(x), hard=near_one),
    Row(
        "erf", lambda x: scipy_special().erf(x), ((-6.0, 6.0),), ulps=1.5, exact=lambda mp, x: mp.erf(x), hard=near_one
    ),
    Row(
        "sigmoid",
        lambda x: np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x))),
        ((-8.0, 8.0),),
        ulps=3,
        exact=lambda mp, x: 1 / (1 + mp.exp(-x)),
        hard=to_overflow,
    ),
]
