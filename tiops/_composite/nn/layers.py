"""Softmaxes, and the activations that need more than one element or a tensor of slopes."""

from typing import Any

from tiops import _dtypes
from tiops._composite import softmax as scipy_like
from tiops._composite.nn.arguments import number, one_axis
from tiops._composite.parts import as_float, as_real, beside, widened
from tiops._dispatch.apply import apply
from tiops._dtypes import DTypeLike
from tiops._ops.create.conversion import astype
from tiops._ops.create.filled import positions
from tiops._ops.nn.activation import sigmoid
from tiops._ops.nn.calling import takes_x
from tiops._ops.nn.piecewise import PRELU
from tiops._ops.random.standard import GUMBEL
from tiops._ops.reduce.extremes import argmax
from tiops._ops.shape.views import reshape, sliced
from tiops._shapes import AxisLike
from tiops._tensor.tensor import Tensor, TensorLike
from tiops._transforms.jit.function import jit


def _along(op: str, x: TensorLike, axis: AxisLike, dim: AxisLike, dtype: DTypeLike | None) -> tuple[Tensor, Any]:
    if dim is not None and axis != -1:
        raise ValueError(f"{op}: dim and axis are one argument; give only one of them")
    tensor, axis = as_real(op, x), axis if dim is None else dim
    tensor = tensor if dtype is None else as_float(op, astype(tensor, _dtypes.parse(op, dtype), copy=False))
    return tensor, () if not tensor.ndim and axis in (0, -1) else axis


@takes_x
def softmax(input: TensorLike, axis: AxisLike = -1, *, dim: AxisLike = None, dtype: DTypeLike | None = None) -> Tensor:
    """Return `exp(x) / sum(exp(x))` along an axis, by default the last. PyTorch calls that `dim`."""
    return scipy_like.softmax(*_along("softmax", input, axis, dim, dtype))


@takes_x
def log_softmax(
    input: TensorLike, axis: AxisLike = -1, *, dim: AxisLike = None, dtype: DTypeLike | None = None
) -> Tensor:
    """Return `log(softmax(x))` along an axis, by default the last. PyTorch calls that `dim`."""
    return scipy_like.log_softmax(*_along("log_softmax", input, axis, dim, dtype))


def softmin(input: TensorLike, dim: int | None = None, *, dtype: DTypeLike | None = None) -> Tensor:
    """Return `softmax(-x)` along an axis, by default the last."""
    x, axis = _along("softmin", input, -1, dim, dtype)
    return scipy_like.softmax(-as_float("softmin", x), axis)


@jit
def _gumbel_softmax(x: Tensor, tau: float, hard: bool, axes: tuple[int, ...]) -> Tensor:
    x, dtype = widened(x)
    noisy = x + astype(
        apply(GUMBEL, device=x._layout.device, shape=x.shape, dtype=_dtypes.float64, generator=None), x.dtype
    )
    shares = scipy_like.softmax(noisy / tau, axes)
    for axis in axes if hard else ():
        places = positions((x.shape[axis], *[1] * (x.ndim - axis - 1)), _dtypes.int64, x.device)
        shares = (shares - shares.detach()) + (places == argmax(noisy.detach(), axis, keepdims=True))
    return astype(shares, dtype, copy=False)


def gumbel_softmax(logits: TensorLike, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1) -> Tensor:
    """Return the softmax of logits plus Gumbel noise, over `tau`. As in PyTorch, `eps` has no effect.

    If `hard`, the result is 1 at the largest share and 0 elsewhere, and has the shares' gradient.
    """
    x = as_float(op := "gumbel_softmax", logits)
    return _gumbel_softmax(x, number(op, "tau", tau, 0, strictly=True), bool(hard), one_axis(op, dim, x.ndim))


@jit
def _glu(x: Tensor, axis: int) -> Tensor:
    half = x.shape[axis] // 2
    (value, dtype), (gate, _) = (widened(sliced(x, {axis: part})) for part in (slice(half), slice(half, 2 * half)))
    return astype(value * sigmoid(gate), dtype, copy=False)


def glu(input: TensorLike, dim: int = -1) -> Tensor:
    """Return the first half of an axis times the sigmoid of the second."""
    x = as_float("glu", input)
    axes = one_axis("glu", dim, x.ndim)
    if not axes or x.shape[axes[0]] % 2:
        raise ValueError(f"glu: needs an axis of even size to halve, got axis {dim} of shape {x.shape}")
    return _glu(x, *axes)


def prelu(input: TensorLike, weight: TensorLike) -> Tensor:
    """Return x where it is positive, and `weight * x` elsewhere. There is one weight, or one for each along axis 1."""
    x = as_float("prelu", input)
    slopes, channels = as_float("prelu", beside("prelu", weight, x)), x.shape[1] if x.ndim > 1 else 1
    if slopes.shape in ((), (1,)):
        return apply(PRELU, x, reshape(slopes, ()))
    if slopes.shape != (channels,):
        raise ValueError(f"prelu: weight must have shape (1,) or ({channels},), got {slopes.shape}")
    return apply(PRELU, x, reshape(slopes, (channels, *[1] * (x.ndim - 2))))
