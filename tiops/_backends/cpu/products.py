"""Matrix products that BLAS does not suit: those too small to be worth a call, which only Python can make, and those
of a vector and a matrix of 16-bit floats, which would first have to be widened.

Sums are in float64, or in float32 for 16-bit floats. They are split into at least as many parts as OpenBLAS's are, and
so are as accurate.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tiops import _dtypes
from tiops._backends.cpu import schedule as cpu
from tiops._backends.cpu.abi import each
from tiops._backends.map import plan_work
from tiops._backends.reduce import TILE, TileState, reduce_on_cpu
from tiops._backends.walk import Job, Launch, Operand, Walk
from tiops._dtypes import DType
from tiops._runtime.codegen import ir
from tiops._runtime.engine import engine_for
from tiops._scalar.complexes import Complex
from tiops._scalar.control import Variable, Variables, leave_if, repeat, when
from tiops._scalar.formats import Format, format_of
from tiops._scalar.values import Int, Value, integer, select
from tiops._shapes import Shape, Strides, contiguous_strides

_MOST_WORK = 1 << 17  # terms of a real dot product; with more, BLAS makes up for the microseconds of its call
_ELEMENT_WORK = 32
_MOST_STACKED_TERMS = 64  # for each matrix of a stack of any height, since NumPy calls BLAS for each
_LANES = 16  # float64s in flight in a dot product, or twice as many float32s
_BLOCK = 8  # rows that are added up before their sum joins the total
_LEAST_COLUMNS = 8
_X, _Y, _OUT = range(3)


def _sums(walk: Walk) -> Format:
    is_short = any(stored.word_bits == 16 for stored in walk.formats)
    return format_of((_dtypes.widened if is_short else _dtypes.widest)(walk.formats[_OUT].dtype))


def _plus_term(walk: Walk, total: Any, k: Int, steps: Sequence[Int | int]) -> Any:
    wide = _sums(walk)
    x: Any = wide.convert(walk.load(_X, k * steps[_X]))
    y: Any = wide.convert(walk.load(_Y, k * steps[_Y]))
    if not isinstance(total, Complex):
        return x.mul_add(y, total)
    return total + Complex(x.real.mul_add(y.real, -(x.imag * y.imag)), x.real.mul_add(y.imag, x.imag * y.real))


def _store(walk: Walk, total: Value) -> None:
    walk.store(_OUT, walk.formats[_OUT].convert(total))


def sum_in_pairs(terms: Sequence[Any]) -> Any:
    """Add up a power of two of values, by halves."""
    while half := len(terms) // 2:
        terms = [one + other for one, other in zip(terms[:half], terms[half:], strict=True)]
    return terms[0]


def sum_in_lanes(wide: Format, terms: Int, plus_term: Callable[[Any, Int], Any]) -> Any:
    """Return a sum of some terms. The function adds the term that has a number to a total."""
    zero, count = wide.zero(), _LANES * 8 // wide.dtype.itemsize
    total, whole = Variable(zero), terms & -count
    with when(whole > 0):
        lanes = Variables([zero] * count)
        with repeat(2**31 - 1) as turn:
            k = turn.to("i64") * count
            lanes.values = [plus_term(lane, k + at) for at, lane in enumerate(lanes.values)]
            leave_if(k + count == whole)
        total.value = sum_in_pairs(lanes.values)
    rest: Variable[Any] = Variable(zero)
    with each(terms, whole) as k:
        rest.value = plus_term(rest.value, k)
    return rest.value + total.value


@dataclass(frozen=True)
class _Dots:
    """Each element is a dot product, whose lanes LLVM packs into vectors if both operands are `contiguous`."""

    contiguous: bool

    @ir.traced
    def compute(self, walk: Walk) -> None:
        inner, steps = walk.number(0), (1, 1) if self.contiguous else (walk.number(1), walk.number(2))
        _store(walk, sum_in_lanes(_sums(walk), inner, lambda total, k: _plus_term(walk, total, k, steps)))


@dataclass(unsafe_hash=True)
class _Rows:
    """The work of `reduce_on_cpu` that adds up y's contiguous rows, each times an element of x."""

    @ir.traced
    def hold(self, walk: cpu.CpuWalk) -> None:
        self._zero = _sums(walk).zero()
        self._totals = TileState([self._zero], walk)

    @ir.traced
    def next_run(self, walk: cpu.CpuWalk) -> ir.Expr:
        return walk.next_run(TILE)

    @ir.traced
    def start(self, j: Any) -> None:
        self._totals.set(j, [self._zero])

    @ir.traced
    def terms(self, walk: Walk) -> ir.Expr:
        return divmod(walk.number(0) + (_BLOCK - 1), _BLOCK)[0].to("i32").expr

    @ir.traced
    def look_ahead(self, walk: Walk, k: Any) -> None:
        """The operands are in the cache."""

    @ir.traced
    def having(self, walk: cpu.CpuWalk, k: Any) -> ir.Expr:
        return walk.run_length()

    @ir.traced
    def step(self, walk: Walk, j: Any, block: Any) -> None:
        inner, *steps = map(walk.number, range(3))
        part: Any = self._zero
        for at in range(_BLOCK):
            k = Int(block, "i32").to("i64") * _BLOCK + at
            part = select(k < inner, _plus_term(walk, part, k.at_most(inner - 1), steps), part)
        self._totals.set(j, [part + self._totals.get(j)[0]])

    @ir.traced
    def lacking(self, walk: Walk, k: Any) -> ir.Expr:
        return integer(0).expr

    @ir.traced
    def next_term(self, walk: Walk, k: Any) -> ir.Expr:
        return (Int(k, "i32") + 1).expr

    @ir.traced
    def goes_on(self, walk: cpu.CpuWalk, j: Any, length: Any) -> ir.Expr:
        return walk.run_includes(j, length, True)

    @ir.traced
    def finish(self, walk: Walk, j: Any) -> None:
        _store(walk, *self._totals.get(j))


def is_small(dtype: DType, shape: Shape, inner: int) -> bool:
    """Return whether a product with a result of some shape, a stack of matrices, is better off without BLAS."""
    weight = (4 if dtype.kind == "c" else 1) * (1 if 1 in shape[-2:] else 8)  # BLAS reuses what it loads of a matrix
    work = math.prod(shape) * (inner * weight + _ELEMENT_WORK)
    return work <= _MOST_WORK or math.prod(shape[-2:]) * inner <= _MOST_STACKED_TERMS


def plan_product(dtypes: Sequence[DType], shape: Shape, inner: int, x: Strides, y: Strides) -> Launch:
    """Return a launch that takes two stacks of matrices, with these strides over the result's stack, and the result.

    Each of the three has its dtype, which the result's must hold.
    """
    if shape[-1] == 1:  # as its transpose, so that the walk's last axis is the long one
        shape, x_walk, y_walk = (*shape[:-2], 1, shape[-2]), (*x[:-2], 0, x[-2]), (*y[:-2], 0, 0)
    else:
        x_walk, y_walk = (*x[:-1], 0), (*y[:-2], 0, y[-1])
    operands = [*map(Operand, dtypes, (x_walk, y_walk, contiguous_strides(shape)))]
    job = Job(_Rows(), shape, operands, (inner, x[-1], y[-2]), cost=1 + inner // _LANES)
    if x_walk[-1] + y_walk[-1] == 1 and shape[-1] >= _LEAST_COLUMNS and inner >= _BLOCK:
        return cpu.plan(engine_for("cpu"), reduce_on_cpu, job)
    return plan_work("cpu", job._replace(work=_Dots(x[-1] == y[-2] == 1 and inner >= _LANES), any_strides=True))
