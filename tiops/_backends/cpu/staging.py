"""Turns a tile of a transposed operand into rows in a CPU thread's own memory, which a kernel then reads as vectors."""

from tiops._backends.cpu.words import LINE, each, index
from tiops._runtime.codegen import intrinsics
from tiops._scalar.values import Int, select

ROWS, COLUMNS = 128, 128  # of a tile, at most
ITEMSIZES = 4, 8
_AHEAD = 8  # columns; each is in another page, where the processor would not look ahead by itself
_SIDE = 4  # of the squares that are turned in registers


def pitch(itemsize: int) -> int:
    """Return the bytes from row to row. Rows a power of two apart would evict each other from the cache."""
    return COLUMNS * itemsize + LINE


def stage(itemsize: int, target: Int, source: Int, stride: Int, rows: Int, columns: Int) -> None:
    """Copy a tile whose columns are contiguous, and `stride` bytes apart."""
    bits, step = 8 * itemsize, index(pitch(itemsize))
    whole_rows, whole_columns = rows & -_SIDE, columns & -_SIDE
    with each(whole_columns, step=_SIDE) as column:
        for later in range(_AHEAD, _AHEAD + _SIDE):
            intrinsics.prefetch((source + (column + later) * stride).expr, (rows * itemsize).expr)
        with each(whole_rows, step=_SIDE) as row:
            to, start = target + row * step + column * itemsize, source + column * stride + row * itemsize
            intrinsics.turn(bits, to.expr, step.expr, start.expr, stride.expr)
    with each(columns) as column, each(rows, select(column < whole_columns, whole_rows, 0)) as row:
        word = intrinsics.load(bits, (source + column * stride).expr, row.expr)
        intrinsics.keep(bits, (target + row * step).expr, column.expr, word)
