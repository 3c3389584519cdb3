"""The CPU schedule: a job's kernel walks the part that `tasks.py` hands it, and LLVM vectorises each run in that.

A run lies along the last axis, so addresses are worked out once a run. The kernel is specialised on how each
operand moves along that axis; the rank, sizes and other strides are read at run time.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from enum import Enum, auto
from typing import Any

from tiops._backends.cpu import transposed
from tiops._backends.cpu.abi import KernelTemplate, Struct, index, steps
from tiops._backends.cpu.tasks import PARAMETERS, SCRATCH, Kernel, is_stopped, plan_tasks
from tiops._backends.walk import Job, Launch, Operand, Walk
from tiops._dtypes import DType
from tiops._runtime.codegen import intrinsics, ir
from tiops._runtime.cpu_call import load_kernel
from tiops._runtime.engine import Engine
from tiops._runtime.memory.allocation import CACHE_LINE
from tiops._scalar.control import Variable, when
from tiops._scalar.values import Bool, Int, integer, select

_WORK_A_THREAD = 1 << 19  # operations, which take some microseconds
_WORK_A_TASK = 1 << 13  # an element that has this many is worth handing out alone
_MEMORY_OPERATIONS = 16  # what an element's loads and stores count for
_STREAM_BYTES, _AHEAD_BYTES = 512, 3072
_LEAST_STREAMED = 1 << 18  # elements; fewer are likely to be in the cache
_SHORT_BODY, _STREAMED_BODY = 20, 40  # operations
_STENCIL_VIEWS, _OPERATIONS_A_VIEW = 5, 8
_LONGEST_RUN = 1 << 30
_TURNS_A_POLL = 1 << 14  # of all of a thread's loops, between two polls for Ctrl-C


class Access(Enum):
    """How an operand is accessed along the last axis."""

    SCALAR = auto()
    REPEATED = auto()
    CONTIGUOUS = auto()
    STRIDED = auto()
    STAGED = auto()  # strided, but read from a contiguous copy of the tile


def _access(job: Job, slot: int, operand: Operand) -> Access:
    if operand.strides is None:
        return Access.SCALAR
    if slot in job.staged or job.any_strides:
        return Access.STRIDED if job.any_strides else Access.STAGED
    return {0: Access.REPEATED, job.together: Access.CONTIGUOUS}.get(operand.strides[-1], Access.STRIDED)


class CpuWalk(Walk, KernelTemplate):
    def __init__(
        self,
        dtypes: Sequence[DType | None],
        numbers: int,
        accesses: Sequence[Access],
        together: int,
        updated: Sequence[int],
    ) -> None:
        super().__init__(dtypes, numbers)
        self.accesses, self._together, self._updated = accesses, together, updated
        self.scratch_bytes = -(-8 * (len(SCRATCH) + len(accesses)) // CACHE_LINE) * CACHE_LINE
        self.operations = 0
        self.may_not_end = False

    def number(self, which: int) -> Int:
        return self._numbers[which]

    def reserve(self, nbytes: int) -> tuple[Int, int]:
        """Return the address of the thread's scratch, and the offset there of some whole cache lines for the kernel."""
        self.scratch_bytes += nbytes
        return self._scratch.address, self.scratch_bytes - nbytes

    @ir.traced
    def begin(self) -> None:
        self._scratch = scratch = self.argument(SCRATCH)
        self._block = block = Struct(scratch["block"], PARAMETERS)
        self.target.zero = (block["rank"] >> 32).to("u32").expr
        count = len(self.accesses)
        self._numbers = [block[2 * count + which] for which in range(self.number_count)]
        self._scalars = {
            slot: self._words(slot, block.address + 8 * (len(PARAMETERS) + 2 * slot), index(0))
            for slot, access in enumerate(self.accesses)
            if access is Access.SCALAR
        }
        views, last_axis = [slot for slot in range(count) if slot not in self._scalars], 2 * count + self.number_count
        self._columns, self._stop = block[last_axis], scratch["stop"]
        self._column_strides = {slot: self._column_stride(slot, last_axis + 1 + slot) for slot in views}
        self._row_strides = {slot: block[last_axis + 2 + count + slot] for slot in views}
        self._row_addresses = {slot: Variable(scratch[slot]) for slot in views}
        self._position, self._column, self._length = map(Variable, (scratch["start"], scratch["column"], index(0)))
        self._faults = Variable(integer(0))
        self._turns_left, self.target.each_turn = Variable(integer(0)), self._leave_if_stopped
        self._staged = {slot: block[last_axis + 1 + slot] for slot in views if self.accesses[slot] is Access.STAGED}

    def _leave_if_stopped(self) -> None:
        self.may_not_end, left = True, self._turns_left
        left.value -= 1
        with when(left.value < 0):
            with when(left.value == -1):
                stopped = is_stopped(self._block, self._scratch.address == self._block["scratch"])
                left.value = select(stopped, -2, integer(_TURNS_A_POLL))
            with when(left.value < 0):
                left.value = integer(-1)  # so that every later loop ends too, without another poll
                ir.leave_loop()

    def _stage(self, slot: int, source: Int, rows: Int, columns: Int) -> Int:
        """Copy a tile of an operand into the thread's scratch, and return its address there."""
        size = self.formats[slot].dtype.itemsize
        address, offset = self.reserve(transposed.ROWS * transposed.staged_pitch(size))
        transposed.stage(size, address + offset, source, self._staged[slot], rows, columns)
        return address + offset

    def _stage_part(self) -> None:
        """Copy the rows that the part touches, and read those from now on."""
        scratch = self._scratch
        for slot in self._staged:
            rows = divmod(scratch["column"] + self._stop - scratch["start"] - 1, self._columns)[0] + 1
            self._row_addresses[slot].value = self._stage(slot, scratch[slot], rows, self._columns)
            self._row_strides[slot] = index(transposed.staged_pitch(self.formats[slot].dtype.itemsize))

    def stage_run(self, rows: Int) -> None:
        """Copy each element of the run with those after it in memory, which from now on lie a `staged_pitch` apart."""
        for slot, stride in self._staged.items():
            source = self._row_addresses[slot].value + self._column.value * stride
            self._addresses[slot] = self._stage(slot, source, rows, self._length.value)

    def _column_stride(self, slot: int, at: int) -> Int:
        if self.accesses[slot] is Access.STRIDED:
            return self._block[at]
        return index(self.formats[slot].dtype.itemsize * self._together * (self.accesses[slot] is not Access.REPEATED))

    def next_index(self) -> Int:
        """Return the position in C order at which the next run starts."""
        return self._position.value + self._length.value

    @ir.traced
    def next_run(self, longest: Int | int) -> ir.Expr:
        """Move to the part's next run, and return whether there is one."""
        self._position.value = self._start = self.next_index()
        column = self._column.value + self._length.value
        is_new_row = column == self._columns
        self._column.value = column = select(is_new_row, 0, column)
        self._length.value = (self._columns - column).at_most(self._stop - self._start).at_most(longest)
        self._addresses = {}
        for slot, address in self._row_addresses.items():
            address.value = row = address.value + select(is_new_row, self._row_strides[slot], 0)
            self._addresses[slot] = row + column * self._column_strides[slot]
        return (self._length.value > 0).expr

    def _step_bytes(self, slot: int) -> int:
        return self.formats[slot].dtype.itemsize * self._together

    @ir.traced
    def begin_stream(self) -> None:
        """As `begin`, for a kernel that takes short runs and asks for memory ahead of each, with `end_run`."""
        self.begin()
        self._stage_part()
        self._streamed = max(_STREAM_BYTES // max(map(self._step_bytes, self._row_addresses)), 64)
        self._is_cached = self._block["size"] < _LEAST_STREAMED
        self._longest = Variable(select(self._is_cached, _LONGEST_RUN, index(self._streamed)))

    @ir.traced
    def next_streamed_run(self) -> ir.Expr:
        return self.next_run(self._longest.value)

    @ir.traced
    def end_run(self) -> None:
        """A long loop body fills the processor's window, so without help its loads wait instead of overlapping it."""
        if Access.STAGED in self.accesses:  # a run is a row of a tile, and the next tile starts where that ends
            self._longest.value = index(transposed.STAGED_COLUMNS)
            for slot in self._addresses:
                self.prefetch_run(slot, self._columns)
        elif Access.STRIDED in self.accesses:  # so it may be here, with a tile that is one line wide
            self._prefetch(CACHE_LINE, lambda slot: CACHE_LINE)
        elif self.operations >= _STREAMED_BODY or self._updated:
            with when(~self._is_cached):
                self._prefetch(_AHEAD_BYTES, lambda slot: self._streamed * self._step_bytes(slot))
        else:
            self._longest.value = index(_LONGEST_RUN)

    def _prefetch(self, ahead: int, nbytes: Callable[[int], int]) -> None:
        for slot, address in self._addresses.items():
            if self.accesses[slot] is Access.CONTIGUOUS and slot not in (*self.counters, *self._updated):
                intrinsics.prefetch((address + ahead).expr, index(nbytes(slot)).expr)

    def prefetch_run(self, slot: int, shift: Int, length: Int | None = None) -> None:
        """Ask for the memory that lies some elements further on than the current run, if the operand is contiguous."""
        if self.accesses[slot] is Access.CONTIGUOUS and slot not in self.counters:
            size, length = self.formats[slot].dtype.itemsize, self._length.value if length is None else length
            intrinsics.prefetch((self._addresses[slot] + shift * size).expr, (length * size).expr)

    def prefetch_element(self, slot: int, shift: Int) -> None:
        """Ask for the memory that `load` would read. It need not exist."""
        intrinsics.prefetch(self.address(slot, shift).expr, index(1).expr)

    @ir.traced
    def run_length(self) -> ir.Expr:
        return self._length.value.to("i32").expr

    @ir.traced
    def move_to(self, j: Any) -> None:
        self._j = Int(j, "i32").to("i64")
        self._operations_before = ir.operation_count()

    def origin(self, slot: int) -> Int:
        """Return the address of a dense operand's first element, for a kernel that goes out of order."""
        skipped = self._scratch["column"] - self._scratch["start"]
        return self._scratch[slot] + skipped * self.formats[slot].dtype.itemsize

    @contextmanager
    def each_of_vector(self, first: Int, lanes: int) -> Iterator[Int]:
        """Repeat a block at 16, 32 or 64 elements of the run. LLVM makes one step of that, which leaves no loop."""
        with steps(index(0), index(lanes), lanes=lanes) as j:
            self._j = first + j
            yield self._j

    @ir.traced
    def has(self, j: Any) -> ir.Expr:
        """End a loop over a run that is worth little code."""
        return intrinsics.again(j, self.run_length())

    @ir.traced
    def run_includes(self, j: Any, length: Any, narrow: bool = False) -> ir.Expr:
        """End a loop over some of a run, and tell LLVM how wide to vectorise it, now that its body is known."""
        self.operations = operations = ir.operation_count() - self._operations_before
        # A short body needs no help. A loop or an update may stop the vectoriser, and a width would make it say so.
        # A stencil waits on its loads, and each of its rows would leave up to a whole width to scalar code.
        is_stencil = len(self._addresses) >= max(_STENCIL_VIEWS, operations / _OPERATIONS_A_VIEW)
        if operations < _SHORT_BODY or is_stencil or self.target.iterations or self._updated:
            return intrinsics.again(j, length)
        # Several vectors in flight hide each step's latency; with a long body they only spill and slow the compile.
        # With a short one, the processor overlaps the turns itself.
        vectors = 4 if _STREAMED_BODY <= operations < 250 else 2 if operations < 1000 else 1
        lanes = vectors * intrinsics.VECTOR_BITS // max(32, *(stored.word_bits for stored in self.formats))
        return intrinsics.again(j, length, 16 if narrow else max(lanes, 16))

    @ir.traced
    def end(self) -> None:
        with when(self._faults.value != 0):
            self._block.set_bits("faults", self._faults.value.to("i64"))

    def index(self) -> Int:
        return self._start + self._j

    def position(self, slot: int, shift: Int | None) -> Int:
        address, at = self._locate(slot, shift)
        return address + at

    def address(self, slot: int, shift: Int | None = None) -> Int:
        """Return where the element that `load` would read is."""
        address, at = self._locate(slot, shift)
        return address + at * (self.formats[slot].word_bits // 8)

    def _locate(self, slot: int, shift: Int | None) -> tuple[Int, Int]:
        """Return an address, and an element's index in the array of words that starts there."""
        access, stored = self.accesses[slot], self.formats[slot]
        if access is Access.STRIDED:
            at = self._j * (self._column_strides[slot] >> (stored.word_bits // 8).bit_length() - 1)
        else:
            at = self._j * (stored.word_count * self._together) if access is not Access.REPEATED else index(0)
        return self._addresses[slot], at if shift is None else at + shift * stored.word_count

    def _words(self, slot: int, address: Int, at: Int) -> list[Int]:
        stored = self.formats[slot]
        load = intrinsics.recall if self.accesses[slot] is Access.STAGED or slot in self._updated else intrinsics.load
        loads = (load(stored.word_bits, address.expr, (at + k).expr) for k in range(stored.word_count))
        return [Int(word, stored.word) for word in loads]

    def _read(self, slot: int, shift: Int | None) -> list[Int]:
        if slot in self._scalars:
            return self._scalars[slot]
        return self._words(slot, *self._locate(slot, shift))

    def _write(self, slot: int, words: list[Int], shift: Int | None) -> None:
        address, at = self._locate(slot, shift)
        store = intrinsics.keep if slot in self._updated else intrinsics.store
        for k, word in enumerate(words):
            store(self.formats[slot].word_bits, address.expr, (at + k).expr, word.expr)

    def _report(self, code: int, fault: ir.Expr) -> None:
        self._faults.value |= select(Bool(fault), integer(1 << code), 0)  # a branch would stop the vectoriser


def plan(engine: Engine, kernel: Any, job: Job) -> Launch:
    shape, operands = job.merged()
    accesses = tuple(_access(job, slot, operand) for slot, operand in enumerate(operands))
    form = tuple(operand.dtype for operand in operands), len(job.numbers), accesses, job.together, job.updated

    def build() -> Kernel:
        address = load_kernel(kernel, walk := CpuWalk(*form), job.work)
        return Kernel(address, walk.scratch_bytes, walk.messages(), walk.operations, walk.may_not_end)

    built = engine.cached((kernel, job.work, form), build)
    work = 0 if job.updated else math.prod(shape) * job.cost * (built.operations + _MEMORY_OPERATIONS)
    grain = 1 if job.any_strides and work >= math.prod(shape) * _WORK_A_TASK else CACHE_LINE
    return plan_tasks(engine, built, shape, operands, job.numbers, max(work // _WORK_A_THREAD, 1), grain)
