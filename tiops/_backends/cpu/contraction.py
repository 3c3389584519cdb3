"""A contraction on the CPU, as a BLAS would do a product: a panel of x is packed, and a few columns sweep along it.

A panel is a cache line wide, and LLVM packs its lanes into vectors. Usually those are rows, and an element of y goes
to all the lanes. Where a group has too few rows, as in a depthwise convolution, they go along an axis of y.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

from tiops._backends.contraction import DEEPEST, Contraction, count, merged
from tiops._backends.cpu.abi import each, index
from tiops._backends.cpu.schedule import CpuWalk
from tiops._backends.cpu.scratch import Scratch
from tiops._backends.gpu.matmul.problem import Axis
from tiops._backends.map import plan_work
from tiops._backends.walk import Job, Launch, Operand
from tiops._dtypes import DType, int64
from tiops._runtime.codegen import intrinsics, ir
from tiops._runtime.memory.allocation import CACHE_LINE
from tiops._scalar.control import Variable, Variables, leave_if, when
from tiops._scalar.values import Int

_SWEPT = 6  # columns whose sums stay in registers: twelve of AVX2's sixteen
_BLOCK = 128  # terms that are packed, and added up before their sum joins the total
_MOST_COLUMNS = 64 * _SWEPT  # of a task; their totals and a block of the panel fill the first cache
_MOST_TERMS = 64 * _BLOCK  # of a share
_MOST_RESULTS = 512
_TERM, _COLUMN, _LANE, _X, _Y, _OUT = range(6)  # the operands; the first three are counters


def panel_width(dtype: DType) -> int:
    return CACHE_LINE // dtype.itemsize


@contextmanager
def _each_offset(nest: Sequence[Sequence[Int]], first: Int, length: Int) -> Iterator[list[Int]]:
    """Repeat a block for some places in a nest, whose axes each have a size and some strides. A run divides once."""
    done, (size, *last) = Variable(index(0)), nest[-1]
    with ir.forever():
        leave_if((start := done.value) >= length)
        rest, along = divmod(first + start, size)
        offsets = [along * step for step in last]
        for outer, *strides in reversed(nest[:-1]):
            rest, place = divmod(rest, outer)
            offsets = [offset + place * stride for offset, stride in zip(offsets, strides, strict=True)]
        run = (size - along).at_most(length - start)
        with each(run) as at:
            yield [start + at, *(offset + at * step for offset, step in zip(offsets, last, strict=True))]
        done.value = start + run


@dataclass(frozen=True)
class Panels:
    """Unless the lanes are rows, y must have neighbours along their axis, and memory up to a whole panel's end.

    If they are the last axis of the terms, each has a result of its own.
    """

    lanes: Literal["rows", "columns", "terms", "groups"]
    length: int  # of their axis

    @classmethod
    def chosen(cls, problem: Contraction) -> "Panels":
        """Take a problem whose y is dense. Lanes along y take twice the loads, and along its groups a transposition."""
        columns, terms, width = problem.columns[-1], problem.inner[-1], panel_width(problem.dtypes[-1])
        worths = {
            cls("rows", problem.rows.size): 4,
            cls("columns", columns.size): 2 * (columns.y == 1),
            cls("terms", max(terms.size, 1)): 2 * (terms.y == 1 and terms.size <= _MOST_RESULTS),
            cls("groups", problem.groups.size): 1,
        }
        return max(worths, key=lambda way: worths[way] * way.length / (way.length + -way.length % width))

    @property
    def results(self) -> int:
        return self.length if self.lanes == "terms" else 1

    @property
    def terms(self) -> int:
        return _MOST_TERMS * self.results

    def plan(self, device: str, problem: Contraction, shares: int, pitch: int) -> Launch:
        dtypes, groups, rows, columns, inner = problem
        batch, lanes = (rows, groups) if self.lanes == "groups" else (groups, rows)
        width, most = panel_width(dtypes[-1]), _MOST_COLUMNS
        panels = lanes.in_steps_of(width)
        if self.lanes == "columns":  # a task then goes through y in order; the columns' x counts their first lanes
            panels, lanes, most = rows, columns[-1], most // 4
            columns = [*columns[:-1], lanes.in_steps_of(width)._replace(x=width)]
        elif self.lanes == "terms":
            inner, lanes = inner[:-1], inner[-1]._replace(out=pitch)
            panels = lanes.in_steps_of(width)
        length, terms, batches = count(columns), count(inner), [batch, *[rows] * (self.lanes == "terms")]
        taken = -(-length // (-(-length // most) * _SWEPT)) * _SWEPT
        axes = Axis(shares, 0, 0, pitch * self.results), *batches, Axis(-(-length // taken), 0, 0, 0), panels
        (shape, *views), zeros = zip(*axes, strict=True), [0] * len(batches)
        counters = (_MOST_TERMS, *zeros, 0, 0), (0, *zeros, taken, 0), (0, *zeros, 0, width * (self.lanes != "columns"))
        operands = [*(Operand(None, strides) for strides in counters), *map(Operand, dtypes, views)]
        numbers = [terms, length, taken, lanes.size, lanes.x, lanes.out]
        numbers += [number for axis in merged(columns, DEEPEST) for number in axis]
        numbers += [number for size, x, y, _ in merged(inner, DEEPEST) for number in (size, x, y)]
        work, cost = _Sweeps(self.lanes != "rows"), 1 + taken * min(terms, _MOST_TERMS) // 256
        launch = plan_work(device, Job(work, shape, operands, numbers, cost, any_strides=True))
        return lambda first, *places: launch(first // self.results, 0, 0, *places)


@dataclass(frozen=True)
class _Sweeps:
    along_y: bool

    @ir.traced
    def compute(self, walk: CpuWalk) -> None:
        numbers, stored = map(walk.number, range(walk.number_count)), walk.formats[_OUT]
        terms, length, taken, lanes, x_step, out_step = islice(numbers, 6)
        columns, inner = ([[*islice(numbers, each_axis)] for _ in range(DEEPEST)] for each_axis in (4, 3))
        first_term, first_column, width = (
            walk.position(_TERM, None),
            walk.position(_COLUMN, None),
            panel_width(stored.dtype),
        )
        terms, length = (terms - first_term).at_most(_MOST_TERMS), (length - first_column).at_most(taken)
        left = lanes - walk.position(_LANE, None)
        lanes = left.at_most(width)
        totals, panel = (Scratch(walk, stored.dtype, size * width) for size in (_MOST_COLUMNS, _BLOCK))
        y_at, out_at, lanes_at, term_at = (Scratch(walk, int64, size) for size in (*[_MOST_COLUMNS] * 3, _BLOCK))
        origin = walk.address(_Y)

        with each(taken) as column:
            y_at[column] = origin  # for those that fill up the last sweep
            for lane in range(width):
                totals[column * width + lane] = stored.zero()
        with _each_offset(columns, first_column, length) as (column, skipped, y, out):
            lanes_at[column] = (left - skipped).at_most(width)
            y_at[column], out_at[column] = origin + y * stored.dtype.itemsize, out
        with each(terms, step=_BLOCK) as block:
            depth = (terms - block).at_most(_BLOCK)
            with _each_offset(inner, first_term + block, depth) as (term, x, y):
                term_at[term] = y
                with when(is_whole := (x_step == 1) & (lanes == width)):
                    for lane in range(width):
                        panel[term * width + lane] = walk.load(_X, x + lane)
                with when(~is_whole):
                    for lane in range(width):
                        panel[term * width + lane] = walk.load(_X, x + (lanes - 1).at_most(lane) * x_step)
            with each(length, step=_SWEPT) as column:
                sums = self._sweep(walk, [y_at[column + at] for at in range(_SWEPT)], panel, term_at, depth)
                places = [column * width + at for at in range(len(sums))]
                for place, total in [(place, totals[place] + part) for place, part in zip(places, sums, strict=True)]:
                    totals[place] = total
        if not self.along_y:
            with each(lanes) as along, each(length) as column:
                walk.store(_OUT, totals[column * width + along], out_at[column] + along * out_step)
            return
        with each(length) as column:
            start, own = out_at[column], lanes_at[column]
            with when(is_run := (out_step == 1) & (own == width)):
                for lane in range(width):
                    walk.store(_OUT, totals[column * width + lane], start + lane)
            with when(~is_run), each(own) as along:
                walk.store(_OUT, totals[column * width + along], start + along * out_step)

    def _sweep(self, walk: CpuWalk, starts: Sequence[Int], panel: Scratch, term_at: Scratch, depth: Int) -> list[Any]:
        """The starts are addresses. LLVM would add offsets to each other in vectors, and take those apart again."""
        stored = walk.formats[_OUT]
        width = panel_width(stored.dtype)
        sums = Variables([stored.zero()] * (_SWEPT * width))
        with each(depth) as term:
            xs, offset, ys = [panel[term * width + lane] for lane in range(width)], term_at[term], []
            for start in starts:
                places = (offset + lane for lane in range(width if self.along_y else 1))
                words = [intrinsics.load(stored.word_bits, start.expr, place.expr) for place in places]
                ys += [stored.decode([Int(word, stored.word)]) for word in words] * (width // len(words))
            sums.values = [x.mul_add(y, total) for x, y, total in zip(xs * _SWEPT, ys, sums.values, strict=True)]
        return sums.values
