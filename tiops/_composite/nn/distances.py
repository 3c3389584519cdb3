"""Lengths of vectors, and the distances and angles between them. No square or power leaves the range on the way."""

from typing import Any

from tiops import _shapes
from tiops._composite.nn.arguments import in_common, norm_order, number, one_axis, reals
from tiops._composite.norms import vector_norm
from tiops._composite.parts import as_float, widened
from tiops._composite.scaling import peak_of
from tiops._ops.create.conversion import astype
from tiops._ops.elementwise.clipping import clip, maximum
from tiops._ops.elementwise.rounding import binade
from tiops._ops.index.assignment import assign
from tiops._ops.nn.calling import check_updatable
from tiops._ops.shape.views import broadcast_to
from tiops._shapes import ShapeLike
from tiops._tensor.tensor import Tensor, TensorLike
from tiops._transforms.jit.function import jit

Axes = tuple[int, ...]


def in_range(x: Tensor, axes: Axes, eps: Any) -> tuple[Tensor, Tensor]:
    """Return vectors and a least length, each divided by a power of two near the largest among them."""
    unit = binade(maximum(peak_of([x.detach()], axes), eps))
    return x / unit, eps / unit


def _directions(x: Tensor, axes: Axes, order: float, eps: Any) -> Tensor:
    if order >= 1:  # in a lower one the smallest elements matter
        x, eps = in_range(x, axes, eps)
    return x / clip(vector_norm(x, axis=axes, keepdims=True, ord=order), eps)


@jit
def _normalize(x: Tensor, axes: Axes, order: str, eps: float) -> Tensor:
    x, dtype = widened(x)
    return astype(_directions(x, axes, float(order), eps), dtype, copy=False)


def normalize(
    input: TensorLike, p: float = 2.0, dim: ShapeLike = 1, eps: float = 1e-12, out: Tensor | None = None
) -> Tensor:
    """Divide each vector along some axes by its p-norm, or by `eps` if that is larger."""
    x = as_float(op := "normalize", input)
    axes = _shapes.parse_axes(op, dim, max(x.ndim, 1))[: x.ndim]
    result = _normalize(x, axes, norm_order(op, "p", p), number(op, "eps", eps, 0))
    if out is None:
        return result
    check_updatable(op, "out", out)
    return assign(op, out, result)


@jit
def _cosine_similarity(x: Tensor, y: Tensor, dim: int, eps: float) -> Tensor:
    shape, (pair, dtype) = _shapes.broadcast("cosine_similarity", [x.shape, y.shape]), in_common(x, y)
    axes, directions = one_axis("cosine_similarity", dim, len(shape)), []
    for item in pair:  # a vector that meets many others is measured once
        own = (1,) * (len(shape) - item.ndim) + item.shape
        own = tuple(shape[at] if at in axes else size for at, size in enumerate(own))
        directions.append(_directions(broadcast_to(item, own), axes, 2, eps))
    return astype((directions[0] * directions[1]).sum(axes), dtype, copy=False)


def cosine_similarity(x1: TensorLike, x2: TensorLike, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """Return the cosine of the angle between vectors along an axis. A length under `eps` counts as `eps`."""
    x, y = reals(op := "cosine_similarity", x1=x1, x2=x2)
    return _cosine_similarity(x, y, _shapes.integers(op, "dim", [dim])[0], number(op, "eps", eps, 0))


def distance(op: str, x: Tensor, y: Tensor, order: str, eps: float, keepdims: bool = False) -> Tensor:
    axes = one_axis(op, -1, len(_shapes.broadcast(op, [x.shape, y.shape])))
    return vector_norm(x - y + eps, axis=axes, keepdims=keepdims, ord=float(order))


@jit
def _pairwise_distance(x: Tensor, y: Tensor, order: str, eps: float, keepdims: bool) -> Tensor:
    (x, y), dtype = in_common(x, y)
    return astype(distance("pairwise_distance", x, y, order, eps, keepdims), dtype, copy=False)


def pairwise_distance(
    x1: TensorLike, x2: TensorLike, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """Return the p-norm of `x1 - x2 + eps` along the last axis."""
    x, y = reals(op := "pairwise_distance", x1=x1, x2=x2)
    return _pairwise_distance(x, y, norm_order(op, "p", p), number(op, "eps", eps), bool(keepdim))
