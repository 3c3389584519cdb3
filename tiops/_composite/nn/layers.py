"""Layers of neural networks, with PyTorch's arguments."""

import math
from typing import Any

from tiops import _dtypes, _shapes
from tiops._composite import softmax as scipy_like
from tiops._composite.moments import recentred
from tiops._composite.parts import as_float, beside, check_share, widened
from tiops._dispatch.symbols import compute
from tiops._ops.create.conversion import astype
from tiops._ops.elementwise.clipping import maximum
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.powers import sqrt
from tiops._ops.elementwise.rounding import binade
from tiops._ops.random.sampling import rand
from tiops._ops.reduce import extremes, sums
from tiops._shapes import AxisLike, Shape, ShapeLike
from tiops._tensor.tensor import Tensor, TensorLike
from tiops._transforms.jit.function import jit


def _axis(op: str, axis: AxisLike, dim: AxisLike) -> AxisLike:
    if dim is not None and axis != -1:
        raise ValueError(f"{op}: dim and axis are one argument; give only one of them")
    return axis if dim is None else dim


def softmax(x: TensorLike, axis: AxisLike = -1, *, dim: AxisLike = None) -> Tensor:
    """Return `exp(x) / sum(exp(x))` along an axis, by default the last. PyTorch calls that `dim`."""
    return scipy_like.softmax(x, _axis("softmax", axis, dim))


def log_softmax(x: TensorLike, axis: AxisLike = -1, *, dim: AxisLike = None) -> Tensor:
    """Return `log(softmax(x))` along an axis, by default the last. PyTorch calls that `dim`."""
    return scipy_like.log_softmax(x, _axis("log_softmax", axis, dim))


def _gain(p: float) -> float:
    return 1 / (1 - p) if p < 1 else 0.0


@jit
def _dropout(x: Tensor, p: float) -> Tensor:
    kept, (x, dtype) = rand(x.shape, _dtypes.float32, device=x.device) >= p, widened(x)
    return astype(where(kept, x * compute(_gain, p), 0), dtype, copy=False)


def dropout(x: TensorLike, p: float = 0.5, training: bool = True) -> Tensor:
    """Set each element to 0 with probability p, and divide the rest by 1 - p. If not training, return x itself."""
    tensor, share = as_float("dropout", x), check_share("dropout", "p", p)
    return _dropout(tensor, share) if training else tensor


@jit
def _layer_norm(x: Tensor, sizes: Shape, weight: Tensor | None, bias: Tensor | None, eps: Any) -> Tensor:
    if not sizes or x.shape[-len(sizes) :] != sizes:
        raise ValueError(f"layer_norm: shape {x.shape} does not end in the normalized shape {sizes}")
    for name, given in ("weight", weight), ("bias", bias):
        if given is not None and given.shape != sizes:
            raise ValueError(f"layer_norm: {name} must have the normalized shape {sizes}, got {given.shape}")
    (x, dtype), axes = widened(x), tuple(range(x.ndim - len(sizes), x.ndim))
    count, centre = math.prod(sizes), sums.mean(x.detach(), axes, keepdims=True)
    highest, lowest = (
        fold(x.detach(), axes, keepdims=True) if x.size else centre for fold in (extremes.max, extremes.min)
    )
    is_even, span = highest == lowest, highest * 0.125 - lowest * 0.125
    scale = where(is_even, 1, 1 / binade(maximum(span, abs(eps) ** 0.5)))
    centre = where(is_even, highest, centre * scale)
    distance, squares = recentred(x * scale - centre, centre, axes, count)
    out = distance / sqrt(maximum(squares, 0) / count + eps * scale * scale)
    out = out if weight is None else out * weight
    return astype(out if bias is None else out + bias, dtype, copy=False)


def layer_norm(
    x: TensorLike,
    normalized_shape: ShapeLike,
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    eps: float = 1e-05,
) -> Tensor:
    """Return `(x - mean) / sqrt(var + eps) * weight + bias`, over the last axes, whose shape is given, in x's dtype."""
    tensor = as_float("layer_norm", x)
    gain, shift = (None if item is None else beside("layer_norm", item, tensor) for item in (weight, bias))
    return _layer_norm(tensor, _shapes.parse_shape("layer_norm", normalized_shape), gain, shift, eps)
