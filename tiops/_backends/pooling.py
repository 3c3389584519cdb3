"""The kernels that add up windows along an axis, find the largest element of each window, and put values back there.

A plane is the last few axes of a tensor, and a position counts in C order over it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

from tiops._backends.cpu.abi import each
from tiops._backends.cpu.schedule import CpuWalk
from tiops._backends.cpu.scratch import Reals
from tiops._backends.gather import gathered, position_numbers
from tiops._backends.map import plan_work
from tiops._backends.walk import Job, Launch, Operand, Walk
from tiops._backends.windows import ROUND, Runs, Tables, Tap, Taps, Window, Windows, plan_windows, position_dtype
from tiops._dtypes import DType
from tiops._runtime.codegen import ir
from tiops._scalar.control import Variables
from tiops._scalar.floats import Float
from tiops._scalar.values import Int, select
from tiops._shapes import Shape, Strides, contiguous_strides, resized


@dataclass(frozen=True)
class _Sums:
    kind: Literal["plain", "divided", "weighted"]
    taps: Taps

    @ir.traced
    def compute(self, walk: Walk) -> None:
        window, zero = Window(walk, 1, self.taps), walk.formats[-1].zero()

        def load(slot: int, shift: Int) -> Any:
            return walk.load(slot, shift.to(walk.index().type))

        def term(tap: Tap) -> list[Any]:
            x = load(len(walk.formats) - 2, tap.position)
            if self.kind == "weighted":  # 0 times an infinity would be NaN
                weight = load(4, walk.load_index(3) + tap.number.to(walk.index().type))
                return [select(weight.is_zero(), zero, weight * x)]
            return [x, x * (1 / ROUND)] if self.kind == "divided" else [x]

        if self.kind != "divided":
            return window.store_sum(*window.sums([zero], term))
        total, smaller = window.sums([zero, zero], term)  # the second cannot overflow
        mean = select(total.is_finite(), total, smaller) / walk.load(3)
        return window.store_sum(select(total.is_finite(), mean, mean * ROUND))


def plan_sums(device: str, dtype: DType, shape: Shape, strides: Strides, axis: int, windows: Windows) -> Launch:
    """The launch takes an input with these strides, and a dense output of this shape."""
    runs, reach = windows.runs(), windows.size * max(abs(strides[axis]), 1)
    kind: Any = "divided" if runs.divisors is not None else "plain" if runs.weights is None else "weighted"
    operands = [Operand(dtype, resized(strides, axis, 0)), Operand(dtype, contiguous_strides(shape))]
    tables = Tables(windows, strides[axis], position_dtype(reach), dtype)
    return plan_windows(device, partial(_Sums, kind), shape, {axis: tables}, operands)


class Planes(NamedTuple):
    """An input whose planes are read at positions."""

    dtype: DType
    outer: Strides
    numbers: Sequence[int]  # none if a plane is dense

    @staticmethod
    def of(dtype: DType, shape: Shape, strides: Strides, rank: int) -> "Planes":
        numbers = position_numbers(shape[-rank:], strides[-rank:])
        return Planes(dtype, strides[:-rank], [] if numbers == [1] else numbers)

    def operand(self, rank: int) -> Operand:
        return Operand(self.dtype, (*self.outer, *[0] * rank))


def _element(walk: Walk, slot: int, position: Int, numbers: range) -> Any:
    """Load from some `Planes`, whose numbers are these of the job's."""
    if not numbers:
        return walk.load(slot, position.to(walk.index().type))
    return gathered(partial(walk.load, slot), position, *map(walk.number, numbers))


def _tables(shape: Shape, along: Sequence[Windows], dtype: DType) -> dict[int, Tables]:
    strides = contiguous_strides(tuple(windows.size for windows in along))
    return dict(enumerate(map(partial(Tables, integers=dtype), along, strides), len(shape) - len(along)))


