"""The numbers that the decompositions work in, real or complex, and the memory in which a thread keeps them.

Matrices are scaled far above the subnormals, so these may be flushed, and no step needs a rare path.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

from tiops._backends.gpu.workgroup import SHARED_BYTES, Workgroup, plan_groups
from tiops._backends.walk import Job, Launch, Operand
from tiops._dtypes import DType
from tiops._scalar.complexes import Complex
from tiops._scalar.control import when
from tiops._scalar.double.parts import pack_flushed, unpack_flushed
from tiops._scalar.double.soft import SoftFloat
from tiops._scalar.double.unpacked import UnpackedFloat
from tiops._scalar.floats import Float
from tiops._scalar.values import Int
from tiops._scalar.widening import each_float

Number: TypeAlias = Any  # a Float or a Complex

_SLAB_LANES = 32  # a SIMD group


def unpacked(x: Number) -> Number:
    """Return a stored number as one to compute with."""
    return each_float(lambda x: UnpackedFloat(unpack_flushed(x.bits)) if isinstance(x, SoftFloat) else x, x)


def packed(x: Number) -> Number:
    return each_float(lambda x: SoftFloat(pack_flushed(x.value)) if isinstance(x, UnpackedFloat) else x, x)


def floats_of(x: Number) -> list[Float]:
    return [x.real, x.imag] if isinstance(x, Complex) else [x]


def like(model: Number, x: Float) -> Number:
    """Return a real number as a complex one, if the model is."""
    return Complex(x, x.constant(0.0)) if isinstance(model, Complex) else x


def conj(x: Number) -> Number:
    return x.conjugate() if isinstance(x, Complex) else x


def mul_add(a: Number, b: Number, c: Number) -> Number:
    if not isinstance(a, Complex):
        return a.mul_add(b, c)
    real, imag = a.real.mul_add(b.real, c.real), a.real.mul_add(b.imag, c.imag)
    return Complex((-a.imag).mul_add(b.imag, real), a.imag.mul_add(b.real, imag))


def plus_square(total: Float, x: Number) -> Float:
    for part in floats_of(x):
        total = part.mul_add(part, total)
    return total


def size_of(x: Number) -> Int:
    """Return the bits of the larger part of a stored number, which are ordered as the sizes are."""
    return (x.larger() if isinstance(x, Complex) else x).magnitude


def exponent_of(size: Int, model: Float) -> Int:
    """Return the exponent of a `size_of`, or the nearest whose power of two and its inverse are both normal."""
    precision = model.precision
    return ((size >> precision.fraction_bits).to("i32") - precision.bias).clamp(1 - precision.bias, precision.bias - 1)


def times_power(x: Number, exponent: Int) -> Number:
    return each_float(lambda x: x * x.power_of_two(exponent) if x.overflows else x.scaled(exponent), x)


def divided(x: Int, by: Int) -> tuple[Int, Int]:
    """Return the quotient and the remainder of numbers that are not negative."""
    quotient, remainder = divmod(x.unsigned(), by.unsigned())
    return quotient.signed(), remainder.signed()


def operands_of(*dtypes: DType) -> list[Operand]:
    """Return dense operands, in which a kernel finds its own positions."""
    return [Operand(dtype, (0,)) for dtype in dtypes]


class Slab:
    """A thread's own array, with indices that are known only at run time. It needs no barrier."""

    def __init__(self, group: Workgroup, slot: int, length: int) -> None:
        """Its elements have the dtype of an operand."""
        self._group, self._array = group, group.shared(group.formats[slot].zero(), length * group.lanes)

    def _place(self, at: Int) -> Int:
        return at * self._group.lanes + self._group.lane  # so that neighbouring threads use different banks

    def stored(self, at: Int) -> Number:
        return self._array[self._place(at)]

    def __getitem__(self, at: Int) -> Number:
        return unpacked(self.stored(at))

    def __setitem__(self, at: Int, value: Number) -> None:
        self._array[self._place(at)] = packed(value)


@contextmanager
def each_thread(group: Workgroup) -> Iterator[tuple[Int, Int]]:
    """Run the block in each thread of a `plan_slabs`. Yield its matrix, and its number among that one's threads."""
    matrix, member = divided(group.index() * group.lanes + group.lane, group.number(1))
    with when(matrix < group.number(0)):
        yield matrix, member


def plan_slabs(
    device: str, work: Any, count: int, team: int, dtypes: Sequence[DType], numbers: Sequence[int], cost: int
) -> Launch:
    """Return a launch with a `team` of threads for each of `count` matrices. The other numbers follow those two.

    Each thread has a slab of `work.slab` elements of the first dtype.
    """
    lanes = min(SHARED_BYTES // (work.slab * dtypes[0].itemsize), _SLAB_LANES)
    groups = -(-count * team // lanes)
    return plan_groups(device, Job(work, (groups,), operands_of(*dtypes), [count, team, *numbers], cost, lanes=lanes))
