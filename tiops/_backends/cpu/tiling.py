"""Reorders a CPU walk in which some operand is transposed, so that a cache line is used up before it is dropped."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tiops._backends.cpu import staging
from tiops._backends.walk import Operand
from tiops._shapes import Shape

_LEAST_SIZE = 1 << 16  # a smaller array stays in the cache anyway
_LINE_BYTES = 64
_ROWS, _COLUMNS = 128, 16  # more columns, a power of two apart, would evict each other from the cache


class Part(NamedTuple):
    """A piece of a walk, as a walk of its own."""

    shape: Shape
    operands: list[Operand]
    skips: list[int]  # each operand's bytes before its first element
    staged: Sequence[int] = ()  # as in a Job


def crosses(operand: Operand, axis: int) -> bool:
    """Return whether an operand has neighbours along an axis, while along the last it takes a new line at each step."""
    if operand.dtype is None or operand.strides is None:
        return False
    return (
        0 < abs(operand.strides[axis]) * operand.itemsize < _LINE_BYTES <= abs(operand.strides[-1]) * operand.itemsize
    )


def crossing_axis(shape: Shape, operands: Sequence[Operand]) -> int | None:
    """Return the axis along which the first operand that `crosses` has its nearest neighbours."""
    if math.prod(shape) < _LEAST_SIZE or shape[-1] <= _COLUMNS:
        return None
    for operand in operands:
        if near := [(abs(stride), axis) for axis, stride in enumerate(operand.strides or ()) if crosses(operand, axis)]:
            return min(near)[1]
    return None


def _cuts(length: int, tile: int) -> list[tuple[int, int, int]]:
    """Return the first index, the number of tiles and their length, for the whole tiles and for the ragged one."""
    count, rest = divmod(length, tile)
    return [cut for cut in [(0, count, tile), (length - rest, 1, rest)] if cut[1] and cut[2]]


def _staged(operands: Sequence[Operand], inputs: int, axis: int) -> list[int]:
    """Return the operands that are strided along the last axis, or none unless all of them can be staged."""
    steps = {slot: o.strides for slot, o in enumerate(operands) if o.strides and o.strides[-1] not in (0, 1)}
    fit = (slot < inputs and steps[slot][axis] == 1 and operands[slot].itemsize in staging.ITEMSIZES for slot in steps)
    return [*steps] if all(fit) else []


def tiled(shape: Shape, operands: Sequence[Operand], inputs: int, axis: int) -> Iterator[Part]:
    """Yield walks that together visit each element once, tile by tile over an axis and the last."""
    staged = _staged(operands, inputs, axis)
    most_rows, most_columns = (staging.ROWS, staging.COLUMNS) if staged else (_ROWS, _COLUMNS)
    others = [at for at in range(len(shape) - 1) if at != axis]
    cuts = itertools.product(_cuts(shape[axis], most_rows), _cuts(shape[-1], most_columns))
    for (top, down, rows), (left, across, columns) in cuts:
        moved, skips = [], []
        for operand in operands:
            if (strides := operand.strides) is None:
                moved.append(operand)
                skips.append(0)
            else:
                row, column = strides[axis], strides[-1]
                steps = (*(strides[at] for at in others), row * rows, column * columns, row, column)
                moved.append(Operand(operand.dtype, steps))
                skips.append((top * row + left * column) * operand.itemsize)
        yield Part((*(shape[at] for at in others), down, across, rows, columns), moved, skips, staged)
