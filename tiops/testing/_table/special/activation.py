"""The activations of `nn.functional`."""

import math
from typing import Any

import ml_dtypes
import numpy as np

from tiops._dtypes import DType
from tiops.nn import functional
from tiops.testing._row import Row, Sampler
from tiops.testing._table.special.error_function import ROUNDED_EXPONENT_ULPS, exact_ndtr, gaussian_tails, ndtr

# Both are float32 numbers, so every dtype sees the same function. Neither makes a product exact.
_BETA = float(np.float32(0.003))
_SLOPE = float(np.float32(0.01))


def _exponential_tails(rate: float) -> Sampler:
    """Sample evenly on both sides, until well after exp(-rate * |x|) underflows."""

    def sample(rng: np.random.Generator, dtype: DType, count: int) -> list[Any]:
        reach = (10 - math.log(ml_dtypes.finfo(dtype).smallest_subnormal)) / rate
        return [rng.uniform(-reach, reach, count)]

    return sample


def _times_sigmoid(x: Any, z: Any) -> Any:
    root = np.exp(np.minimum(z, 0) / 2)  # the sigmoid alone would underflow before the product does
    return np.where(x == -np.inf, -0.0, x * root * root / (1 + np.exp(-np.abs(z))))


def _softplus(x: Any, beta: float) -> Any:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(beta * x))) / beta


def _exact_softplus(mp: Any, x: Any, beta: float = 1.0) -> Any:
    return max(x, 0) + mp.log1p(mp.exp(-min(abs(beta * x), 2000))) / beta


def _exact_gelu_tanh(mp: Any, x: Any) -> Any:
    z = mp.sqrt(8 / mp.pi) * (x + mp.mpf("0.044715") * x**3)
    return x / (1 + mp.exp(min(max(-z, -2000), 2000)))


ROWS = [
    Row(
        "nn.functional.gelu",
        lambda x: np.where(x == -np.inf, -0.0, x * ndtr(x)),
        ulps=10,
        exact=lambda mp, x: x * exact_ndtr(mp, x),
        reference_ulps=ROUNDED_EXPONENT_ULPS,
        hard=gaussian_tails(0.5),
    ),
    Row(
        "nn.functional.silu",
        lambda x: _times_sigmoid(x, x),
        ((-8.0, 8.0),),
        ulps=6,
        exact=lambda mp, x: x / (1 + mp.exp(-x)),
        reference_ulps=8,
        hard=_exponential_tails(1.0),
    ),
    Row(
        "nn.functional.softplus",
        lambda x: _softplus(x, 1.0),
        ((-8.0, 8.0),),
        ulps=6,
        exact=_exact_softplus,
        hard=_exponential_tails(1.0),
    ),
    Row(
        "nn.functional.log_sigmoid",
        lambda x: -_softplus(-x, 1.0),
        ((-8.0, 8.0),),
        ulps=4,
        exact=lambda mp, x: -_exact_softplus(mp, -x),
        hard=_exponential_tails(1.0),
    ),
    Row(
        "nn.functional.leaky_relu",
        lambda x: np.where(x > 0, x, x * _SLOPE),
        ulps=1,
        flushes=True,
        call=lambda x: functional.leaky_relu(x, _SLOPE),
    ),
    Row(
        "nn.functional.elu",
        lambda x: np.where(x > 0, x, 1.75 * np.expm1(x)),
        ulps=4,
        exact=lambda mp, x: x if x > 0 else 1.75 * mp.expm1(max(x, -2000)),
        call=lambda x: functional.elu(x, 1.75),
    ),
    Row(
        "nn.functional.gelu:tanh",
        lambda x: _times_sigmoid(x, math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)),
        ulps=6,
        exact=_exact_gelu_tanh,
        reference_ulps=ROUNDED_EXPONENT_ULPS,
        hard=gaussian_tails(0.8),
        call=lambda x: functional.gelu(x, approximate="tanh"),
    ),
    Row(
        "nn.functional.softplus:beta",
        lambda x: _softplus(x, _BETA),
        ((-800.0, 800.0),),
        ulps=6,
        exact=lambda mp, x: _exact_softplus(mp, x, _BETA),
        reference_ulps=ROUNDED_EXPONENT_ULPS,
        hard=_exponential_tails(_BETA),
        call=lambda x: functional.softplus(x, _BETA),
    ),
]
