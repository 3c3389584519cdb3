"""The factors of transforms: computed on the host in float64, and kept on the GPU within a bound on their memory."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tiops._backends.gpu.fft.kernel import FINE_BITS
from tiops._backends.gpu.fft.terms import Term
from tiops._backends.gpu.transfer import upload
from tiops._runtime.engine import on_fork
from tiops._runtime.memory.buffers import DeviceBuffer
from tiops._runtime.memory.limits import limits_of
from tiops._runtime.process.locks import lock

MOST_BYTES = 256 << 20
_MOST_SHARE = 16  # nor more than one part in so many of the device's memory

Factors: TypeAlias = NDArray[np.complex128]


class Table(NamedTuple):
    """A recipe for factors, none larger than 1. A plan holds only this, so that the memory can be freed."""

    function: Callable[..., Factors]
    arguments: tuple[Any, ...]

    def __call__(self) -> Factors:
        return self.function(*self.arguments)


_kept: dict[tuple[str, type[Term], Table], DeviceBuffer] = {}  # the last to be used comes last


def on_device(device: str, kind: type[Term], table: Table) -> DeviceBuffer:
    with lock:
        buffer = _kept.pop(key := (device, kind, table), None)
        if buffer is not None and not buffer.is_lost:
            _kept[key] = buffer
            return buffer
        buffer = upload(device, kind.encode(table().view(np.float64)))
        room = min(MOST_BYTES, limits_of(device).memory // _MOST_SHARE) - buffer.block.capacity
        if room >= 0:
            used = sum(other.block.capacity for other in _kept.values())
            while used > room:
                used -= _kept.pop(next(iter(_kept))).block.capacity
            _kept[key] = buffer
        return buffer


forget = _kept.clear
on_fork.append(forget)


def turned(numerators: NDArray[np.int64], denominator: int) -> Factors:
    """Return `exp(-2 pi i numerators / denominator)`. Integers reduce the angle, so that symmetries are exact."""
    quadrant, rest = np.divmod(numerators % denominator * 4 + denominator // 2, denominator)
    rest -= denominator // 2
    angle = np.pi / 2 * (abs(rest) / denominator)
    cos = np.cos(angle)
    sin = np.select([abs(rest) * 2 == denominator, abs(rest) * 3 == denominator], [cos, 0.5], np.sin(angle))
    result: Factors = (cos - 1j * np.copysign(sin, rest)) * np.array([1, -1j, -1, 1j])[quadrant % 4]
    return result


def roots(length: int) -> Factors:
    return turned(np.arange(length), length)


def twiddles(length: int) -> Factors:
    """Return the first roots, and then every so many of them."""
    return turned(np.concatenate([np.arange(1 << FINE_BITS), np.arange(0, length, 1 << FINE_BITS)]), length)


# With c(m) = exp(-pi i m^2 / n), term k of a transform is the sum of x[j] c(j + k) / (c(j) c(k)). That correlation is
# the transform of the product of c's spectrum and another transform, of any length from 2 n - 1.


def chirp(n: int, weights: Table | None) -> Factors:
    """Return 1 / c, times any other factors."""
    factors = turned(-(np.arange(n) ** 2), 2 * n)
    return factors * weights() if weights else factors


def _spectrum(n: int, length: int) -> Factors:
    return np.fft.ifft(turned(np.arange(2 * n - 1) ** 2, 2 * n), length)


@lru_cache(maxsize=1024)
def spectrum_peak(n: int, length: int) -> float:
    """Return a bound on the spectrum, with so few digits that no float rounds it."""
    fraction, exponent = math.frexp(np.abs(_spectrum(n, length)).max())
    return math.ldexp(math.floor(fraction * 64) + 1, exponent - 6)


def spectrum(n: int, length: int) -> Factors:
    return _spectrum(n, length) / spectrum_peak(n, length)


def chirped_roots(n: int, length: int) -> Factors:
    """Return a tile's roots, and then a chirp and a spectrum for the even frequencies and for the odd ones."""
    k, whole = np.arange(length), spectrum(n, 2 * length)
    halves = ((turned(half * k * n - k * k * length, 2 * n * length), whole[half::2]) for half in (0, 1))
    return np.concatenate([roots(length), *(part for pair in halves for part in pair)])
