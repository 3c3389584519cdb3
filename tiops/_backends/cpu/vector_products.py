"""The product of a vector and a large float32 matrix, which waits on memory.

A core reads fastest from several long runs that lie far apart, since it prefetches each by itself. BLAS reads
neighbouring rows, which are short runs. So here a task takes its rows from each of a few equal parts of the matrix.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

from tiops._backends.cpu.abi import each, index, steps
from tiops._backends.cpu.products import sum_in_pairs
from tiops._backends.cpu.schedule import CpuWalk
from tiops._backends.cpu.scratch import Scratch
from tiops._backends.map import plan_work
from tiops._backends.walk import Job, Launch, Operand
from tiops._dtypes import float32, float64
from tiops._runtime.codegen import ir
from tiops._scalar.control import Variable, Variables, when
from tiops._scalar.formats import format_of
from tiops._scalar.values import select
from tiops._shapes import Shape, Strides

_LEAST_ELEMENTS, _LEAST_SIDE = 1 << 19, 256
_DOT_PARTS, _LANES, _BLOCK = 4, 16, 1024  # the sums fill half of AVX2's registers, and join a float64 after a block
_ROW_PARTS, _TURNS, _MOST_COLUMNS = 8, 8, 4096  # of a task, whose totals stay in the first cache


@dataclass(frozen=True)
class _Dots:
    """Each output is a contiguous row of the matrix times a contiguous vector."""

    @ir.traced
    def compute(self, walk: CpuWalk) -> None:
        (outputs, inner, apart, pitch), (vector, matrix, out) = map(walk.number, range(4)), range(3)
        starts = [(walk.index() + apart * part).at_most(outputs - 1) * pitch for part in range(_DOT_PARTS)]
        wide = format_of(float64)
        totals, lanes = Scratch(walk, float64, _LANES), Scratch(walk, float32, _DOT_PARTS * _LANES)
        with each(index(_DOT_PARTS)) as part:
            totals[part] = wide.zero()
        with each(whole := inner & -_LANES, step=_BLOCK) as block:
            sums = Variables([walk.formats[out].zero()] * (_DOT_PARTS * _LANES))
            with each(whole.at_most(block + _BLOCK), block, _LANES) as k:
                xs: list[Any] = [walk.load(vector, k + lane) for lane in range(_LANES)]
                ys = [walk.load(matrix, start + k + lane) for start in starts for lane in range(_LANES)]
                sums.values = [x.mul_add(*pair) for x, *pair in zip(xs * _DOT_PARTS, ys, sums.values, strict=True)]
            for at, lane in enumerate(sums.values):
                lanes[index(at)] = lane
            with each(index(_DOT_PARTS)) as part:
                terms = [lanes[part * _LANES + lane] for lane in range(_LANES)]
                totals[part] += wide.convert(sum_in_pairs(terms))
        with each(index(_DOT_PARTS)) as part, when((row := walk.index() + apart * part) < outputs):
            total = Variable(totals[part])
            with each(inner, whole) as k:
                x: Any = wide.convert(walk.load(vector, k))
                total.value = x.mul_add(wide.convert(walk.load(matrix, row * pitch + k)), total.value)
            walk.store(out, walk.formats[out].convert(total.value), row)


@dataclass(frozen=True)
class _Rows:
    """A share of the sum of the matrix's contiguous rows, each times an element of the vector."""

    @ir.traced
    def compute(self, walk: CpuWalk) -> None:
        (outputs, inner, apart, pitch, step, width), (vector, matrix, out) = map(walk.number, range(6)), range(2, 5)
        first, width = walk.position(0, None), width.at_most(outputs - walk.position(1, None))
        totals, zero = Scratch(walk, float32, _MOST_COLUMNS), walk.formats[out].zero()
        with steps(index(0), width) as column:
            totals[column] = zero
        with each(apart.at_most(first + _TURNS), first) as turn:
            rows = [turn + apart * part for part in range(_ROW_PARTS)]
            xs: list[Any] = [walk.load(vector, row.at_most(inner - 1) * step) for row in rows]
            starts = [row.at_most(inner - 1) * pitch for row in rows]
            with steps(index(0), width, lanes=_LANES) as column:
                before = zero
                for x, start in zip(xs[:-1], starts[:-1], strict=True):
                    before = x.mul_add(walk.load(matrix, start + column), before)
                last = xs[-1].mul_add(walk.load(matrix, starts[-1] + column), before)
                totals[column] += select(rows[-1] < inner, last, before)  # only the last part is ever short
        with steps(index(0), width) as column:
            walk.store(out, totals[column], column)


class VectorProduct(NamedTuple):
    outputs: int
    inner: int
    step: int  # of the vector
    strides: tuple[int, int]  # of the matrix, along the outputs and along the terms
    is_matrix_first: bool

    @staticmethod
    def of(shape: Shape, inner: int, x: Strides, y: Strides) -> "VectorProduct | None":
        """Return a product of two matrices with these strides, if it is one for these kernels."""
        outputs = max(shape)
        if sum(size > 1 for size in shape) > 1 or outputs not in shape[-2:]:
            return None
        if min(outputs, inner) < _LEAST_SIDE or outputs * inner < _LEAST_ELEMENTS:
            return None
        if shape[-1] == 1:
            found = VectorProduct(outputs, inner, y[-2], (x[-2], x[-1]), True)
        else:
            found = VectorProduct(outputs, inner, x[-1], (y[-1], y[-2]), False)
        return found if found.strides[0] == 1 or found.strides[1] == found.step == 1 else None

    @property
    def shares(self) -> int:
        """Each has a result of its own, and the product is their sum."""
        return -(-self.inner // (_ROW_PARTS * _TURNS)) if self.strides[0] == 1 else 1

    def plan(self) -> Launch:
        """Return a launch that takes the vector, the matrix, and dense memory for the shares' results."""
        outputs, inner, step, (across, along), _ = self
        if across != 1:
            apart, cost = -(-outputs // _DOT_PARTS), inner // 256
            operands = [Operand(float32, (0,))] * 3
            return plan_work(
                "cpu", Job(_Dots(), (apart,), operands, (outputs, inner, apart, across), cost, any_strides=True)
            )
        strips = -(-outputs // _MOST_COLUMNS)
        width = -(-outputs // (strips * _LANES)) * _LANES
        operands = [Operand(None, (0, _TURNS)), Operand(None, (width, 0))]
        operands += (Operand(float32, strides) for strides in ((0, 0), (width, 0), (width, outputs)))
        numbers = outputs, inner, -(-inner // _ROW_PARTS), along, step, width
        launch = plan_work("cpu", Job(_Rows(), (strips, self.shares), operands, numbers, width // 4, any_strides=True))
        return lambda *places: launch(0, 0, *places)
