"""New buffers, and the reuse of small ones on the CPU."""

import ctypes
from collections.abc import Callable
from functools import partial
from sys import getrefcount
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiops._dtypes import DType
from tiops._runtime.memory import host_pool
from tiops._runtime.memory.buffers import Buffer, DeviceBuffer, OwnBuffer

_first_byte: Any = ctypes.c_char.from_buffer  # gives an address at a third of the cost of `array.ctypes.data`
CACHE_LINE = 64  # bytes. NumPy aligns to 16, so a 512-bit vector would always straddle two lines


def _fresh(size: int) -> OwnBuffer:
    nbytes, idle = size + CACHE_LINE, None
    if nbytes < host_pool.LEAST_BYTES:
        array: NDArray[Any] = np.empty(nbytes, np.uint8)
    elif (idle := host_pool.reused(nbytes)) is None:
        array = host_pool.fresh(nbytes)
    else:
        array = idle
    address = ctypes.addressof(_first_byte(array))
    return OwnBuffer(array, address + -address % CACHE_LINE, idle is None)


# To make and to free a buffer takes longer than a small op. So the last few of each size are kept, and the newest that
# nothing else refers to serves again. A loop then goes round as few as it can, which stay in the processor's cache.
_MOST_SMALL_BYTES = 1 << 19
_FEWEST_KEPT, _MOST_KEPT = 4, 8
_UNUSED = 3  # references: a tuple's, a variable's and the argument's


class _SizeClass:
    __slots__ = ("buffers", "length", "nbytes")

    def __init__(self, nbytes: int) -> None:
        self.nbytes, self.length = nbytes, min(max(_MOST_SMALL_BYTES // nbytes, _FEWEST_KEPT), _MOST_KEPT)
        self.buffers: tuple[OwnBuffer, ...] = ()  # no list, from which another thread could drop one as it is counted

    def take(self) -> Buffer:
        for buffer in self.buffers:
            if getrefcount(buffer) == _UNUSED:
                buffer.version = buffer.rewritten = 0
                return buffer
        buffer = _fresh(self.nbytes)
        self.buffers = buffer, *self.buffers[: self.length - 1]
        return buffer


_size_classes: dict[int, _SizeClass] = {}


def small_cached() -> int:
    """Return how many bytes of the small buffers no tensor has."""
    kept = [size.buffers for size in _size_classes.copy().values()]
    return sum(buffer._array.nbytes for buffers in kept for buffer in buffers if getrefcount(buffer) == _UNUSED)


def empty_small() -> None:
    for size in _size_classes.copy().values():
        size.buffers = ()


def allocator(device: str, dtype: DType, size: int) -> Callable[[], Buffer]:
    """Return a function that gives memory for `size` elements, not cleared."""
    nbytes = size * dtype.itemsize
    if device != "cpu":
        return partial(DeviceBuffer, device, nbytes)
    if nbytes > _MOST_SMALL_BYTES:
        return partial(_fresh, nbytes)
    nbytes = rounded_up(nbytes)
    return (_size_classes.get(nbytes) or _size_classes.setdefault(nbytes, _SizeClass(nbytes))).take


def rounded_up(nbytes: int) -> int:
    """Return one of a few sizes, four to an octave, so that a block finds a dead one to follow."""
    grain = max(1 << nbytes.bit_length() >> 3, CACHE_LINE)
    return nbytes + -nbytes % grain or CACHE_LINE


def allocate(device: str, dtype: DType, size: int) -> Buffer:
    return allocator(device, dtype, size)()
