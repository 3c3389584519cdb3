"""The threads that help the caller with a large job on the CPU.

Taichi's own pool puts the caller to sleep and wakes its workers for each launch, which takes longer than most ops do
on 100,000 elements. Here the caller works too, and never waits for a helper that has not begun. A helper looks out for
the next job for a moment before it sleeps, and lets any other thread have its core meanwhile.
"""

import ctypes
import sys
from collections.abc import Callable
from enum import IntEnum

from tiops._backends.cpu.words import LINE, Called, Words, index
from tiops._runtime.bindings import ti
from tiops._runtime.codegen import intrinsics, ir
from tiops._runtime.codegen.ir import Template
from tiops._runtime.cpu_call import context_of, entry_of, load_kernel
from tiops._runtime.engine import Engine
from tiops._runtime.process import threads
from tiops._scalar.control import Variable, leave_if
from tiops._scalar.values import Int, integer, select

_LOOKS = 100  # for a job, before a helper sleeps; each takes about a microsecond

# A helper's seat is the argument both of its own kernel and of the one that does its share of a job.
SEAT = ("block", "thread", "state", "bell", "work", "wait", "ring", "pause")
_SEAT_BYTES = 2 * LINE  # the processor fetches lines in pairs


class _State(IntEnum):
    LOOKING = 0
    ASLEEP = 1  # whoever changes this rings the bell
    OFFERED = 2
    WORKING = 3


def offer(seats: Int, number: Int, block: Int) -> None:
    """In a kernel, offer a job to a helper."""
    seat = Words(seats + number * _SEAT_BYTES, SEAT)
    seat["block"] = block
    with ir.when((seat.swap("state", _State.OFFERED) == _State.ASLEEP).expr):
        seat.call("ring", seat["bell"])


def withdraw(seats: Int, number: Int, meanwhile: Callable[[], object]) -> None:
    """In a kernel, take back an offer, or else wait until the helper has done what it took."""
    seat = Words(seats + number * _SEAT_BYTES, SEAT)
    with ir.forever():
        leave_if(seat.swap_if("state", _State.OFFERED, _State.LOOKING) != _State.WORKING)
        meanwhile()
        seat.call("pause")


class _Helper(Called):
    @ir.traced
    def serve(self) -> None:
        seat, looks = self.argument(SEAT), Variable(integer(0))
        with ir.forever():
            is_offered = seat.swap_if("state", _State.OFFERED, _State.WORKING) == _State.OFFERED
            with ir.when(is_offered.expr):
                leave_if(seat["block"] == 0)
                intrinsics.call_kernel(seat["work"].expr, seat.address.expr)
                seat.swap("state", _State.LOOKING)
            looks.value = select(is_offered, 0, looks.value + 1)
            with ir.when((looks.value >= _LOOKS).expr):
                looks.value = integer(0)
                with ir.when((seat.swap_if("state", _State.LOOKING, _State.ASLEEP) == _State.LOOKING).expr):
                    seat.call("wait", seat["bell"], 1)
            seat.call("pause")


class _Dismissal(Called):
    @ir.traced
    def serve(self) -> None:
        offer(self.argument(SEAT).address, index(0), index(0))


@ti.kernel
def serve(role: Template):  # type: ignore[no-untyped-def]
    role.declare()
    for _ in range(1):
        role.serve()


class _Post:
    """A helper's seat, and its thread."""

    def __init__(self, address: int, number: int, work: int) -> None:
        self.seat = (ctypes.c_int64 * len(SEAT)).from_address(address)
        self.context, self.thread, self.bell = context_of(address), ctypes.c_int64(), threads.new_lock()
        threads.acquire(self.bell, 1)
        functions = map(threads.address_of, (threads.acquire, threads.release, threads.yield_core))
        self.seat[:] = [0, number, _State.LOOKING, self.bell, work, *functions]


class Crew:
    """The helpers of an engine. They run its code, so they end before it does."""

    def __init__(self, engine: Engine, work: int) -> None:
        self._memory = ctypes.create_string_buffer(_SEAT_BYTES * engine.threads)
        self.seats = ctypes.addressof(self._memory) + -ctypes.addressof(self._memory) % _SEAT_BYTES
        self._serve, self._dismiss = (load_kernel(engine, serve, role()) for role in (_Helper, _Dismissal))
        self._posts = [_Post(self.seats + at * _SEAT_BYTES, 1 + at, work) for at in range(engine.threads - 1)]
        engine.stop_threads = self._end

    def start(self, wanted: int) -> int:
        """Return how many helpers run, up to some number. The caller does the share of any that cannot start."""
        posts = self._posts[:wanted]
        for count, post in enumerate(posts):
            if not post.thread and not sys.is_finalizing():  # when nothing would end it
                threads.start(post.thread, self._serve, ctypes.addressof(post.context))
            if not post.thread:
                return count
        return len(posts)

    def _end(self) -> None:
        while self._posts:
            post = self._posts.pop()
            if post.thread:
                entry_of(self._dismiss, ctypes.addressof(post.seat))()
                threads.join(post.thread.value)
            threads.free_lock(post.bell)