@dataclass(frozen=True)
class _Largest:
    """As in PyTorch, it is the last NaN, or else the first of the largest."""

    rank: int
    taps: Taps

    @ir.traced
    def compute(self, walk: Walk) -> None:
        window, out = Window(walk, self.rank, self.taps), len(walk.formats) - 1

        def entry(position: Any) -> list[Any]:
            return [position, _element(walk, out - 1, position, range(self.rank, walk.number_count))]

        def better(best: Sequence[Any], tap: Tap) -> list[Any]:
            _, x = new = entry(tap.position)
            wins = (x > best[1]) | x.is_nan() if isinstance(x, Float) else x > best[1]
            return [select(wins, *pair) for pair in zip(new, best, strict=True)]

        if self.taps:
            best = entry(window.start)
            for tap, _ in [*window.unrolled()][1:]:
                best = better(best, tap)
            return walk.store(out, best[0])
        state = Variables(entry(select(window.first_tap > 0, walk.load(out), window.start)))
        with window.looped() as tap:
            state.values = better(state.values, tap)
        return walk.store(out, state.values[0])


def plan_largest(device: str, x: Planes, dtype: DType, shape: Shape, along: Sequence[Windows]) -> Launch:
    """The launch takes x, and a dense output for the positions. No window may be empty."""
    operands = [x.operand(len(along)), Operand(dtype, contiguous_strides(shape))]
    return plan_windows(device, partial(_Largest, len(along)), shape, _tables(shape, along, dtype), operands, x.numbers)


@dataclass(frozen=True)
class _Covering:
    windows: Windows

    @property
    def size(self) -> int:
        return self.windows.count

    @property
    def count(self) -> int:
        return self.windows.size

    def runs(self) -> Runs:
        return self.windows.runs().covering(self.count)


@dataclass(frozen=True)
class _Claims:
    """Each element adds up the values of the windows that chose it. A counter gives its position."""

    rank: int
    split: int  # where the positions' numbers end, and the values' begin
    taps: Taps

    @ir.traced
    def compute(self, walk: Walk) -> None:
        window, stored = Window(walk, self.rank, self.taps), walk.formats[-1]
        at, values, counter = range(len(walk.formats) - 4, len(walk.formats) - 1)

        def term(tap: Tap) -> list[Any]:
            chosen = _element(walk, at, tap.position, range(self.rank, self.split))
            value = stored.convert(_element(walk, values, tap.position, range(self.split, walk.number_count)))
            return [select(chosen == walk.position(counter, None).to(chosen.type), value, stored.zero())]

        window.store_sum(*window.sums([stored.zero()], term))


@dataclass(frozen=True)
class _Scatters:
    """A thread of the CPU clears a whole plane, and adds the values to it in their order."""

    split: int

    @ir.traced
    def compute(self, walk: CpuWalk) -> None:
        stored = walk.formats[-1]
        plane = Reals(walk.address(2), stored.dtype)
        with each(walk.number(0)) as position:
            plane[position] = stored.zero()
        with each(walk.number(1)) as window:
            position = _element(walk, 0, window, range(2, self.split)).to("i64")
            value: Any = stored.convert(_element(walk, 1, window, range(self.split, walk.number_count)))
            plane[position] = value + plane[position]


def plan_put_back(
    device: str, at: Planes, values: Planes, dtype: DType, shape: Shape, along: Sequence[Windows]
) -> Launch:
    """The launch takes a position in each window, a value for each, and a dense output of float32 or float64."""
    rank, strides, numbers = len(along), contiguous_strides(shape), [*at.numbers, *values.numbers]
    covering = [*map(_Covering, along)]
    size, count = math.prod(shape[-rank:]), math.prod(windows.count for windows in along)
    # The scatter's sums are not compensated.
    if device == "cpu" and math.prod(int(windows.runs().counts.max()) for windows in covering) <= ROUND:
        operands = [at.operand(0), values.operand(0), Operand(dtype, strides[:-rank])]
        work, cost = _Scatters(2 + len(at.numbers)), 1 + (size + count) // 16
        return plan_work(device, Job(work, shape[:-rank], operands, [size, count, *numbers], cost, any_strides=True))
    counter = Operand(None, (*[0] * len(at.outer), *strides[-rank:]))
    operands = [at.operand(rank), values.operand(rank), counter, Operand(dtype, strides)]
    claims, tables = partial(_Claims, rank, rank + len(at.numbers)), _tables(shape, covering, position_dtype(count))
    launch = plan_windows(device, claims, shape, tables, operands, numbers)
    return lambda positions, terms, out: launch(positions, terms, 0, out)
