"""What the kernels of pooling and resampling share: each output goes through a window of inputs, which a table gives.

A short window is unrolled, so that the CPU vectorises across outputs. A long one is a loop, in rounds of a launch each.
"""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from itertools import product
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tiops import _dtypes
from tiops._backends.gpu.transfer import upload
from tiops._backends.gpu.workgroup import loop
from tiops._backends.map import plan_work
from tiops._backends.walk import Job, Launch, Operand, Walk
from tiops._dtypes import DType
from tiops._math.reduce import summation
from tiops._runtime.engine import on_fork
from tiops._runtime.process.locks import lock
from tiops._scalar.control import Variables
from tiops._scalar.values import Bool, Int, select
from tiops._shapes import Shape

ROUND = 1024  # the taps that one launch takes of a window
MOST_UNROLLED = 27
_MOST_KEPT = 1 << 26  # bytes of tables

Taps: TypeAlias = Shape | None  # the most along each axis, if the windows are unrolled


class Runs(NamedTuple):
    """The windows along an axis. Output i takes `counts[i]` inputs, from `firsts[i]` on, a step apart."""

    firsts: NDArray[Any]  # in range even where the count is 0
    counts: NDArray[Any]
    step: int = 1
    divisors: NDArray[Any] | None = None  # of each output's sum
    weights: NDArray[Any] | None = None  # of the terms; an output's follow each other, from its place in `starts`
    starts: NDArray[Any] | None = None

    def covering(self, size: int) -> "Runs":
        """Return the outputs whose windows reach each input. With a step over 1, some of them pass over it."""
        lows = np.minimum.accumulate(self.firsts[::-1])[::-1]
        highs = np.maximum.accumulate(self.firsts + (self.counts - 1) * self.step)
        firsts, ends = np.searchsorted(highs, np.arange(size)), np.searchsorted(lows, np.arange(size), "right")
        return Runs(np.where(firsts < ends, firsts, 0), np.maximum(ends - firsts, 0))


class Windows(Protocol):
    """A hashable recipe for runs. Only its sizes are read before a plan is made, so they may be free."""

    @property
    def size(self) -> int:
        """Of the input."""

    @property
    def count(self) -> int:
        """Of the outputs."""

    def runs(self) -> Runs: ...


def position_dtype(size: int) -> DType:
    return _dtypes.int32 if size < 2**31 else _dtypes.int64


class Tables(NamedTuple):
    """An axis's runs, as a kernel takes them. A plan holds only this recipe, so that the memory can be freed."""

    windows: Windows
    stride: int  # by which the firsts and the step are multiplied
    integers: DType
    floats: DType | None = None  # None leaves out the divisors and the weights

    def arrays(self, runs: Runs) -> list[NDArray[Any]]:
        """Each has an element for each output, but for the weights, which are last."""
        arrays = [(runs.firsts * self.stride, self.integers), (runs.counts, self.integers)]
        if self.floats is not None and runs.divisors is not None:
            arrays.append((runs.divisors, self.floats))
        elif self.floats is not None and runs.weights is not None and runs.starts is not None:
            arrays += [(runs.starts, position_dtype(runs.weights.size)), (runs.weights, self.floats)]
        return [np.ascontiguousarray(array, dtype) for array, dtype in arrays]


class _Loaded(NamedTuple):
    owners: Sequence[Any]
    places: Sequence[Any]
    nbytes: int


_kept: dict[tuple[str, Tables], _Loaded] = {}  # the last to be used comes last
on_fork.append(_kept.clear)


def _loaded(device: str, tables: Tables) -> _Loaded:
    with lock:
        found = _kept.pop((device, tables), None)
        if found is None or (device != "cpu" and any(buffer.is_lost for buffer in found.owners)):
            arrays = tables.arrays(tables.windows.runs())
            owners: Sequence[Any] = arrays if device == "cpu" else [upload(device, array) for array in arrays]
            places = [owner.ctypes.data if device == "cpu" else owner.at(0) for owner in owners]
            found = _Loaded(owners, places, sum(array.nbytes + 4096 for array in arrays))
            excess = sum(other.nbytes for other in _kept.values()) - _MOST_KEPT
            while excess > 0:
                excess -= _kept.pop(next(iter(_kept))).nbytes
        _kept[device, tables] = found
        return found


