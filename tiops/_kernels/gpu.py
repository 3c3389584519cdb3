"""The GPU schedule: one thread an element, so that neighbouring threads touch neighbouring memory.

The kernel is specialised on which operands are scalars, and on the rank, rounded up to a power of two.
"""

import math
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

from tiops._dtypes import DType, uint8
from tiops._kernels import faults
from tiops._kernels.transfer import restore
from tiops._kernels.walk import SCALAR_BYTES, Job, Launch, Walk
from tiops._math import control, target
from tiops._math.formats import format_of
from tiops._math.target import Fault
from tiops._math.values import Int, integer
from tiops._runtime import ir
from tiops._runtime.compiler import Compiled, compile_kernel
from tiops._runtime.engine import Engine, lock
from tiops._runtime.launch import DeviceArray, GpuArgument, launch_on_gpu

BLOCK = 128  # Metal needs a power of two
_MOST_ARRAYS = 28  # Metal has 31 slots, some of them taken; with over 32, Vulkan gives garbage or crashes

# Taichi starts this many threads, each of which loops over its share of the elements. Lavapipe silently ends a
# thread's loops after 65,535 iterations in all, and a real GPU's watchdog ends long kernels: so big jobs are split.
_THREADS = 1 << 17
ITERATIONS_A_THREAD = 60_000


def _scalar(type_: ir.Type = "i32") -> Int:
    return Int(ir.scalar_parameter(type_), type_)


class GpuWalk(Walk):
    def __init__(
        self, dtypes: Sequence[DType | None], numbers: int, scalars: Sequence[bool], rank: int, lanes: int, device: str
    ) -> None:
        super().__init__(dtypes, numbers)
        self._is_scalar = scalars
        self._rank = rank
        self.lanes = lanes
        self._device = device
        self._flag: ir.Expr = None

    @ir.traced
    def declare(self) -> None:
        """Declare the parameters, in the order in which `plan` passes them."""
        self._start = _scalar()
        self.target = target.begin(target.Target(self._device, zero=ir.scalar_parameter("u32")))
        self._numbers = [_scalar() for _ in range(self.number_count)]
        self._sizes = [_scalar("u32") for _ in range(self._rank - 1)]
        views = [slot for slot, scalar in enumerate(self._is_scalar) if not scalar]
        self._strides = {slot: [_scalar() for _ in range(self._rank)] for slot in views}
        self._scalars, self._arrays, self._offsets = {}, {}, {}
        for slot, stored in enumerate(self.formats):
            if self._is_scalar[slot]:
                self._scalars[slot] = [_scalar(stored.word) for _ in range(stored.word_count)]
            elif slot in self.counters:
                self._offsets[slot] = _scalar()
            else:
                self._arrays[slot], self._offsets[slot] = ir.array_parameter(f"u{stored.word_bits}"), _scalar()

    @ir.traced
    def count(self) -> ir.Expr:
        return ir.length(self._arrays[len(self.formats) - 1])

    def _element(self, thread: Int) -> Int:
        """Return which of a launch's elements a turn of the grid-stride loop is for."""
        return thread

    @ir.traced
    def move_to(self, i: Any) -> None:
        self._index = self._start + self._element(Int(i.ptr, "i32"))
        rest, coordinates = self._index.unsigned(), []
        for size in self._sizes:
            rest, coordinate = divmod(rest, size)
            coordinates.append(coordinate.signed())
        coordinates.append(rest.signed())
        self._at = {}
        for slot, strides in self._strides.items():
            moves = (coordinate * stride for coordinate, stride in zip(coordinates, strides, strict=True))
            self._at[slot] = sum(moves, self._offsets[slot])

    @ir.traced
    def end(self) -> None:
        ir.end_parameters()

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
        if self._is_scalar[slot]:
            return self._scalars[slot]
        stored = self.formats[slot]
        elements = self._elements(slot, shift)
        return [Int(ir.read(element), f"u{stored.word_bits}").to(stored.word) for element in elements]

    def _write(self, slot: int, words: list[Int], shift: Int | None) -> None:
        for element, word in zip(self._elements(slot, shift), words, strict=True):
            ir.assign(element, ir.cast(word.expr, f"u{self.formats[slot].word_bits}"))

    def report_faults(self) -> None:
        control.require_whole_loops()
        super().report_faults()

    def _report(self, code: int, fault: ir.Expr) -> None:
        if self._flag is None:
            self._flag, self._first_code = ir.array_parameter("u32"), _scalar("u32")
        with ir.when(fault):
            ir.assign(ir.element(self._flag, integer(0).expr), (self._first_code + code).expr)


def _scalar_layout(dtype: DType | None) -> struct.Struct:
    stored = format_of(uint8 if dtype is None else dtype)
    return struct.Struct(f"={stored.word_count}{'q' if stored.word_bits == 64 else 'I'}")


class _Instance(NamedTuple):
    compiled: Compiled
    messages: list[Fault]  # of the faults that it can report, by code
    iterations: int  # the most loop iterations that an element takes
    written: set[int]  # the slots that it stores to


def plan(engine: Engine, kernel: Any, job: Job, walk_type: type[GpuWalk] = GpuWalk) -> Launch:
    shape, operands = job.merged()
    size, rank = math.prod(shape), 1 << (len(shape) - 1).bit_length()
    dtypes, scalars = tuple(o.dtype for o in operands), tuple(o.strides is None for o in operands)
    if (arrays := sum(o.dtype is not None and o.strides is not None for o in operands)) > _MOST_ARRAYS:
        raise ValueError(f"a kernel on '{engine.device}' takes at most {_MOST_ARRAYS} tensors, not {arrays}")
    form = dtypes, len(job.numbers), scalars, rank, job.lanes, engine.device

    def build() -> _Instance:
        compiled = compile_kernel(engine, kernel, walk := walk_type(*form), job.work)
        return _Instance(compiled, walk.messages(), walk.target.iterations, walk.written)

    instance = engine.cached((kernel, job.work, form), build)

    padding = rank - len(shape)
    fixed = [0, *job.numbers, *[*reversed(shape), *[1] * padding][:-1]]
    for operand in operands:
        if operand.strides is not None:
            fixed += [*reversed(operand.strides), *[0] * padding]
    layouts = [_scalar_layout(dtype) for dtype in dtypes]
    piece = _THREADS // job.lanes * max(ITERATIONS_A_THREAD // (2 + job.cost * (1 + instance.iterations)), 1)
    messages = tuple(instance.messages)
    itemsizes = [operand.itemsize for operand in operands]

    def launch(*arguments: Any) -> None:
        with lock:  # so that no other thread reads the flag, or stops the engine, between these steps
            values: list[GpuArgument] = [0, *fixed]
            flags: list[faults.Flag] = []
            for argument, itemsize, layout in zip(arguments, itemsizes, layouts, strict=True):
                if isinstance(argument, bytes):
                    values += layout.unpack_from(argument.ljust(SCALAR_BYTES, b"\0"))
                elif isinstance(argument, int):
                    values.append(argument)
                else:
                    buffer, offset = argument
                    bound = len(values)  # the last array's length bounds the loop
                    values += DeviceArray(restore(buffer)), offset // itemsize
                    flags += buffer.suspects
            if messages:
                flag, array, code = faults.watch(engine.device, messages)
                flags.append(flag)
                values += array, code
            if flags:
                faults.suspect([arguments[slot][0] for slot in instance.written], flags)
            last = restore(arguments[-1][0])
            for start in range(0, size, piece):
                values[0], values[bound] = start, DeviceArray(last, min(piece, size - start) * job.lanes)
                launch_on_gpu(engine, instance.compiled, values)

    return launch
