"""The draws in NumPy. Each rounds where its kernel does, and has the same bits."""

import math
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from tiops._dtypes import DType
from tiops._math.random import philox
from tiops._shapes import Shape

_LOW = 0xFFFFFFFF


def philox_words(seed: int, offset: int, count: int, first_block: int = 0) -> NDArray[np.uint64]:
    number: Any = np.arange(-(-count // 4), dtype=np.uint64) + first_block
    a, b, c, d = np.full_like(number, offset & _LOW), np.full_like(number, offset >> 32), number & _LOW, number >> 32
    for step in range(philox.ROUNDS):
        key_low, key_high = (
            (seed + step * philox.KEY_STEPS[0]) & _LOW,
            ((seed >> 32) + step * philox.KEY_STEPS[1]) & _LOW,
        )
        first, second = a * philox.MULTIPLIERS[0], c * philox.MULTIPLIERS[1]
        a, b, c, d = second >> 32 ^ b ^ key_low, second & _LOW, first >> 32 ^ d ^ key_high, first & _LOW
    words: NDArray[np.uint64] = np.stack([a, b, c, d], axis=1).reshape(-1)[:count]
    return words


def bernoulli(seed: int, offset: int, probability: NDArray[Any]) -> Any:
    words = philox_words(seed, offset, probability.size).reshape(probability.shape)
    return words.astype(np.float32) * np.float32(2**-32) + np.float32(2**-33) <= probability


def uniform(seed: int, offset: int, shape: Shape, dtype: DType) -> Any:
    digits, size = ml_dtypes.finfo(dtype).nmant + 1, math.prod(shape)
    if digits > 32:
        words = philox_words(seed, offset, 2 * size)
        top = (words[0::2] << 32 | words[1::2]) >> 64 - digits
    else:
        top = philox_words(seed, offset, size) >> 32 - digits
    return (top * 2.0**-digits).reshape(shape)


def between(u: NDArray[Any], low: NDArray[Any], high: NDArray[Any]) -> Any:
    dtype, low, high = low.dtype, low.astype(u.dtype), high.astype(u.dtype)
    scale = np.where(np.isfinite(high - low), 1, 0.5).astype(u.dtype)
    x = (low * scale + (high * scale - low * scale) * u) / scale
    x = np.where(x > high, high, np.where(x < low, low, x))  # np.clip may change the sign of a zero
    near = x.astype(dtype)
    below = np.where(near == low, low.astype(dtype), np.nextafter(near, low.astype(dtype)))
    return np.where((near > x) | (near == high), below, near)


def integer(seed: int, offset: int, shape: Shape, extent: int) -> Any:
    """Return uint64s from 0 to `extent`."""
    words = list(np.moveaxis(philox_words(seed, offset, 4 * math.prod(shape)).reshape(*shape, 4), -1, 0))
    total: list[Any] = list(words)
    for shift, factor in enumerate([extent & 2**32 - 1, extent >> 32]):
        carry = 0
        for at, word in enumerate(words, shift):
            column = word * factor + total[at] + carry
            total[at], carry = column & 2**32 - 1, column >> 32
        total.append(carry)
    return total[5] << 32 | total[4]
