"""The matrix product on a GPU. A thread keeps a square tile of outputs in registers, and adds one share of their terms.

A tile's rows and columns lie a whole grid of threads apart, so neighbouring threads read and write neighbouring
memory. The tiles and the shares follow from the shapes alone, so strides do not change a result's bits.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tiops import _dtypes
from tiops._dtypes import DType
from tiops._kernels.map import plan_work
from tiops._kernels.walk import Job, Launch, Operand, Walk
from tiops._math.complexes import Complex
from tiops._math.control import Variable, leave_if, repeat
from tiops._math.floats import Float
from tiops._math.values import Int, select
from tiops._runtime import ir
from tiops._shapes import Shape, Strides, contiguous_strides

_BLOCK = 32  # terms are added in blocks, and then the blocks, so no running sum is longer than this
MOST_TERMS = _BLOCK * _BLOCK  # of one output, in one thread
_FEWEST_TERMS = 64  # below which a further share costs more to store than it saves
_BUSY = 1 << 18  # outputs that give a GPU enough threads without further shares

_ROW, _COLUMN, _FIRST, _X, _Y, _OUT = range(6)  # the operands; the first three are counters


def _multiply_add(x: Any, y: Any, total: Any) -> Any:
    if isinstance(x, Complex):
        real = (-x.imag).mul_add(y.imag, x.real.mul_add(y.real, total.real))
        return Complex(real, x.imag.mul_add(y.real, x.real.mul_add(y.imag, total.imag)))
    return x.mul_add(y, total) if isinstance(x, Float) else x * y + total


def _assign(variables: Sequence[Variable[Any]], values: Sequence[Any]) -> None:
    """Assign values that have all been computed, so that float64 operations share one loop."""
    for variable, value in zip(variables, values, strict=True):
        variable.value = value


@dataclass(frozen=True)
class _Product:
    side: int

    def _offsets(self, first: Int, spacing: Int, size: Int) -> list[Int]:
        """Return how far a tile's rows or columns are from its first. One past the edge repeats the first."""
        return [select(spacing * n < size - first, spacing * n, 0) for n in range(self.side)]

    @ir.traced
    def compute(self, walk: Walk) -> None:
        m, n, down, across, inner, step, terms, x_row, x_inner, y_inner, y_column = map(walk.number, range(11))
        rows = self._offsets(walk.position(_ROW, None), down, m)
        columns = self._offsets(walk.position(_COLUMN, None), across, n)
        x_shifts, y_shifts = [row * x_row for row in rows], [column * y_column for column in columns]
        left = (inner - walk.position(_FIRST, None)).at_most(terms * step)
        zero = walk.formats[_OUT].zero()
        totals: list[Variable[Any]] = [Variable(zero) for _ in range(self.side**2)]
        with repeat(_BLOCK) as block:
            leave_if(block * _BLOCK * step >= left)
            sums = [Variable(zero) for _ in totals]
            with repeat(_BLOCK) as term:
                k = (block * _BLOCK + term) * step
                leave_if(k >= left)
                xs = [walk.load(_X, shift + k * x_inner) for shift in x_shifts]
                ys = [walk.load(_Y, shift + k * y_inner) for shift in y_shifts]
                pairs = zip(itertools.product(xs, ys), sums, strict=True)
                _assign(sums, [_multiply_add(x, y, so_far.value) for (x, y), so_far in pairs])
            _assign(totals, [total.value + part.value for total, part in zip(totals, sums, strict=True)])
        for (row, column), total in zip(itertools.product(rows, columns), totals, strict=True):
            walk.store(_OUT, total.value, row * n + column)


def count_shares(outputs: int, inner: int) -> int:
    """Return among how many threads each output's terms are shared out."""
    return max(-(-inner // MOST_TERMS), min(inner // _FEWEST_TERMS, _BUSY // outputs))


def plan_product(device: str, dtype: DType, shape: Shape, inner: int, x: Strides, y: Strides) -> Launch:
    """Return a launch that takes x, y, and dense memory for `count_shares` partial results of a shape.

    The strides are over that shape's batch axes, and then over each operand's own last two. No size is 0.
    """
    *batch, m, n = shape
    side = {_dtypes.complex128: 1, _dtypes.complex64: 2, _dtypes.float64: 2}.get(dtype, 4)
    side = side if min(m, n) >= side else 1
    down, across, shares = -(-m // side), -(-n // side), count_shares(math.prod(shape), inner)
    terms = -(-inner // shares)
    # A single column leaves no neighbours along a row, so neighbouring threads take neighbouring terms instead.
    start, step = (1, shares) if n == 1 else (terms, 1)
    out = contiguous_strides((shares, *shape))
    axes = [  # each one's size, and each operand's stride along it
        *((size, 0, 0, 0, *strides) for size, *strides in zip(batch, x, y, out[1:], strict=False)),
        (down, 1, 0, 0, x[-2], 0, n),
        (across, 0, 1, 0, 0, y[-1], 1),
    ]
    axes.insert(len(axes) if n == 1 else 0, (shares, 0, 0, start, start * x[-1], start * y[-2], out[0]))
    sizes, *views = zip(*axes, strict=True)
    operands = [Operand(None if slot < _X else dtype, strides) for slot, strides in enumerate(views)]
    numbers = [m, n, down, across, inner, step, terms, *x[-2:], *y[-2:]]
    launch = plan_work(device, Job(_Product(side), sizes, operands, numbers))
    return lambda *arguments: launch(0, 0, 0, *arguments)
