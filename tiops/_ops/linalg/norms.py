"""Norms. The elements are scaled by one of them first, so no power or sum overflows or underflows on the way."""

import math
import numbers
from typing import Any, Literal, TypeAlias

import numpy as np

from tiops import _shapes
from tiops._core.apply import apply, as_tensor
from tiops._core.elementwise import Elementwise
from tiops._core.tensor import Tensor, TensorLike
from tiops._core.tracing import sized
from tiops._errors import TraceError
from tiops._math.floats import Float
from tiops._math.values import select
from tiops._ops import extremes
from tiops._ops.comparison import where
from tiops._ops.floating import isfinite
from tiops._ops.linalg.lapack import as_floats, check_matrices, narrowed
from tiops._ops.linalg.singular import SVDVALS
from tiops._ops.powers import sqrt
from tiops._ops.shaping import expand_dims, moveaxis, squeeze
from tiops._shapes import AxisLike
from tiops._symbols import Symbol

MatrixOrder: TypeAlias = float | Literal["fro", "nuc"] | None
Axes: TypeAlias = tuple[int, ...]


def _binade(x: Float) -> Float:
    power = (x.bits & x.precision.infinity).at_least(x.precision.smallest_normal)
    return select(x.is_finite(), x.with_bits(power), 1.0)


def _binade_reference(x: Any) -> Any:
    return np.where(np.isfinite(x), np.ldexp(x.dtype.type(0.5), np.frexp(np.fmax(x, np.finfo(x.dtype).tiny))[1]), 1)


# The power of two at or below a size, within the normal range. A division by it is exact.
BINADE = Elementwise(
    name="norm",
    scalar={"f": lambda _, x: _binade(x)},
    on_format=True,
    reference=_binade_reference,
    gradients={"x": None},
)


def _largest(sizes: Tensor, axes: Axes) -> Tensor:
    """Return the maximum, which is 0 over no sizes. Here, and in what follows, the axes are kept."""
    return extremes.max(sizes, axes, keepdims=True) if sizes.size else sizes.sum(axes, keepdims=True)


def _smallest(op: str, sizes: Tensor, axes: Axes) -> Tensor:
    if any(sizes.shape[axis] == 0 for axis in axes):
        raise ValueError(f"{op}: this ord takes a minimum, and there is nothing to take it of")
    return extremes.min(sizes, axes, keepdims=True)


def _euclidean(x: Tensor, axes: Axes) -> Tensor:
    # A norm is homogeneous, so a scale that is held constant leaves all its derivatives right.
    scale = apply(BINADE, _largest(abs(x.detach()), axes))
    parts = [part / scale for part in ((x.real, x.imag) if x.dtype.kind == "c" else (x,))]
    squares = [part * part for part in parts]
    total = sum(squares[1:], squares[0]).sum(axes, keepdims=True)
    return where(total == 0, 0, sqrt(where(total == 0, 1, total))) * scale  # at 0 the gradient is 0


def _power(sizes: Tensor, exponent: float) -> Tensor:
    """Raise to a power, with no slope at 0."""
    zero = sizes == 0
    return where(zero, 0 if exponent > 0 else math.inf, where(zero, 1, sizes) ** exponent)


def _vector_norm(op: str, x: Tensor, axes: Axes, order: Any) -> Tensor:
    if isinstance(order, Symbol):
        raise TraceError(f"{op}: ord cannot be a traced float; pass an int, or close over it")
    if not isinstance(order, numbers.Real) or math.isnan(order):
        raise ValueError(f"{op}: the ord of a vector norm must be a number, got {order!r}")
    if order == 2:
        return _euclidean(x, axes)
    sizes, p = abs(x), float(order)
    if p in (0, 1):
        return (sizes if p else where(sizes == 0, sizes, 1)).sum(axes, keepdims=True)
    if math.isinf(p):
        return _largest(sizes, axes) if p > 0 else _smallest(op, sizes, axes)
    if abs(p) < 1 or not x.size:  # such powers only bring the sizes nearer to 1
        return _power(_power(sizes, p).sum(axes, keepdims=True), 1 / p)
    scale = _largest(sizes.detach(), axes) if p > 0 else _smallest(op, sizes.detach(), axes)
    scale = where(isfinite(scale) & (scale != 0), scale, 1)
    ratios = sizes / scale
    powers = ratios**p if p > 0 else _power(ratios, p)
    return _power(powers.sum(axes, keepdims=True), 1 / p) * scale


def _matrix_norm(op: str, x: Tensor, axes: Axes, order: Any) -> Tensor:
    if order is None or order in ("fro", "f"):
        return _euclidean(x, axes)
    if order in ("nuc", 2, -2):
        values = moveaxis(expand_dims(apply(SVDVALS, moveaxis(x, axes, (-2, -1))), -1), (-2, -1), axes)
    elif order in (1, -1, math.inf, -math.inf):
        values = abs(x).sum(axes[math.isinf(order)], keepdims=True)
    else:
        raise ValueError(f"{op}: the ord of a matrix norm is 'fro', 'nuc', or plus or minus 1, 2 or inf, got {order!r}")
    if order == "nuc":
        return values.sum(axes, keepdims=True)
    return _largest(values, axes) if order > 0 else _smallest(op, values, axes)


def _norm(op: str, compute: Any, x: Tensor, axes: Axes, order: Any, keepdims: bool) -> Tensor:
    (tensor,), dtype = as_floats(op, x)
    result = narrowed(compute(op, tensor, axes, order), dtype)
    return result if keepdims else squeeze(result, axes)


@sized
def vector_norm(x: TensorLike, /, *, axis: AxisLike = None, keepdims: bool = False, ord: float = 2) -> Tensor:
    """Return `sum(abs(x) ** ord) ** (1 / ord)` over some axes, or all of them, with no overflow on the way.

    An `ord` of 0 counts what is not zero, and `inf` and `-inf` give the largest and the smallest size. The result
    is real, and integers give the default float. The gradient at a zero vector is 0.
    """
    tensor = as_tensor("vector_norm", x)
    return _norm(
        "vector_norm", _vector_norm, tensor, _shapes.parse_axes("vector_norm", axis, tensor.ndim), ord, keepdims
    )


@sized
def matrix_norm(x: TensorLike, /, *, keepdims: bool = False, ord: MatrixOrder = "fro") -> Tensor:
    """Return a norm of each matrix: "fro", "nuc", or the largest column sum (1), singular value (2) or row sum (inf).

    A negative `ord` takes the smallest. The singular values, for "nuc", 2 and -2, are found on the host.
    """
    tensor = check_matrices("matrix_norm", as_tensor("matrix_norm", x))
    return _norm("matrix_norm", _matrix_norm, tensor, (tensor.ndim - 2, tensor.ndim - 1), ord, keepdims)


@sized
def norm(x: TensorLike, ord: MatrixOrder = None, axis: AxisLike = None, keepdims: bool = False) -> Tensor:
    """Return the `vector_norm` over one axis or the `matrix_norm` over two. By default, that of all the elements."""
    tensor = as_tensor("norm", x)
    axes = tuple(range(tensor.ndim)) if axis is None else _shapes.ordered_axes("norm", axis, tensor.ndim)
    if len(axes) == 1 or (ord is None and axis is None):
        return _norm("norm", _vector_norm, tensor, axes, 2 if ord is None else ord, keepdims)
    if len(axes) != 2:
        raise ValueError(f"norm: works over one axis or two, got {len(axes)} of shape {tensor.shape}; use vector_norm")
    return _norm("norm", _matrix_norm, tensor, axes, ord, keepdims)
