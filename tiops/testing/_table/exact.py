"""Ops that lose nothing: rounding, remainders, extrema, bits and classes of floats."""

from typing import Any

import ml_dtypes
import numpy as np

from tiops._dtypes import DType
from tiops.testing._row import ANYWHERE, Row
from tiops.testing._samples import random_bits

BOTH = (ANYWHERE, ANYWHERE)
# Each stays clear of the steps, where a 16-bit sample would land, and central differences mean nothing.
BETWEEN_STEPS = ((1.0625, 1.4375),)
QUOTIENT_NEAR_MINUS_THREE = ((-3.75, -3.25), (1.3125, 1.5))


def _near_halves(rng: np.random.Generator, dtype: DType, count: int) -> list[Any]:
    """Whole numbers and halves of every size that has them, and their neighbours."""
    info = ml_dtypes.finfo(dtype)
    halves = np.rint(rng.uniform(-2, 2, count) * 2.0 ** rng.integers(0, info.nmant + 2, count)) / 2
    return [halves * (1 + float(info.eps) * rng.integers(-1, 2, count))]


def _near_multiples(rng: np.random.Generator, dtype: DType, count: int) -> list[Any]:
    """Dividends at or beside a multiple of the divisor. Half of the divisors are subnormal, or nearly."""
    info = ml_dtypes.finfo(dtype)
    tiny = float(info.smallest_normal) * rng.uniform(-4, 4, count) ** 5 / 64
    y = np.where(rng.random(count) < 0.5, tiny, random_bits(rng, dtype, count).astype(float))
    return [y * _near_halves(rng, dtype, count)[0], y]


def _division(name: str, reference: Any) -> Row:
    return Row(name, reference, QUOTIENT_NEAR_MINUS_THREE, "iuf", ulps=0, hard=_near_multiples, widens=False)


def _floor_divide(x: Any, y: Any) -> Any:
    """NumPy's, except at infinities, where the Array API prefers the plain quotient."""
    return x // y if x.dtype.kind in "iu" else np.where(np.isinf(x) | np.isinf(y), x / y, x // y)


def _extremum(pick: Any, zero: Any) -> Any:
    """NumPy's choice between 0.0 and -0.0 depends on the processor, so that one is made here."""
    return lambda x, y: np.where((x == 0) & (y == 0), zero(x, y), pick(x, y)) if x.dtype.kind == "f" else pick(x, y)


def _clip(x: Any, low: Any, high: Any) -> Any:
    """NumPy's, but with the sign of zero settled: a bound replaces x only if x is beyond it."""
    inside, below = (low <= x) & (x <= high), (x < low) & (low <= high)
    result = np.clip(x, low, high)
    return np.select([inside, below, result == high], [x, low, high], result)


def _nan_to_num(x: Any) -> Any:
    if x.dtype != ml_dtypes.bfloat16:
        return np.nan_to_num(x)
    largest = float(ml_dtypes.finfo(x.dtype).max)
    return np.nan_to_num(x.astype(float), posinf=largest, neginf=-largest)


ROWS = [
    *(Row(name, getattr(np, name), BETWEEN_STEPS, "biuf", 0, hard=_near_halves) for name in ("ceil", "floor", "trunc")),
    Row("round", np.round, BETWEEN_STEPS, "iufc", ulps=0, complex_ulps=0, hard=_near_halves),
    _division("floor_divide", _floor_divide),
    _division("remainder", np.remainder),
    _division("fmod", np.fmod),
    Row("maximum", _extremum(np.maximum, np.add), BOTH, "biuf", ulps=0),
    Row("minimum", _extremum(np.minimum, lambda x, y: -(-x - y)), BOTH, "biuf", ulps=0),
    Row("clip", _clip, (ANYWHERE, (-3.0, 1.0), (-1.0, 3.0)), "iuf", ulps=0),
    *(Row(name, getattr(np, name), kinds="biufc", differentiable=()) for name in ("isnan", "isinf", "isfinite")),
    Row("signbit", np.signbit, kinds="biuf", differentiable=()),
    Row("copysign", np.copysign, BOTH, ulps=0),
    Row("nan_to_num", _nan_to_num, kinds="biufc", ulps=0, complex_ulps=0, widens=False),
    *(
        Row(f"bitwise_{name}", getattr(np, f"bitwise_{name}"), BOTH, "biu", differentiable=())
        for name in ("and", "or", "xor")
    ),
    Row("bitwise_invert", np.invert, kinds="biu", differentiable=()),
    Row("bitwise_left_shift", np.left_shift, ((-100.0, 100.0), (-2.0, 66.0)), "iu", differentiable=()),
    Row("bitwise_right_shift", np.right_shift, ((-100.0, 100.0), (-2.0, 66.0)), "iu", differentiable=()),
    *(
        Row(f"logical_{name}", getattr(np, f"logical_{name}"), BOTH, "biufc", differentiable=())
        for name in ("and", "or", "xor")
    ),
    Row("logical_not", np.logical_not, kinds="biufc", differentiable=()),
]
