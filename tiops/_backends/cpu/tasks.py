"""The kernel through which every job on the CPU runs. It calls the job's own kernel on each part of the elements.

Each thread has a share of the elements, the same from job to job so that its cache stays useful. It takes that in
stretches, and then what the others have left. A part is what a stretch has of one plane, which is the last two axes, so
only this kernel divides to find a position. That would be most of a short op's code, and so of the time to compile it.
"""

import ctypes
import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from tiops._backends.cpu import thread_pool
from tiops._backends.cpu.words import LINE, Called, Words, each, index
from tiops._backends.walk import SCALAR_BYTES, Launch, Operand
from tiops._runtime.bindings import ti
from tiops._runtime.codegen import intrinsics, ir
from tiops._runtime.codegen.ir import Template
from tiops._runtime.cpu_call import STOPPED, CpuCall, InterruptibleCall, load_kernel
from tiops._runtime.engine import Engine
from tiops._runtime.process import fenv
from tiops._runtime.process.locks import lock
from tiops._scalar.control import Variable, leave_if
from tiops._scalar.target import Fault
from tiops._scalar.values import Bool, Int, select
from tiops._shapes import Shape

_STRETCHES = 8  # in a share, so that a thread that wakes late, or runs on a slower core, holds nothing up

# A job's block starts as a seat does, since it is the caller's. After these fields it has two words an operand, its
# address or its value; the job's numbers; and for each axis, last first, its size and every operand's stride in bytes.
FIELDS = (
    *("block", "thread", "kernel", "size", "stretch", "threads", "seats", "rooms", "room_bytes"),
    *("rank", "operands", "axes_at", "fegetenv", "fesetenv", "default_env", "interrupted", "faults"),
)
# Each thread has a room, which is the argument of the job's kernel: these words, and then the address of each
# operand's row. What follows is the kernel's own, but for the thread's floating-point environment at the end.
ROOM = ("block", "start", "stop", "column", "taken")


def _look_for_ctrl_c(block: Words, is_caller: Bool) -> None:
    """Only the caller's thread can ask Python."""
    with ir.when((is_caller & (block["interrupted"] != 0)).expr), ir.when((block.call("interrupted") != 0).expr):
        block.set_bits("faults", index(STOPPED))


def is_stopped(block: Words, is_caller: Bool) -> Bool:
    """In a kernel, return whether Ctrl-C has stopped the job."""
    _look_for_ctrl_c(block, is_caller)
    return block.add("faults", index(0)) & STOPPED != 0


class _Tasks(Called):
    def _room(self, thread: Int) -> Words:
        return Words(self._block["rooms"] + thread * self._block["room_bytes"], ROOM, changing=True)

    @ir.traced
    def run(self) -> None:
        seat = self.argument(thread_pool.SEAT)
        self._block = block = Words(seat["block"], FIELDS)
        me, threads, stretch = seat["thread"], block["threads"], block["stretch"]
        helpers = select(me == 0, threads - 1, 0)
        with each(select(me == 0, threads, 0)) as thread:
            self._room(thread).swap("taken", 0)
        with each(helpers) as helper:
            thread_pool.offer(block["seats"], helper, block.address)

        room = self._room(me)
        room["block"] = block.address
        saved_env = room.address + block["room_bytes"] - fenv.ENV_BYTES
        block.call("fegetenv", saved_env)
        block.call("fesetenv", block["default_env"])
        with each(threads) as turn:
            owner = me + turn - select(me + turn < threads, 0, threads)
            with ir.forever():
                taken = self._room(owner).add("taken", index(1))
                position = Variable((owner * _STRETCHES + taken) * stretch)
                leave_if((taken >= _STRETCHES) | (position.value >= block["size"]))
                stop = (position.value + stretch).at_most(block["size"])
                with ir.forever():
                    position.value = self._run_part(room, position.value, stop)
                    leave_if(position.value == stop)
        block.call("fesetenv", saved_env)

        with each(helpers) as helper:
            thread_pool.withdraw(block["seats"], helper, lambda: _look_for_ctrl_c(block, me == 0))

    def _run_part(self, room: Words, start: Int, stop: Int) -> Int:
        """Run the job from a position to the end of its plane or of its stretch, and return that end."""
        block = self._block
        operands, axes_at = block["operands"], block["axes_at"]
        columns, rows = block[axes_at], block[axes_at + 1 + operands]
        with each(operands) as slot:
            room[slot] = block[slot * 2]
        row, column = divmod(start, columns)
        rest = Variable(row)
        with each(block["rank"] - 1) as axis:
            leave_if(rest.value == 0)
            at = axes_at + (axis + 1) * (1 + operands)
            rest.value, coordinate = divmod(rest.value, block[at])
            with each(operands) as slot:
                room[slot] += coordinate * block[at + 1 + slot]
        stop = (start - column + (rows - divmod(row, rows)[1]) * columns).at_most(stop)
        room["start"], room["stop"], room["column"] = start, stop, column
        intrinsics.call_kernel(block["kernel"].expr, room.address.expr)
        return stop


