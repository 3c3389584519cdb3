"""The kernel that adds up the terms of each run of equal keys, a block at a time."""

from dataclasses import dataclass
from typing import NamedTuple

from tiops._backends.map import plan_work
from tiops._backends.walk import Job, Launch, Operand, Walk
from tiops._dtypes import DType, int64, widened
from tiops._math.reduce import summation
from tiops._runtime.codegen import ir
from tiops._scalar.control import Variables, leave_if, repeat, when
from tiops._scalar.values import Int, select
from tiops._shapes import Shape, Strides

BLOCK = 64  # terms that one thread adds; a power of two
_KEYS, _ORDER, _TERMS, _CARRIES, _ROW, _SUMS = range(6)  # the operands


@dataclass(frozen=True)
class _RunSums:
    @ir.traced
    def compute(self, walk: Walk) -> None:
        count, spacing, step, stride, inner, carries, by_key = map(walk.number, range(7))

        def key_at(at: Int) -> Int:
            return walk.load_index(_KEYS, at.clamp(0, count - 1) * spacing)

        row = walk.position(_ROW, None)
        start = row * step
        key, end = key_at(start), ((start | BLOCK - 1) + 1).at_most(count)
        wanted = (by_key == 0) | ((key >= 0) & ((start == 0) | (key_at(start - 1) != key)))
        with when(wanted):
            state = Variables(summation.start(walk.formats[_CARRIES].zero()))

            def add(slot: int, shift: Int) -> None:
                state.values = summation.step(tuple(state.values), walk.load(slot, shift))

            with repeat(BLOCK) as turn:
                at = start + turn.to(start.type)
                leave_if((at >= end) | (key_at(at) != key))
                add(_TERMS, select(spacing == 1, walk.load_index(_ORDER, at), at) * stride)
            with when((carries != 0) & (end < count) & (key_at(end) == key)):
                add(_CARRIES, (end >> BLOCK.bit_length() - 1) * inner)
            total = summation.finish(tuple(state.values))
            walk.store(_SUMS, total, select(by_key == 0, row, key) * inner)


class Terms(NamedTuple):
    """Terms along the middle of three axes, whose sorted keys lie `spacing` apart.

    Where that is 1, the terms are not yet in their keys' order, and are read through it.
    """

    dtype: DType
    shape: Shape
    strides: Strides
    keys: DType
    spacing: int


def plan_run_sums(device: str, terms: Terms, *, step: int, carries: bool, size: int | None = None) -> Launch:
    """Add the terms of equal keys, from every `step`-th term to the end of its block.

    The launch takes the keys, their order, the terms, the carries, a zero, and the output. If there are `carries`, one
    for each block, a run that goes on into the next block adds that block's. Given a `size`, the output has that many
    rows and the terms' dtype, and only a run's first term gives a sum, in its key's row. Other sums are widened.
    """
    dtype, (outer, count, inner), (across, stride, along), keys, spacing = terms
    rows, blocks = -(-count // step), -(-count // BLOCK)
    operands = [
        Operand(keys, (0, 0, 0)),
        Operand(int64, (0, 0, 0)),
        Operand(dtype, (across, 0, along)),
        Operand(widened(dtype), (blocks * inner, 0, 1)),
        Operand(None, (0, 1, 0)),
        Operand(dtype if size else widened(dtype), ((size or rows) * inner, 0, 1)),
    ]
    numbers = [count, spacing, step, stride, inner, int(carries), int(size is not None)]
    return plan_work(device, Job(_RunSums(), (outer, rows, inner), operands, numbers, min(step, 8)))
