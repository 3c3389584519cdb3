"""The GPU schedule: one thread an element, so that neighbouring threads touch neighbouring memory.

The kernel is specialised on which operands are scalars, and on the layout: dense, or else its rank, rounded up to a
power of two.
"""

import math
import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache, partial
from itertools import accumulate, count
from typing import Any, NamedTuple

from tiops._backends.gpu.divisors import quotient, reciprocal
from tiops._backends.gpu.launch import Slot, bind
from tiops._backends.walk import Job, Launch, Walk
from tiops._dtypes import DType, uint8
from tiops._runtime.codegen import ir
from tiops._runtime.engine import Engine
from tiops._runtime.gpu.call import GpuKernel, load_kernel
from tiops._runtime.gpu.queue import queue_of
from tiops._scalar import control, target
from tiops._scalar.formats import format_of
from tiops._scalar.target import Fault
from tiops._scalar.values import Int
from tiops._shapes import Shape, Strides

BLOCK = 128  # Metal needs a power of two
_MOST_ARRAYS = 28  # Metal has 31 slots, some of them taken; with over 32, Vulkan gives garbage or crashes

# Taichi starts this many threads whatever the job, and each loops over its share of the elements. Lavapipe silently
# ends a thread's loops after 65,535 iterations in all, so a big job is split into several launches.
_THREADS = 1 << 17
ITERATIONS_A_THREAD = 60_000

# So is one that a real GPU's watchdog might end, which takes a few seconds. A base M1 has 1,024 lanes at 1.28 GHz, and
# runs this many operations in 0.1 s if each takes four cycles. In that time it moves a byte for every five.
MOST_OPERATIONS = 1 << 35
_OPERATIONS_A_BYTE = 5
_FEWEST_THREADS = 1 << 10  # fewer would take as long
ASSUMED_TURNS = 1 << 12  # of a loop that only its data ends


def _scalar(type_: ir.Type = "i32") -> Int:
    return Int(ir.scalar_parameter(type_), type_)


class Form(NamedTuple):
    """What a kernel is specialised on, beside its work."""

    dtypes: tuple[DType | None, ...]
    numbers: int
    scalars: tuple[bool, ...]  # whether each operand is passed by value
    rank: int  # a power of two, or 0 if all views are dense
    lanes: int
    device: str
    is_guarded: bool = False  # whether it does nothing if a flag is set; see faults.py


class GpuWalk(Walk):
    def __init__(self, form: Form) -> None:
        super().__init__(form.dtypes, form.numbers)
        self._form = form
        self.lanes = form.lanes
        self._flag: ir.Expr = None

    @ir.traced
    def declare(self) -> None:
        """Declare the parameters, in the order in which `plan` passes them. One load fetches four neighbours."""
        _, _, scalars, rank, _, device, _ = self._form
        views = [slot for slot, scalar in enumerate(scalars) if not scalar]
        self.target = target.begin(target.Target(device, zero=ir.scalar_parameter("u32")))
        self._offsets = {slot: _scalar() for slot in views}
        self._start = _scalar()
        self._reciprocals = [(_scalar(), _scalar()) for _ in range(rank - 1)]
        self._steps = {slot: [_scalar() for _ in range(rank)] for slot in views}
        self._numbers = [_scalar() for _ in range(self.number_count)]
        self._scalars = {
            slot: [_scalar(stored.word) for _ in range(stored.word_count)]
            for slot, stored in enumerate(self.formats)
            if scalars[slot]
        }
        self._arrays = {slot: ir.array_parameter(self._word(slot)) for slot in views if slot not in self.counters}
        self._operations_before = ir.operation_count()

    def _word(self, slot: int) -> ir.Type:
        """Return the type in which a view's memory is read and written."""
        return f"u{self.formats[slot].word_bits}"

    def _guard(self) -> Any:
        if not self._form.is_guarded:
            return nullcontext()
        flag = ir.element(ir.array_parameter("u32"), _scalar().expr)
        return control.when(Int(ir.read(flag), "u32") == 0)

    @contextmanager
    def grid(self) -> Iterator[ir.Expr]:
        """Make the block a kernel, which each thread runs for its elements. Yield the counter of that loop."""
        self.declare()
        with ir.grid(self._arrays[len(self.formats) - 1], self.lanes if self.lanes > 1 else BLOCK) as i, self._guard():
            self.move_to(i)
            yield i
        once, endless = ir.operation_count() - self._operations_before, self.target.iterations >= 2**31
        self.operations = once * ASSUMED_TURNS if endless else once + self.target.repeated

    def _element(self, thread: Int) -> Int:
        """Return which of a launch's elements a turn of the grid-stride loop is for."""
        return thread

    @ir.traced
    def move_to(self, i: Any) -> None:
        element = self._element(Int(i, "i32"))
        self._index = self._start + element
        counts = [self._index, *(quotient(self._index, *numbers) for numbers in self._reciprocals)]
        self._at = {}
        for slot, steps in self._steps.items():
            # A dense view's offset includes the launch's start, so that most kernels need not load that.
            self._at[slot] = sum(map(operator.mul, counts, steps) if steps else [element], self._offsets[slot])

    def index(self) -> Int:
        return self._index

    def number(self, which: int) -> Int:
        return self._numbers[which]

    def position(self, slot: int, shift: Int | None) -> Int:
        return self._at[slot] if shift is None else self._at[slot] + shift

    def _elements(self, slot: int, shift: Int | None) -> list[ir.Expr]:
        at, count = self.position(slot, shift), self.formats[slot].word_count
        return [ir.element(self._arrays[slot], (at * count + k if count > 1 else at).expr) for k in range(count)]

    def _read(self, slot: int, shift: Int | None) -> list[Int]:
        if slot in self._scalars:
            return self._scalars[slot]
        words = (Int(ir.read(element), self._word(slot)) for element in self._elements(slot, shift))
        return [word.to(self.formats[slot].word) for word in words]

    def _write(self, slot: int, words: list[Int], shift: Int | None) -> None:
        for element, word in zip(self._elements(slot, shift), words, strict=True):
            ir.assign(element, ir.cast(word.expr, self._word(slot)))

    def report_faults(self) -> None:
        control.require_whole_loops()
        super().report_faults()

    def _report(self, code: int, fault: ir.Expr) -> None:
        if self._flag is None:
            self._flag, self._flag_at = ir.array_parameter("u32"), _scalar()
        with ir.when(fault):
            ir.assign(ir.element(self._flag, self._flag_at.expr), ir.constant(code + 1, "u32"))


