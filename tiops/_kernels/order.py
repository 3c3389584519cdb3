"""The kernels that sort and search. They compare integer keys, so NaNs, zeros and subnormals need no care there.

A sort is a merge sort, with a launch for each doubling of the sorted runs. A thread makes a few neighbouring
elements of a merged run: it finds by bisection how many of those before them come from each side (the merge path of
Odeh and others, 2012), and merges on from there. So its work is bounded, however long the axis.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tiops._dtypes import DType, bool_, int64, uint32, uint64
from tiops._kernels.map import plan_map, plan_work
from tiops._kernels.walk import Job, Launch, Operand, Walk
from tiops._math.complexes import Complex
from tiops._math.control import Variable, leave_if, repeat
from tiops._math.floats import Float
from tiops._math.formats import format_of
from tiops._math.values import Bool, Int, Value, select
from tiops._runtime import ir
from tiops._shapes import Shape, Strides, contiguous_strides

_STRETCH = 16  # the most elements that a thread merges; a power of two


def key_dtypes(dtype: DType) -> list[DType]:
    return [uint32] if dtype.itemsize <= 4 else [uint64] * (dtype.itemsize // 8)


def _float_key(x: Float) -> Int:
    middle = x.bits.constant(x.precision.sign)
    return select(x.is_nan(), -1, select(x.sign_bit(), middle - x.magnitude, middle + x.magnitude))


def key_of(x: Value) -> list[Int]:
    """Return unsigned words, the most significant first, that are ordered as NumPy sorts the values."""
    if isinstance(x, Bool):
        return [x.to("u32")]
    if isinstance(x, Int):
        return [x.unsigned() ^ 1 << x.width - 1 if x.is_signed else x]
    if isinstance(x, Float):
        return [_float_key(x)]
    assert isinstance(x, Complex)
    # After all numbers come x + NaN j, by x; then NaN + y j, by y; then NaN + NaN j.
    real, imag, no_real, no_imag = _float_key(x.real), _float_key(x.imag), x.real.is_nan(), x.imag.is_nan()
    high = select(no_real, real - (~no_imag).to(real.type), select(no_imag, -3, real))
    low = select(no_imag, real, imag)
    return [high, low] if high.width == 64 else [high.to("u64") << 32 | low.to("u64")]


def _less(a: Sequence[Int], b: Sequence[Int]) -> Bool:
    return a[0] < b[0] if len(a) == 1 else select(a[0] == b[0], _less(a[1:], b[1:]), a[0] < b[0])


def _bisect(start: Int, stop: Int, is_before: Callable[[Int], Bool]) -> Int:
    """Return the first position in [start, stop) that is not before the one sought, or else `stop`."""
    low, high = Variable(start), Variable(stop)
    with repeat(start.width):
        leave_if(low.value >= high.value)
        middle = low.value + (high.value - low.value >> 1)
        before = is_before(middle)
        low.set_if(before, middle + 1)
        high.set_if(~before, middle)
    return low.value


def _keys(index: Int, inputs: Sequence[Value]) -> Sequence[Value]:
    x, descending = inputs
    assert isinstance(descending, Bool)
    return [select(descending, ~word, word) for word in key_of(x)]


def plan_keys(device: str, dtype: DType, shape: Shape, strides: Strides) -> Launch:
    """Return a launch that takes a view, a bool that reverses the order, and a dense output for each word of a key."""
    outputs = [Operand(word, contiguous_strides(shape)) for word in key_dtypes(dtype)]
    return plan_map(device, _keys, shape, [Operand(dtype, strides), Operand(bool_, None)], outputs)


def _integer(walk: Walk, slot: int, at: Int) -> Int:
    value = walk.load(slot, at)
    assert isinstance(value, Int)
    return value


@dataclass(frozen=True)
class _Merge:
    """The operands are the words of the keys and their first positions: as they are, and then as they will be."""

    words: int

    @ir.traced
    def compute(self, walk: Walk) -> None:
        length, width, stretch, stretches = map(walk.number, range(4))
        row, part = divmod(walk.index(), stretches)
        base, first = row * length, part * stretch
        left = first & -(width + width)  # the two runs are [left, right) and [right, end)
        right = left + width.at_most(length - left)
        end = right + width.at_most(length - right)

        def key(at: Int) -> list[Int]:
            return [_integer(walk, slot, base + at) for slot in range(self.words)]

        total = first + right  # of the positions in the two runs from which the merge goes on
        split = _bisect(
            (total - end).at_least(left), first.at_most(right), lambda i: ~_less(key(total - i - 1), key(i))
        )
        i, j = Variable(split), Variable(total - split)
        with repeat(_STRETCH) as step:
            done = step.to(first.type)
            leave_if((done >= stretch) | (first + done >= end))
            a, b = key(i.value.at_most(end - 1)), key(j.value.at_most(end - 1))
            from_right = (i.value >= right) | ((j.value < end) & _less(b, a))
            source, to = select(from_right, j.value, i.value), base + first + done
            position = select(width == 1, source.to("i64"), _integer(walk, self.words, base + source))
            for slot, word in enumerate([*(select(from_right, y, x) for x, y in zip(a, b, strict=True)), position]):
                walk.store(self.words + 1 + slot, word, to)
            j.value += from_right.to(first.type)
            i.value += (~from_right).to(first.type)


def plan_merges(device: str, dtype: DType, shape: Shape) -> list[Launch]:
    """Return the launches that sort dense keys along the last axis. The first makes the positions, and uses none."""
    words, length, launches = key_dtypes(dtype), shape[-1], []
    operands = [Operand(word, (0,)) for word in (*words, int64)] * 2
    for level in range(max((length - 1).bit_length(), 1)):
        stretch = min(2 << level, _STRETCH)
        stretches = -(-length // stretch)
        numbers = length, 1 << level, stretch, stretches
        launches.append(
            plan_work(device, Job(_Merge(len(words)), (math.prod(shape[:-1]) * stretches,), operands, numbers))
        )
    return launches


@dataclass(frozen=True)
class _Search:
    """The operands are the start of a sorted row, the value sought and the output. Both are compared in `dtype`."""

    dtype: DType

    @ir.traced
    def compute(self, walk: Walk) -> None:
        length, stride, after_ties = map(walk.number, range(3))

        def key(slot: int, shift: Int | None) -> list[Int]:
            value = walk.load(slot, shift)
            return key_of(value if walk.formats[slot].dtype is self.dtype else format_of(self.dtype).convert(value))

        def is_before(at: Int) -> Bool:
            found = key(0, at * stride)
            return select(after_ties != 0, ~_less(sought, found), _less(found, sought))

        sought = key(1, None)
        walk.store(2, _bisect(length.constant(0), length, is_before).to("i64"))


def plan_search(
    device: str, dtype: DType, shape: Shape, rows: Operand, sought: Operand, length: int, stride: int, *, right: bool
) -> Launch:
    """Return a launch that finds where values belong in sorted rows, of `length` elements that lie `stride` apart."""
    operands = [rows, sought, Operand(int64, contiguous_strides(shape))]
    return plan_work(device, Job(_Search(dtype), shape, operands, (length, stride, int(right)), length.bit_length()))
