"""Bad values that only a GPU kernel can see. The kernel sets a flag, and every read of its results raises.

Each launch that can fault has a flag of its own, and a buffer knows the flags of all launches behind its values. So a
fault spoils what is made from it, and nothing else.

An update in place must not spoil its target, nor wait to learn whether it would. So its kernel is guarded: it does
nothing if a flag behind its inputs is set. The target has those flags too, but only until one of them has been raised.
"""

import threading
from array import array
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from tiops._backends.gpu.transfer import download, upload
from tiops._runtime.codegen import ir
from tiops._runtime.gpu.call import GpuCall, load_kernel, word_at
from tiops._runtime.gpu.queue import Queue
from tiops._runtime.memory.buffers import DeviceBuffer
from tiops._runtime.process.locks import lock
from tiops._runtime.profiling import profiles, record
from tiops._scalar.target import Fault
from tiops._scalar.values import Int, select

FLAGS = 1 << 10  # in a batch. Each is a word, which a kernel sets to the number of a message, counted from 1
_MOST_BATCHES = 16  # behind one buffer
_MASK_WORDS = FLAGS // 32


class Batch:
    """The flags of one thread's launches, until somebody reads them. A set of its flags is a mask of bits."""

    def __init__(self, words: DeviceBuffer) -> None:
        self.words, self.queue = words, words.block.pool.queue
        self.launches: list[tuple[tuple[Fault, ...], int]] = []  # with the messages and the epoch of each
        self.ticket = 0  # the queue's, once it is full
        self.faults: dict[int, Fault] = {}
        self.failed = -1  # until it is read, any may have
        self.reported = 0
        self.is_clear = False  # whether all its words are known to be zeros

    def handle(self) -> int:
        """Return its array, for the next launch."""
        self.words.block.used = self.queue.epoch
        return self.words.block.memory.handle

    def _download(self) -> NDArray[np.uint32]:
        block, count = self.words.block, len(self.launches)
        if not count or self.words.is_lost:  # then the results that it could speak of are lost too
            return np.zeros(count, np.uint32)
        if block.bytes is None:
            return download(self.words, 0, np.dtype(np.uint32), (count,), (1,))
        if block.used == self.queue.epoch:
            self.queue.wait_for(self.ticket or self.queue.ticket())
        return block.bytes.view(np.uint32)[:count]

    def read(self) -> int:
        """Return the flags that are set."""
        if self.failed < 0:
            words = self._download()
            for at in (raised := np.flatnonzero(words).tolist()):
                messages, epoch = self.launches[at]
                if messages and epoch not in self.queue.dropped:  # or else its inputs may be garbage
                    self.faults[at] = messages[words[at] - 1]
            self.is_clear, self.failed = not raised, sum(1 << at for at in self.faults)
        return self.failed


Suspects: TypeAlias = tuple[tuple[Batch, int], ...]


class _Local(threading.local):
    batches: tuple[Batch, ...] = ()  # those that are unread or have a fault that nobody has heard of; the newest last
    summary: tuple[Suspects, int, Batch, int] | None = (
        None  # the last flags that one stood for, the epoch, and that one
    )


_local = _Local()


def _batch(device: str) -> Batch:
    words = None
    if _local.batches:
        *older, last = _local.batches
        usable = last.words.device == device and not last.words.is_lost
        if usable and last.failed < 0 and len(last.launches) < FLAGS:
            return last
        last.ticket = last.queue.ticket()
        for batch in older:  # a whole batch behind, so the GPU has mostly run it
            batch.read()
        if usable and last.is_clear:
            words = last.words
    batch = Batch(words or upload(device, np.zeros(FLAGS, np.uint32)))
    _local.batches = *(old for old in _local.batches if old.failed & ~old.reported), batch
    return batch


def watch(queue: Queue, messages: tuple[Fault, ...]) -> tuple[Batch, int]:
    """Return a new flag, as its batch and its place there."""
    batch = _batch(queue.engine.device)
    batch.launches.append((messages, queue.epoch))
    return batch, len(batch.launches) - 1


