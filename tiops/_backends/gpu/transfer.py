"""Copies between NumPy memory and a GPU buffer. Taichi moves data only by way of a kernel."""

from contextlib import suppress
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiops._errors import DeviceError
from tiops._runtime.bindings import ti
from tiops._runtime.codegen import ir
from tiops._runtime.codegen.compiler import compile_kernel
from tiops._runtime.codegen.ir import Template
from tiops._runtime.engine import before_stop, engine_for, lock
from tiops._runtime.heartbeat import PEEK_WORDS, Heartbeat, MonitoredCall
from tiops._runtime.memory.buffers import DeviceBuffer, pools
from tiops._runtime.memory.device_pool import Block
from tiops._runtime.profiling import profiles, record
from tiops._runtime.queue import LEAST_SHARE, MOST_BYTES, Queue
from tiops._scalar import target
from tiops._scalar.control import when
from tiops._scalar.values import Int, integer

_PIECE_BYTES = 1 << 26  # Taichi stages a copy of the host array, so a large one goes in pieces


@dataclass(unsafe_hash=True)
class _Copy:
    """It has a heartbeat, since it often is the last kernel of a command buffer."""

    device: str
    word: ir.Type
    to_host: bool

    @ir.traced
    def declare(self) -> None:
        target.begin(target.Target(self.device))
        self._heartbeat = Heartbeat()
        self._host, self._device = ir.array_parameter(self.word), ir.array_parameter(self.word)
        self._offset = Int(ir.scalar_parameter("i32"), "i32")
        # The word travels with the data, through a second command buffer that may be dropped too.
        self._beat = ir.array_parameter("u32") if self.to_host else None
        ir.end_parameters()

    @ir.traced
    def count(self) -> ir.Expr:
        return ir.length(self._host)

    @ir.traced
    def move(self, i: Any) -> None:
        index = Int(i.ptr, "i32")
        host, device = ir.element(self._host, i.ptr), ir.element(self._device, (self._offset + index).expr)
        ir.assign(*((host, device) if self.to_host else (device, host)))
        with when(index == 0):
            word = self._heartbeat.beat()
            if self.to_host:
                ir.assign(ir.element(self._beat, integer(0).expr), word)


@ti.kernel
def copy_words(work: Template):  # type: ignore[no-untyped-def]
    work.declare()
    for i in range(work.count()):
        work.move(i)


def _copy_piece(queue: Queue, block: Block, offset: int, words: NDArray[Any], to_host: bool) -> None:
    engine, at = queue.engine, Heartbeat.PARAMETERS
    work = _Copy(engine.device, f"u{8 * words.itemsize}", to_host)
    call = MonitoredCall(queue.monitor, engine, engine.cached(work, lambda: compile_kernel(engine, copy_words, work)))
    if engine.device == "cuda" and not to_host:
        words = words.copy()  # there Taichi writes every host array back, even a read-only one
    call.set_host_array(at, words)
    call.set_array(at + 1, block.ndarray)
    call.set_number(at + 2, offset // words.itemsize)
    if to_host:
        call.set_host_array(at + 3, word := np.zeros(1, np.uint32))
        queue.fetch(call, word)
    else:
        block.epoch = queue.epoch
        queue.submit(call, LEAST_SHARE + words.nbytes / MOST_BYTES)


def _transfer(block: Block, offset: int, array: NDArray[Any], to_host: bool) -> None:
    if not array.size:
        return
    began, queue, data = perf_counter(), block.pool.queue, array.reshape(-1).view(np.uint8)
    first, skipped = divmod(offset, 4)
    if to_host and (count := -(-(skipped + data.size) // 4)) <= PEEK_WORDS:
        words = np.array(queue.peek(block.ndarray, first, count), np.uint32)
        data[:] = words.view(np.uint8)[skipped : skipped + data.size]
    else:
        for start in range(0, data.size, _PIECE_BYTES):
            piece = data[start : start + _PIECE_BYTES].view(f"u{min(array.itemsize, 4)}")
            _copy_piece(queue, block, offset + start, piece, to_host)
    if profiles:
        record(copies=1, waits=to_host, since=began)


def _copy(buffer: DeviceBuffer, offset: int, array: NDArray[Any], *, to_host: bool) -> None:
    """Every copy of a tensor's bytes passes here, where the tests of guard bytes shift it."""
    _transfer(buffer.block, offset, array, to_host)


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
    for pool in pools.values():
        pool.collect()
        copies = {block: np.empty(-(-block.nbytes // 4), np.uint32) for block in [*pool.blocks] if block.is_ready}
        for block, words in copies.items():
            with suppress(DeviceError):  # what a GPU has lost raises at its next use, and must not stop a restart
                if block.is_ready:
                    _transfer(block, 0, words, to_host=True)
                    block.saved = words.view(np.uint8)


before_stop.append(_save_all)


def restore(buffer: DeviceBuffer) -> Block:
    """Return a buffer's block, after bringing its bytes back to the GPU if they were saved."""
    if (saved := buffer.saved) is not None:
        fresh = upload(buffer.device, saved.view(np.uint32))
        buffer.block, fresh.block = fresh.block, buffer.block
    if not buffer.block.is_ready:
        cause = "Taichi has shut down" if buffer.block.ndarray is None else "the GPU dropped work that was to write it"
        raise DeviceError(f"this tensor's memory on '{buffer.device}' is gone, since {cause}")
    return buffer.block
