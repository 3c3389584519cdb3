"""The CPU schedule: threads take tasks, a task is a stretch of elements, and LLVM vectorises each run in it.

A run lies along the last axis, so addresses are worked out once a run. The kernel is specialised on how each
operand moves along that axis; the rank, sizes and other strides are read at run time.
"""

import math
from collections.abc import Sequence
from enum import Enum, auto
from functools import cache
from typing import Any

import numpy as np

from tiops._dtypes import DType
from tiops._kernels.walk import SCALAR_BYTES, Job, Launch, Operand, Walk, instantiate
from tiops._math import target
from tiops._math.control import Variable, leave_if
from tiops._math.values import Bool, Int, integer, select
from tiops._runtime import fenv, intrinsics, ir
from tiops._runtime.engine import Engine
from tiops._runtime.launch import CpuLaunch

# Below this many elements, waking the threads costs more than they save.
PARALLEL_SIZE = 1 << 16
_TASKS_A_THREAD = 8  # so that a thread that wakes late, or runs on a slower core, holds nothing up
_STREAM_BYTES, _AHEAD_BYTES = 512, 3072
_SHORT_BODY = 20  # operations


@cache
def _vector_bits() -> int:
    features = np._core._multiarray_umath.__cpu_features__  # type: ignore[attr-defined]
    return 512 if features.get("AVX512F") else 256 if features.get("AVX2") else 128


class Motion(Enum):
    """How an operand moves along the last axis."""

    SCALAR = auto()
    REPEATED = auto()
    CONTIGUOUS = auto()
    STRIDED = auto()


def _motion(operand: Operand) -> Motion:
    if operand.strides is None:
        return Motion.SCALAR
    return {0: Motion.REPEATED, 1: Motion.CONTIGUOUS}.get(operand.strides[-1], Motion.STRIDED)


# The parameter block, in 64-bit words: the fault word; two words an operand, its address or its value; these
# fields; the job's numbers; and for each axis, last first, its size and every operand's stride in bytes.
_FIELDS = ("size", "task_size", "shared", "rank", "fegetenv", "fesetenv", "default_env", "saved_envs")


def _index(number: int) -> Int:
    return integer(number, "i64")


