"""What follows from an LU factorisation's pivots: the order of the rows, and the determinant."""

import math
from dataclasses import dataclass
from typing import Any

from tiops._backends.linalg.arithmetic import wide
from tiops._backends.linalg.stacks import Stack, job_over, matrices_of, sizes_of, span
from tiops._backends.map import plan_work
from tiops._backends.walk import Launch, Walk
from tiops._math.elementary.log import log
from tiops._runtime import plans
from tiops._runtime.codegen import ir
from tiops._scalar.complexes import Complex
from tiops._scalar.control import Variable, require
from tiops._scalar.values import Int, integer, select
from tiops._scalar.widening import each_float

BAD_PIVOT = "lu_solve: a pivot is no row of the matrix; pass those of lu_factor, which count from 0"
_SWAPS_A_COLUMN = 8  # a thread follows so many for each element that it copies


@dataclass(frozen=True)
class _Swap:
    """A thread follows a row of the result back through the swaps, and copies some of its columns."""

    checks: bool

    @ir.traced
    def compute(self, walk: Walk) -> None:
        rows, columns, swaps, first, base, undoes, threads = sizes_of(walk)
        line, column = divmod(walk.index(), threads)
        which, i = divmod(line, rows)
        (pivots, a, out), source, strays = matrices_of(walk, which), Variable(i), Variable(integer(0))
        with span(0, swaps) as done:
            k = select(undoes != 0, done, swaps - 1 - done)
            given = pivots[k, 0] - base.to(pivots[k, 0].type)
            is_stray = given.unsigned() >= rows.to(given.type).unsigned()
            strays.set_if(is_stray, integer(1))
            one, other, now = k + first, select(is_stray, 0, given.to("i32")), source.value
            source.value = select(now == one, other, select(now == other, one, now))
        with span(column, columns, threads) as j:
            out[i, j] = a[source.value, j]
        if self.checks:
            require(strays.value == 0, BAD_PIVOT)
            walk.report_faults()


@plans.cached
def plan_swaps(
    pivots: Stack, a: Stack, out: Stack, *, first: int = 0, base: int = 0, undoes: bool = False, checks: bool = False
) -> Launch:
    """Return a launch that swaps each row from the `first` on with its pivot's, which is counted from `base`."""
    (count, rows, columns), swaps = a.shape, pivots.shape[1]
    threads = -(-columns // -(-swaps // _SWAPS_A_COLUMN))  # of a row
    sizes, turns = [rows, columns, swaps, first, base, int(undoes), threads], swaps + columns // threads + 3
    job = job_over(_Swap(checks), count * rows * threads, [pivots, a, out], sizes, turns)
    return plan_work(a.device, job._replace(operations=0))


def _near_one(x: Any) -> tuple[Any, Int]:
    """Return a number as one near 1 and a power of two. Zeros, infinities and NaNs stay as they are."""
    if isinstance(x, Complex):
        near, exponent = x.normalised()
    else:
        size, exponent = x.split()
        near = size.with_sign_of(x)
    is_kept = x.is_zero() | ~x.is_finite()
    return select(is_kept, x, near), select(is_kept, 0, exponent)


@dataclass(frozen=True)
class _Determinant:
    """The product keeps its exponent apart, so that only the result can leave the range."""

    logarithm: bool

    @ir.traced
    def compute(self, walk: Walk) -> None:
        (n,), (pivots, lu, *results) = sizes_of(walk), matrices_of(walk, walk.index())
        product, exponent = Variable(wide(walk.formats[1].zero()).constant(1.0)), Variable(integer(0))
        with span(0, n) as k:
            factor, own = _near_one(wide(lu[k, k]))
            product.value, carried = _near_one(product.value * select(pivots[k, 0] == k, factor, -factor))
            exponent.value += own + carried
        total = select(product.value.is_zero(), 0.0, product.value)
        if not self.logarithm:
            results[0][0, 0] = each_float(lambda part: part.ldexp(exponent.value), total)
            return
        size = abs(total)
        is_large = size > math.sqrt(2)  # so that the two terms never cancel
        whole = size.from_integer(exponent.value + is_large.to("i32"))
        results[1][0, 0] = whole.mul_add(math.log(2), log(select(is_large, size * 0.5, size)))
        if isinstance(total, Complex):
            sign: Any = Complex(total.real / size, total.imag / size)
        else:
            sign = select(total.is_nan(), total, total.constant(1.0).with_sign_of(total))
        results[0][0, 0] = select(total.is_zero(), total, sign)


@plans.cached
def plan_determinant(pivots: Stack, lu: Stack, *results: Stack) -> Launch:
    """Return a launch that gives each determinant, or else its sign and the logarithm of its size."""
    count, n, _ = lu.shape
    return plan_work(lu.device, job_over(_Determinant(len(results) > 1), count, [pivots, lu, *results], [n], n + 8))
