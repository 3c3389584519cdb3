"""Taichi ndarrays that no tensor uses, kept for the next tensor of their size.

Taichi never frees an ndarray that is dropped before the next sync, and making one is slow. Kernels run in order, so a
returned one can be handed out again at once.
"""

import gc
import os
from collections import deque
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from tiops._runtime.bindings import quiet, ti
from tiops._runtime.engine import Engine, positive_variable
from tiops._runtime.launch import wait
from tiops._runtime.profiling import profiles, record

# SPIR-V offsets wrap at 4 GiB, and Taichi's int32 loop counter steps past the end by up to a grid of threads.
MAX_GPU_BYTES = 2**32 - 2**20
MAX_GPU_ELEMENTS = 2**31 - 2**24
_LEAST_SLACK = 32 << 20
_AGE = 4096  # requests that an idle ndarray outlasts, at least; it never outlasts twice as many


class Usage:
    """Bytes of a device's memory."""

    __slots__ = ("allocations", "cached", "in_use", "peak")

    def __init__(self) -> None:
        self.in_use = self.cached = self.peak = self.allocations = 0


class Block(NamedTuple):
    ndarray: Any
    capacity: int


@cache
def memory_limit(device: str) -> int:
    """Return the most bytes to ask of a GPU, or for one array on the CPU.

    Metal, software Vulkan and malloc hand out the host's memory until the system kills the process. CUDA refuses
    by itself.
    """
    if device != "cpu" and (megabytes := positive_variable("TIOPS_GPU_MEMORY_MB")):
        return megabytes << 20
    if device == "cuda" or not hasattr(os, "sysconf"):
        return 1 << 62
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return physical if device == "cpu" else physical * 3 // 4


def _capacity(nbytes: int) -> int:
    """Round up to one of four sizes an octave, so that buffers are reused and at most a fifth is wasted."""
    step = max(256, 1 << max(nbytes.bit_length() - 3, 0))
    return min(-(-max(nbytes, 1) // step) * step, MAX_GPU_BYTES)


class Pool:
    """It holds at most half as much again as tensors have lately used at once. Call it under the engine's lock."""

    def __init__(self, engine: Engine, usage: Usage) -> None:
        self.engine, self._usage = engine, usage
        self.returned: deque[Block] = deque()  # a tensor may die in any thread and at any line, so it only appends
        self._idle: dict[int, deque[tuple[int, Block]]] = {}  # by capacity, oldest first, with the request's number
        self._requests = 0
        self._needed = [0, 0]  # the most bytes in use, in the last period of _AGE requests and in this one

    def collect(self) -> None:
        while self.returned:
            block = self.returned.popleft()
            self._idle.setdefault(block.capacity, deque()).append((self._requests, block))
            self._usage.in_use -= block.capacity
            self._usage.cached += block.capacity

    def take(self, nbytes: int) -> Block:
        if nbytes > MAX_GPU_BYTES:  # ops check this sooner; without it, a kernel would write past a smaller block
            raise MemoryError(f"a buffer on '{self.engine.device}' holds under 4 GiB, not {nbytes:,} bytes")
        self.collect()
        self._requests += 1
        if self._requests % _AGE == 0:
            self._needed = [self._needed[1], 0]
            self._free(before=self._requests - _AGE)
        usage, capacity = self._usage, _capacity(nbytes)
        if idle := self._idle.get(capacity):
            block = idle.pop()[1]
            usage.cached -= capacity
        else:
            needed = max(*self._needed, usage.in_use + capacity)
            most = min(needed + max(needed // 2, _LEAST_SLACK), memory_limit(self.engine.device))
            self._free(keep=most - usage.in_use - capacity)
            block = self._create(capacity) or self._create_after_freeing(nbytes)
        usage.in_use += block.capacity
        usage.peak, self._needed[1] = max(usage.peak, usage.in_use), max(self._needed[1], usage.in_use)
        return block

    def _create(self, capacity: int) -> Block | None:
        if self._usage.in_use + capacity <= memory_limit(self.engine.device):
            with suppress(RuntimeError), quiet():
                block = Block(self.engine.program().create_ndarray(ti.u32, [capacity // 4]), capacity)
                self._usage.allocations += 1
                if profiles:
                    record(allocations=1)
                return block
        return None

    def _create_after_freeing(self, nbytes: int) -> Block:
        gc.collect()
        self.empty()
        if block := self._create(-(-max(nbytes, 1) // 4) * 4):
            return block
        raise MemoryError(
            f"'{self.engine.device}' has no room for {nbytes:,} more bytes beside the {self._usage.in_use:,} in use; "
            "drop some tensors, or move them to the CPU"
        )

    def empty(self) -> None:
        self.collect()
        self._free(keep=0)

    def _free(self, *, keep: int = 1 << 62, before: int = 0) -> None:
        """Free the oldest idle blocks, until few enough bytes are left and none was returned before some request."""
        waited = False
        while queues := [queue for queue in self._idle.values() if queue]:
            oldest = min(queues, key=lambda queue: queue[0][0])
            if self._usage.cached <= keep and oldest[0][0] >= before:
                break
            if not waited:
                wait(self.engine)
                waited = True
            block = oldest.popleft()[1]
            self._usage.cached -= block.capacity
            self.engine.program().delete_ndarray(block.ndarray)
