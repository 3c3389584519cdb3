"""Losses that want a margin between scores or distances. Their targets are 1 and -1."""

from tiops._composite.nn.arguments import norm_order, number, reals, reduction_of
from tiops._composite.nn.distances import distance, in_range
from tiops._composite.nn.reducing import Reduction, check_broadcast, check_shaped_as, loss
from tiops._ops.elementwise.clipping import clip, minimum
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.powers import sqrt
from tiops._ops.nn.activation import log_sigmoid
from tiops._ops.shape.views import expand_dims
from tiops._tensor.tensor import Tensor, TensorLike

_LEAST_LENGTH = 1e-6  # PyTorch adds its square to that of each length


@loss
def _soft_margin_loss(x: Tensor, y: Tensor) -> Tensor:
    return -log_sigmoid(x * y)


def soft_margin_loss(
    input: TensorLike,
    target: TensorLike,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Reduction = "mean",
) -> Tensor:
    """Return the mean of `log(1 + exp(-target * input))`."""
    x, y = reals(op := "soft_margin_loss", input=input, target=target)
    check_shaped_as(op, x, may_broadcast=True, target=y)
    return _soft_margin_loss(reduction_of(op, reduction, size_average, reduce), x, y)


@loss
def _hinge_embedding_loss(x: Tensor, y: Tensor, margin: float) -> Tensor:
    return where(y == 1, 0, clip(margin - x, 0)) + where(y == -1, 0, x)


def hinge_embedding_loss(
    input: TensorLike,
    target: TensorLike,
    margin: float = 1.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Reduction = "mean",
) -> Tensor:
    """Return the mean of the input where the target is 1, and of `max(0, margin - input)` where it is -1."""
    x, y = reals(op := "hinge_embedding_loss", input=input, target=target)
    check_broadcast(op, x, y)
    return _hinge_embedding_loss(reduction_of(op, reduction, size_average, reduce), x, y, number(op, "margin", margin))


@loss
def _margin_ranking_loss(first: Tensor, second: Tensor, y: Tensor, margin: float) -> Tensor:
    return clip(margin - y * (first - second), 0)


def _of_one_rank(op: str, **given: TensorLike) -> list[Tensor]:
    tensors = reals(op, **given)
    if any(item.ndim != tensors[0].ndim for item in tensors):
        shapes = ", ".join(str(item.shape) for item in tensors)
        raise ValueError(f"{op}: {', '.join(given)} need the same number of axes, got shapes {shapes}")
    check_broadcast(op, *tensors)
    return tensors


def margin_ranking_loss(
    input1: TensorLike,
    input2: TensorLike,
    target: TensorLike,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Reduction = "mean",
) -> Tensor:
    """Return the mean of `max(0, margin - target * (input1 - input2))`."""
    tensors = _of_one_rank(op := "margin_ranking_loss", input1=input1, input2=input2, target=target)
    return _margin_ranking_loss(
        reduction_of(op, reduction, size_average, reduce), *tensors, number(op, "margin", margin)
    )


def _direction(x: Tensor) -> Tensor:
    x, least = in_range(x, (x.ndim - 1,), _LEAST_LENGTH)
    return x / sqrt((x * x).sum(-1, keepdims=True) + least * least)


@loss
def _cosine_embedding_loss(first: Tensor, second: Tensor, y: Tensor, margin: float) -> Tensor:
    cosine = (_direction(first) * _direction(second)).sum(-1)
    return where(y == 1, 1 - cosine, where(y == -1, clip(cosine - margin, 0), 0))


def cosine_embedding_loss(
    input1: TensorLike,
    input2: TensorLike,
    target: TensorLike,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Reduction = "mean",
) -> Tensor:
    """Return the mean of `1 - cos` where the target is 1, and of `max(0, cos - margin)` where it is -1."""
    first, second, y = reals(op := "cosine_embedding_loss", input1=input1, input2=input2, target=target)
    if y.ndim > 1 or not first.ndim == second.ndim == y.ndim + 1:
        got = f"{first.shape}, {second.shape} and {y.shape}"
        raise ValueError(f"{op}: needs two inputs (N, D) and a target (N,), which may all lack N; got shapes {got}")
    check_broadcast(op, first, second, expand_dims(y, -1))
    return _cosine_embedding_loss(
        reduction_of(op, reduction, size_average, reduce), first, second, y, number(op, "margin", margin)
    )


@loss
def _triplet_margin_loss(
    anchor: Tensor, near: Tensor, far: Tensor, margin: float, order: str, eps: float, swap: bool
) -> Tensor:
    def between(x: Tensor, y: Tensor) -> Tensor:
        return distance("triplet_margin_loss", x, y, order, eps)

    away = minimum(between(anchor, far), between(near, far)) if swap else between(anchor, far)
    return clip((between(anchor, near) - away) + margin, 0)


def triplet_margin_loss(
    anchor: TensorLike,
    positive: TensorLike,
    negative: TensorLike,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Reduction = "mean",
) -> Tensor:
    """Return the mean of `max(0, margin + d(anchor, positive) - d(anchor, negative))`, by `pairwise_distance`.

    With `swap`, the second distance is that from the positive to the negative, if it is shorter.
    """
    tensors = _of_one_rank(op := "triplet_margin_loss", anchor=anchor, positive=positive, negative=negative)
    numbers = number(op, "margin", margin, 0, strictly=True), norm_order(op, "p", p), number(op, "eps", eps)
    return _triplet_margin_loss(reduction_of(op, reduction, size_average, reduce), *tensors, *numbers, bool(swap))
