"""References that NumPy lacks. They run only for CPU tensors beside a GPU engine."""

import math
from collections.abc import Callable
from importlib import import_module
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from tiops._dtypes import DType
from tiops._math import philox
from tiops._shapes import Shape


def scipy_special(name: str) -> Callable[..., Any]:
    """Return a function of `scipy.special`, which is slow to import, so that waits for the first call."""
    return lambda *arrays: getattr(import_module("scipy.special"), name)(*arrays)


def _philox_words(seed: int, offset: int, count: int) -> NDArray[np.uint64]:
    mask = 0xFFFFFFFF
    number: Any = np.arange(-(-count // 4), dtype=np.uint64)
    a, b, c, d = np.full_like(number, offset & mask), np.full_like(number, offset >> 32), number & mask, number >> 32
    for step in range(philox.ROUNDS):
        key_low, key_high = (
            (seed + step * philox.KEY_STEPS[0]) & mask,
            ((seed >> 32) + step * philox.KEY_STEPS[1]) & mask,
        )
        first, second = a * philox.MULTIPLIERS[0], c * philox.MULTIPLIERS[1]
        a, b, c, d = second >> 32 ^ b ^ key_low, second & mask, first >> 32 ^ d ^ key_high, first & mask
    words: NDArray[np.uint64] = np.stack([a, b, c, d], axis=1).reshape(-1)[:count]
    return words


def bernoulli(seed: int, offset: int, shape: Shape, probability: NDArray[Any], dtype: DType) -> Any:
    if not np.all((probability >= 0) & (probability <= 1)):
        raise ValueError(philox.BAD_PROBABILITY)
    words = _philox_words(seed, offset, math.prod(shape)).reshape(shape)
    return words.astype(np.float32) * np.float32(2**-32) + np.float32(2**-33) <= probability


def uniform(seed: int, offset: int, shape: Shape, dtype: DType) -> Any:
    digits, size = ml_dtypes.finfo(dtype).nmant + 1, math.prod(shape)
    if digits > 32:
        words = _philox_words(seed, offset, 2 * size)
        top = (words[0::2] << 32 | words[1::2]) >> 64 - digits
    else:
        top = _philox_words(seed, offset, size) >> 32 - digits
    return (top * 2.0**-digits).reshape(shape)
