"""Runs the solvers' kernels on stacks of matrices of any size.

What is too large for a kernel is halved, again and again, so that nearly all the work is in matrix products. A kernel
never reads what it writes, so each step reads views of one tensor and writes views of another.
"""

import math
from collections.abc import Callable
from typing import Any

from tiops import _dtypes, _shapes
from tiops._backends.gpu.linalg import panels
from tiops._backends.gpu.linalg.cholesky import plan_cholesky
from tiops._backends.gpu.linalg.pivoted import plan_determinant, plan_swaps
from tiops._backends.linalg.elimination import plan_factors, plan_solution
from tiops._backends.linalg.substitution import plan_substitution
from tiops._backends.linalg.teams import CPU_SIDE, DEEPEST, capacity
from tiops._backends.walk import Launch
from tiops._dtypes import DType
from tiops._ops.create.filled import ones, zeros_like
from tiops._ops.create.grids import eye, tril, triu
from tiops._ops.elementwise.clipping import maximum, minimum
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.powers import sqrt
from tiops._ops.elementwise.rounding import binade
from tiops._ops.linalg.matmul import hermitian
from tiops._ops.linalg.matrices import as_column
from tiops._ops.shape.views import broadcast_to, diagonal, flip, reshape, sliced
from tiops._runtime.memory.allocation import allocate
from tiops._runtime.memory.limits import check_fits
from tiops._shapes import Shape
from tiops._tensor.tensor import Layout, Tensor, view

_FEWEST_ON_CPU = 64  # matrices; fewer take LAPACK only microseconds, which is not worth a compile
_SMALLEST_PEAK = 2.0**-40  # of a float32 matrix in a GPU's products, which flush subnormals
_ALL = slice(None)


def has_kernels(a: Layout, b: Layout | None = None) -> bool:
    """Return whether kernels take some matrices, and their right-hand sides. The CPU's take many small real ones."""
    if a.device != "cpu":
        return a.shape[-2] <= panels.TALLEST
    layouts = [a] if b is None else [a, b]
    count = math.prod(_shapes.broadcast("solve", [x.shape[:-2] for x in layouts]))
    return a.dtype.kind == "f" and count >= _FEWEST_ON_CPU and all(max(x.shape[-2:]) <= CPU_SIDE for x in layouts)


def on_stacks(function: Callable[..., Any], *ranks: int, **options: Any) -> Callable[..., Any]:
    """Return a function of stacks as one of tensors whose batch axes broadcast.

    Each result keeps so many of the two axes of its dense matrices. There is one result for each rank.
    """

    def run(*inputs: Tensor) -> Any:
        batch = _shapes.broadcast("solve", [x.shape[:-2] for x in inputs])
        whole = (x if x.shape[:-2] == batch else broadcast_to(x, batch + x.shape[-2:]) for x in inputs)
        found = function(
            *(x if x.ndim == 3 else reshape(x, (math.prod(batch), *x.shape[-2:])) for x in whole), **options
        )
        results = [
            view(x._buffer, Layout.dense(x._layout.device, x.dtype, batch + x.shape[1 : 1 + rank]))
            for x, rank in zip(found if len(ranks) > 1 else [found], ranks, strict=True)
        ]
        return results if len(ranks) > 1 else results[0]

    return run


def new(model: Tensor, shape: Shape | None = None, dtype: DType | None = None) -> Tensor:
    """Return a dense tensor that has not been cleared."""
    device, dtype, shape = model._layout.device, dtype or model.dtype, shape or model.shape
    check_fits("solve", device, dtype, math.prod(shape))
    return view(allocate(device, dtype, math.prod(shape)), Layout.dense(device, dtype, shape))


def _places(*stacks: Tensor) -> list[Any]:
    return [x._buffer.at(x._offset) for x in stacks]


def launch(plan: Callable[..., Launch], *stacks: Tensor, **options: Any) -> Tensor:
    """Run a kernel on its operands, and return the last."""
    plan(*(x._layout for x in stacks), **options)(*_places(*stacks))
    return stacks[-1]


def _block(x: Tensor, rows: slice, columns: slice = _ALL) -> Tensor:
    return sliced(x, {1: rows, 2: columns})


