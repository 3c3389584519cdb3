"""Copies between NumPy memory and a GPU buffer. Taichi moves data only by way of a kernel."""

from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiops._errors import DeviceError
from tiops._math import target
from tiops._math.values import Int
from tiops._runtime import ir
from tiops._runtime.bindings import ti
from tiops._runtime.buffers import DeviceBuffer, resident
from tiops._runtime.compiler import compile_kernel
from tiops._runtime.engine import before_stop, engine_for, lock
from tiops._runtime.ir import Template
from tiops._runtime.launch import DeviceArray, launch_on_gpu
from tiops._runtime.profiling import profiles, record

_PIECE_BYTES = 1 << 26  # Taichi stages a copy of the host array, so a large one goes in pieces


@dataclass(unsafe_hash=True)
class _Copy:
    device: str
    word: ir.Type
    to_host: bool

    @ir.traced
    def declare(self) -> None:
        target.begin(target.Target(self.device))
        self._host, self._device = ir.array_parameter(self.word), ir.array_parameter(self.word)
        self._offset = Int(ir.scalar_parameter("i32"), "i32")
        ir.end_parameters()

    @ir.traced
    def count(self) -> ir.Expr:
        return ir.length(self._host)

    @ir.traced
    def move(self, i: Any) -> None:
        host, device = ir.element(self._host, i.ptr), ir.element(self._device, (self._offset + Int(i.ptr, "i32")).expr)
        ir.assign(*((host, device) if self.to_host else (device, host)))


@ti.kernel
def copy_words(work: Template):  # type: ignore[no-untyped-def]
    work.declare()
    for i in range(work.count()):
        work.move(i)


def _copy(buffer: DeviceBuffer, offset: int, array: NDArray[Any], *, to_host: bool) -> None:
    size = min(array.itemsize, 4)
    engine, work = engine_for(buffer.device), _Copy(buffer.device, f"u{8 * size}", to_host)
    compiled = engine.cached(work, lambda: compile_kernel(engine, copy_words, work))
    words, piece = array.reshape(-1).view(np.uint8).view(f"u{size}"), _PIECE_BYTES // size
    began = perf_counter()
    for start in range(0, words.size, piece):
        host = words[start : start + piece]
        if buffer.device == "cuda" and not to_host:
            host = host.copy()  # there Taichi writes every host array back, even a read-only one
        launch_on_gpu(engine, compiled, [host, DeviceArray(buffer.ndarray), offset // size + start])
    if profiles and words.size:
        record(copies=1, waits=to_host, since=began)


def upload(device: str, array: NDArray[Any]) -> DeviceBuffer:
    """Return a new buffer that holds a C-contiguous array."""
    with lock:
        buffer = DeviceBuffer(device, array.nbytes)
        _copy(buffer, 0, array, to_host=False)
    return buffer


def download(buffer: DeviceBuffer, offset: int, array: NDArray[Any]) -> None:
    """Wait for the GPU, and fill a C-contiguous array with the bytes of a buffer from `offset` on."""
    with lock:
        if buffer.saved is not None:
            array.reshape(-1).view(np.uint8)[:] = buffer.saved[offset : offset + array.nbytes]
        else:
            engine_for(buffer.device)  # in a forked child, this says what is wrong
            restore(buffer)
            _copy(buffer, offset, array, to_host=True)


def _save_all() -> None:
    """Keep every buffer's bytes on the host, since the user's `ti.init` is about to free them."""
    buffers = list(resident)
    copies = [np.empty(-(-buffer.nbytes // 4), np.uint32) for buffer in buffers]
    for buffer, words in zip(buffers, copies, strict=True):
        _copy(buffer, 0, words, to_host=True)
    for buffer, words in zip(buffers, copies, strict=True):
        buffer.saved = words.view(np.uint8)


before_stop.append(_save_all)


def restore(buffer: DeviceBuffer) -> Any:
    """Return a buffer's ndarray, after bringing its bytes back to the GPU if they were saved."""
    if buffer.saved is not None:
        if buffer.ndarray is None:
            buffer.place()
        _copy(buffer, 0, buffer.saved.view(np.uint32), to_host=False)
        buffer.saved = None
    if buffer.ndarray is None:
        raise DeviceError(f"this tensor's memory on '{buffer.device}' is gone, since Taichi has shut down")
    return buffer.ndarray
