"""Maximum, minimum and clipping. They keep NaNs and subnormals on every device."""

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tiops import _dtypes
from tiops._dispatch import literals, promotion
from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.elementwise import Elementwise
from tiops._dispatch.symbols import Symbol, compute, example_of
from tiops._ops.create.filled import full
from tiops._ops.elementwise.comparison import where
from tiops._scalar.floats import Float
from tiops._scalar.values import Int, select
from tiops._tensor import host
from tiops._tensor.tensor import Tensor, TensorLike


def _maximum(x: Float, y: Float) -> Float:
    return select(x.is_nan() | (x > y) | ((x == y) & y.sign_bit()), x, y)


def _minimum(x: Float, y: Float) -> Float:
    return select(x.is_nan() | (x < y) | ((x == y) & x.sign_bit()), x, y)


def _share(g: Tensor, loses: Tensor, ties: Tensor) -> Tensor:
    return where(loses, 0, where(ties, g * 0.5, g))


MAXIMUM = Elementwise(
    name="maximum",
    inputs=("x", "y"),
    scalar={"b": operator.or_, "iu": Int.at_least, "f": _maximum},
    gradients={"x": lambda g, x, y: _share(g, x < y, x == y), "y": lambda g, x, y: _share(g, y < x, y == x)},
)


def maximum(x: TensorLike, y: TensorLike) -> Tensor:
    """Return the larger of x and y, or NaN if either is. 0.0 is larger than -0.0. A tie halves each gradient."""
    return apply(MAXIMUM, x, y)


MINIMUM = Elementwise(
    name="minimum",
    inputs=("x", "y"),
    scalar={"b": operator.and_, "iu": Int.at_most, "f": _minimum},
    gradients={"x": lambda g, x, y: _share(g, x > y, x == y), "y": lambda g, x, y: _share(g, y > x, y == x)},
)


def minimum(x: TensorLike, y: TensorLike) -> Tensor:
    """Return the smaller of x and y, or NaN if either is. -0.0 is smaller than 0.0. A tie halves each gradient."""
    return apply(MINIMUM, x, y)


def _skipping_nans(name: str, op: Elementwise, loses: Callable[[Any, Any], Any]) -> Elementwise:
    def share(g: Tensor, x: Any, y: Any) -> Tensor:
        return _share(g, loses(x, y) | (x != x), x == y)

    pick = op.scalar["f"]
    scalar = {**op.scalar, "f": lambda x, y: select(x.is_nan(), y, select(y.is_nan(), x, pick(x, y)))}
    return replace(op, name=name, scalar=scalar, gradients={"x": share, "y": lambda g, x, y: share(g, y, x)})


FMAX, FMIN = _skipping_nans("fmax", MAXIMUM, operator.lt), _skipping_nans("fmin", MINIMUM, operator.gt)


def fmax(x: TensorLike, y: TensorLike) -> Tensor:
    """Return `maximum(x, y)`, or the other one where one is NaN."""
    return apply(FMAX, x, y)


def fmin(x: TensorLike, y: TensorLike) -> Tensor:
    """Return `minimum(x, y)`, or the other one where one is NaN."""
    return apply(FMIN, x, y)


def _clip(x: Float, low: Float, high: Float) -> Float:
    raised = select(low.is_nan() | (x < low), low, x)
    return select(high.is_nan() | (raised > high), high, raised)


def _clip_dtypes(op: str, given: promotion.Given) -> promotion.Chosen:
    dtypes, common = promotion.same(op, given)
    dtype = given[0]
    assert not isinstance(dtype, type)
    if _dtypes.kind(common) != _dtypes.kind(dtype) and not {common.kind, dtype.kind} <= {"i", "u"}:
        raise TypeError(f"{op}: the result has x's dtype, {dtype}, which cannot hold a {common} bound; use astype")
    # A wider integer bound would wrap in x's dtype. A wider float one only rounds, as the result would.
    return (dtype,) * 3 if _dtypes.is_inexact(dtype) else dtypes, dtype


CLIP = Elementwise(
    name="clip",
    inputs=("x", "min", "max"),
    promote=_clip_dtypes,
    scalar={"iu": Int.clamp, "f": _clip},
    gradients={
        "x": lambda g, x, min, max: where((x >= min) & (x <= max), g, 0),
        "min": lambda g, x, min, max: where((min > x) & (min < max), g, 0),
        "max": lambda g, x, min, max: where((max < x) | (max < min), g, 0),
    },
)


def _bound(given: Any, end: float) -> Any:
    """Return a bound, or the dtype's own `end` for one that is missing or is a Python int beyond it."""
    if isinstance(example_of(given), np.generic):
        given = compute(np.generic.item, given)  # so that the gradient's comparisons round it as the op does
    beyond = issubclass(type(given), int) and (given > end if end > 0 else given < end)
    return end if given is None or beyond else given


def clip(x: TensorLike, /, min: TensorLike | None = None, max: TensorLike | None = None) -> Tensor:
    """Limit x to [min, max], in x's dtype. A NaN in any of the three gives NaN, and if min > max, max wins.

    Integers take only integer bounds. At a bound, the gradient goes to x.
    """
    value: Any = x
    if not isinstance(x, Tensor):
        met = literals.dtypes_of("clip", [item for item in (x, min, max) if item is not None])[0]
        value = full((), x, met) if isinstance(x, Symbol) else host.as_array("clip", x, met)[()]
    dtype = value.dtype
    lowest, highest = -math.inf, math.inf
    if dtype.kind in "iu":
        lowest, highest = np.iinfo(dtype).min, np.iinfo(dtype).max
    elif dtype.kind == "b":
        raise TypeError("clip: unsupported dtype bool; it takes integers and real floats")
    return apply(CLIP, value, _bound(min, lowest), _bound(max, highest))
