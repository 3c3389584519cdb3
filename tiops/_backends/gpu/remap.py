"""The GPU kernel that pads and rolls: along some axes, it maps each of the output's coordinates to the input's."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple, TypeAlias

from tiops._backends.gpu.divisors import quotient, reciprocal
from tiops._backends.map import plan_work
from tiops._backends.walk import Job, Launch, Operand, Walk
from tiops._dtypes import DType
from tiops._runtime.codegen import ir
from tiops._scalar.values import Int, select
from tiops._shapes import Shape, Strides, contiguous_strides

# What lies beyond the ends of an axis, by the names of `numpy.pad`.
Boundary: TypeAlias = Literal["constant", "edge", "reflect", "symmetric", "wrap"]
LONGEST_AXIS = 2**31 // 3  # so that a coordinate plus a period is an int32


class Move(NamedTuple):
    axis: int
    start: int  # where the input's first element goes
    constants: tuple[bytes, ...] = ()  # before it and after its last, for that boundary


def _clamped(coordinate: Int, size: Int) -> Int:
    return coordinate.clamp(0, size - 1)


def _folded(coordinate: Int, size: Int, period: Int, mirror: Int, multiplier: Int, shift: Int) -> Int:
    phase = coordinate - quotient(coordinate, multiplier, shift) * period
    return select(phase < size, phase, mirror - phase)


@dataclass(frozen=True)
class _Remap:
    """The operands are a coordinate for each axis, the constants, the input and the output.

    The numbers are, for each axis, the input's stride and what `_clamped` or `_folded` takes.
    """

    axes: int
    periodic: bool

    @ir.traced
    def compute(self, walk: Walk) -> None:
        source, each = len(walk.formats) - 2, walk.number_count // self.axes
        shift, limits = walk.index().constant(0), []
        for axis in range(self.axes):
            stride, size, *rest = (walk.number(each * axis + at) for at in range(each))
            coordinate = walk.position(axis, None)
            shift += (_folded if self.periodic else _clamped)(coordinate, size, *rest) * stride
            limits += [(coordinate, size)]
        value = walk.load(source, shift)
        for before, (coordinate, size) in zip(range(self.axes, source, 2), limits, strict=False):
            value = select(coordinate < 0, walk.load(before), select(coordinate < size, value, walk.load(before + 1)))
        walk.store(source + 1, value)


def plan_remap(
    device: str, dtype: DType, shape: Shape, strides: Strides, to: Shape, moves: Sequence[Move], boundary: Boundary
) -> Launch:
    """Return a launch that takes an input and a dense output of the shape `to`. In a corner, the last constant wins."""
    periodic, numbers, firsts = boundary not in ("constant", "edge"), [], []
    for axis, start, _ in moves:
        size = shape[axis]
        period = {"reflect": max(2 * size - 2, 1), "symmetric": 2 * size}.get(boundary, size)
        folding = [period, period - (boundary == "symmetric"), *reciprocal(period)]
        numbers += [strides[axis], size, *(folding if periodic else ())]
        firsts.append(-start % period if periodic else -start)
    axes, constants = [move.axis for move in moves], [value for move in moves for value in move.constants]
    operands = [
        *(Operand(None, tuple(int(at == axis) for at in range(len(to)))) for axis in axes),
        *[Operand(dtype, None)] * len(constants),
        Operand(dtype, tuple(0 if at in axes else stride for at, stride in enumerate(strides))),
        Operand(dtype, contiguous_strides(to)),
    ]
    return partial(plan_work(device, Job(_Remap(len(moves), periodic), to, operands, numbers)), *firsts, *constants)
