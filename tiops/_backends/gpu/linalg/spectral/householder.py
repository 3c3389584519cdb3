"""Householder reflections, which make a matrix triangular, tridiagonal or bidiagonal, and their products.

A reflector is LAPACK's: `H = I - tau v v^H`, where v starts with 1, and `H^H x` is a real `beta` and then zeros.
A step makes one from part of a column or a row, and applies it to each such line of the block behind that.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from tiops import _dtypes
from tiops._backends.gpu.linalg.spectral.working import (
    Number,
    Slab,
    conj,
    divided,
    each_thread,
    exponent_of,
    floats_of,
    like,
    mul_add,
    operands_of,
    packed,
    plan_slabs,
    plus_square,
    size_of,
    times_power,
    unpacked,
)
from tiops._backends.gpu.workgroup import SHARED_BYTES, Workgroup, loop, plan_groups
from tiops._backends.walk import Job, Launch
from tiops._dtypes import DType
from tiops._runtime.codegen import ir
from tiops._scalar.control import Variable, when
from tiops._scalar.floats import Float
from tiops._scalar.values import Bool, Int, integer, select
from tiops._scalar.widening import each_float

TRIANGULAR, TRIDIAGONAL, BIDIAGONAL = range(3)  # in the last two, steps from the left and from the right alternate

_LANES = 64
_SMALL_TILE, _LARGE_TILE = 1024, 4096  # elements. With less shared memory, more groups run at once
_MATRICES, _REFLECTORS, _BETAS = range(3)


class Reduction(NamedTuple):
    """Takes a `batch` of dense matrices to a form. For the bidiagonal one they must not be wide.

    Each step leaves a beta, and a reflector as `rows` elements, with tau in place of the 1.
    """

    dtype: DType
    batch: int
    rows: int
    columns: int
    form: int

    @property
    def steps(self) -> int:
        return (min(self.rows, self.columns), 2 * self.columns - 2, 2 * self.columns - 1)[self.form]


class _Tile:
    """The part of a matrix that is left to reduce: in shared memory or, with no `capacity`, where it is."""

    def __init__(self, group: Workgroup, capacity: int, origin: Int, pitch: Int) -> None:
        self._group, self.origin, self.pitch = group, origin, pitch
        self._array = group.shared(group.formats[_MATRICES].zero(), capacity) if capacity else None

    def stored(self, at: Int) -> Number:
        return self._group.load(_MATRICES, at) if self._array is None else self._array[at]

    def __getitem__(self, at: Int) -> Number:
        return unpacked(self.stored(at))

    def __setitem__(self, at: Int, value: Number) -> None:
        if self._array is None:
            self._group.store(_MATRICES, packed(value), at)
        else:
            self._array[at] = packed(value)


class _Reflector:
    """That of a vector in a tile. Each lane makes its own, so that a matrix may fill the shared memory."""

    def __init__(self, tile: _Tile, start: Int, stride: Int, length: Int, conjugated: Bool) -> None:
        self._tile, self._start, self._stride, self._conjugated = tile, start, stride, conjugated
        self.length, first = length, tile.stored(start)
        real, *imaginary = floats_of(first)
        rest = Variable(imaginary[0].magnitude if imaginary else real.bits.constant(0))
        with loop(length - 1) as i:
            rest.value = rest.value.at_least(size_of(tile.stored(start + (i + 1) * stride)))
        self.is_needed = rest.value >= real.precision.smallest_normal
        self._exponent = exponent_of(rest.value.at_least(real.magnitude), real)

        squares = Variable(unpacked(real).constant(0.0))
        with loop(length) as i:
            squares.value = plus_square(squares.value, self.scaled(i))
        alpha = self.scaled(integer(0))
        beta = unpacked(packed(-squares.value.sqrt())).with_sign_of(-floats_of(alpha)[0])
        head = alpha - like(alpha, beta)
        self.beta: Float = select(self.is_needed, packed(times_power(beta, self._exponent)), real)
        self.tau = select(self.is_needed, _over(-head, beta), 0.0)
        self.factor = _over(conj(head), plus_square(beta.constant(0.0), head)) if imaginary else _over(1.0, head)

    def scaled(self, i: Int) -> Number:
        """Return an element, at a scale at which the largest is about 1. After the first, times `factor` it is v's."""
        x = times_power(self._tile[self._start + i * self._stride], -self._exponent)
        return select(self._conjugated, conj(x), x)

    def apply(self, start: Int, stride: Int) -> None:
        """Multiply a line by `H^H`."""
        tile = self._tile
        first = tile[start]
        dot = Variable(first.constant(0.0))
        with loop(self.length - 1) as i:
            dot.value = mul_add(conj(self.scaled(i + 1)), tile[start + (i + 1) * stride], dot.value)
        change = -conj(self.tau) * mul_add(conj(self.factor), dot.value, first)
        tile[start], weight = first + change, change * self.factor
        with loop(self.length - 1) as i:
            at = start + (i + 1) * stride
            tile[at] = mul_add(self.scaled(i + 1), weight, tile[at])


