"""The kernel through which every job on the CPU runs. It calls the job's own kernel on each part of the elements.

Each thread has a share of the elements, the same from job to job so that its cache stays useful. It takes that in
chunks, and then steals from the others. A part is what a chunk has of one plane, which is the last two axes, so
only this kernel divides to find a position. That would be most of a short op's code, and so of the time to compile it.
"""

import ctypes
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

from tiops._backends.cpu import thread_pool
from tiops._backends.cpu.abi import Procedure, Struct, each, index
from tiops._backends.walk import Launch, Operand
from tiops._runtime import cpu_call
from tiops._runtime.codegen import intrinsics, ir
from tiops._runtime.cpu_call import STOPPED
from tiops._runtime.engine import Engine
from tiops._runtime.memory.allocation import CACHE_LINE
from tiops._runtime.process import fenv
from tiops._runtime.process.locks import lock
from tiops._scalar.control import Variable, leave_if, when
from tiops._scalar.target import Fault
from tiops._scalar.values import Bool, Int, select
from tiops._shapes import Shape

_CHUNKS = 8  # in a share, so that a thread that wakes late, or runs on a slower core, holds nothing up

# A job's block of parameters starts as a mailbox does, since it is the caller's. After these fields it has two words an
# operand, its address or its value; the job's numbers; and for each axis, last first, its size and every operand's
# stride in bytes.
PARAMETERS = (
    *("block", "thread", "kernel", "size", "chunk", "threads", "mailboxes", "scratch", "scratch_bytes"),
    *("rank", "operands", "axes_at", *fenv.FUNCTIONS, "default_env", "interrupted", "faults"),
)
# Each thread has scratch memory, which is the argument of the job's kernel: these words, and then the address of each
# operand's row. What follows is the kernel's own, but for the thread's floating-point environment at the end.
SCRATCH = ("block", "start", "stop", "column", "taken")


def _poll_ctrl_c(block: Struct, is_caller: Bool) -> None:
    """Only the caller's thread can ask Python."""
    with when(is_caller & (block["interrupted"] != 0)), when(block.call("interrupted") != 0):
        block.set_bits("faults", index(STOPPED))


def is_stopped(block: Struct, is_caller: Bool) -> Bool:
    """In a kernel, return whether Ctrl-C has stopped the job."""
    _poll_ctrl_c(block, is_caller)
    return block.add("faults", index(0)) & STOPPED != 0


@contextmanager
def default_environment(block: Struct, saved_at: Int) -> Iterator[None]:
    """In a kernel, compute in the default floating-point environment, and leave the thread's own as it was."""
    block.call("fegetenv", saved_at)
    before = block.call("fetestexcept", -1)
    block.call("fesetenv", block["default_env"])
    yield
    block.call("fesetenv", saved_at)
    raised = block.call("fetestexcept", -1) & ~before
    with when(raised != 0):  # or else NumPy would warn of them, when `np.vectorize` calls an op
        block.call("feclearexcept", raised)


class _Tasks(Procedure):
    def _scratch(self, thread: Int) -> Struct:
        return Struct(self._block["scratch"] + thread * self._block["scratch_bytes"], SCRATCH, changing=True)

    @ir.traced
    def run(self) -> None:
        mailbox = self.argument(thread_pool.MAILBOX)
        self._block = block = Struct(mailbox["block"], PARAMETERS)
        me, threads, chunk = mailbox["thread"], block["threads"], block["chunk"]
        workers = select(me == 0, threads - 1, 0)
        with each(select(me == 0, threads, 0)) as thread:
            self._scratch(thread).swap("taken", 0)
        with each(workers) as worker:
            thread_pool.submit(block["mailboxes"], worker, block.address)

        scratch = self._scratch(me)
        scratch["block"] = block.address
        saved_at = scratch.address + block["scratch_bytes"] - fenv.ENV_BYTES
        with default_environment(block, saved_at), each(threads) as turn:
            owner = me + turn - select(me + turn < threads, 0, threads)
            with ir.forever():
                taken = self._scratch(owner).add("taken", index(1))
                position = Variable((owner * _CHUNKS + taken) * chunk)
                leave_if((taken >= _CHUNKS) | (position.value >= block["size"]))
                stop = (position.value + chunk).at_most(block["size"])
                with ir.forever():
                    position.value = self._run_part(scratch, position.value, stop)
                    leave_if(position.value == stop)

        with each(workers) as worker:
            thread_pool.cancel_or_wait(block["mailboxes"], worker, lambda: _poll_ctrl_c(block, me == 0))

    def _run_part(self, scratch: Struct, start: Int, stop: Int) -> Int:
        """Run the job from a position to the end of its plane or of its chunk, and return that end."""
        block = self._block
        operands, axes_at = block["operands"], block["axes_at"]
        columns, rows = block[axes_at], block[axes_at + 1 + operands]
        with each(operands) as slot:
            scratch[slot] = block[slot * 2]
        row, column = divmod(start, columns)
        rest = Variable(row)
        with each(block["rank"] - 1) as axis:
            leave_if(rest.value == 0)
            at = axes_at + (axis + 1) * (1 + operands)
            rest.value, coordinate = divmod(rest.value, block[at])
            with each(operands) as slot:
                scratch[slot] += coordinate * block[at + 1 + slot]
        stop = (start - column + (rows - divmod(row, rows)[1]) * columns).at_most(stop)
        scratch["start"], scratch["stop"], scratch["column"] = start, stop, column
        intrinsics.call_kernel(block["kernel"].expr, scratch.address.expr)
        return stop


