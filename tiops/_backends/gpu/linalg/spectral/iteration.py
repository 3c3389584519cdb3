"""The implicitly shifted QR iteration, which makes a real tridiagonal or bidiagonal matrix diagonal.

Each thread has its own copy of the two diagonals, and some rows of the rotations' product. A matrix's threads all find
the same rotations, which takes no longer than for one to find them, and needs no barrier in a loop that the data ends.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from numpy.linalg import LinAlgError

from tiops import _dtypes
from tiops._backends.gpu.linalg.spectral.householder import BIDIAGONAL, Reduction
from tiops._backends.gpu.linalg.spectral.working import (
    Slab,
    each_thread,
    exponent_of,
    plan_slabs,
    size_of,
    times_power,
)
from tiops._backends.gpu.workgroup import Workgroup, loop
from tiops._backends.walk import Launch
from tiops._runtime.codegen import ir
from tiops._scalar.control import Variable, Variables, leave_if, require, when
from tiops._scalar.floats import Float
from tiops._scalar.hardware import GuardedFloat
from tiops._scalar.values import Bool, Int, integer, select

_BETAS, _MATRICES, _EXPONENTS, _ROTATIONS, _SCALED, _VALUES = range(6)  # the operands
_MOST_SWEEPS = 30  # for each value, as in LAPACK. About two are usual
_PATIENCE = 6  # sweeps that find no value, after which elements are compared with the whole matrix


def _inverse(x: Float) -> Float:
    """Return 1 / x for a positive x that is far from the ends of the range."""
    return x.constant(1.0).normal_divide(x) if isinstance(x, GuardedFloat) else 1.0 / x


class _Rotation(NamedTuple):
    cosine: Float
    sine: Float
    length: Float

    @staticmethod
    def of(x: Float, y: Float) -> "_Rotation":
        """Return the one that takes a vector to the first axis."""
        exponent = exponent_of(x.magnitude.at_least(y.magnitude), x) if x.overflows else integer(0)
        x, y = times_power(x, -exponent), times_power(y, -exponent)
        length = x.mul_add(x, y * y).sqrt()
        inverse, is_zero = _inverse(length), length.is_zero()
        cosine, sine = select(is_zero, 1.0, x * inverse), select(is_zero, 0.0, y * inverse)
        return _Rotation(cosine, sine, times_power(length, exponent))

    def applied(self, x: Float, y: Float) -> tuple[Float, Float]:
        return self.cosine.mul_add(x, self.sine * y), self.cosine.mul_add(y, -(self.sine * x))


class _Band:
    """A slab has the diagonal, then the elements beside it, and then `rows` rows of each side's product."""

    def __init__(self, slab: Slab, size: Int, rows: Int, sides: int) -> None:
        self.slab, self.size, self.rows, self._sides = slab, size, rows, sides

    def beside(self, k: Int) -> Int:
        return self.size + k

    def in_row(self, row: Int, side: int, k: Int) -> Int:
        return (row * self._sides + (2 + side)) * self.size + k

    def rotate(self, k: Int, *rotations: _Rotation) -> None:
        """Rotate columns k and k + 1 of each side's product."""
        with loop(self.rows) as row:
            for side, rotation in enumerate(rotations):
                at = self.in_row(row, side, k)
                self.slab[at], self.slab[at + 1] = rotation.applied(self.slab[at], self.slab[at + 1])

    @contextmanager
    def chase(self, first: Int, last: Int, *initial: Float) -> Iterator[tuple[Int, Variables]]:
        """Repeat a block for each rotation of a sweep, with values to hand on. The first ends beside the diagonal."""
        state = Variables(initial)
        with loop(last - first) as turn:
            yield first + turn, state
        self.slab[self.beside(last - 1)] = state.values[0]


