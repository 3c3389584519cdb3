"""Binds a GPU kernel to all its arguments but the operands, and sets only those of them that change."""

import struct
from collections.abc import Collection, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from tiops._backends.gpu import faults
from tiops._backends.gpu.transfer import restore
from tiops._backends.walk import SCALAR_BYTES, Launch
from tiops._runtime.codegen.compiler import Compiled
from tiops._runtime.engine import Engine, Stopped, lock
from tiops._runtime.gpu_call import GpuCall
from tiops._runtime.profiling import profiles, record
from tiops._runtime.queue import LEAST_SHARE, queue_of
from tiops._scalar.target import Fault

# Setting an array costs a quarter of a launch. A loop's results take turns in a few blocks, so each keeps a call.
_MOST_CALLS = 4


class Slot(NamedTuple):
    """Where an operand goes among a kernel's numbers. One with neither `unit` nor `words` is a counter."""

    at: int  # of a scalar's first word, or of the number to which an offset is added
    unit: int = 0  # the bytes in a step of a view's offset
    words: struct.Struct | None = None  # of a scalar


def bind(
    engine: Engine,
    compiled: Compiled,
    numbers: Sequence[int],
    slots: Sequence[Slot],
    length: int,
    share: float,
    written: Collection[int],
    messages: tuple[Fault, ...],
) -> Launch:
    """Return a launch of one dispatch, which fills a `share` of the queue and stores to the operands in `written`.

    The kernel takes the numbers; each view's array, of which the last gets the `length` that bounds its loop; and, if
    it has `messages`, the two arguments of a flag.
    """
    *array_places, flag_at = accumulate((slot.unit > 0 for slot in slots), initial=len(numbers))
    views = [
        (operand, at, unit, array_at, length if array_at == flag_at - 1 else None)
        for operand, ((at, unit, _), array_at) in enumerate(zip(slots, array_places, strict=True))
        if unit
    ]
    others = [(operand, at, words) for operand, (at, unit, words) in enumerate(slots) if not unit]
    share, runtime = max(share, LEAST_SHARE), engine.runtime
    # By the last view's block: a call, and the blocks and values that it was last given. None stands for one that is
    # being changed, in case of a Ctrl-C.
    calls: dict[object, tuple[GpuCall, list[object], list[object]]] = {}
    last = views[-1][0]

    def new_call() -> tuple[GpuCall, list[object], list[object]]:
        call = GpuCall(engine, compiled)
        for at, number in enumerate(numbers):
            call.set_number(at, number)
        return call, [None] * len(slots), [None] * len(slots)

    with lock:
        queue = queue_of(engine)
        queue.load(new_call()[0], flag_at - 1, range(len(numbers), flag_at + bool(messages)))

    def launch(*arguments: Any) -> None:
        with lock:  # so that no other thread reads the flag, or stops the engine, between these steps
            if runtime.prog is None:
                raise Stopped
            if (key := arguments[last][0].block) not in calls:
                calls[key] = new_call() if len(calls) < _MOST_CALLS else calls.pop(next(iter(calls)))
            call, blocks, values = calls[key]
            flags: faults.Suspects = ()
            for operand, at, unit, array_at, bound in views:
                buffer, offset = arguments[operand]
                if not (block := buffer.block).is_ready:
                    block = restore(buffer)
                if block is not blocks[operand]:
                    blocks[operand] = None
                    call.set_array(array_at, block.ndarray, bound)
                    blocks[operand] = block
                if offset != values[operand]:
                    values[operand] = None
                    call.set_number(at, numbers[at] + offset // unit)
                    values[operand] = offset
                flags += buffer.suspects
            for operand, at, words in others:
                if (value := arguments[operand]) != values[operand]:
                    values[operand] = None
                    new = words.unpack_from(value.ljust(SCALAR_BYTES, b"\0")) if words else [numbers[at] + value]
                    for place, word in enumerate(new, at):
                        call.set_number(place, word)
                    values[operand] = value
            if messages:
                flag, array, code = faults.watch(queue, messages)
                flags += flag
                call.set_array(flag_at, array)
                call.set_number(flag_at + 1, code)
            if flags:
                faults.suspect([arguments[operand][0] for operand in written], flags)
            for operand in written:
                arguments[operand][0].block.epoch = queue.epoch
            queue.submit(call, share)
            if profiles:
                record(launches=1)
                if any(profiles.copy().values()):
                    queue.wait(counted=False)

    return launch
