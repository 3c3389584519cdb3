"""Modified Bessel functions."""

import math
from typing import Any

import ml_dtypes
import numpy as np

from tiops._dtypes import DType
from tiops.testing._row import Row, scipy_special


def unscaled(scaled: Any, x: Any) -> Any:
    """Multiply by exp(|x|) in two steps. SciPy's i0 and i1 take one, and so overflow too soon."""
    half = np.exp(np.abs(x) / 2)
    return scaled * half * half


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


def _row(name: str) -> Row:
    order, scaled = int(name[1]), name.endswith("e")

    def reference(x: Any) -> Any:
        value = getattr(scipy_special(), f"i{order}e")(x)
        return value if scaled else unscaled(value, x)

    return Row(f"special.{name}", reference, ulps=10, exact=_exact(order, scaled=scaled), reference_ulps=16, hard=_hard)


ROWS = [_row(name) for name in ("i0", "i0e", "i1", "i1e")]