def plan_windows(
    device: str,
    work: Callable[[Taps], Any],
    shape: Shape,
    axes: dict[int, Tables],
    operands: Sequence[Operand],
    numbers: Sequence[int] = (),
) -> Launch:
    """Return a launch that takes the operands. Before them, the work gets the round's first tap and each axis's tables.

    Before the numbers, it gets each axis's step.
    """
    zeros = (0,) * len(shape)
    tabled, steps, taps = [Operand(None, zeros)], [], []
    for axis, tables in axes.items():
        runs, along = tables.windows.runs(), tuple(int(at == axis) for at in range(len(shape)))
        dtypes = [_dtypes.CANONICAL[array.dtype] for array in tables.arrays(runs)]
        tabled += map(Operand, dtypes, [along, along, along, zeros])
        steps.append(runs.step * tables.stride * (runs.counts.max() > 1).item())
        taps.append(max(int(runs.counts.max()), 1))
    total = math.prod(taps)
    is_short = total <= MOST_UNROLLED
    job = Job(work(tuple(taps) if is_short else None), shape, [*tabled, *operands], [*steps, *numbers], rank=4)
    launch = plan_work(device, job if is_short else job._replace(cost=min(total, ROUND), any_strides=True))

    def run(*places: Any) -> None:
        held = [_loaded(device, tables) for tables in axes.values()]
        for first in range(0, total, ROUND):
            launch(first, *(place for loaded in held for place in loaded.places), *places)

    return run


class Tap(NamedTuple):
    position: Int  # in the type of the tables
    number: Int  # along the last axis


class Window:
    """The current output's window, in a kernel of `plan_windows`. Only the last axis may have weights or divisors."""

    def __init__(self, walk: Walk, rank: int, taps: Taps) -> None:
        self.walk, self.taps, self.first_tap = walk, taps, walk.position(0, None)
        if walk.target.device == "cpu":  # so LLVM chooses the vectors' width; a wide one leaves half a row to branches
            walk.target.iterations += 1
        tables: list[Any] = [walk.load(slot) for slot in range(1, 1 + 2 * rank)]
        self.start: Int = sum(tables[2::2], tables[0])
        self._counts: list[Int] = tables[1::2]
        self._steps = [walk.number(axis).to(self.start.type) for axis in range(rank)]

    def _at(self, numbers: Sequence[Int]) -> Tap:
        position = sum((number * step for number, step in zip(numbers, self._steps, strict=True)), self.start)
        return Tap(position, numbers[-1])

    def unrolled(self) -> Iterator[tuple[Tap, Bool]]:
        """Yield the taps in C order, and whether each is in the window. One beyond an axis's end repeats the last."""
        lasts = ((count - 1).at_least(0) for count in self._counts)
        axes = [
            [(last.at_most(tap) if tap else last.constant(0), count > tap) for tap in range(taps)]
            for count, last, taps in zip(self._counts, lasts, self.taps or (), strict=True)
        ]
        for chosen in product(*axes):
            numbers, are_inside = zip(*chosen, strict=True)
            yield self._at(numbers), reduce(operator.and_, are_inside)

    @contextmanager
    def looped(self) -> Iterator[Tap]:
        """Repeat a block for the round's taps, in C order. They advance as an odometer does."""
        first = rest = self.first_tap.to(self.start.type)
        total, digits = self._counts[0], list[Int]()
        for count in self._counts[:0:-1]:
            rest, digit = divmod(rest, count.at_least(1))
            total, digits = total * count, [digit, *digits]
        numbers = Variables([rest, *digits])
        with loop((total - first).clamp(0, ROUND).to("i32")):
            yield self._at(now := numbers.values)
            now[-1] += 1
            for axis in range(len(now) - 1, 0, -1):
                wraps = now[axis] == self._counts[axis]
                now[axis - 1 : axis + 1] = now[axis - 1] + wraps.to(first.type), select(wraps, 0, now[axis])
            numbers.values = now

    def sums(self, zeros: Sequence[Any], terms: Callable[[Tap], Sequence[Any]]) -> list[Any]:
        """Add up some terms of each of the round's taps. A loop's sums are compensated."""
        if self.taps:
            totals: list[Any] = []
            for tap, is_inside in self.unrolled():
                own = [select(is_inside, term, zero) for term, zero in zip(terms(tap), zeros, strict=True)]
                totals = [total + term for total, term in zip(totals, own, strict=True)] if totals else own
            return totals
        states = [Variables(summation.start(zero)) for zero in zeros]
        with self.looped() as tap:
            for state, term in zip(states, terms(tap), strict=True):
                state.values = summation.step(tuple(state.values), term)
        return [summation.finish(tuple(state.values)) for state in states]

    def store_sum(self, total: Any) -> None:
        """Add a round's part to those of the earlier ones."""
        out = len(self.walk.formats) - 1
        self.walk.store(out, total if self.taps else select(self.first_tap > 0, total + self.walk.load(out), total))
