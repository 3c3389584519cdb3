"""Modified Bessel functions."""

import math
from typing import Any

import ml_dtypes
import numpy as np

from tiops._dtypes import DType
from tiops._ops.special.bessel import I0, I0E, I1, I1E
from tiops.testing._row import Row


def _hard(rng: np.random.Generator, dtype: DType, count: int) -> list[Any]:
    """Sample where the two methods meet, up to overflow, and where exp has overflowed but the result has not."""
    edge, size = math.log(ml_dtypes.finfo(dtype).max), count // 3
    spans = (-14.0, 14.0), (-edge, edge), (edge - 1, edge + 6)
    return [np.concatenate([rng.uniform(low, high, size) for low, high in spans])]


def _exact(order: int, *, scaled: bool) -> Any:
    def exact(mp: Any, x: Any) -> Any:
        if abs(x) > 2**70:  # the series' first term is exact enough, and mpmath is slow here
            return mp.sign(x) ** order / mp.sqrt(2 * mp.pi * abs(x)) if scaled else None
        return mp.besseli(order, x) * (mp.exp(-abs(x)) if scaled else 1)

    return exact


ROWS = [
    Row(f"special.{op.name}", op.reference, ulps=10, exact=_exact(order, scaled=scaled), reference_ulps=16, hard=_hard)
    for op, order, scaled in ((I0, 0, False), (I0E, 0, True), (I1, 1, False), (I1E, 1, True))
]