def _over(x: Number, y: Float) -> Number:
    """Divide, and round as to be stored. So a quotient such as 1 is exact in emulated float64 too."""
    return unpacked(packed(x / y if isinstance(x, float) else each_float(lambda part: part / y, x)))


@contextmanager
def _share(start: Int, stop: Int, member: Int, team: Int) -> Iterator[Int]:
    """Repeat a block for a member's share of a range."""
    with loop(divided(stop - start + (team - 1 - member), team)[0]) as turn:
        yield start + member + turn * team


@dataclass(frozen=True)
class _Reduce:
    """Takes some steps. A group has several matrices, and a `team` of lanes for each, which share out its lines.

    With no `capacity` it takes one step, in which no lane reads what another writes.
    """

    capacity: int

    @ir.traced
    def compute(self, group: Workgroup) -> None:
        count, rows, columns, form, total, first, steps, corner, pitch, team, together = map(group.number, range(11))
        which, member = divided(group.lane, team)
        matrix = group.index() * together + which
        is_active, base = (which < together) & (matrix < count), matrix * rows * columns
        origin = (which * (rows - corner) - corner) * pitch - corner if self.capacity else base
        tile = _Tile(group, self.capacity, origin, pitch)

        @contextmanager
        def each_element() -> Iterator[tuple[Int, Int]]:
            with when(is_active), _share(corner, columns, member, team) as j, loop(rows - corner) as i:
                yield origin + (corner + i) * pitch + j, base + (corner + i) * columns + j

        if self.capacity:
            with each_element() as (here, there):
                tile[here] = group.load(_MATRICES, there)
            group.barrier()
        with loop(steps) as turn:
            with when(is_active):
                step = first + turn
                reflector = _take_step(tile, form, step, rows, columns, member, team)
                _keep(group, reflector, matrix * total + step, rows, member, team)
            group.barrier()
        if self.capacity:
            with each_element() as (here, there):
                group.store(_MATRICES, tile.stored(here), there)


def _take_step(tile: _Tile, form: Int, step: Int, rows: Int, columns: Int, member: Int, team: Int) -> _Reflector:
    """The vector stays as it is, since other lanes read it, and a Hermitian matrix's next step does too."""
    is_two_sided, is_hermitian, one = form != TRIANGULAR, form == TRIDIAGONAL, integer(1)
    k, is_right = select(is_two_sided, step >> 1, step), is_two_sided & (step & 1 == 1)
    is_row, top, left = is_right & ~is_hermitian, k + (is_right | is_hermitian).to("i32"), k + 1
    start = tile.origin + select(is_row, k * tile.pitch + left, top * tile.pitch + k)
    length = select(is_right, columns - left, rows - top)
    reflector = _Reflector(tile, start, select(is_row, one, tile.pitch), length, is_right & is_hermitian)
    lines = select(is_right, top, left), select(is_right, rows, columns)
    with when(reflector.is_needed), _share(*lines, member, team) as line:
        start = tile.origin + select(is_right, line * tile.pitch + left, top * tile.pitch + line)
        reflector.apply(start, select(is_right, one, tile.pitch))
    return reflector


def _keep(group: Workgroup, reflector: _Reflector, place: Int, rows: Int, member: Int, team: Int) -> None:
    with _share(integer(0), reflector.length, member, team) as i:
        value = select(i == 0, reflector.tau, reflector.scaled(i) * reflector.factor)
        group.store(_REFLECTORS, packed(value), place * rows + i)
    with when(member == 0):
        group.store(_BETAS, reflector.beta, place)