@dataclass(frozen=True)
class _Iteration(ABC):
    slab: int
    name: ClassVar[str]
    sides: ClassVar[int]

    @abstractmethod
    def elements(self, group: Workgroup, matrix: Int, k: Int, size: Int) -> tuple[Float, Float]:
        """Load an element of the diagonal, and the one beside it, which for the last is arbitrary."""

    @abstractmethod
    def sweep(self, band: _Band, first: Int, last: Int, is_singular: Bool) -> None:
        """Chase a bulge down a block of several rows. It `is_singular` if its diagonal has a negligible element."""

    @abstractmethod
    def key(self, value: Float) -> Int:
        """Return an integer that ascends as the results do."""

    @ir.traced
    def compute(self, group: Workgroup) -> None:
        size, rows = group.number(2), group.number(3)
        slab, failed = Slab(group, _BETAS, self.slab), Variable(integer(0))
        with each_thread(group) as (matrix, member):
            top = member * rows
            band = _Band(slab, size, (size - top).at_most(rows), self.sides)
            left = self._converge(band, self._load(group, band, matrix, top))
            failed.value = left | size - self._store(group, band, matrix, top)
        require(failed.value == 0, f"{self.name}: the iteration did not converge", LinAlgError)
        group.report_faults()

    def _load(self, group: Workgroup, band: _Band, matrix: Int, top: Int) -> Float:
        """Return the size of the largest element."""
        zero: Float = group.formats[_BETAS].zero()  # type: ignore[assignment]
        largest = Variable(zero.bits)
        with loop(band.size) as k:
            on, beside = self.elements(group, matrix, k, band.size)
            band.slab[k], band.slab[band.beside(k)] = on, (beside := select(k + 1 < band.size, beside, zero))
            largest.value = largest.value.at_least(on.magnitude.at_least(beside.magnitude))
            with loop(band.rows) as row:
                for side in range(self.sides):
                    band.slab[band.in_row(row, side, k)] = select(top + row == k, 1.0, zero)
        return zero.with_bits(largest.value)

    def _converge(self, band: _Band, norm: Float) -> Int:
        """Return how many values were not found.

        An element is negligible beside its neighbours, which keeps the digits of a small block. Once progress stalls,
        it is also so at up to 4 epsilons of the norm. Sizes are bits here, to which a `binade` adds a factor of 2.
        """
        slab, binade = band.slab, norm.precision.smallest_normal
        digits = norm.precision.fraction_bits * binade
        last, stalled, floor = Variable(band.size - 1), Variable(integer(0)), Variable(norm.bits.constant(digits))
        with loop(band.size * _MOST_SWEEPS):
            first, start = Variable(integer(0)), last.value
            smallest, largest = (Variable(size_of(slab.stored(start))) for _ in range(2))
            with loop(start) as turn:  # find the last block of several rows
                k = start - 1 - turn
                above, below, beside = (size_of(slab.stored(at)) for at in (k, k + 1, band.beside(k)))
                splits = (beside <= floor.value) | (beside + (digits - binade) <= above.at_most(below))
                with when(splits):
                    slab[band.beside(k)] = norm.constant(0.0)
                    first.value = k + 1
                    leave_if(first.value < last.value)
                    last.value, first.value, stalled.value = k, integer(0), integer(0)
                smallest.value = select(splits, above, smallest.value.at_most(above))
                largest.value = select(splits, above, largest.value.at_least(above.at_least(beside)))
            leave_if(last.value == 0)
            self.sweep(band, first.value, last.value, smallest.value + digits <= largest.value)
            stalled.value = stalled.value + 1
            doublings = (stalled.value - _PATIENCE >> 1).at_most(3).to(norm.bits.type)
            raised = floor.value.at_least(norm.bits + doublings * binade - (digits + binade))
            floor.set_if(stalled.value >= _PATIENCE, raised)
        return last.value

    def _store(self, group: Workgroup, band: _Band, matrix: Int, top: Int) -> Int:
        """Write the results in order. Return how many, which is too few if lavapipe has cut the loops short."""
        slab, size, done = band.slab, band.size, Variable(integer(0))
        exponent = group.load_index(_EXPONENTS, matrix * size)
        with loop(size) as k:
            value, passed = slab.stored(k), Variable(integer(0))
            with loop(size) as j:
                other, own = self.key(slab.stored(j)), self.key(value)
                passed.value = passed.value + ((other < own) | (other == own) & (j < k)).to("i32")
            place, result = passed.value, abs(value) if self.sides == 2 else value
            with when(top == 0):
                group.store(_SCALED, result, matrix * size + place)
                group.store(_VALUES, result.ldexp(exponent), matrix * size + place)
            with loop(band.rows) as row:
                for side in range(self.sides):
                    x = slab.stored(band.in_row(row, side, k))
                    at = ((matrix * self.sides + side) * size + top + row) * size + place
                    group.store(_ROTATIONS, x.negated_if(value.sign_bit() & ~x.is_zero()) if side else x, at)
            done.value = k + 1
        return done.value


