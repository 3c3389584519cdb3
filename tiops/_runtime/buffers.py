"""The memory behind tensors: NumPy's on the CPU, pooled Taichi ndarrays on a GPU."""

import ctypes
from collections import defaultdict
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tiops._dtypes import DType
from tiops._errors import DeviceError
from tiops._runtime import engine as engines
from tiops._runtime.bindings import ti
from tiops._runtime.launch import wait
from tiops._shapes import Shape, Strides, reach

# SPIR-V offsets wrap at 4 GiB, and Taichi's int32 loop counter steps past the end by up to a grid of threads.
MAX_GPU_BYTES = 2**32 - 2**20
MAX_GPU_ELEMENTS = 2**31 - 2**24
_MAX_IDLE_BYTES = 256 << 20
_first_byte: Any = ctypes.c_char.from_buffer  # gives an address at a third of the cost of `array.ctypes.data`
_CACHE_LINE = 64  # NumPy aligns to 16 bytes, so a 512-bit vector would always straddle two lines


class HostBuffer:
    """Memory that a NumPy array owns or borrows. Offsets are in bytes from `address`, or its first element."""

    __slots__ = ("_address", "_array", "rewritten", "version")

    def __init__(self, array: NDArray[Any], address: int | None = None) -> None:
        self._array = array
        self._address: int = array.ctypes.data if address is None else address
        self.version = 0  # counts the writes that tiops makes in place
        self.rewritten = 0  # the number on the tape of the last such write that is there

    @property
    def writable(self) -> bool:
        return self._array.flags.writeable

    def at(self, offset: int) -> int:
        """Return what a kernel needs to find a view: here, its address."""
        return self._address + offset

    def view(self, dtype: DType, shape: Shape, strides: Strides, offset: int) -> NDArray[Any]:
        """Return a NumPy array over this memory, which it keeps alive."""
        if 0 in shape:
            return np.empty(shape, dtype)
        low, high = reach(shape, strides)
        size = dtype.itemsize
        span = np.asarray(_Span(self, self.at(offset) + low * size, (high - low + 1) * size))
        return np.ndarray(shape, dtype, span, -low * size, tuple(stride * size for stride in strides))


class _Span:
    """Bytes of a HostBuffer, in the form from which NumPy makes an array."""

    def __init__(self, buffer: HostBuffer, address: int, nbytes: int) -> None:
        self.buffer = buffer
        data = address, not buffer.writable
        self.__array_interface__ = {"version": 3, "typestr": "|u1", "shape": (nbytes,), "data": data}


class _Pool:
    """Taichi ndarrays that no tensor uses, by capacity.

    Taichi never frees an ndarray that is dropped before the next sync, and making one is slow. Kernels run in
    order, so a returned one can be handed out again at once.
    """

    def __init__(self, engine: engines.Engine) -> None:
        self.engine = engine
        self.idle: defaultdict[int, list[Any]] = defaultdict(list)

    def take(self, capacity: int) -> Any:
        if self.idle[capacity]:
            return self.idle[capacity].pop()
        if sum(size * len(arrays) for size, arrays in list(self.idle.items())) > _MAX_IDLE_BYTES:
            self.release()
        for last_try in (False, True):
            try:
                return self.engine.runtime.prog.create_ndarray(ti.u32, [capacity // 4])
            except RuntimeError as error:
                if last_try:
                    raise MemoryError(f"'{self.engine.device}' has no room for {capacity} more bytes") from error
                self.release()

    def release(self) -> None:
        wait(self.engine)
        for arrays in list(self.idle.values()):
            while arrays:
                self.engine.runtime.prog.delete_ndarray(arrays.pop())


_pools: dict[str, _Pool] = {}
engines.on_stop.append(_pools.clear)


def _capacity(nbytes: int) -> int:
    """Round up to one of four sizes an octave, so that buffers are reused and at most a fifth is wasted."""
    step = max(256, 1 << max(nbytes.bit_length() - 3, 0))
    return min(-(-max(nbytes, 1) // step) * step, MAX_GPU_BYTES)


class DeviceBuffer:
    """Memory on a GPU. It is not cleared."""

    __slots__ = ("_capacity", "_ndarray", "_pool", "rewritten", "version")
    writable = True

    def __init__(self, device: str, nbytes: int) -> None:
        self._ndarray = None
        self._capacity = _capacity(nbytes)
        self.version = self.rewritten = 0
        with engines.lock:
            if device not in _pools:
                _pools[device] = _Pool(engines.engine_for(device))
            self._pool = _pools[device]
            self._ndarray = self._pool.take(self._capacity)

    def __del__(self) -> None:
        if self._ndarray is not None:
            self._pool.idle[self._capacity].append(self._ndarray)

    def at(self, offset: int) -> tuple[Any, int]:
        """Return what a kernel needs to find a view: here, the ndarray and a byte offset."""
        engine = self._pool.engine
        if engine.runtime.prog is None:
            raise DeviceError(f"this tensor's memory on '{engine.device}' was freed by a call to ti.init or ti.reset")
        return self._ndarray, offset


Buffer: TypeAlias = HostBuffer | DeviceBuffer


def check_fits(op: str, device: str, dtype: DType, size: int) -> None:
    """Raise unless a device can address an array of `size` elements."""
    if size * dtype.itemsize >= 2**56:
        raise ValueError(f"{op}: {size} elements of {dtype} are too many for any memory")
    words = size * (2 if dtype.kind == "c" else 1)
    if device != "cpu" and (words > MAX_GPU_ELEMENTS or size * dtype.itemsize > MAX_GPU_BYTES):
        raise ValueError(
            f"{op}: {size} elements of {dtype} are too many for '{device}', where a tensor holds under "
            "2**31 numbers and 4 GiB; split it, or use the CPU"
        )


def allocate(device: str, dtype: DType, size: int) -> Buffer:
    """Return memory for `size` elements, not cleared."""
    if device != "cpu":
        return DeviceBuffer(device, size * dtype.itemsize)
    array = np.empty(size * dtype.itemsize + _CACHE_LINE, np.uint8)
    address = ctypes.addressof(_first_byte(array))
    return HostBuffer(array, address + -address % _CACHE_LINE)
