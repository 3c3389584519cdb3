"""Functions that are known by their samples: values between those, integrals, and phases without jumps."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tiops import _dtypes, _shapes
from tiops._dispatch import literals
from tiops._dispatch.apply import as_tensor
from tiops._dispatch.inputs import device_of
from tiops._dispatch.kinds.reduction import check_kind
from tiops._dispatch.symbols import example_of
from tiops._dtypes import DType
from tiops._ops.create.conversion import asarray, astype, single_at_least
from tiops._ops.elementwise.checks import checked
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.floating import isfinite
from tiops._ops.index.gather_scatter import gather
from tiops._ops.index.positions import Selection
from tiops._ops.inspection import ndim, result_type
from tiops._ops.reduce.scans import cumulative_sum, diff
from tiops._ops.shape.joining import as_tensors, concat
from tiops._ops.shape.views import sliced
from tiops._ops.sort.argsort import argsort
from tiops._ops.sort.quantiles import interpolated
from tiops._ops.sort.search import search
from tiops._tensor.tensor import Tensor, TensorLike
from tiops._transforms.jit.function import jit


def _share(x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Return how far x is on the way between two knots. Beside an infinite one, it is all the way to the other."""
    fits = isfinite(high - low)
    x, low, high = (where(fits, item, item * 0.5) for item in (x, low, high))
    share = (x - low) / where(high == low, 1, high - low)
    return where((share == share) & (high != low), share, (x > low) | (x == high))


@jit
def _on_lines(
    x: Tensor, knots: Tensor, values: Tensor, left: Tensor | None, right: Tensor | None, dtype: DType
) -> Tensor:
    is_left, is_right, last = x < knots[0], x > knots[-1], knots.size - 1
    inside = values[0]
    if last:
        at = Selection(search(knots[1:-1].detach(), x.detach(), right=True), 0, 1)
        low, high, first, second = (gather(part, at) for row in (knots, values) for part in (row[:-1], row[1:]))
        share = _share(where((x >= low) & (x <= high), x, low), low, high)
        inside = where(
            x != x, astype(x, dtype), where((share == 1) & ~isfinite(first), second, interpolated(first, second, share))
        )
    result = where(is_right, values[-1] if right is None else right, inside)
    return astype(where(is_left, values[0] if left is None else left, result), dtype, copy=False)


def _periodic(x: Tensor, knots: Tensor, values: Tensor, period: Any) -> tuple[Tensor, Tensor, Tensor]:
    """Return the points and the knots within one period, with one more knot on each side."""
    if ndim(period) or (isinstance(period, int | float | np.number) and period == 0):
        raise ValueError(f"interp: period must be a number other than 0, got {period!r}")
    length = abs(asarray(period, x.dtype, device=x.device))
    length = checked("interp", "period must not be 0", length != 0, length)
    order = Selection(argsort((knots := knots % length).detach()), 0, 1, distinct=True)
    knots, values = gather(knots, order), gather(values, order)
    return (
        x % length,
        concat([knots[-1:] - length, knots, knots[:1] + length]),
        concat([values[-1:], values, values[:1]]),
    )


def interp(
    x: TensorLike,
    xp: TensorLike,
    fp: TensorLike,
    left: TensorLike | None = None,
    right: TensorLike | None = None,
    period: TensorLike | None = None,
) -> Tensor:
    """Return the values at x of the straight lines through the points `(xp, fp)`. xp must ascend, which is not checked.

    Beyond the ends they are `left` and `right`, by default the nearest of fp. With a `period`, there are no ends, and
    xp may be in any order. At a knot, the gradient is that of the line to its right, if there is one.
    """
    points, knots, values = as_tensors("interp", [x, xp, fp], apart=True)
    if knots.ndim != 1 or knots.shape != values.shape or not knots.size:
        raise ValueError(
            f"interp: xp and fp must be vectors of one length, got shapes {knots.shape} and {values.shape}"
        )
    if any(end is not None and ndim(end) for end in (left, right)):
        raise ValueError("interp: left and right must be single numbers")
    dtype = _dtypes.promote("interp", [*(literals.type_of("interp", item) for item in (x, xp, fp)), float])
    device = device_of([points, knots, values, left, right, period])
    places = _dtypes.promote("interp", [*map(_dtypes.holding, (points.dtype, knots.dtype, _dtypes.real_of(dtype)))])
    check_kind("interp", places, "f")
    points, knots = (asarray(item, places, device=device) for item in (points, knots))
    values = asarray(values, _dtypes.widened(dtype), device=device)
    if period is not None:
        return _on_lines(*_periodic(points, knots, values, period), None, None, dtype)
    for end in (left, right) if dtype.kind != "c" else ():
        check_kind("interp", result_type(0 if end is None else end), "biuf")
    first, last = (None if end is None else asarray(end, values.dtype, device=device) for end in (left, right))
    return _on_lines(points, knots, values, first, last, dtype)


