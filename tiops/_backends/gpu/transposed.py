"""A map on a GPU whose inputs are transposed. A workgroup reads a tile of each along its own memory, into shared
memory, and then goes along the output's. So every access is coalesced.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from tiops._backends.cpu.transposed import crosses
from tiops._backends.gpu.workgroup import LANES, SHARED_BYTES, Workgroup, plan_groups
from tiops._backends.walk import Job, Launch, Operand, ScalarFunction
from tiops._runtime.codegen import ir
from tiops._scalar.control import repeat, when
from tiops._scalar.values import Int
from tiops._shapes import Shape

SIDE = 32
_PITCH = SIDE + 1  # so that the elements of a column are in different banks
_LINES = LANES // SIDE  # of a tile, that its lanes take at once
_COUNTERS = _INDEX, _ROWS_LEFT, _COLUMNS_LEFT = range(3)  # the first operands


@dataclass(frozen=True)
class _TiledMap:
    """The numbers are each operand's strides along the tile's two axes."""

    function: ScalarFunction
    inputs: range
    staged: tuple[int, ...]

    @ir.traced
    def compute(self, group: Workgroup) -> None:
        def shift(slot: int, row: Int, column: Int) -> Int:
            return row * group.number(2 * slot) + column * group.number(2 * slot + 1)

        rows, columns = group.position(_ROWS_LEFT, None), group.position(_COLUMNS_LEFT, None)
        near, far = group.lane & SIDE - 1, group.lane >> SIDE.bit_length() - 1
        tiles = {slot: group.shared(group.formats[slot].zero(), SIDE * _PITCH) for slot in self.staged}
        for column in (far + first for first in range(0, SIDE, _LINES)):
            for slot, tile in tiles.items():
                inside = shift(slot, near.at_most(rows - 1), column.at_most(columns - 1))
                tile[near * _PITCH + column] = group.load(slot, inside)
        group.barrier()
        with repeat(SIDE // _LINES) as turn:
            row = far + turn * _LINES
            with when((row < rows) & (near < columns)):
                here = partial(shift, row=row, column=near)
                inputs = [
                    tiles[slot][row * _PITCH + near] if slot in tiles else group.load(slot, here(slot))
                    for slot in self.inputs
                ]
                values = self.function(group.position(_INDEX, here(_INDEX)), inputs)
                for slot, value in enumerate(values, len(group.formats) - len(values)):
                    group.store(slot, value, here(slot))
                group.report_faults()


def _staged(operands: Sequence[Operand], inputs: range, axis: int) -> tuple[int, ...]:
    """Return the inputs that are transposed, as many as shared memory holds."""
    slots, room = [], SHARED_BYTES // (SIDE * _PITCH)
    for slot in inputs:
        if crosses(operands[slot], axis) and (size := max(operands[slot].itemsize, 4)) <= room:
            slots.append(slot)
            room -= size
    return tuple(slots)


def plan_tiled(
    device: str, function: ScalarFunction, shape: Shape, operands: Sequence[Operand], inputs: int, axis: int
) -> Launch:
    """Return a launch in tiles over an axis and the last. The first operand, a counter, takes no argument."""
    rows, columns = shape[axis], shape[-1]
    left = (Operand(None, tuple(-(at == one) for at in range(len(shape)))) for one in (axis, len(shape) - 1))
    operands = [operands[0], *left, *operands[1:]]
    sides = [SIDE if at in (axis, len(shape) - 1) else 1 for at in range(len(shape))]
    slots = range(len(_COUNTERS), len(_COUNTERS) + inputs)
    job = Job(
        _TiledMap(function, slots, _staged(operands, slots, axis)),
        tuple(-(-size // side) for size, side in zip(shape, sides, strict=True)),
        [Operand(o.dtype, o.strides and tuple(map(int.__mul__, o.strides, sides))) for o in operands],
        [o.strides[at] if o.strides else 0 for o in operands for at in (axis, -1)],
        lanes=LANES,
    )
    return partial(plan_groups(device, job), 0, rows, columns)
