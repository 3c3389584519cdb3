"""NumPy's order as integer keys, in which NaNs, zeros and subnormals need no care; and kernels that use an order."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tiops._backends.map import plan_work
from tiops._backends.walk import Job, Launch, Operand, Walk
from tiops._dtypes import DType, int64
from tiops._runtime.codegen import ir
from tiops._scalar.complexes import Complex
from tiops._scalar.control import Variable, leave_if, repeat
from tiops._scalar.floats import Float
from tiops._scalar.formats import format_of
from tiops._scalar.values import Bool, Int, Value, select
from tiops._shapes import Shape, contiguous_strides

_LEAST_UNROLLED = 1 << 14  # values sought; for fewer it is not worth a kernel for each class of length


def _float_key(x: Float) -> Int:
    middle = x.bits.constant(x.precision.sign)
    return select(x.is_nan(), -1, select(x.sign_bit(), middle - x.magnitude, middle + x.magnitude))


def key_of(x: Value) -> list[Int]:
    """Return unsigned words, the most significant first, that are ordered as NumPy sorts the values.

    They have the number and the type of the words that the value's format gives.
    """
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
    return [high, select(no_imag, real, imag)]


def less(a: Sequence[Int], b: Sequence[Int]) -> Bool:
    return a[0] < b[0] if len(a) == 1 else select(a[0] == b[0], less(a[1:], b[1:]), a[0] < b[0])


def bisect(start: Int, stop: Int, is_before: Callable[[Int], Bool], bits: int) -> Int:
    """Return the first position in [start, stop) that is not before the one sought, or else `stop`.

    The range holds fewer than `2**bits`. A GPU's compiler writes out that many steps.
    """
    low, high = Variable(start), Variable(stop)
    with repeat(bits):
        leave_if(low.value >= high.value)
        middle = low.value + (high.value - low.value >> 1)
        before = is_before(middle)
        low.set_if(before, middle + 1)
        high.set_if(~before, middle)
    return low.value


def _bisect_unrolled(length: Int, is_before: Callable[[Int], Bool], steps: int) -> Int:
    """As `bisect` in [0, length), for 1 to `2**steps` elements. With no loop, the CPU overlaps many searches."""
    low = length.constant(0)
    for _ in range(steps):
        half = length >> 1
        low, length = select(is_before(low + half), low + half, low), length - half
    return low + is_before(low).to(low.type)


@dataclass(frozen=True)
class _Search:
    """The operands are the start of a sorted row, the value sought and the output. Both are compared in `dtype`."""

    dtype: DType
    steps: int  # to unroll, or 0 for a loop

    @ir.traced
    def compute(self, walk: Walk) -> None:
        length, stride, after_ties = map(walk.number, range(3))

        def key(slot: int, shift: Int | None) -> list[Int]:
            value = walk.load(slot, shift)
            return key_of(value if walk.formats[slot].dtype is self.dtype else format_of(self.dtype).convert(value))

        def is_before(at: Int) -> Bool:
            found = key(0, at * stride)
            return select(after_ties != 0, ~less(sought, found), less(found, sought))

        sought = key(1, None)
        if self.steps:
            walk.store(2, _bisect_unrolled(length, is_before, self.steps))
        else:
            walk.store(2, bisect(length.constant(0), length, is_before, length.width).to("i64"))


def plan_search(
    device: str, dtype: DType, shape: Shape, rows: Operand, sought: Operand, length: int, stride: int, *, right: bool
) -> Launch:
    """Return a launch that finds where values belong in sorted rows, of `length` elements that lie `stride` apart."""
    operands = [rows, sought, Operand(int64, contiguous_strides(shape))]
    bits, unrolls = length.bit_length(), device == "cpu" and math.prod(shape) >= _LEAST_UNROLLED
    work = _Search(dtype, bits + bits % 2 if unrolls else 0)
    return plan_work(device, Job(work, shape, operands, (length, stride, int(right)), 1 if work.steps else bits))