class CpuWalk(Walk):
    def __init__(self, dtypes: Sequence[DType | None], numbers: int, motions: Sequence[Motion], tasks: int) -> None:
        super().__init__(dtypes, numbers)
        self.motions = motions
        self.tasks = 1 + tasks  # task 0 does all the work if it is not shared, and otherwise none
        self._fields_at = 1 + 2 * len(motions)
        self._axes_at = self._fields_at + len(_FIELDS) + numbers

    def _word(self, at: Int | int) -> Int:
        return Int(intrinsics.load(64, self._block.expr, (at + _index(0)).expr), "u64").signed()

    def _field(self, name: str) -> Int:
        return self._word(self._fields_at + _FIELDS.index(name))

    def _axis(self, axis: Int | int) -> tuple[Int, list[Int]]:
        """Return the size of an axis, counted from the last, and the operands' strides along it."""
        at = axis * (1 + len(self.motions)) + self._axes_at
        return self._word(at), [self._word(at + 1 + slot) for slot in range(len(self.motions))]

    def number(self, which: int) -> Int:
        return self._numbers[which]

    @ir.traced
    def declare(self) -> None:
        self.target = target.begin(target.Target("cpu"))
        self._parameter = ir.scalar_parameter("i64")
        ir.end_parameters()

    @ir.traced
    def begin(self, task_expr: Any) -> None:
        self._block = Int(ir.variable(self._parameter), "i64")
        task = Int(task_expr.ptr, "i32").to("i64")
        self._saved_env = self._field("saved_envs") + task * fenv.ENV_BYTES
        intrinsics.call_c(self._field("fegetenv").expr, self._saved_env.expr)
        intrinsics.call_c(self._field("fesetenv").expr, self._field("default_env").expr)

        self.target.zero = (self._field("rank") >> 32).to("u32").expr
        self._numbers = [self._word(self._fields_at + len(_FIELDS) + which) for which in range(self.number_count)]
        self._scalars = {
            slot: self._words(slot, self._block + 8 * (1 + 2 * slot), _index(0))
            for slot, motion in enumerate(self.motions)
            if motion is Motion.SCALAR
        }
        self._columns, self._column_strides = self._axis(0)
        self._rows, self._row_strides = self._axis(1)
        intrinsics.share(self._field("shared").expr)
        start = (task - self._field("shared")) * self._field("task_size")
        self._stop = (start + self._field("task_size")).at_most(self._field("size"))
        self._position = Variable(start.at_least(0))
        self._column, self._rows_left, self._length = (Variable(_index(0)) for _ in range(3))
        self._row_addresses = [Variable(_index(0)) for _ in self.motions]
        self._faults = Variable(integer(0))

    def _seek(self) -> None:
        """Find the current position from scratch. That divides, so rows are stepped through without it."""
        row, self._column.value = divmod(self._position.value, self._columns)
        self._rows_left.value = self._rows - divmod(row, self._rows)[1]
        for slot, address in enumerate(self._row_addresses):
            address.value = self._word(1 + 2 * slot)
        rest = Variable(row)
        with ir.loop((self._field("rank") - 1).to("i32").expr) as counter:
            # The other indices are 0. A second exit also keeps LLVM from unrolling this loop in every kernel.
            leave_if(rest.value == 0)
            size, strides = self._axis(Int(counter, "i32").to("i64") + 1)
            rest.value, index = divmod(rest.value, size)
            for address, stride in zip(self._row_addresses, strides, strict=True):
                address.value += index * stride

    @ir.traced
    def next_run(self, longest: int) -> ir.Expr:
        """Move to the task's next run, and return whether there is one."""
        self._position.value += self._length.value
        self._column.value += self._length.value
        with ir.when((self._column.value == self._columns).expr):
            self._column.value = _index(0)
            self._rows_left.value -= 1
            for address, stride in zip(self._row_addresses, self._row_strides, strict=True):
                address.value += stride
        with ir.when((self._rows_left.value == 0).expr):
            self._seek()
        column, self._start = self._column.value, self._position.value
        self._length.value = (self._columns - column).at_most(self._stop - self._start).at_most(longest)
        moves = zip(self._row_addresses, self._column_strides, strict=True)
        self._addresses = [address.value + column * stride for address, stride in moves]
        return (self._length.value > 0).expr

    @ir.traced
    def next_streamed_run(self) -> ir.Expr:
        """As `next_run`, but take short runs and ask for memory ahead of each.

        A long loop body fills the processor's window, so without that its loads wait instead of overlapping it.
        """
        length = max(_STREAM_BYTES // max(stored.dtype.itemsize for stored in self.formats), 64)
        more = self.next_run(length)
        # Beside a strided operand, runs may be the short rows of a tile, and the next tile starts where they end.
        lines = [64] if Motion.STRIDED in self.motions else None
        for slot, (address, stored) in enumerate(zip(self._addresses, self.formats, strict=True)):
            if self.motions[slot] is Motion.CONTIGUOUS and slot not in self.counters:
                for line in lines or range(_AHEAD_BYTES, _AHEAD_BYTES + length * stored.dtype.itemsize, 64):
                    intrinsics.prefetch((address + line).expr)
        return more

    def prefetch_run(self, slot: int, shift: Int) -> None:
        """Ask for the memory that lies some elements further on than the current run, if the operand is contiguous."""
        if self.motions[slot] is Motion.CONTIGUOUS and slot not in self.counters:
            size = self.formats[slot].dtype.itemsize
            first = self._addresses[slot] + shift * size
            with ir.loop(((self._length.value * size + 63) >> 6).to("i32").expr) as line:
                intrinsics.prefetch((first + (Int(line, "i32").to("i64") << 6)).expr)

    @ir.traced
    def run_length(self) -> ir.Expr:
        return self._length.value.to("i32").expr

    @ir.traced
    def move_to(self, j: Any) -> None:
        self._j = Int(j.ptr, "i32").to("i64")
        self._operations_before = ir.operation_count()

    @ir.traced
    def run_includes(self, j: Any, narrow: bool = False) -> ir.Expr:
        """End the loop over a run, and tell LLVM how wide to vectorise it, now that its body is known."""
        operations = ir.operation_count() - self._operations_before
        length = self._length.value.to("i32").expr
        # A short body needs no help. A long loop inside stops the vectoriser, and a width would make it say so.
        if operations < _SHORT_BODY or self.target.iterations:
            return ir.compute("cmp_lt", j.ptr, length)
        # Several vectors in flight hide each step's latency; with a long body they only spill and slow the compile.
        vectors = 4 if operations < 250 else 2 if operations < 1000 else 1
        lanes = vectors * _vector_bits() // max(32, *(stored.word_bits for stored in self.formats))
        return intrinsics.again(j.ptr, length, 16 if narrow else max(lanes, 16))

    @ir.traced
    def end(self) -> None:
        with ir.when((self._faults.value != 0).expr):
            intrinsics.store(64, self._block.expr, _index(0).expr, self._faults.value.to("u64").expr)
        intrinsics.call_c(self._field("fesetenv").expr, self._saved_env.expr)

    def index(self) -> Int:
        return self._start + self._j

    def position(self, slot: int, shift: Int | None) -> Int:
        address, at = self._locate(slot, shift)
        return address + at

    def _locate(self, slot: int, shift: Int | None) -> tuple[Int, Int]:
        """Return an address, and an element's index in the array of words that starts there."""
        motion, stored = self.motions[slot], self.formats[slot]
        if motion is Motion.STRIDED:
            at = self._j * (self._column_strides[slot] >> (stored.word_bits // 8).bit_length() - 1)
        else:
            at = self._j * stored.word_count if motion is Motion.CONTIGUOUS else _index(0)
        return self._addresses[slot], at if shift is None else at + shift * stored.word_count

    def _words(self, slot: int, address: Int, at: Int) -> list[Int]:
        stored = self.formats[slot]
        loads = (intrinsics.load(stored.word_bits, address.expr, (at + k).expr) for k in range(stored.word_count))
        return [Int(word, stored.word) for word in loads]

    def _read(self, slot: int, shift: Int | None) -> list[Int]:
        if slot in self._scalars:
            return self._scalars[slot]
        return self._words(slot, *self._locate(slot, shift))

    def _write(self, slot: int, words: list[Int], shift: Int | None) -> None:
        address, at = self._locate(slot, shift)
        for k, word in enumerate(words):
            intrinsics.store(self.formats[slot].word_bits, address.expr, (at + k).expr, word.expr)

    def _report(self, code: int, fault: ir.Expr) -> None:
        self._faults.value |= select(Bool(fault), integer(1 << code), 0)  # a branch would stop the vectoriser


def plan(engine: Engine, kernel: Any, job: Job) -> Launch:
    shape, operands = job.merged()
    size = math.prod(shape)
    tasks = engine.threads * _TASKS_A_THREAD
    shared = size * job.cost >= PARALLEL_SIZE and engine.threads > 1 and not engine.inherited
    dtypes, motions = tuple(o.dtype for o in operands), tuple(map(_motion, operands))
    instance = instantiate(engine, kernel, job.work, CpuWalk, dtypes, len(job.numbers), motions, tasks)

    axes = [
        [length, *(0 if o.strides is None else o.strides[axis] * o.itemsize for o in operands)]
        for axis, length in enumerate(shape)
    ]
    if len(axes) == 1:  # the kernel steps through rows, so it needs one
        axes.insert(0, [1] + [0] * len(operands))
    fields = {
        "size": size,
        "task_size": -(-size // (64 * tasks)) * 64 if shared else size,  # tasks share no cache line
        "shared": int(shared),
        "rank": len(axes),
        "fegetenv": fenv.GET_ADDRESS,
        "fesetenv": fenv.SET_ADDRESS,
        "default_env": fenv.DEFAULT_ADDRESS,
        "saved_envs": fenv.room(1 + tasks),
    }
    fixed = [*(fields[name] for name in _FIELDS), *job.numbers, *(word for axis in reversed(axes) for word in axis)]
    changing = "".join(f"{SCALAR_BYTES}s" if motion is Motion.SCALAR else "q8x" for motion in motions)
    run = CpuLaunch(engine, instance.compiled, changing, fixed)

    def launch(*arguments: object) -> None:
        if faults := run(*arguments):
            message, error = instance.messages[(faults & -faults).bit_length() - 1]
            raise error(message)

    return launch
