"""Tridiagonal systems, by elimination with partial pivoting. A thread takes one right-hand side of one system.

The sweep down leaves a row of four numbers for each equation: U's three, and the right-hand side's. The sweep up reads
them. A launch takes some steps of a sweep, and starts from what the one before it left in the next row.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from tiops._backends.linalg.arithmetic import minus_product, multiplier, pivot_size, quotient
from tiops._backends.linalg.stacks import Matrix, Stack, job_over, sizes_of, span, with_counter
from tiops._backends.map import plan_work
from tiops._backends.walk import Launch, Walk
from tiops._runtime import plans
from tiops._runtime.codegen import ir
from tiops._scalar.complexes import Complex
from tiops._scalar.control import Variable, Variables, require
from tiops._scalar.floats import Float
from tiops._scalar.values import integer, select

ROW = 4
_GPU_STEPS = 512  # in a launch; more would pass lavapipe's limit on a thread's loops in complex128


def _size(x: Any) -> Float:
    return x.larger() if isinstance(x, Complex) else abs(x)


@dataclass(frozen=True)
class _Down:
    """The state is what is left of the current equation, and then the largest element of U, if that is needed."""

    perturbs: bool

    @ir.traced
    def compute(self, walk: Walk) -> None:
        (n, width, steps), start, zero = sizes_of(walk), walk.position(0, None), walk.formats[-1].zero()
        which, column = divmod(walk.index(), width)
        bands, b, rows = Matrix(walk, 1, which), Matrix(walk, 2, which), Matrix(walk, 3, walk.index())
        stop, first = (start + steps).at_most(n), (bands[0, 1], select(n > 1, bands[0, 2], zero), b[0, column], zero)
        state = Variables(select(start == 0, value, rows[start, at]) for at, value in enumerate(first))
        with span(start, stop) as i:
            diagonal, beside, right, largest = state.values
            below = (i + 1).at_most(n - 1)
            own = diagonal, beside, zero, right
            next_row = (
                *(bands[below, at] for at in range(2)),
                select(i + 2 < n, bands[below, 2], zero),
                b[below, column],
            )
            swaps = (i + 1 < n) & (pivot_size(next_row[0]) > pivot_size(diagonal))
            top = [select(swaps, *pair) for pair in zip(next_row, own, strict=True)]
            bottom = [select(swaps, *pair) for pair in zip(own, next_row, strict=True)]
            for at, value in enumerate(top):
                rows[i, at] = value
            for value in top[:3] if self.perturbs else ():
                largest = select(_size(largest).is_smaller(_size(value)), value, largest)
            factor = multiplier(bottom[0], top[0])
            state.values = *(minus_product(bottom[at], factor, top[at]) for at in range(1, ROW)), largest
        for at, value in enumerate(state.values):
            rows[stop, at] = value


@dataclass(frozen=True)
class _Up:
    perturbs: bool

    @ir.traced
    def compute(self, walk: Walk) -> None:
        (n, width, steps), start, stored = sizes_of(walk), walk.position(0, None), walk.formats[-1]
        which, column = divmod(walk.index(), width)
        rows, x, zeros = Matrix(walk, 1, walk.index()), Matrix(walk, 2, which), Variable(integer(0))
        later = Variables(select(start > at, x[(n - start + at).at_most(n - 1), column], 0.0) for at in range(2))
        if self.perturbs:
            least = _size(select(rows[n, 3].is_zero(), 1.0, rows[n, 3])) * float(np.finfo(stored.dtype).eps)
        with span(start, (start + steps).at_most(n)) as done:
            i, (first, second) = n - 1 - done, later.values
            pivot = rows[i, 0]
            if self.perturbs:
                real = pivot.real if isinstance(pivot, Complex) else pivot
                pivot = select(_size(pivot) < least, stored.convert(least.with_sign_of(real)), pivot)
            zeros.set_if(pivot.is_zero(), integer(1))
            total = minus_product(minus_product(rows[i, 3], rows[i, 2], second), rows[i, 1], first)
            x[i, column] = found = quotient(total, pivot)
            later.values = found, first
        require(zeros.value == 0, "tridiagonal_solve: singular matrix", LinAlgError)
        walk.report_faults()


@plans.cached
def plan_sweeps(bands: Stack, b: Stack, rows: Stack, out: Stack, *, perturbs: bool) -> Launch:
    """Return a launch of both sweeps. The `bands` have a column for each diagonal, from the lowest.

    The `rows` are a matrix for each right-hand side, with one row more than the system.
    """
    count, n, width = b.shape
    steps = n if b.device == "cpu" else min(n, _GPU_STEPS)
    sweeps = (_Down(perturbs), [bands, b, rows]), (_Up(perturbs), [rows, out])
    jobs = (job_over(work, count * width, stacks, [n, width, steps], steps) for work, stacks in sweeps)
    down, up = (plan_work(b.device, with_counter(job)._replace(operations=8 * job.operations)) for job in jobs)

    def launch(*places: object) -> None:
        for sweep, own in (down, places[:3]), (up, places[2:]):
            for start in range(0, n, steps):
                sweep(start, *own)

    return launch
