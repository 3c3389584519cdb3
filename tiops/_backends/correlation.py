"""The kernels for `out[i] = sum(x[start + i + k] * w[k] for k in ...)`, along the last axis.

A term beyond the ends of x is left out, and is not a product with 0, which an infinity in w would turn into NaN.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tiops import _dtypes
from tiops._backends.cpu.abi import each
from tiops._backends.cpu.products import sum_in_lanes
from tiops._backends.gpu.workgroup import loop
from tiops._backends.map import plan_work
from tiops._backends.walk import Job, Launch, Operand, Walk, shifted
from tiops._dtypes import DType
from tiops._runtime.codegen import ir
from tiops._scalar.control import Variable, Variables
from tiops._scalar.floats import Float
from tiops._scalar.formats import format_of
from tiops._scalar.values import Int, Value
from tiops._shapes import Shape, Strides, contiguous_strides

SHARE = 1024  # the taps that a GPU's thread takes
_BLOCK = 32  # taps that are added up before their sum joins the total
_SPACING = 8  # a whole number of vectors, so that taps which lie this far apart use the same vectors of x
_RUN_BYTES = 256  # of the outputs that the CPU keeps in registers: eight vectors of AVX2
_MOST_TAPS = 4096  # of such a run; more get float64 sums
_X, _W = range(2)  # the first operands


class Rows(NamedTuple):
    """An input. Its axes before the last are the result's."""

    length: int
    strides: Strides


def _plus_product(total: Any, x: Any, w: Any) -> Any:
    return x.mul_add(w, total) if isinstance(x, Float) else total + x * w


def _summed_in(dtype: DType) -> DType:
    return _dtypes.widest(dtype) if _dtypes.is_inexact(dtype) else _dtypes.int64  # which wraps as any other does


def _overlap(walk: Walk, place: Int) -> tuple[Int, Int]:
    """Return the first tap that meets x, and the end of those, if tap 0 is at some place in x."""
    return (-place).at_least(0), (walk.number(0) - place).at_most(walk.number(1))


@dataclass(frozen=True)
class _Shares:
    """A GPU's thread adds one share of an output's terms. The counters give the place in x, and the first tap."""

    @ir.traced
    def compute(self, walk: Walk) -> None:
        place, share, zero = walk.position(2, None), walk.position(3, None), walk.formats[_X].zero()
        first, stop = _overlap(walk, place)
        first, stop = first.at_least(share), stop.at_most(share + SHARE)
        total: Variable[Any] = Variable(zero)
        with loop((stop - first + (_BLOCK - 1)).at_least(0) >> _BLOCK.bit_length() - 1) as block:
            part, tap = Variable(zero), first + block * _BLOCK
            with loop((stop - tap).at_most(_BLOCK)) as turn:
                x, w = (
                    walk.load(_X, (place + tap + turn) * walk.number(2)),
                    walk.load(_W, (tap + turn) * walk.number(3)),
                )
                part.value = _plus_product(part.value, x, w)
            total.value += part.value
        walk.store(4, total.value)


@dataclass(frozen=True)
class _Dots:
    """Each output on the CPU is a dot product, which is vectorised if both inputs have steps of 1 or -1."""

    steps: tuple[int, ...] | None

    @ir.traced
    def compute(self, walk: Walk) -> None:
        place, wide = walk.position(2, None), format_of(_summed_in(walk.formats[_X].dtype))
        (first, stop), steps = _overlap(walk, place), self.steps or (walk.number(2), walk.number(3))

        def plus_term(total: Value, k: Int) -> Any:
            x, w = walk.load(_X, (place + first + k) * steps[_X]), walk.load(_W, (first + k) * steps[_W])
            return _plus_product(total, wide.convert(x), wide.convert(w))

        walk.store(3, walk.formats[3].convert(sum_in_lanes(wide, (stop - first).at_least(0), plus_term)))