def _scalar_words(dtype: DType | None) -> int:
    stored = format_of(uint8 if dtype is None else dtype)
    return stored.word_count * max(stored.word_bits // 32, 1)


class _Instance(NamedTuple):
    compiled: GpuKernel
    messages: list[Fault]  # of the faults that it can report, by code
    iterations: int  # the most loop iterations that an element takes
    operations: int  # and the most operations, rare paths included
    written: set[int]  # the slots that it stores to


def _operations_a_thread(instance: _Instance, job: Job) -> int:
    """Return the work of one turn of a thread's loop, with its memory traffic."""
    nbytes = sum(operand.itemsize for operand in job.operands if operand.strides is not None) * job.together
    return job.operations or max(job.cost, 1) * (instance.operations + nbytes * _OPERATIONS_A_BYTE)


def _piece(instance: _Instance, job: Job) -> int:
    """Return the most elements of a job's shape that one launch may take."""
    turns = max(ITERATIONS_A_THREAD // (2 + job.cost * (1 + instance.iterations)), 1)
    threads = max(MOST_OPERATIONS // _operations_a_thread(instance, job), _FEWEST_THREADS)
    whole = threads - threads % (_THREADS if threads > _THREADS else _FEWEST_THREADS)
    return min(whole, turns * _THREADS) // job.lanes


def _layout_numbers(shape: Shape, views: Sequence[Strides], rank: int) -> list[int]:
    """Return the reciprocals and each view's steps, which spare a kernel the remainders.

    With q[k] the index divided by the size of the last k axes, a coordinate is q[k] - size * q[k + 1]. So a position,
    which is linear in the coordinates, is linear in the q[k] too. The sum may wrap on its way.
    """
    sizes = [*reversed(shape), *[1] * rank][:rank]
    numbers = [number for size in accumulate(sizes[:-1], operator.mul) for number in reciprocal(size)]
    for view in views:
        strides = [*reversed(view), *[0] * rank][:rank]
        carries = [0, *map(operator.mul, sizes, strides)]
        numbers += [(step + 2**31) % 2**32 - 2**31 for step in map(operator.sub, strides, carries)]
    return numbers


def plan(engine: Engine, kernel: Any, job: Job, walk_type: type[GpuWalk] = GpuWalk) -> Launch:
    shape, operands = job.merged()
    size, views = math.prod(shape), [o.strides for o in operands if o.strides is not None]
    if (arrays := sum(o.dtype is not None and o.strides is not None for o in operands)) > _MOST_ARRAYS:
        raise ValueError(f"a kernel on '{engine.device}' takes at most {_MOST_ARRAYS} tensors, not {arrays}")
    dense = job.lanes == 1 and all(strides == (job.together,) for strides in views)
    rank = 0 if dense else 1 << (max(len(shape), job.rank) - 1).bit_length()
    dtypes, scalars = tuple(o.dtype for o in operands), tuple(o.strides is None for o in operands)
    form = Form(dtypes, len(job.numbers), scalars, rank, job.lanes, engine.device)
    queue = queue_of(engine.device)

    def instance_of(form: Form) -> _Instance:
        def build() -> _Instance:
            compiled = load_kernel(queue.runtime, kernel, walk := walk_type(form), job.work)
            return _Instance(compiled, walk.messages(), walk.target.iterations, walk.operations, walk.written)

        return engine.cached((kernel, job.work, form), build)

    instance = instance_of(form)

    fixed = [*_layout_numbers(shape, views, rank), *job.numbers]
    slots, places, words = [], count(1), 0
    for operand in operands:
        if operand.strides is None:
            slots.append(Slot(len(views) + 2 + len(fixed) + words, words=_scalar_words(operand.dtype)))
            words += slots[-1].words
        else:
            slots.append(Slot(next(places), 0 if operand.dtype is None else operand.itemsize * job.together))
    piece, messages = _piece(instance, job), tuple(instance.messages)

    def bound(start: int, *, is_guarded: bool = False) -> Launch:
        compiled = (instance_of(form._replace(is_guarded=True)) if is_guarded else instance).compiled
        guarded = None if is_guarded else cache(partial(bound, start, is_guarded=True))
        numbers = [0, *[start * dense] * len(views), start, *fixed, *[0] * words]
        threads = min(piece, size - start) * job.lanes
        share = threads * _operations_a_thread(instance, job) / MOST_OPERATIONS
        return bind(queue, compiled, numbers, slots, threads, share, instance.written, messages, guarded)

    launches = [*map(bound, range(0, size, piece))]

    def launch_in_pieces(*arguments: Any) -> None:
        for launch in launches:
            launch(*arguments)

    return launch_in_pieces if len(launches) > 1 else launches[0]
