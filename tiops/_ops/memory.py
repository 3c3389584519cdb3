"""How much memory tensors use, and giving back what they do not."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from tiops._backends.gpu.fft import tables
from tiops._backends.gpu.transfer import staging
from tiops._ops.create.conversion import to_numpy, with_memory
from tiops._runtime.devices import resolve
from tiops._runtime.memory import host_pool
from tiops._runtime.memory.allocation import empty_small, small_cached
from tiops._runtime.memory.buffers import host_bytes, pools, usages
from tiops._runtime.places import DeviceLike
from tiops._runtime.process.locks import lock
from tiops._tensor.tensor import Tensor, TensorLike


def memory_stats(device: DeviceLike | None = None) -> dict[str, int]:
    """Return how much of a device's memory tiops holds.

    "in_use" is the bytes of live tensors, "peak" the most that those have been, and "cached" the bytes that are kept
    for the next tensors. "allocations" counts the times that memory was asked of the device. Memory that a CPU tensor
    borrows from another library is not counted, and the CPU's "peak" includes the small blocks that were kept.
    """
    name = resolve("memory_stats", device)
    with lock:
        if name in pools:
            pools[name].collect()
        unused = small_cached()
        usages["cpu"].in_use, usages["cpu"].cached = host_bytes.tell() - unused, host_pool.cached() + unused
        return {key: getattr(usages[name], key) for key in ("in_use", "peak", "cached", "allocations")}


def empty_cache() -> None:
    """Give the memory that no tensor uses back to the device. On a GPU this waits for queued work."""
    host_pool.empty()
    empty_small()
    with lock:
        tables.forget()
        for pool in pools.values():
            pool.empty()
            staging(pool.queue).empty()


def _footprint(x: Tensor) -> Any:
    """Return an array, never to be read, that lies in memory as a GPU tensor does in its buffer."""
    interface = {"data": (16 + x._offset, True), "shape": x.shape, "strides": x.strides, "typestr": f"|V{x.itemsize}"}
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def _overlap(test: Any, a: Any, b: Any, work: int | None) -> bool:
    pair = [with_memory(x) if isinstance(x, Tensor) else x for x in (a, b)]
    on_gpu = [isinstance(x, Tensor) and x._layout.device != "cpu" for x in pair]
    if any(on_gpu):
        return all(on_gpu) and pair[0]._buffer is pair[1]._buffer and bool(test(*map(_footprint, pair), work))
    return bool(test(*(to_numpy(x, copy=None) if isinstance(x, Tensor) else x for x in pair), work))


def shares_memory(a: TensorLike, b: TensorLike, /, max_work: int | None = -1) -> bool:
    """Return whether two arrays have an element's memory in common. It reads no values."""
    return _overlap(np.shares_memory, a, b, max_work)


def may_share_memory(a: TensorLike, b: TensorLike, /, max_work: int | None = 0) -> bool:
    """Return whether the spans of memory that two arrays lie in overlap."""
    return _overlap(np.may_share_memory, a, b, max_work)