def plan_reduction(device: str, reduction: Reduction) -> list[Launch]:
    """Return launches that each take the matrices, which they change, and memory for the reflectors and the betas.

    That is one launch, and before it one for each step at which a matrix is still too large for shared memory.
    """
    dtype, count, rows, columns, form = reduction
    sides, largest = 1 + (form != TRIANGULAR), min(_LARGE_TILE, SHARED_BYTES // dtype.itemsize)
    corner = next(k for k in range(rows + 1) if (rows - k) * (columns - k) <= largest)
    operands = operands_of(dtype, dtype, _dtypes.real_of(dtype))

    def plan(capacity: int, first: int, steps: int, pitch: int, team: int, together: int) -> Launch:
        numbers = count, rows, columns, form, reduction.steps, first, steps, corner, pitch, team, together
        cost = max(steps, 1) * rows * -(-columns // team)
        return plan_groups(
            device, Job(_Reduce(capacity), (-(-count // together),), operands, numbers, cost, lanes=_LANES)
        )

    team = min(columns, _LANES)
    launches = [plan(0, step, 1, columns, team, _LANES // team) for step in range(corner * sides)]
    height, width = rows - corner, columns - corner
    capacity, team = _SMALL_TILE if height * width <= _SMALL_TILE else largest, min(width, _LANES)
    pitch = width | 1 if height * (width | 1) <= capacity else width  # an odd one spreads a column over the banks
    together = min(_LANES // team, capacity // (height * pitch))
    return [*launches, plan(capacity, corner * sides, reduction.steps - corner * sides, pitch, team, together)]


@dataclass(frozen=True)
class _Multiply:
    """A thread multiplies one column by the reflectors, from the last to the first."""

    slab: int

    @ir.traced
    def compute(self, group: Workgroup) -> None:
        length, count, shift, matrix_pitch, start, pitch, size, given_pitch, given_start, down, across = map(
            group.number, range(2, 13)
        )
        reflectors, given, result = range(3)
        vector = Slab(group, reflectors, self.slab)
        with each_thread(group) as (matrix, column):
            with loop(length) as i:
                is_given = (i < size) & (column < size)
                x = group.load(given, select(is_given, matrix * given_pitch + given_start + i * size + column, 0))
                x = select(is_given, x, select(i == column, x.constant(1.0), 0.0))
                vector[i] = like(group.formats[result].zero(), x)  # type: ignore[arg-type]
            count = select(column < size, count, count.at_most(column + 1))  # the rest keep a column of the identity
            with loop(count) as turn:
                k = count - 1 - turn
                at, top = matrix * matrix_pitch + start + k * pitch, k + shift
                tau = unpacked(group.load(reflectors, at))
                with when(~tau.is_zero()):
                    dot = Variable(vector[top])
                    with loop(length - top - 1) as i:
                        v = unpacked(group.load(reflectors, at + i + 1))
                        dot.value = mul_add(conj(v), vector[top + i + 1], dot.value)
                    change = -tau * dot.value
                    vector[top] = vector[top] + change
                    with loop(length - top - 1) as i:
                        v = unpacked(group.load(reflectors, at + i + 1))
                        vector[top + i + 1] = mul_add(v, change, vector[top + i + 1])
            with loop(length) as i:
                group.store(result, vector.stored(i), matrix * length * group.number(1) + i * down + column * across)


def plan_product(device: str, reduction: Reduction, columns: int, *, right: bool, transposed: bool) -> Launch:
    """Return a launch for some columns of the product of the reflectors from one side, and of the rotations after them.

    It takes the reflectors, the rotations of `iteration.py`, and memory for the result. For the triangular form, which
    has no rotations, any buffer can stand for them.
    """
    dtype, count, rows, size, form = reduction
    length, sides = size if right else rows, 1 + (form != TRIANGULAR)
    steps, shift = len(range(right, reduction.steps, sides)), int(right or form == TRIDIAGONAL)
    size *= form != TRIANGULAR
    numbers = [length, steps, shift, reduction.steps * rows, right * rows, sides * rows]
    numbers += [size, size * size * (1 + (form == BIDIAGONAL)), right * size * size]
    numbers += (1, length) if transposed else (columns, 1)
    work = _Multiply(next(slab for slab in (16, 64, 256) if length <= slab))
    dtypes = dtype, _dtypes.real_of(dtype), dtype
    return plan_slabs(device, work, count, columns, dtypes, numbers, (steps + 1) * length)
