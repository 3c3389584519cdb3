"""The tiled product. A workgroup makes a tile of outputs, of which each lane keeps a few rows by a few columns.

For each slab of terms, the lanes copy the tile's rows of x and columns of y to shared memory, and multiply from there.
A lane's rows and columns are spread over the tile, so that neighbouring lanes read and write neighbouring memory.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from tiops._backends.gpu.matmul.loader import Loader, StridedLoader, split
from tiops._backends.gpu.matmul.multiply import Number, Slab, Sums
from tiops._backends.gpu.matmul.problem import Product
from tiops._backends.gpu.workgroup import Workgroup
from tiops._backends.walk import Job
from tiops._runtime.codegen import ir
from tiops._scalar.control import Variable, repeat, when
from tiops._scalar.values import Int, select

TERM, _ROW, _COLUMN, X, Y, OUT = range(6)  # the operands; the first three are counters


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
        (height, width), terms = self.extent(group, m, n), (inner - group.position(TERM, None)).at_most(share)
        x = StridedLoader(group, self.sums, X, self.shape[0], height, *strides[:2])
        y = StridedLoader(group, self.sums, Y, self.shape[1], width, *strides[2:])
        self.store(group, self.multiply(group, x, y, terms), height, width, n)

    def extent(self, group: Workgroup, rows: Int, columns: Int) -> tuple[Int, Int]:
        """Return how many of the result's rows and columns are left, from the tile's first."""
        return rows - group.position(_ROW, None), columns - group.position(_COLUMN, None)

    def multiply(
        self, group: Workgroup, x: Loader, y: Loader, terms: Int, prepare: Callable[[Int], None] = lambda first: None
    ) -> list[Number]:
        """Return a lane's sums. Each slab is first `prepare`d, while other lanes may still multiply the one before."""
        (row, column), depth = split(group.lane, self.across), self.sums.depth

        def slab() -> Iterator[tuple[list[Number], list[Number]]]:
            with repeat(depth // self.unrolled) as turn:
                rows = x.factors(turn, self.unrolled, row, self.down)
                yield from zip(rows, y.factors(turn, self.unrolled, column, self.across), strict=True)

        def load(turn: Int) -> Slab:
            prepare(turn * depth)
            group.barrier()
            x.load(turn * depth, terms)
            y.load(turn * depth, terms)
            group.barrier()
            return slab

        return self.sums.add_up(group.formats[X], split(terms + (depth - 1), depth)[0], load)

    def store(
        self,
        group: Workgroup,
        totals: list[Number],
        height: Int,
        width: Int,
        stride: Int,
        offset: Callable[[Int], Int] = lambda column: column,
    ) -> None:
        """The epilogue: round and store those of a lane's outputs that are inside the edges."""
        remaining, (top, left) = iter(totals), split(group.lane, self.across)
        first, height, width = top * stride, height - top, width - left
        offsets = {column: offset(left + column) for column in range(0, self.shape[1], self.across)}
        for row in range(0, self.shape[0], self.down):
            start, inside = first + stride * row, select(height > row, width, 0)
            for column, at in offsets.items():
                with when(inside > column):
                    group.store(OUT, self.sums.result(next(remaining), group.formats[OUT]), start + at)
