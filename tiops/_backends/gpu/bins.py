"""Sums of terms in a few bins, with neither a sort nor atomics.

A workgroup takes a tile of the terms and a window of the bins. Each lane has its own sum for each bin in shared memory,
so the order of every addition follows from the shapes.
"""

from dataclasses import dataclass
from typing import Any

from tiops import _dtypes
from tiops._backends.gpu.workgroup import SHARED_BYTES, Shared, Workgroup, plan_groups, put
from tiops._backends.walk import Job, Launch, Operand
from tiops._dtypes import DType
from tiops._math.reduce import summation
from tiops._runtime.codegen import ir
from tiops._scalar.control import Variables, leave_if, repeat, when
from tiops._scalar.values import Value

_LANES, _TURNS = 32, 256
TILE = _LANES * _TURNS
_MOST_WINDOWS = 16  # each reads all the keys, so with more a sort is quicker
_KEYS, _TERMS, _FIRST_TERM, _FIRST_BIN, _OUT = range(5)  # the operands


def sum_dtype(dtype: DType) -> DType:
    return _dtypes.widened(dtype) if _dtypes.is_inexact(dtype) else _dtypes.int64


def _window(dtype: DType) -> int:
    return SHARED_BYTES // (_LANES * sum_dtype(dtype).itemsize * (1 + _dtypes.is_inexact(dtype)))


def most_bins(dtype: DType) -> int:
    return _MOST_WINDOWS * _window(dtype)


@dataclass(frozen=True)
class _BinSums:
    @ir.traced
    def compute(self, group: Workgroup) -> None:
        count, size, key_step, term_step = map(group.number, range(4))
        stored, lane, first = group.formats[_OUT], group.lane, group.position(_FIRST_BIN, None)
        window, empty, left = (
            _window(stored.dtype),
            summation.start(stored.zero()),
            count - group.position(_FIRST_TERM, None),
        )
        sums: list[Shared[Value]] = [group.shared(part, window * _LANES) for part in empty]
        with repeat(window) as bin_:
            put(sums, bin_ * _LANES + lane, empty)
        with repeat(_TURNS) as turn:
            at = turn * _LANES + lane
            leave_if(at >= left)
            bin_ = group.load_index(_KEYS, at * key_step) - first
            with when(bin_.unsigned() < window):
                place, term = bin_ * _LANES + lane, stored.convert(group.load(_TERMS, at * term_step))
                put(sums, place, summation.step(tuple(array[place] for array in sums), term))
        group.barrier()
        with repeat(window // _LANES) as turn:
            bin_, total = turn * _LANES + lane, Variables(empty)
            with repeat(_LANES) as other:  # each lane starts at its own column, and so in its own bank
                parts: tuple[Any, ...] = tuple(array[bin_ * _LANES + (other + lane & _LANES - 1)] for array in sums)
                total.values = summation.step(tuple(total.values), summation.finish(parts))
            with when(first + bin_ < size):
                group.store(_OUT, summation.finish(tuple(total.values)), bin_)


def plan_bin_sums(device: str, dtype: DType, count: int, steps: tuple[int, int], size: int) -> Launch:
    """The launch takes vectors of int32 keys and of terms, with these steps, and outputs `size` sums for each tile."""
    window = _window(dtype)
    operands = [
        Operand(_dtypes.int32, (TILE * steps[_KEYS], 0)),
        Operand(dtype, (TILE * steps[_TERMS], 0)),
        Operand(None, (TILE, 0)),
        Operand(None, (0, window)),
        Operand(sum_dtype(dtype), (size, window)),
    ]
    shape = -(-count // TILE), -(-size // window)
    launch = plan_groups(device, Job(_BinSums(), shape, operands, (count, size, *steps), lanes=_LANES, rank=2))
    return lambda keys, terms, out: launch(keys, terms, 0, 0, out)
