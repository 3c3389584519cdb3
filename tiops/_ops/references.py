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


def between(u: NDArray[Any], low: NDArray[Any], high: NDArray[Any]) -> Any:
    dtype, low, high = low.dtype, low.astype(u.dtype), high.astype(u.dtype)
    if not np.all(np.isfinite(low) & np.isfinite(high) & (low <= high)):
        raise ValueError(philox.BAD_BOUNDS)
    scale = np.where(np.isfinite(high - low), 1, 0.5).astype(u.dtype)
    x = np.clip((low * scale + (high * scale - low * scale) * u) / scale, low, high)
    near = x.astype(dtype)
    return np.where((near > x) | (near == high), np.nextafter(near, low.astype(dtype)), near)


def normal(seed: int, offset: int, shape: Shape, dtype: DType) -> Any:
    words = _philox_words(seed, offset, 2 * math.prod(shape))
    word = words[0::2] << 32 | words[1::2]
    beyond, within = ((bits & 2**63 - 1 | 1) * 2.0**-63 for bits in (word, ~word))
    size = np.where(beyond < within, scipy_special("erfcinv")(beyond), scipy_special("erfinv")(within)) * math.sqrt(2)
    return np.where(word >> 63, -size, size).reshape(shape)


def integer(seed: int, offset: int, shape: Shape, low: NDArray[Any], extent: NDArray[Any], dtype: DType) -> Any:
    words = list(np.moveaxis(_philox_words(seed, offset, 4 * math.prod(shape)).reshape(*shape, 4), -1, 0))
    total: list[Any] = list(words)
    for shift, factor in enumerate([extent & 2**32 - 1, extent >> 32]):
        carry = 0
        for at, word in enumerate(words, shift):
            column = word * factor + total[at] + carry
            total[at], carry = column & 2**32 - 1, column >> 32
        total.append(carry)
    return low + (total[5] << 32 | total[4])