def _merged(suspects: Suspects) -> Suspects:
    """Return the flags that may still be set, with one mask for each of a few batches."""
    masks: dict[Batch, int] = {}
    for batch, mask in suspects:
        if mask & batch.failed:
            masks[batch] = masks.get(batch, 0) | mask
    if len(masks) > _MOST_BATCHES:  # each thread that comes and goes leaves one unread
        masks = dict([(batch, mask) for batch, mask in masks.items() if mask & batch.read()][: _MOST_BATCHES // 2])
    return (*masks.items(),)


def _without(suspects: Suspects, others: Suspects) -> Suspects:
    masks = dict(others)
    return tuple((batch, rest) for batch, mask in suspects if (rest := mask & batch.failed & ~masks.get(batch, 0)))


def behind(buffers: Iterable[object]) -> Suspects:
    """Return the flags behind the values of some buffers. A target whose failed update has been raised is valid."""
    flags: Suspects = ()
    with lock:
        for buffer in buffers:
            if isinstance(buffer, DeviceBuffer) and buffer.suspects:
                own = buffer.own_suspects
                if own is not None and any(mask & batch.reported for batch, mask in _without(buffer.suspects, own)):
                    buffer.suspects = _merged((*own, *(pair for pair in buffer.suspects if pair[0].failed < 0)))
                flags += buffer.suspects
        return flags and _merged(flags)


def pass_on(result: object, source: object) -> None:
    """Let a result that no kernel writes fail if its source has."""
    if isinstance(result, DeviceBuffer):
        with lock:
            result.suspects = behind([result, source])


def protect(target: object, *sources: object) -> None:
    """Come before an update in place, so that a failed source leaves the target as it was. It never waits."""
    if isinstance(target, DeviceBuffer):
        if target.own_suspects is None:
            target.own_suspects = target.suspects
        for source in sources:
            if source is not target and getattr(source, "suspects", None):
                check_known(behind([source]))
                pass_on(target, source)


def conditions(targets: Iterable[DeviceBuffer], buffers: Sequence[DeviceBuffer]) -> Suspects:
    """Return the flags that must keep a kernel from writing some of its buffers."""
    flags: Suspects = ()
    for target in targets:
        if target.own_suspects is not None:
            flags += _without(behind(other for other in buffers if other is not target), target.own_suspects)
    return flags and _merged(flags)


@ir.traced
def _summarise() -> None:
    """Set one flag if any in a mask is set."""
    first, *others = (Int(ir.scalar_parameter("u32"), "u32") for _ in range(_MASK_WORDS))
    at, flags, summaries = ir.scalar_parameter("i32"), ir.array_parameter("u32"), ir.array_parameter("u32")
    with ir.grid(flags, 128) as counter:
        flag, mask = Int(counter, "i32"), first
        for number, word in enumerate(others, 1):
            mask = select(flag >> 5 == number, word, mask)
        is_chosen = mask >> (flag & 31).unsigned() & 1 != 0
        with ir.when(is_chosen.expr), ir.when((Int(ir.read(ir.element(flags, counter)), "u32") != 0).expr):
            ir.assign(ir.element(summaries, at), ir.constant(1, "u32"))


@cache
def _summarising(queue: Queue) -> GpuCall:
    kernel = queue.engine.cached(_summarise, lambda: load_kernel(queue.runtime, _summarise))
    return GpuCall(queue.runtime, kernel, FLAGS)


def one_flag_for(suspects: Suspects) -> tuple[Batch, int]:
    """Return a flag that is set if any of some is. For several, that takes a launch."""
    (batch, mask), *others = suspects
    if not others and mask.bit_count() == 1:
        return batch, mask.bit_length() - 1
    queue, last = batch.queue, _local.summary
    if last and last[:2] == (suspects, queue.epoch) and last[2].failed < 0:  # as for each of a model's parameters
        return last[2:]
    call, epoch, (summary, at) = _summarising(queue), queue.epoch, watch(queue, ())
    for batch, mask in suspects:
        call.words[word_at(0) : word_at(0) + _MASK_WORDS] = array("I", mask.to_bytes(FLAGS // 8, "little"))
        call.words[word_at(_MASK_WORDS)], call.handles[0], call.handles[1] = at, batch.handle(), summary.handle()
        queue.submit(call.launch)
        queue.engine.launch_count.value += 1
        if profiles:
            record(launches=1)
    _local.summary = suspects, epoch, summary, at
    return summary, at


def check_known(suspects: Suspects, outcome: str | None = "whose result is not valid") -> None:
    """Raise for the first of some flags that has been read, and is set. The current call's has no `outcome`."""
    if found := [(batch, mask & batch.failed) for batch, mask in suspects if batch.failed > 0 and mask & batch.failed]:
        for batch, mask in found:
            batch.reported |= mask
        batch, mask = found[0]
        message, error = batch.faults[(mask & -mask).bit_length() - 1]
        raise error(f"{message} (in an earlier call on '{batch.words.device}', {outcome})" if outcome else message)


def check(buffer: object) -> None:
    """Come before a read, and raise for a fault behind a buffer's values."""
    if isinstance(buffer, DeviceBuffer) and buffer.suspects:
        with lock:
            for batch, _ in (suspects := behind([buffer])):
                if batch.failed < 0:
                    batch.queue.wait(counted=False)  # the read counts its own, which has nothing left to wait for
                    batch.read()
            if buffer.own_suspects is not None and not _merged(buffer.own_suspects):
                check_known(suspects, "so an update of this tensor was left out")
            check_known(suspects)
            buffer.suspects = ()


def check_call(inputs: Sequence[object], results: Sequence[object]) -> None:
    """End a call whose error programs catch: wait once, and raise for a fault behind its results."""
    with lock:
        suspects = behind(results)
        if unread := [batch for batch, _ in suspects if batch.failed < 0]:
            if unread[0].words.block.bytes is not None:  # or else the download is the wait
                unread[0].queue.wait()
            for batch in unread:
                batch.read()
        if behind(inputs):
            check_known(suspects)
        check_known(suspects, None)


def check_unreported() -> None:
    """Raise, once, for this thread's faults that no read has raised for."""
    with lock:
        check_known(tuple((batch, batch.read() & ~batch.reported) for batch in _local.batches))
