"""The tiled product. A workgroup makes a tile of outputs, of which each lane keeps a few rows by a few columns.

For each slab of terms, the lanes copy the tile's rows of x and columns of y to shared memory, and multiply from there.
A lane's rows and columns are spread over the tile, so that neighbouring lanes read and write neighbouring memory.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from tiops._backends.gpu.matmul.loader import Loader, split
from tiops._backends.gpu.matmul.multiply import Number, Slab, Sums
from tiops._backends.gpu.matmul.problem import Product
from tiops._backends.gpu.workgroup import Workgroup
from tiops._backends.walk import Job
from tiops._runtime.codegen import ir
from tiops._scalar.control import Variable, repeat, when
from tiops._scalar.values import Int, select

_TERM, _ROW, _COLUMN, _X, _Y, _OUT = range(6)  # the operands; the first three are counters


@dataclass(frozen=True)
class Tiles:
    """All sizes are powers of two."""

    sums: Sums
    rows: int  # of a lane
    columns: int
    down: int  # lanes
    across: int
    unrolled: int = 1  # terms in a turn of the innermost loop

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows * self.down, self.columns * self.across

    @property
    def lanes(self) -> int:
        return self.down * self.across

    def job(self, product: Product) -> Job:
        _, _, rows, columns, inner, terms = product
        shape, operands = product.groups(*zip((rows, columns), self.shape, strict=True))
        numbers = [rows.size, columns.size, inner.size, terms, rows.x, inner.x, columns.y, inner.y]
        return Job(self, shape, operands, numbers, cost=-(-terms // self.sums.depth) + 1, lanes=self.lanes, rank=4)

    @ir.traced
    def compute(self, group: Workgroup) -> None:
        m, n, inner, share, *strides = (Variable(group.number(which)).value for which in range(8))
        height, width = m - group.position(_ROW, None), n - group.position(_COLUMN, None)
        terms, depth = (inner - group.position(_TERM, None)).at_most(share), self.sums.depth
        x = Loader(group, self.sums, _X, self.shape[0], height, *strides[:2])
        y = Loader(group, self.sums, _Y, self.shape[1], width, *strides[2:])
        row, column = split(group.lane, self.across)

        def slab() -> Iterator[tuple[list[Number], list[Number]]]:
            with repeat(depth // self.unrolled) as turn:
                rows = x.factors(turn, self.unrolled, row, self.down)
                yield from zip(rows, y.factors(turn, self.unrolled, column, self.across), strict=True)

        def load(turn: Int) -> Slab:
            group.barrier()
            x.load(turn * depth, terms)
            y.load(turn * depth, terms)
            group.barrier()
            return slab

        totals = self.sums.add_up(group.formats[_X], split(terms + (depth - 1), depth)[0], load)
        self._store(group, totals, row * n + column, n, height - row, width - column)

    def _store(self, group: Workgroup, totals: list[Number], first: Int, stride: Int, height: Int, width: Int) -> None:
        """The epilogue: round and store those of a lane's outputs that are inside the edges."""
        remaining = iter(totals)
        for row in range(0, self.shape[0], self.down):
            start, inside = first + stride * row, select(height > row, width, 0)
            for column in range(0, self.shape[1], self.across):
                with when(inside > column):
                    group.store(_OUT, self.sums.result(next(remaining), group.formats[_OUT]), start + column)