@ti.kernel
def run_tasks(tasks: Template):  # type: ignore[no-untyped-def]
    tasks.declare()
    for _ in range(1):
        tasks.run()


@cache
def _memory(size: int) -> ctypes.Array[ctypes.c_char]:
    """All jobs share their rooms, since they run one at a time."""
    return ctypes.create_string_buffer(size + LINE)


class Kernel(NamedTuple):
    """A job's own kernel."""

    address: int
    room_bytes: int
    faults: list[Fault]  # that it can report, by code
    operations: int  # for one element, or for each of its terms
    may_not_end: bool


def plan_tasks(
    engine: Engine, kernel: Kernel, shape: Shape, operands: Sequence[Operand], numbers: Sequence[int], threads: int
) -> Launch:
    """Return a launch that uses up to some threads."""
    address = engine.cached(run_tasks, lambda: load_kernel(engine, run_tasks, _Tasks()))
    threads, seats = 1 if engine.inherited else min(threads, engine.threads), 0
    if threads > 1:
        helpers = engine.cached(thread_pool.Crew, lambda: thread_pool.Crew(engine, address))
        with lock:
            threads, seats = 1 + helpers.start(threads - 1), helpers.seats
    axes = [
        [shape[axis], *(0 if o.strides is None else o.strides[axis] * o.itemsize for o in operands)]
        for axis in reversed(range(len(shape)))
    ]
    if len(axes) == 1:  # kernels step through rows, so they need one
        axes.append([1] + [0] * len(operands))
    size, room_bytes = math.prod(shape), kernel.room_bytes + fenv.ENV_BYTES
    rooms = ctypes.addressof(_memory(1 << (room_bytes * threads).bit_length()))
    fields = {
        "thread": 0,
        "kernel": kernel.address,
        "size": size,
        "stretch": -(-size // (LINE * threads * _STRETCHES)) * LINE if threads > 1 else size,  # no two share a line
        "threads": threads,
        "seats": seats,
        "rooms": rooms + -rooms % LINE,
        "room_bytes": room_bytes,
        "rank": len(axes),
        "operands": len(operands),
        "axes_at": 2 * len(operands) + len(numbers),
        "fegetenv": fenv.GET_ADDRESS,
        "fesetenv": fenv.SET_ADDRESS,
        "default_env": fenv.DEFAULT_ADDRESS,
        "interrupted": 0,
    }
    changing = "".join(f"{SCALAR_BYTES}s" if operand.strides is None else "q8x" for operand in operands)
    before, after = [fields[name] for name in FIELDS[1:-1]], [*numbers, *(word for axis in axes for word in axis)]
    launch = InterruptibleCall if kernel.may_not_end else CpuCall
    return launch(engine, address, before, changing, after, kernel.faults).run
