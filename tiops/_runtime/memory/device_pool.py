"""Taichi ndarrays that no tensor uses, kept for the next tensor of their size.

Taichi never frees an ndarray that is dropped before the next sync, and making one is slow. Kernels run in order, so a
returned one can be handed out again at once.
"""

import gc
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiops._runtime.bindings import quiet, ti
from tiops._runtime.engine import Engine
from tiops._runtime.memory.limits import GRAIN, limits_of
from tiops._runtime.process import interrupts
from tiops._runtime.profiling import profiles, record
from tiops._runtime.queue import queue_of, wait

_LEAST_SLACK = 32 << 20
_AGE = 4096  # requests that an idle ndarray outlasts, at least; it never outlasts twice as many


class Usage:
    """Bytes of a device's memory."""

    __slots__ = ("allocations", "cached", "in_use", "peak")

    def __init__(self) -> None:
        self.in_use = self.cached = self.peak = self.allocations = 0


class Block:
    """A Taichi ndarray, and the state of the tensor that has it now."""

    __slots__ = ("capacity", "epoch", "give_back", "is_ready", "nbytes", "ndarray", "pool", "returned_at", "saved")

    def __init__(self, pool: "Pool", ndarray: Any, capacity: int) -> None:
        self.pool, self.capacity = pool, capacity
        self.ndarray = ndarray  # None once its engine has stopped
        self.saved: NDArray[np.uint8] | None = None  # its bytes at that moment
        self.is_ready = False  # whether it holds a live tensor's values
        self.nbytes = 0  # of that tensor
        self.epoch = -1  # the queue's, at the last write
        self.returned_at = 0  # the number of a request
        self.give_back: Callable[[], object] = partial(pool.returned.append, self)

    def forget(self) -> None:
        """Note that its ndarray is gone."""
        self.ndarray, self.is_ready, self.give_back = None, False, bool


@lru_cache(maxsize=1024)
def _capacity(nbytes: int, most: int) -> int:
    """Round up to one of four sizes an octave, so that buffers are reused and at most a fifth is wasted."""
    step = max(256, 1 << max(nbytes.bit_length() - 3, 0))
    return min(-(-max(nbytes, 1) // step) * step, most)


class Pool:
    """It holds at most half as much again as tensors have lately used at once. Call it under the engine's lock."""

    def __init__(self, engine: Engine, usage: Usage) -> None:
        self.engine, self.queue, self._usage = engine, queue_of(engine), usage
        self._most, self._most_a_block = limits_of(engine.device)
        self.returned: deque[Block] = deque()  # a tensor may die in any thread and at any line, so it only appends
        self.blocks: set[Block] = set()
        self._idle: defaultdict[int, deque[Block]] = defaultdict(deque)  # by capacity, oldest first
        self._requests = 0
        self._needed = [0, 0]  # the most bytes in use, in the last period of _AGE requests and in this one

    def collect(self) -> None:
        returned, usage = self.returned, self._usage
        while returned:
            block = returned.popleft()
            block.returned_at, block.is_ready = self._requests, False
            self._idle[block.capacity].append(block)
            usage.in_use -= block.capacity
            usage.cached += block.capacity

    def take(self, nbytes: int) -> Block:
        if nbytes > self._most_a_block:  # ops check this sooner; without it, a kernel would write past a smaller block
            most = f"{self._most_a_block >> 20:,} MiB"
            raise MemoryError(f"a buffer on '{self.engine.device}' holds at most {most}, not {nbytes:,} bytes")
        self.collect()
        self._requests += 1
        if self._requests % _AGE == 0:
            self._needed = [self._needed[1], 0]
            self._free(before=self._requests - _AGE)
        usage, capacity = self._usage, _capacity(nbytes, self._most_a_block)
        if idle := self._idle[capacity]:
            block = idle.pop()
            usage.cached -= capacity
        else:
            needed = max(*self._needed, usage.in_use + capacity)
            self._free(keep=min(needed + max(needed // 2, _LEAST_SLACK), self._most) - usage.in_use - capacity)
            block = self._create(capacity) or self._create_after_freeing(nbytes)
        block.nbytes, block.is_ready = nbytes, True
        usage.in_use += block.capacity
        if usage.in_use > self._needed[1]:
            usage.peak, self._needed[1] = max(usage.peak, usage.in_use), usage.in_use
        return block

    def _create(self, capacity: int) -> Block | None:
        if self._usage.in_use + capacity <= self._most:
            with interrupts.deferred(), suppress(RuntimeError), quiet():
                block = Block(self, self.engine.program().create_ndarray(ti.u32, [capacity // 4]), capacity)
                self.blocks.add(block)
                self._usage.allocations += 1
                if profiles:
                    record(allocations=1)
                return block
        return None

    def _create_after_freeing(self, nbytes: int) -> Block:
        gc.collect()
        self.empty()
        if block := self._create(-(-max(nbytes, 1) // GRAIN) * GRAIN):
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
            oldest = min(queues, key=lambda queue: queue[0].returned_at)
            if self._usage.cached <= keep and oldest[0].returned_at >= before:
                break
            if not waited:
                wait(self.engine)
                waited = True
            block = oldest.popleft()
            self.blocks.remove(block)
            self._usage.cached -= block.capacity
            self.engine.program().delete_ndarray(block.ndarray)
            block.forget()
