"""Losses of a number against its target. The two broadcast."""

import math
from typing import Any

from tiops._composite.nn.arguments import number, reals, reduction_of
from tiops._composite.nn.reducing import Reduction, check_broadcast, check_shaped_as, loss
from tiops._dispatch.symbols import compute
from tiops._ops.elementwise.checks import checked
from tiops._ops.elementwise.clipping import clip
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.exponential import exp
from tiops._ops.elementwise.logarithm import log
from tiops._ops.elementwise.rules import differentiated_as, strong_product
from tiops._ops.shape.views import expand_dims
from tiops._ops.special.information import xlogy
from tiops._tensor.tensor import Tensor, TensorLike


def _operands(op: str, input: TensorLike, target: TensorLike, weight: TensorLike | None) -> list[Any]:
    x, y, weights = found = reals(op, input=input, target=target, weight=weight)
    check_broadcast(op, x, y)
    check_shaped_as(op, x, weight=weights)
    return found


@loss
def _mse_loss(x: Tensor, y: Tensor, weight: Tensor | None) -> Any:
    return (x - y) ** 2, weight


def mse_loss(
    input: TensorLike,
    target: TensorLike,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Reduction = "mean",
    weight: TensorLike | None = None,
) -> Tensor:
    """Return the mean of `(input - target) ** 2`, or its weighted mean."""
    op = "mse_loss"
    return _mse_loss(reduction_of(op, reduction, size_average, reduce), *_operands(op, input, target, weight))


@loss
def _l1_loss(x: Tensor, y: Tensor, weight: Tensor | None) -> Any:
    return abs(x - y), weight


def l1_loss(
    input: TensorLike,
    target: TensorLike,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Reduction = "mean",
    weight: TensorLike | None = None,
) -> Tensor:
    """Return the mean of `abs(input - target)`, or its weighted mean."""
    op = "l1_loss"
    return _l1_loss(reduction_of(op, reduction, size_average, reduce), *_operands(op, input, target, weight))


def _rounded_size(gap: Tensor, reach: float) -> Tensor:
    """Return the size, less half of `reach`, with a parabola within that reach of 0."""
    is_near = abs(gap) < reach
    near = where(is_near, gap, 0)
    return where(is_near, near * (near / compute(lambda reach: 2 * reach or 1.0, reach)), abs(gap) - reach / 2)


@loss
def _smooth_l1_loss(x: Tensor, y: Tensor, beta: float) -> Tensor:
    return _rounded_size(x - y, beta)


def smooth_l1_loss(
    input: TensorLike,
    target: TensorLike,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: Reduction = "mean",
    beta: float = 1.0,
) -> Tensor:
    """Return the mean of `d**2 / (2 * beta)` where the distance d is under `beta`, and of `d - beta / 2` elsewhere."""
    x, y, _ = _operands(op := "smooth_l1_loss", input, target, None)
    return _smooth_l1_loss(reduction_of(op, reduction, size_average, reduce), x, y, number(op, "beta", beta, 0))


@loss
def _huber_loss(x: Tensor, y: Tensor, weight: Tensor | None, delta: float) -> Tensor:
    is_near = abs(gap := x - y) < delta
    near = where(is_near, gap, 0)
    terms = where(is_near, near * 0.5 * near, strong_product(abs(gap) - delta / 2, delta))
    return terms if weight is None else terms * weight


def huber_loss(
    input: TensorLike,
    target: TensorLike,
    reduction: Reduction = "mean",
    delta: float = 1.0,
    weight: TensorLike | None = None,
) -> Tensor:
    """Return the mean of `delta` times `smooth_l1_loss`'s terms. As in PyTorch, it does not divide by the weights."""
    operands = _operands(op := "huber_loss", input, target, weight)
    return _huber_loss(reduction_of(op, reduction, None, None), *operands, number(op, "delta", delta, 0, strictly=True))


@loss
def _poisson_nll_loss(x: Tensor, y: Tensor, log_input: bool, full: bool, eps: float) -> Tensor:
    terms = exp(x) - strong_product(y, x) if log_input else x - xlogy(y, x + eps)
    if not full:
        return terms
    count = where(y > 1, y, 1)
    return terms + where(y > 1, (count + 0.5) * log(count) - count + math.log(math.tau) / 2, 0)


def poisson_nll_loss(
    input: TensorLike,
    target: TensorLike,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-8,
    reduce: bool | None = None,
    reduction: Reduction = "mean",
) -> Tensor:
    """Return the mean of `rate - target * log(rate)`. `full` adds Stirling's form of `log(target!)`."""
    x, y, _ = _operands(op := "poisson_nll_loss", input, target, None)
    return _poisson_nll_loss(
        reduction_of(op, reduction, size_average, reduce), x, y, bool(log_input), bool(full), number(op, "eps", eps)
    )


_as_if_unclipped = differentiated_as("gaussian_nll_loss", var=lambda g: g)


@loss
def _gaussian_nll_loss(x: Tensor, y: Tensor, var: Tensor, full: bool, eps: float) -> Tensor:
    var = checked("gaussian_nll_loss", "var must be at least 0", ~(var < 0), var)
    var, gap = _as_if_unclipped(clip(var.detach(), eps), var), x - y
    return (log(var) + math.log(math.tau) * full) * 0.5 + gap * 0.5 * (gap / var)


def gaussian_nll_loss(
    input: TensorLike,
    target: TensorLike,
    var: TensorLike,
    full: bool = False,
    eps: float = 1e-6,
    reduction: Reduction = "mean",
) -> Tensor:
    """Return the mean of `(log(var) + (input - target) ** 2 / var) / 2`, with var raised to at least `eps`.

    var is a number, or has the input's shape, in which one size may be 1 and the last may be missing.
    """
    x, y, spread = reals(op := "gaussian_nll_loss", input=input, target=target, var=var)
    check_broadcast(op, x, y)
    if spread.ndim and spread.shape == x.shape[:-1]:
        spread = expand_dims(spread, -1)
    elif spread.ndim and (
        spread.ndim != x.ndim or [b for a, b in zip(x.shape, spread.shape, strict=True) if a != b] not in ([], [1])
    ):
        raise ValueError(f"{op}: var needs the shape {x.shape}, with at most one size 1 or no last; got {spread.shape}")
    return _gaussian_nll_loss(reduction_of(op, reduction, None, None), x, y, spread, bool(full), number(op, "eps", eps))