class _Tridiagonal(_Iteration):
    name, sides = "eigh", 1

    def elements(self, group: Workgroup, matrix: Int, k: Int, size: Int) -> tuple[Float, Float]:
        on = group.load(_MATRICES, ((matrix * size + k) * size + k) * group.number(4))
        beside = group.load(_BETAS, select(k + 1 < size, (matrix * (size - 1) + k) * 2, 0))
        return on, beside  # type: ignore[return-value]

    def key(self, value: Float) -> Int:
        size = value.magnitude.signed()
        return select(value.sign_bit(), -size, size)

    def sweep(self, band: _Band, first: Int, last: Int, is_singular: Bool) -> None:
        """The shift is Wilkinson's: the eigenvalue of the last 2 by 2 that is nearer to its last element."""
        slab = band.slab
        corner, beside = slab[last], slab[band.beside(last - 1)]
        half_gap = (slab[last - 1] - corner) * 0.5
        ratio = beside * _inverse(abs(half_gap) + _Rotation.of(half_gap, beside).length)
        shift = corner - (beside * ratio).with_sign_of(half_gap)
        on, beside = slab[first], slab[band.beside(first)]
        with band.chase(first, last, on - shift, beside, on, beside) as (k, state):
            x, bulge, on, beside = state.values
            cosine, sine, length = rotation = _Rotation.of(x, bulge)
            with when(k > first):
                slab[band.beside(k - 1)] = length
            below, following = slab[k + 1], slab[band.beside(k + 1)]
            change = sine.mul_add(below - on, cosine * beside * 2.0)
            slab[k], moved = sine.mul_add(change, on), (-sine).mul_add(change, below)
            state.values = cosine.mul_add(change, -beside), sine * following, moved, cosine * following
            band.rotate(k, rotation)
        slab[last] = state.values[2]


class _Bidiagonal(_Iteration):
    name, sides = "svd", 2

    def elements(self, group: Workgroup, matrix: Int, k: Int, size: Int) -> tuple[Float, Float]:
        at = matrix * (size * 2 - 1) + k * 2
        return group.load(_BETAS, at), group.load(_BETAS, select(k + 1 < size, at + 1, at))  # type: ignore[return-value]

    def key(self, value: Float) -> Int:
        return ~value.magnitude

    def sweep(self, band: _Band, first: Int, last: Int, is_singular: Bool) -> None:
        """Golub and Kahan's, with the smaller singular value of the last 2 by 2 as the shift.

        A bulge cannot carry a shift past a zero on the diagonal. With no shift, the zero moves to the end instead.
        """
        slab = band.slab
        above, corner, beside = abs(slab[last - 1]), abs(slab[last]), slab[band.beside(last - 1)]
        twice_larger = _Rotation.of(above + corner, beside).length + _Rotation.of(above - corner, beside).length
        shift = above * _inverse(twice_larger) * corner * 2.0
        on, beside = slab[first], slab[band.beside(first)]
        x = select(is_singular, on, (abs(on) - shift) * shift.mul_add(_inverse(abs(on)), 1.0).with_sign_of(on))
        with band.chase(first, last, x, beside, on, beside) as (k, state):
            x, bulge, on, beside = state.values
            right = _Rotation.of(x, bulge)
            with when(k > first):
                slab[band.beside(k - 1)] = right.length
            (on, beside), below, following = right.applied(on, beside), slab[k + 1], slab[band.beside(k + 1)]
            left = _Rotation.of(on, right.sine * below)
            slab[k], (x, below) = left.length, left.applied(beside, right.cosine * below)
            state.values = x, left.sine * following, below, left.cosine * following
            band.rotate(k, left, right)
        slab[last] = state.values[2]


def plan_iteration(device: str, reduction: Reduction, *, vectors: bool) -> Launch:
    """Return a launch that takes a reduction's betas and matrices, the scales' exponents, and memory for three results.

    They are the square products of the rotations, the left before the right, which it writes only for `vectors`; the
    values at the matrices' scale; and the true values.
    """
    kind = _Bidiagonal if reduction.form == BIDIAGONAL else _Tridiagonal
    size, real = reduction.columns, _dtypes.real_of(reduction.dtype)
    work = kind(64 if size <= 16 else 256)
    team = -(-size // ((work.slab // size - 2) // kind.sides)) if vectors else 1
    rows = -(-size // team) if vectors else 0
    numbers = size, rows, reduction.dtype.itemsize // real.itemsize
    dtypes = real, real, _dtypes.int32, real, real, real
    return plan_slabs(device, work, reduction.batch, team, dtypes, numbers, size * size + size)
