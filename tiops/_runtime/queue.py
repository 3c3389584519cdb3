"""The work that a GPU has been given: when it is committed, when it is waited for, and whether it was done.

Taichi collects launches in a command buffer, and commits it at a wait, or at the end of the first launch that finds it
2 ms old. It has no other way to commit. A GPU may drop a whole buffer, or all of one from some kernel on. So each
buffer starts with a heartbeat, and the launch that commits it is another.
"""

import math
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from queue import SimpleQueue
from time import perf_counter, sleep
from typing import Any

from tiops._errors import DeviceError
from tiops._runtime import engine as engines
from tiops._runtime.engine import Engine, lock
from tiops._runtime.gpu_call import GpuCall
from tiops._runtime.heartbeat import Monitor
from tiops._runtime.process import interrupts
from tiops._runtime.profiling import profiles, record

# A launch holds some KiB until it is waited for, and a copy of each host array.
LEAST_SHARE = 1 / 256
MOST_BYTES = 16 << 20

_OPEN_SECONDS = 2e-3
_LAUNCH_SECONDS = 1e-4  # more than nearly any launch takes
_CLOCK_SECONDS = 5e-6  # by which Taichi's clock may disagree

# Called with the epoch whose work was dropped.
on_drop: list[Callable[[int], None]] = []


@cache
def _runs_nothing() -> bool:
    """Return whether the GPU is Mesa's no-op shim, which stands in for hardware where kernels are only compiled."""
    maps = Path("/proc/self/maps")
    return maps.exists() and b"noop_drm_shim" in maps.read_bytes()


class Queue:
    """Use it under the lock."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.epoch = 0  # counts the checks; work of earlier epochs is known to be done, or its results are marked lost
        self.dropped: set[int] = set()  # the epochs whose work was not all done
        self._load = 0.0  # the shares of the launches since the last wait
        self._loaded: set[int] = set()  # the kernels that have a pipeline
        self._is_monitored = engine.device != "cuda"  # whose driver runs work at once, and reports what fails
        self._mark_closed()
        # Of the thread that commits. A Ctrl-C in an Event's `set` can leave its lock held.
        self._wakeups: SimpleQueue[bool] = SimpleQueue()
        self._is_awake = False
        self.monitor = Monitor(engine)
        self.monitor.beat.launch()
        self.peek(self.monitor.word, 0, 0)
        if self._is_monitored:
            with suppress(RuntimeError):  # at exit no thread can start
                threading.Thread(target=self._commit_when_idle, name="tiops-commit", daemon=True).start()

    def stop(self) -> None:
        """Let the committing thread see that the engine has stopped."""
        self._mark_closed()
        self._wakeups.put(True)

    def _mark_closed(self) -> None:
        # Taichi surely keeps the open buffer until `_open_until`, and surely commits it from `_commit_at` on.
        self._commit_at: float | None = None
        self._open_until = self._launch_until = -math.inf if self._is_monitored else math.inf

    def _open(self) -> None:
        before = perf_counter()
        self.monitor.beat.launch()
        self._commit_at = perf_counter() + _OPEN_SECONDS + _CLOCK_SECONDS
        self._open_until = before + _OPEN_SECONDS - _CLOCK_SECONDS
        self._launch_until = self._open_until - _LAUNCH_SECONDS
        if not self._is_awake:
            self._wakeups.put(True)
            self._is_awake = True

    def _commit(self) -> None:
        if self._commit_at is not None:
            while perf_counter() < self._commit_at:  # shorter than any sleep
                pass
            self._mark_closed()
            self.monitor.beat.launch()

    def _commit_when_idle(self) -> None:
        """Start the GPU on the last launches, though the program goes on to other things."""
        while self._is_awake or self._wakeups.get():
            sleep(_OPEN_SECONDS)
            if perf_counter() >= (self._commit_at or 0):  # or else the launching thread is keeping up
                with lock:
                    if engines.current() is not self.engine:
                        return
                    if self._commit_at is not None and perf_counter() >= self._commit_at:
                        with suppress(RuntimeError):  # out of memory, of which the next op or wait will hear
                            self._commit()
                    self._is_awake = self._commit_at is not None

    def _drain(self) -> None:
        """Commit and wait, after a launch so slow that Taichi may have committed it."""
        self._mark_closed()
        self.monitor.beat.launch()
        self.engine.program().synchronize()

    def load(self, call: GpuCall, bound: int, arrays: range) -> None:
        """Have the driver compile a kernel by a launch on no elements. That takes long, so it may commit."""
        if self._is_monitored and id(call.compiled.code) not in self._loaded:
            for at in arrays:
                call.set_array(at, self.monitor.word, 0 if at == bound else None)
            self._commit()
            call.launch()
            self._drain()
            self._loaded.add(id(call.compiled.code))

    def submit(self, call: GpuCall, share: float) -> None:
        """Queue a kernel. Once the shares add up to 1, wait."""
        if perf_counter() > self._launch_until:
            self._commit()
            self._open()
        call.launch()
        if perf_counter() > self._open_until:
            self._drain()
        self.engine.launches += 1
        self._load += share
        if self._load >= 1:
            self.wait()

    def fetch(self, call: GpuCall, word: Any) -> None:
        """Run a kernel that writes host arrays, of which one gets the heartbeat's word."""
        self._mark_closed()
        call.launch()
        self.engine.launches += 1
        self._check(int(word[0]))

    def peek(self, ndarray: Any, first: int, count: int) -> list[int]:
        """Wait, and return a few 32-bit words of an array."""
        self._mark_closed()
        word, *words = self.monitor.peek(ndarray, first, count)
        self.engine.launches += count > 0
        self._check(word)
        return words

    def _check(self, word: int) -> None:
        if word == self.monitor.number or not self._is_monitored or _runs_nothing():
            self.epoch += 1
            return
        self.dropped.add(self.epoch)
        for callback in on_drop:
            callback(self.epoch)
        self.epoch += 1
        self.monitor.launched = None
        raise DeviceError(
            f"'{self.engine.device}' dropped some of the work since the last wait: it ran out of memory, a kernel took "
            "too long, or the device was lost. Every tensor that was written since then is lost"
        )

    def wait(self, *, counted: bool = True) -> None:
        start = perf_counter()
        if self._load and self._is_monitored:
            self.peek(self.monitor.word, 0, 0)
        self._mark_closed()
        self.engine.program().synchronize()  # only this frees what the launches held
        self._load = 0.0
        if profiles:
            record(waits=counted, since=start)


def queue_of(engine: Engine) -> Queue:
    with lock:
        if engine.queue is None:
            with interrupts.deferred():
                engine.queue = Queue(engine)
                engine.stop_threads = engine.queue.stop
        queue: Queue = engine.queue
        return queue


def wait(engine: Engine, *, counted: bool = True) -> None:
    """Return when all queued kernels have finished, or raise if the GPU dropped any."""
    with lock:
        if engine.runtime.prog is None or engine.inherited:
            return
        if engine.queue is None:
            engine.program().synchronize()
        else:
            engine.queue.wait(counted=counted)