@dataclass(frozen=True)
class _Runs:
    """The CPU takes a run of outputs that have all their terms. LLVM packs their sums into vectors."""

    is_dense: bool  # whether x is

    @ir.traced
    def compute(self, walk: Walk) -> None:
        taps, stored = walk.number(1), walk.formats[_X]
        step, zeros = 1 if self.is_dense else walk.number(2), [stored.zero()] * (_RUN_BYTES // stored.dtype.itemsize)

        def add(sums: Variables, tap: Int, offsets: Sequence[int]) -> None:
            values, xs = sums.values, [walk.load(_X, (tap + at) * step) for at in range(len(zeros) + offsets[-1])]
            for offset in offsets:
                w = walk.load(_W, (tap + offset) * walk.number(3))
                values = [_plus_product(total, x, w) for total, x in zip(values, xs[offset:], strict=False)]
            sums.values = values

        totals, whole = Variables(zeros), taps & -_BLOCK
        with each(taps, whole) as tap:
            add(totals, tap, [0])
        with each(whole, step=_BLOCK) as block:
            parts = Variables(zeros)
            with each(block + _SPACING, block) as tap:
                add(parts, tap, range(0, _BLOCK, _SPACING))
            totals.values = [total + part for total, part in zip(totals.values, parts.values, strict=True)]
        for at, total in enumerate(totals.values):
            walk.store(2, total, taps.constant(at))


def _numbers(x: Rows, w: Rows) -> tuple[int, ...]:
    return x.length, w.length, x.strides[-1], w.strides[-1]


def plan_shares(device: str, dtype: DType, shape: Shape, x: Rows, w: Rows) -> Launch:
    """The launch takes x, w, the start, the first tap, and a dense output whose last axis but one is for the shares."""
    zeros = (0,) * (len(shape) - 2)
    inputs = [Operand(dtype, (*rows.strides[:-1], 0, 0)) for rows in (x, w)]
    counters = Operand(None, (*zeros, 0, 1)), Operand(None, (*zeros, SHARE, 0))
    operands = [*inputs, *counters, Operand(dtype, contiguous_strides(shape))]
    return plan_work(device, Job(_Shares(), shape, operands, _numbers(x, w), min(w.length, SHARE) + _BLOCK, rank=2))


def plan_on_cpu(dtype: DType, shape: Shape, x: Rows, w: Rows, start: int) -> Launch:
    """The launch takes x, w and a dense output."""
    (*batch, length), size, numbers = shape, dtype.itemsize, _numbers(x, w)
    run, steps, rows = _RUN_BYTES // size, numbers[2:], contiguous_strides(shape)[:-1]
    first = min(max(-start, 0), length)
    runs = max(min(x.length - w.length + 1 - start, length) - first, 0) // run
    runs *= dtype.kind == "f" and w.length <= _MOST_TAPS
    fixed = [Operand(dtype, (*item.strides[:-1], 0)) for item in (x, w)]

    def plan_dots(low: int, high: int) -> Launch:
        operands = [*fixed, Operand(None, (*[0] * len(batch), 1)), Operand(dtype, (*rows, 1))]
        work, cost = _Dots(steps if {*steps} <= {1, -1} else None), 1 + min(x.length, w.length) // 16
        launch = plan_work("cpu", Job(work, (*batch, high - low), operands, numbers, cost, any_strides=True))
        return lambda x, w, out: launch(x, w, start + low, shifted(out, low * size))

    if not runs:
        return plan_dots(0, length)
    ends = [plan_dots(low, high) for low, high in ((0, first), (first + runs * run, length)) if low < high]
    operands = [Operand(dtype, (*x.strides[:-1], run * steps[_X])), fixed[_W], Operand(dtype, (*rows, run))]
    job = Job(_Runs(steps[_X] == 1), (*batch, runs), operands, numbers, 1 + w.length // 16, any_strides=True)
    middle = plan_work("cpu", job)

    def launch(x: Any, w: Any, out: Any) -> None:
        middle(shifted(x, (start + first) * steps[_X] * size), w, shifted(out, first * size))
        for end in ends:
            end(x, w, out)

    return launch
