"""The kernels that read or write at positions which a tensor holds.

A position counts in C order over some axes of an array. It is -1 where the index was out of range.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from tiops import _shapes
from tiops._backends.map import plan_work
from tiops._backends.walk import Job, Launch, Operand, Walk
from tiops._dtypes import DType, int64
from tiops._runtime.codegen import ir
from tiops._scalar.control import require, when
from tiops._scalar.values import Bool, Int, Value, select
from tiops._shapes import Shape, Strides

Load: TypeAlias = Callable[[Int], Value]  # gives the element that is some further on in memory than the current one


def _offset(position: Int, numbers: Sequence[Int]) -> Int:
    """Return where a position lies in memory. The numbers are strides and sizes in turn, last axis first."""
    shift = position.constant(0)
    for stride, size in zip(numbers[::2], numbers[1::2], strict=False):
        rest, coordinate = divmod(position.unsigned(), size.unsigned())
        position, shift = rest.signed(), shift + coordinate.signed() * stride
    return shift + position * numbers[-1]


def _shift(walk: Walk, position: Int) -> Int:
    return _offset(position, [*map(walk.number, range(walk.number_count))])


def position_numbers(sizes: Shape, strides: Strides) -> list[int]:
    sizes, (strides,) = _shapes.merge_axes(sizes, [strides])
    return [number for pair in zip(strides[::-1], sizes[::-1], strict=True) for number in pair][:-1]


def checked(index: Int, size: Int) -> tuple[Int, Bool]:
    """Return an index counted from the start, and whether it is in range, as it is required to be."""
    wrapped = (select(index < 0, index + size.to(index.type), index) if index.is_signed else index).unsigned()
    valid = wrapped < size.to(wrapped.type)
    require(valid, "an index is out of range", IndexError)
    return wrapped, valid


def gathered(load: Load, position: Int, *numbers: Int) -> Value:
    """Return the element at a position, given the `position_numbers` of the indexed axes."""
    return load(_offset(position.to(numbers[0].type).at_least(0), numbers))


def taken(load: Load, index: Int, size: Int, stride: Int) -> Value:
    """Return the element at an index along one axis, which is checked."""
    wrapped, valid = checked(index, size)
    return load(select(valid, wrapped.to(stride.type), 0) * stride)


@dataclass(frozen=True)
class _Gather:
    @ir.traced
    def compute(self, walk: Walk) -> None:
        walk.store(2, walk.load(1, _shift(walk, walk.load_index(0).at_least(0))))


@dataclass(frozen=True)
class _Take:
    op: str

    @ir.traced
    def compute(self, walk: Walk) -> None:
        index = walk.load(0)
        assert isinstance(index, Int)
        with walk.target.faults_of(self.op):
            walk.store(2, taken(partial(walk.load, 1), index, walk.number(0), walk.number(1)))
        walk.report_faults()


def plan_take(device: str, shape: Shape, operands: Sequence[Operand], size: int, stride: int, op: str) -> Launch:
    """Do as `plan_gather` along one axis, with indices in place of positions. A bad one is a fault that names `op`."""
    return plan_work(device, Job(_Take(op), shape, operands, [size, stride]))


def plan_gather(device: str, shape: Shape, operands: Sequence[Operand], sizes: Shape, strides: Strides) -> Launch:
    """The operands are positions, a source and the output. The source has `sizes` and `strides` where it is indexed."""
    return plan_work(device, Job(_Gather(), shape, operands, position_numbers(sizes, strides)))


@dataclass(frozen=True)
class _Scatter:
    @ir.traced
    def compute(self, walk: Walk) -> None:
        position = walk.load_index(0)
        with when(position >= 0):
            walk.store(2, walk.load(1), _shift(walk, position))


def plan_scatter(device: str, shape: Shape, operands: Sequence[Operand], sizes: Shape, strides: Strides) -> Launch:
    """The operands are positions, values and the target. Equal positions must have equal values."""
    return plan_work(device, Job(_Scatter(), shape, operands, position_numbers(sizes, strides)))


@dataclass(frozen=True)
class _KeepLast:
    @ir.traced
    def compute(self, walk: Walk) -> None:
        here, last = walk.index(), walk.number(0)
        source = walk.load_index(1, here)
        position, following = walk.load(0, source), walk.load(0, walk.load_index(1, (here + 1).at_most(last)))
        assert isinstance(position, Int)
        assert isinstance(following, Int)
        walk.store(2, select((here < last) & (position == following), -1, position), source)


def plan_keep_last(device: str, dtype: DType, count: int) -> Launch:
    """The launch takes positions and their stable order, and outputs them with -1 for each that comes again later."""
    operands = [Operand(dtype, (0,)), Operand(int64, (0,)), Operand(dtype, (0,))]
    return plan_work(device, Job(_KeepLast(), (count,), operands, [count - 1]))
