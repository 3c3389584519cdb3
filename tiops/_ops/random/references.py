"""The draws in NumPy, for CPU tensors beside a GPU engine. Each rounds where its kernel does, and has the same bits."""

import math
from typing import Any

import ml_dtypes
import numpy as np
from numpy.polynomial.polynomial import polyval
from numpy.typing import NDArray

from tiops._dtypes import DType
from tiops._math.coefficients import draws as fitted
from tiops._math.random import philox, rescaling, variates
from tiops._scalar.precision import SINGLE
from tiops._shapes import Shape

_LOW = 0xFFFFFFFF


def philox_words(seed: int, offset: int, count: int) -> NDArray[np.uint64]:
    number: Any = np.arange(-(-count // 4), dtype=np.uint64)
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


def bernoulli(seed: int, offset: int, shape: Shape, probability: NDArray[Any], dtype: DType) -> Any:
    if not np.all((probability >= 0) & (probability <= 1)):
        raise ValueError(philox.BAD_PROBABILITY)
    words = philox_words(seed, offset, math.prod(shape)).reshape(shape)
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
    if not np.all(np.isfinite(low) & np.isfinite(high) & (low <= high)):
        raise ValueError(rescaling.BAD_BOUNDS)
    scale = np.where(np.isfinite(high - low), 1, 0.5).astype(u.dtype)
    x = (low * scale + (high * scale - low * scale) * u) / scale
    x = np.where(x > high, high, np.where(x < low, low, x))  # np.clip may change the sign of a zero
    near = x.astype(dtype)
    below = np.where(near == low, low.astype(dtype), np.nextafter(near, low.astype(dtype)))
    return np.where((near > x) | (near == high), below, near)


def around(z: NDArray[Any], mean: NDArray[Any], std: NDArray[Any]) -> Any:
    if not np.all(std >= 0):
        raise ValueError(rescaling.BAD_DEVIATION)
    return mean + std * z


def _high_product(a: Any, b: Any) -> Any:
    return (a >> 32) * (b >> 32) + ((a >> 32) * (b & _LOW) >> 32) + ((a & _LOW) * (b >> 32) >> 32)


def _normalised(bits: Any) -> tuple[Any, Any]:
    zeros = np.zeros_like(bits)
    for step in 32, 16, 8, 4, 2, 1:
        zeros = np.where(bits << zeros >> 64 - step, zeros, zeros + step)
    return bits << zeros, zeros


def _minus_log2(m: Any) -> Any:
    total = series = np.zeros_like(m)
    for shift, logarithm in enumerate(variates.LOG2_STEPS):
        larger = m + (m >> shift)
        m, total = np.maximum(m, larger), np.where(larger > m, total + logarithm, total)
    for term in reversed(variates.LOG2_TERMS):
        series = _high_product(series + term, ~m)
    return total + series


def _nearest_sum(q: Any, t: Any, term: Any) -> Any:
    """Return `q * t / 2**52 + term` for int64s, rounded to nearest even."""
    q_high, q_low, t_high, t_low = q >> 26, q & 2**26 - 1, t >> 26, t & 2**26 - 1
    floor = q_high * t_high + (q_high * t_low + q_low * t_high + (q_low * t_low >> 26) >> 26) + term
    return floor + ((q * t & 2**52 - 1) + (floor & 1) > 2**51)


def double_quantile(bits: NDArray[np.uint64]) -> Any:
    beyond, within = bits & 2**63 - 1 | 1, ~bits & 2**63 - 1 | 1
    (b, b_zeros), (x, x_zeros) = _normalised(beyond), _normalised(within)
    w = _minus_log2(_high_product(b, within | 2**63)) + (b_zeros << 58) - (2**59 - 2**7)
    piece = np.searchsorted(variates.STARTS[1:], w >> 58, "right")
    t = (w << np.array(variates.SHIFTS, np.uint64)[piece] >> 12).view(np.int64) - 2**51
    total: Any = (lift := int(variates.LIFT * 2**52))
    for terms in np.ldexp(variates.LIFTED, 52).astype(np.int64):
        total = _nearest_sum(total - lift, t, terms[piece])
    ratio = (total * np.array(variates.SIZES)[piece]).view(np.uint64)
    return np.ldexp(_high_product(x, ratio).astype(np.float64), -59 - x_zeros.astype(np.int32))


def single_quantile(bits: NDArray[np.uint64]) -> Any:
    central = (bits & 2**62) != 0
    least = np.where(central, ~bits, bits) & 2**62 - 1 | 1
    top, middle, bottom = ((least & mask).astype(np.float32) for mask in (2**62 - 2**38, 2**38 - 2**14, 2**14 - 1))
    s = (top + (middle + bottom)) * 2.0**-63
    m, exponent = np.frexp(np.where(central, 1 - s * s, s * (2 - s)))
    doubled = m < np.float32(math.sqrt(0.5))
    d = 1 - np.where(doubled, 2 * m, m)
    w = (doubled - exponent).astype(np.float32) + d * polyval(d, np.array(fitted.LOGARITHM[SINGLE], np.float32))
    piece = np.searchsorted(variates.STARTS[1:], w, "right")
    coefficients = np.array([table[SINGLE] for table in variates.PIECES], np.float32).T[:, piece]
    t = w - np.array(variates.MIDDLES, np.float32)[piece]
    return np.where(central, s, 1 - s) * polyval(t, coefficients, tensor=False)


def normal(seed: int, offset: int, shape: Shape, dtype: DType) -> Any:
    words = philox_words(seed, offset, 2 * math.prod(shape))
    bits: Any = words[0::2] << 32 | words[1::2]
    size = double_quantile(bits) if dtype.itemsize == 8 else single_quantile(bits)
    return np.where(bits >> 63, -size, size).reshape(shape)


def arrival(seed: int, offset: int, shape: Shape, weights: NDArray[Any], dtype: DType) -> Any:
    words, weights = philox_words(seed, offset, 4 * weights.size), weights.reshape(-1)
    u = (words[3::4] << 32 | words[2::4]).astype(weights.dtype) * (1 - 2.0**-24)
    survival, zeros = _normalised(~u.astype(np.uint64))
    wait, (mantissa, exponent) = _minus_log2(survival) + (zeros << 58) | 1, np.frexp(weights)
    key = (wait.astype(weights.dtype) / mantissa).view(dtype) - np.array(1, weights.dtype).view(dtype)
    key -= exponent.astype(dtype) << np.finfo(weights.dtype).nmant
    return np.where(weights == 0, np.iinfo(dtype).max, key).reshape(shape)


def integer(seed: int, offset: int, shape: Shape, low: NDArray[Any], extent: NDArray[Any], dtype: DType) -> Any:
    words = list(np.moveaxis(philox_words(seed, offset, 4 * math.prod(shape)).reshape(*shape, 4), -1, 0))
    total: list[Any] = list(words)
    for shift, factor in enumerate([extent & 2**32 - 1, extent >> 32]):
        carry = 0
        for at, word in enumerate(words, shift):
            column = word * factor + total[at] + carry
            total[at], carry = column & 2**32 - 1, column >> 32
        total.append(carry)
    return low + (total[5] << 32 | total[4])