def trapezoid(y: TensorLike, x: TensorLike | None = None, dx: TensorLike = 1.0, axis: int = -1) -> Tensor:
    """Return the integral of samples along an axis by the trapezoidal rule. They lie at the points x, or `dx` apart."""
    return trapezoid_sum(y, x, dx, axis, result_type)


def trapezoid_sum(y: Any, x: Any, dx: Any, axis: int, promote: Callable[..., DType]) -> Tensor:
    given = dx if x is None else x
    values, steps = as_tensors("trapezoid", [y, given], apart=True)
    at = _shapes.parse_axis("trapezoid", axis, values.ndim)
    operands = values, given if type(example_of(given)) in _dtypes.WEAKS else steps
    working, dtype = _dtypes.widened(promote(*operands)), promote(*operands, 1.0)
    steps = single_at_least(steps) if operands[1] is steps else asarray(given, working, device=values.device)
    values, factor = single_at_least(values), 1.0
    if x is not None:
        if _dtypes.is_inexact(steps.dtype):  # no sum or difference of halves overflows
            steps, factor = steps * 0.5, 2.0
        steps = diff(steps)[(..., *[None] * (values.ndim - at - 1))] if steps.ndim == 1 else diff(steps, axis=axis)
    values, factor = (values * 0.5, factor) if _dtypes.is_inexact(values.dtype) else (values, factor / 2)
    pairs = sliced(values, {at: slice(1, None)}) + sliced(values, {at: slice(-1)})
    areas = astype(pairs, working, copy=False) * astype(steps, working, copy=False)
    return astype(areas.sum(axis, _dtypes.widened(dtype)) * factor, dtype, copy=False)


@jit
def _unwrapped(p: Tensor, period: Tensor, discont: Tensor | None, axis: int, dtype: DType) -> Tensor:
    is_whole, jumps = not _dtypes.is_inexact(p.dtype), diff(p, axis=axis)
    half = period // 2 if is_whole else period / 2
    wrapped = (jumps + half) % period - half
    is_tie = (wrapped == -half) & (jumps > 0)  # half a period up stays so
    wrapped = where(is_tie & (period % 2 == 0) if is_whole else is_tie, half, wrapped)
    corrections = where(abs(jumps) < (period / 2 if discont is None else discont), 0, wrapped - jumps)
    rest = sliced(p, {axis: slice(1, None)}) + cumulative_sum(corrections, axis)
    return astype(concat([sliced(p, {axis: slice(1)}), rest], axis), dtype, copy=False)


def unwrap(
    p: TensorLike, discont: TensorLike | None = None, axis: int = -1, *, period: TensorLike = math.tau
) -> Tensor:
    """Return phases with whole periods added, so that no step along an axis is over half a period, or `discont`."""
    phases = asarray(as_tensor("unwrap", p), device=device_of([p, discont, period]))
    at, dtype = _shapes.parse_axis("unwrap", axis, phases.ndim), result_type(phases, period)
    check_kind("unwrap", dtype, "iuf")
    working = _dtypes.int64
    if _dtypes.is_inexact(dtype):
        working = _dtypes.promote("unwrap", [dtype, _dtypes.holding(phases.dtype)])
    length, device = asarray(period, working, device=phases.device), phases.device
    limit = None if discont is None else asarray(discont, _dtypes.holding(working), device=device)
    return _unwrapped(astype(phases, working, copy=False), length, limit, at, dtype)