@cache
def _memory(size: int, may_lose_gil: bool) -> ctypes.Array[ctypes.c_char]:
    """Jobs share their scratch memory: those that hold the GIL run one at a time, as the others do under the lock."""
    return ctypes.create_string_buffer(size + CACHE_LINE)


class Kernel(NamedTuple):
    """A job's own kernel."""

    address: int
    scratch_bytes: int
    faults: list[Fault]  # that it can report, by code
    operations: int  # for one element, or for each of its terms
    may_not_end: bool


def plan_tasks(
    engine: Engine,
    kernel: Kernel,
    shape: Shape,
    operands: Sequence[Operand],
    numbers: Sequence[int],
    threads: int,
    grain: int = CACHE_LINE,
) -> Launch:
    """Return a launch that uses up to some threads. With the default `grain` of a chunk, no two share a cache line."""
    address = _Tasks().load(engine)
    threads, mailboxes = min(threads, engine.threads), 0
    if threads > 1:
        pool = engine.cached(thread_pool.ThreadPool, lambda: thread_pool.ThreadPool(engine, address))
        with lock:
            threads, mailboxes = 1 + pool.start(threads - 1), pool.mailboxes
    axes = [
        [shape[axis], *(0 if o.strides is None else o.strides[axis] * o.itemsize for o in operands)]
        for axis in reversed(range(len(shape)))
    ]
    if len(axes) == 1:  # kernels step through rows, so they need one
        axes.append([1] + [0] * len(operands))
    size, scratch_bytes = math.prod(shape), kernel.scratch_bytes + fenv.ENV_BYTES
    with lock:  # two threads that both missed the cache would free one's memory
        scratch = ctypes.addressof(_memory(1 << (scratch_bytes * threads).bit_length(), kernel.may_not_end))
    chunk = -(-size // (grain * threads * _CHUNKS)) * grain
    fields = {
        "thread": 0,
        "kernel": kernel.address,
        "size": size,
        "chunk": chunk if threads > 1 else size,
        "threads": threads,
        "mailboxes": mailboxes,
        "scratch": scratch + -scratch % CACHE_LINE,
        "scratch_bytes": scratch_bytes,
        "rank": len(axes),
        "operands": len(operands),
        "axes_at": 2 * len(operands) + len(numbers),
        **fenv.FUNCTIONS,
        "default_env": fenv.DEFAULT_ADDRESS,
        "interrupted": 0,
    }
    before, after = [fields[name] for name in PARAMETERS[1:-1]], [*numbers, *(word for axis in axes for word in axis)]
    block, are_scalars = cpu_call.block_of(before, len(operands), after), [o.strides is None for o in operands]
    bound = engine, address, block, PARAMETERS.index("faults"), are_scalars, kernel.faults
    launch = cpu_call.bind(*bound)
    if kernel.may_not_end:
        return cpu_call.interruptible(launch, cpu_call.bind(*bound, frees_gil=True), PARAMETERS.index("interrupted"))
    return cpu_call.locked(launch) if threads > 1 else launch
