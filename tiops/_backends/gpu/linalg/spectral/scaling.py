"""Scales matrices by powers of two before they are decomposed, and makes the results that must be scaled back.

A matrix's largest element goes to 2^64 under the top of the range. So no sum overflows, and nothing that matters is
flushed. Each column has an exponent, by which to multiply its results.
"""

from dataclasses import dataclass

from numpy.linalg import LinAlgError

from tiops import _dtypes
from tiops._backends.gpu.linalg.spectral.householder import TRIANGULAR, TRIDIAGONAL, Reduction
from tiops._backends.gpu.linalg.spectral.working import (
    Number,
    conj,
    divided,
    floats_of,
    like,
    mul_add,
    operands_of,
    packed,
    size_of,
    unpacked,
)
from tiops._backends.gpu.workgroup import loop
from tiops._backends.map import plan_work
from tiops._backends.walk import Job, Launch, Operand, Walk
from tiops._runtime.codegen import ir
from tiops._scalar.control import Variable, require
from tiops._scalar.values import Int, integer, select
from tiops._scalar.widening import each_float
from tiops._shapes import Shape, Strides

_HEADROOM = 63  # bits


def _ldexp(x: Number, exponent: Int) -> Number:
    return each_float(lambda part: part.ldexp(exponent), x)


@dataclass(frozen=True)
class _Scale:
    """A thread copies a column. For QR, whose Q no column's scale changes, each has its own, and may hold anything."""

    op: str
    form: int

    @ir.traced
    def compute(self, walk: Walk) -> None:
        rows, columns, down, across, conjugated = map(walk.number, range(5))
        matrix, column = divided(walk.index(), columns)

        def element(i: Int, j: Int) -> Number:
            if self.form != TRIDIAGONAL:
                return walk.load(0, i * down + j * across)
            x = walk.load(0, i.at_least(j) * down + i.at_most(j) * across)
            return select((i < j) ^ (conjugated != 0), conj(x), x)

        model = floats_of(walk.formats[0].zero())[0]
        largest, is_alone = Variable(model.bits), self.form == TRIANGULAR
        with loop(integer(1) if is_alone else columns) as j, loop(rows) as i:
            x = element(i, column if is_alone else j)
            largest.set_if(x.is_finite() | x.is_finite().constant(not is_alone), largest.value.at_least(size_of(x)))
        top = model.with_bits(largest.value)
        exponent = top.split()[1] - (model.precision.bias - _HEADROOM)
        with loop(rows) as i:
            x = _ldexp(element(i, column), -exponent)
            if self.form == TRIDIAGONAL:
                x = select(i == column, like(x, floats_of(x)[0]), x)
            walk.store(2, select(top.is_finite(), x, 0.0), (matrix * rows + i) * columns + column)
        walk.store(1, exponent, walk.index())
        if not is_alone:
            require(top.is_finite(), f"{self.op}: the input has an infinity or a NaN", LinAlgError)
            walk.report_faults()


def plan_scaling(
    op: str, device: str, reduction: Reduction, batch: Shape, strides: Strides, conjugated: bool
) -> Launch:
    """Return a launch that takes a view, and memory for the exponents and for the reduction's matrices.

    Of Hermitian matrices it reads the lower triangle, which may be `conjugated`.
    """
    dtype, _, rows, columns, form = reduction
    fixed = (0,) * (len(batch) + 1)
    operands = Operand(dtype, (*strides[:-2], 0)), Operand(_dtypes.int32, fixed), Operand(dtype, fixed)
    numbers = rows, columns, *strides[-2:], int(conjugated)
    cost = rows * (2 if form == TRIANGULAR else 2 + columns // 4)  # a turn of the search is a small part of the kernel
    return plan_work(device, Job(_Scale(op, form), (*batch, columns), operands, numbers, cost, rank=2))


@dataclass(frozen=True)
class _Triangle:
    @ir.traced
    def compute(self, walk: Walk) -> None:
        rows, columns, steps, height = map(walk.number, range(4))
        line, j = divided(walk.index(), columns)
        matrix, i = divided(line, height)
        x = walk.load(0, (matrix * rows + i) * columns + j)
        beta = like(x, walk.load(1, matrix * steps + i.at_most(steps - 1)))  # type: ignore[arg-type]
        x = _ldexp(select(i == j, beta, x), walk.load_index(2, matrix * columns + j))
        walk.store(3, select(i <= j, x, 0.0), walk.index())


def plan_triangle(device: str, reduction: Reduction, height: int) -> Launch:
    """Return a launch that takes a triangular reduction's matrices, betas and exponents, and memory for R."""
    dtype, count, rows, columns, _ = reduction
    operands = operands_of(dtype, _dtypes.real_of(dtype), _dtypes.int32, dtype)
    numbers = rows, columns, reduction.steps, height
    return plan_work(device, Job(_Triangle(), (count * height * columns,), operands, numbers))


@dataclass(frozen=True)
class _PseudoInverse:
    @ir.traced
    def compute(self, walk: Walk) -> None:
        rows, columns, size = map(walk.number, range(3))
        rtol, u, scaled, vh, exponents, result = range(6)
        line, j = divided(walk.index(), rows)
        matrix, i = divided(line, columns)
        cutoff = unpacked(walk.load(rtol)) * unpacked(walk.load(scaled, matrix * size))
        total = Variable(unpacked(walk.formats[result].zero()))
        with loop(size) as k:
            s, left = unpacked(walk.load(scaled, matrix * size + k)), walk.load(u, (matrix * rows + j) * size + k)
            weight = select(s > cutoff, 1.0 / s, 0.0)
            right = each_float(lambda part: part * weight, unpacked(walk.load(vh, (matrix * size + k) * columns + i)))
            total.value = mul_add(unpacked(left), right, total.value)
        walk.store(result, _ldexp(packed(conj(total.value)), -walk.load_index(exponents, matrix * size)), walk.index())


def plan_pseudo_inverse(device: str, dtype: _dtypes.DType, shape: Shape, rtol: Strides) -> Launch:
    """Return a launch that takes the tolerances, U, the scaled values, Vh, the exponents, and memory for the result.

    The matrices have the shape, and the tolerances their strides over its batch.
    """
    (*batch, rows, columns), real = shape, _dtypes.real_of(dtype)
    fixed = (0,) * (len(batch) + 1)
    operands = [Operand(real, (*rtol, 0)), *(Operand(d, fixed) for d in (dtype, real, dtype, _dtypes.int32, dtype))]
    size = min(rows, columns)
    job = Job(_PseudoInverse(), (*batch, rows * columns), operands, (rows, columns, size), size, rank=2)
    return plan_work(device, job)