def _halves(size: int, grain: int) -> tuple[slice, slice]:
    half = -(-size // (2 * grain)) * grain
    return slice(half), slice(half, None)


def _fits(a: Tensor) -> bool:
    return a.shape[1] * a.shape[2] <= capacity(a.dtype)


def _is_single(x: Tensor) -> bool:
    return _dtypes.real_of(x.dtype) is _dtypes.float32


def _peak(x: Tensor, axes: tuple[int, ...] = (1, 2)) -> Tensor:
    return abs(x).max(axes, keepdims=True)


def _unit(peak: Tensor) -> Tensor:
    """Return the power of two by which to divide a tiny matrix. Division, unlike a product, keeps subnormals."""
    return minimum(binade(peak) / _SMALLEST_PEAK, 1.0)


def _substitute(a: Tensor, b: Tensor, out: Tensor, *, unit: bool, op: str | None = None) -> None:
    if a.shape[1] <= DEEPEST:
        launch(plan_substitution, a, b, out, unit=unit, op=op)
        return
    top, bottom = _halves(a.shape[1], DEEPEST)
    _substitute(_block(a, top, top), _block(b, top), found := _block(out, top), unit=unit, op=op)
    rest = _block(b, bottom) - _block(a, bottom, top) @ found
    _substitute(_block(a, bottom, bottom), rest, _block(out, bottom), unit=unit, op=op)


def substituted(a: Tensor, b: Tensor, *, lower: bool, unit: bool, op: str | None = None) -> Tensor:
    """Solve with one triangle of each matrix. With its axes reversed, an upper triangle is a lower one."""
    out, scale = new(b), None
    if a.shape[1] > DEEPEST and _is_single(a):
        peak = None if unit else _peak(tril(a) if lower else triu(a))
        own = _unit(_peak(b, (1,)) if peak is None else _peak(b, (1,)) / maximum(peak, 1.0))
        a, b, scale = (a, b / own, 1 / own) if peak is None else (a / _unit(peak), b / own, _unit(peak) / own)
    _substitute(*((a, b, out) if lower else (flip(a, (1, 2)), flip(b, 1), flip(out, 1))), unit=unit, op=op)
    return out if scale is None else out / scale


def _factor_panel(a: Tensor, pivots: Tensor, out: Tensor, base: int) -> None:
    count, rows, columns = a.shape
    copies = [new(a, (count, columns, rows)).mT for _ in range(2)]  # by columns, so that lanes touch neighbours
    for k in range(columns):
        target = out if k == columns - 1 else copies[k % 2]
        panels.plan_step(a._layout, pivots._layout, target._layout, base=base)(k, *_places(a, pivots, target))
        a = target


def _factor(a: Tensor, pivots: Tensor, out: Tensor, base: int) -> None:
    """Factor what is left of each matrix from the row and the column `base` on."""
    count, rows, columns = a.shape
    if _fits(a):
        launch(plan_factors, a, pivots, out, base=base)
        return
    if columns <= panels.WIDEST:
        _factor_panel(a, pivots, out, base)
        return
    first, last = _halves(columns, panels.WIDEST) if rows >= columns else (slice(rows), slice(rows, None))
    half, early, late = first.stop, _block(pivots, first), _block(pivots, last)
    left = new(a, (count, rows, half)) if rows > half else _block(out, _ALL, first)
    _factor(_block(a, _ALL, first), early, left, base)
    right = launch(plan_swaps, early, _block(a, _ALL, last), new(a, (count, rows, columns - half)), base=base)
    _substitute(_block(left, first), _block(right, first), corner := _block(out, first, last), unit=True)
    if rows > half:
        _factor(_block(right, last) - _block(left, last) @ corner, late, _block(out, last, last), base + half)
        launch(plan_swaps, late, left, _block(out, _ALL, first), first=half, base=base)


def factored(a: Tensor) -> tuple[Tensor, Tensor]:
    """Return L and U in one matrix, and a column of the pivots' rows."""
    lu, pivots = new(a), new(a, (len(a), min(a.shape[1:]), 1), _dtypes.int32)
    scale = None if _fits(a) or not _is_single(a) else _unit(_peak(a))
    _factor(a if scale is None else a / scale, pivots, lu, 0)
    return lu if scale is None else lu / where(triu(ones(a.shape[1:], bool, device=a.device)), 1 / scale, 1), pivots


def swapped(pivots: Tensor, b: Tensor, **options: Any) -> Tensor:
    return launch(plan_swaps, pivots, b, new(b), **options)


def solution(a: Tensor, b: Tensor, *, op: str) -> Tensor:
    _, n, width = b.shape
    if a._layout.device == "cpu" or (width <= max(n, 4) and n * (n + width) <= capacity(a.dtype)):
        return launch(plan_solution, a, b, new(b), op=op)
    lu, pivots = factored(a)
    halfway = substituted(lu, swapped(pivots, b), lower=True, unit=True)
    return substituted(lu, halfway, lower=False, unit=False, op=op)


def inverse(a: Tensor) -> Tensor:
    return solution(a, broadcast_to(eye(a.shape[1], dtype=a.dtype, device=a.device), a.shape), op="inv")


def determinant(a: Tensor, *, logarithm: bool = False) -> Any:
    lu, pivots = factored(a)
    results = [new(a, (len(a), 1, 1), dtype) for dtype in (a.dtype, _dtypes.real_of(a.dtype))[: 1 + logarithm]]
    launch(plan_determinant, pivots, lu, *results)
    return results if logarithm else results[0]


def _cholesky(a: Tensor, out: Tensor, op: str) -> None:
    if _fits(a):
        launch(plan_cholesky, a, out, op=op)
        return
    first, last = _halves(a.shape[1], panels.WIDEST)
    _cholesky(_block(a, first, first), corner := _block(out, first, first), op)
    _substitute(hermitian(corner).mT, _block(a, last, first).mT, (below := _block(out, last, first)).mT, unit=False)
    _cholesky(_block(a, last, last) - below @ hermitian(below), _block(out, last, last), op)


def cholesky_factor(a: Tensor, *, op: str) -> Tensor:
    if _fits(a):
        return launch(plan_cholesky, a, new(a), op=op)
    scale = binade(sqrt(_unit(_peak(as_column(diagonal(a, 0, 1, 2).real))))) if _is_single(a) else None
    _cholesky(a if scale is None else a / (scale * scale), out := zeros_like(a), op)
    return out if scale is None else out / (1 / scale)
