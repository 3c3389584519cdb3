"""Losses of probabilities against their targets. An outcome with no share of the target adds nothing."""

from typing import Literal

from tiops._composite.nn.arguments import reals, reduction_of
from tiops._composite.nn.reducing import Reduction, check_broadcast, check_shaped_as, loss
from tiops._ops.elementwise.checks import checked
from tiops._ops.elementwise.clipping import clip
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.exponential import exp
from tiops._ops.elementwise.logarithm import log, log1p
from tiops._ops.elementwise.rules import differentiated_as, strong_product
from tiops._ops.nn.activation import log_sigmoid
from tiops._ops.special.information import xlogy
from tiops._tensor.tensor import Tensor, TensorLike

_LEAST_LOG, _LEAST_VARIANCE = -100, 1e-12  # PyTorch's, which keep the loss and its gradient finite at 0 and at 1


def _logs(x: Tensor) -> tuple[Tensor, Tensor]:
    """Return `log(x)` and `log(1 - x)`, with no gradient where they are cut off."""
    is_low, is_high = x.detach() <= 0, x.detach() >= 1
    logs = where(is_low, _LEAST_LOG, log(where(is_low, 1, x))), where(is_high, _LEAST_LOG, log1p(-where(is_high, 0, x)))
    return clip(logs[0], _LEAST_LOG), logs[1]


_with_slopes = differentiated_as(
    "binary_cross_entropy",
    x=lambda g, x, y: g * ((x - y) / clip(x * (1 - x), _LEAST_VARIANCE)),
    y=lambda g, x: g * ((logs := _logs(x))[1] - logs[0]),
)


@loss
def _binary_cross_entropy(x: Tensor, y: Tensor, weight: Tensor | None) -> Tensor:
    valid = (x >= 0) & (x <= 1) & (y >= 0) & (y <= 1)
    x = checked("binary_cross_entropy", "the input and the target must be in [0, 1]", valid, x)
    (yes, no), share = _logs(x.detach()), y.detach()
    terms = _with_slopes((share - 1) * no - share * yes, x, y)
    return terms if weight is None else terms * weight


def binary_cross_entropy(
    input: TensorLike,
    target: TensorLike,
    weight: TensorLike | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Reduction = "mean",
) -> Tensor:
    """Return the mean of `-y * log(x) - (1 - y) * log(1 - x)`, times any weight. Each log is at least -100."""
    x, y, weights = reals(op := "binary_cross_entropy", input=input, target=target, weight=weight)
    check_shaped_as(op, x, target=y)
    check_shaped_as(op, x, may_broadcast=True, weight=weights)
    return _binary_cross_entropy(reduction_of(op, reduction, size_average, reduce), x, y, weights)


def _of_logits(x: Tensor, y: Tensor, weight: Tensor | None, positive: Tensor | None) -> Tensor:
    yes = strong_product(y if positive is None else y * positive, log_sigmoid(x))
    terms = strong_product(y - 1, log_sigmoid(-x)) - yes
    return terms if weight is None else terms * weight


_binary_cross_entropy_with_logits = loss(_of_logits)


def binary_cross_entropy_with_logits(
    input: TensorLike,
    target: TensorLike,
    weight: TensorLike | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Reduction = "mean",
    pos_weight: TensorLike | None = None,
) -> Tensor:
    """Return `binary_cross_entropy` of `sigmoid(input)`, with no cut-off. `pos_weight` multiplies its first term."""
    op = "binary_cross_entropy_with_logits"
    x, y, weights, positive = reals(op, input=input, target=target, weight=weight, pos_weight=pos_weight)
    check_shaped_as(op, x, target=y)
    check_shaped_as(op, x, may_broadcast=True, weight=weights, pos_weight=positive)
    return _binary_cross_entropy_with_logits(reduction_of(op, reduction, size_average, reduce), x, y, weights, positive)


@loss
def _multilabel_soft_margin_loss(x: Tensor, y: Tensor, weight: Tensor | None) -> Tensor:
    return _of_logits(x, y, weight, None).mean(-1)


def multilabel_soft_margin_loss(
    input: TensorLike,
    target: TensorLike,
    weight: TensorLike | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Reduction = "mean",
) -> Tensor:
    """Return `binary_cross_entropy_with_logits`, first averaged over the classes along the last axis."""
    x, y, weights = reals(op := "multilabel_soft_margin_loss", input=input, target=target, weight=weight)
    if not x.ndim:
        raise ValueError(f"{op}: the input needs an axis of classes, got a 0-d tensor")
    check_shaped_as(op, x, may_broadcast=True, target=y, weight=weights)
    return _multilabel_soft_margin_loss(reduction_of(op, reduction, size_average, reduce), x, y, weights)


@loss
def _kl_div(x: Tensor, y: Tensor, log_target: bool) -> Tensor:
    return strong_product(exp(y), y - x) if log_target else xlogy(y, y) - strong_product(y, x)


def kl_div(
    input: TensorLike,
    target: TensorLike,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Reduction | Literal["batchmean"] = "mean",
    log_target: bool = False,
) -> Tensor:
    """Return the mean of `target * (log(target) - input)`, for an input of log-probabilities.

    The divergence itself is the reduction "batchmean", which divides the sum by the first size.
    """
    x, y = reals(op := "kl_div", input=input, target=target)
    check_broadcast(op, x, y)
    return _kl_div(reduction_of(op, reduction, size_average, reduce, "batchmean"), x, y, bool(log_target))
