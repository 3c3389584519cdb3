"""Normalising layers. A result has its input's dtype, whatever those of the weights and the statistics."""

import math
from typing import Any

import numpy as np

from tiops import _shapes
from tiops._composite.nn.arguments import number, of_shape
from tiops._composite.nn.standardising import Rows, moments_of, standardised
from tiops._composite.parts import as_float, widened, widened_dtype
from tiops._dtypes import DType
from tiops._ops.create.conversion import astype
from tiops._ops.elementwise.powers import sqrt
from tiops._ops.index.assignment import assign
from tiops._ops.nn.calling import check_updatable, takes_x
from tiops._ops.shape.views import reshape
from tiops._shapes import Shape, ShapeLike
from tiops._tensor.tensor import Tensor, TensorLike
from tiops._transforms.jit.function import jit


def _laid_out(item: Tensor | None, dtype: DType, shape: Shape) -> Any:
    return None if item is None else reshape(astype(item, dtype, copy=False), shape)


@jit
def _layer_norm(x: Tensor, rank: int, weight: Tensor | None, bias: Tensor | None, eps: float, centred: bool) -> Tensor:
    (x, dtype), rows = widened(x), Rows(tuple(range(x.ndim - rank, x.ndim)), (), centred)
    weight, bias = (None if item is None else astype(item, x.dtype, copy=False) for item in (weight, bias))
    return astype(standardised(x, weight, bias, rows, eps), dtype, copy=False)


def _over_last_axes(op: str, x: Tensor, shape: ShapeLike, weight: Any, bias: Any, eps: float) -> Tensor:
    sizes = _shapes.parse_shape(op, shape)
    if not sizes or x.shape[-len(sizes) :] != sizes:
        raise ValueError(f"{op}: shape {x.shape} does not end in the normalized shape {sizes}")
    weight, bias = of_shape(op, "weight", weight, sizes, x), of_shape(op, "bias", bias, sizes, x)
    return _layer_norm(x, len(sizes), weight, bias, number(op, "eps", eps), op == "layer_norm")


@takes_x
def layer_norm(
    input: TensorLike,
    normalized_shape: ShapeLike,
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    eps: float = 1e-05,
) -> Tensor:
    """Return `(x - mean) / sqrt(var + eps) * weight + bias`, over the last axes, whose shape is given, in x's dtype."""
    return _over_last_axes("layer_norm", as_float("layer_norm", input), normalized_shape, weight, bias, eps)


def rms_norm(
    input: TensorLike, normalized_shape: ShapeLike, weight: TensorLike | None = None, eps: float | None = None
) -> Tensor:
    """Return `x / sqrt(mean(x**2) + eps) * weight`, over the last axes, whose shape is given.

    By default eps is float64's epsilon for that dtype, and float32's for the others.
    """
    x = as_float("rms_norm", input)
    eps = float(np.finfo(widened_dtype(x.dtype)).eps) if eps is None else eps
    return _over_last_axes("rms_norm", x, normalized_shape, weight, None, eps)


def _with_channels(op: str, input: TensorLike, **given: TensorLike | None) -> list[Any]:
    """Return the input, and the arguments that have a number for each of its channels."""
    x = as_float(op, input)
    if x.ndim < 2:
        raise ValueError(f"{op}: the input needs a shape (N, C, ...), got {x.shape}")
    return [x, *(of_shape(op, name, item, x.shape[1:2], x) for name, item in given.items())]


@jit
def _group_norm(x: Tensor, groups: int, weight: Tensor | None, bias: Tensor | None, eps: float) -> Tensor:
    (x, dtype), channels, space = widened(x), (groups, x.shape[1] // groups), x.shape[2:]
    weight, bias = (_laid_out(item, x.dtype, (*channels, *[1] * len(space))) for item in (weight, bias))
    axes = tuple(range(2, x.ndim + 1))
    out = standardised(reshape(x, (x.shape[0], *channels, *space)), weight, bias, Rows(axes, axes[1:]), eps)
    return reshape(astype(out, dtype, copy=False), x.shape)


def group_norm(
    input: TensorLike,
    num_groups: int,
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    eps: float = 1e-05,
) -> Tensor:
    """Normalise each group of channels of each example of `(N, C, ...)`. Weight and bias have the shape `(C,)`."""
    x, gain, shift = _with_channels(op := "group_norm", input, weight=weight, bias=bias)
    (groups,) = _shapes.integers(op, "num_groups", [num_groups])
    if groups < 1 or x.shape[1] % groups:
        raise ValueError(f"{op}: num_groups must be positive and divide the {x.shape[1]} channels, got {groups}")
    return _group_norm(x, groups, gain, shift, number(op, "eps", eps))


@jit
def _by_running(x: Tensor, mean: Tensor, variance: Tensor, weight: Any, bias: Any, eps: float) -> Tensor:
    (x, dtype), shape = widened(x), (1, x.shape[1], *[1] * (x.ndim - 2))
    mean, variance, weight, bias = (_laid_out(item, x.dtype, shape) for item in (mean, variance, weight, bias))
    out = (x - mean) * ((1 if weight is None else weight) / sqrt(variance + eps))
    return astype(out if bias is None else out + bias, dtype, copy=False)


@jit
def _by_own(
    op: str, x: Tensor, mean: Any, variance: Any, weight: Any, bias: Any, momentum: float, eps: float
) -> Tensor:
    (x, dtype), shape = widened(x), (1, x.shape[1], *[1] * (x.ndim - 2))
    axes = (*[0] * (op == "batch_norm"), *range(2, x.ndim))
    rows, count = Rows(axes, axes), math.prod(x.shape[axis] for axis in axes)
    if count == 1:
        raise ValueError(f"{op}: a variance needs more than one value a channel, got shape {x.shape}")
    out = standardised(x, _laid_out(weight, x.dtype, shape), _laid_out(bias, x.dtype, shape), rows, eps)
    if mean is not None and x.size:
        scale, spread, centre, rest = moments_of(x.detach(), rows, eps)  # the graph computes them once
        for running, found in (
            (mean, (centre + rest) / scale),
            (variance, spread * (count / (count - 1)) / scale / scale),
        ):
            found = reshape(found if op == "batch_norm" else found.mean(0), running.shape)
            assign(op, running, widened(running)[0] * (1 - momentum) + found * momentum)
    return astype(out, dtype, copy=False)


def _by_channel(op: str, input: TensorLike, own: bool, momentum: float, eps: float, **given: Any) -> Tensor:
    x, mean, variance, weight, bias = _with_channels(op, input, **given)
    momentum, eps = number(op, "momentum", momentum), number(op, "eps", eps, 0 if op == "batch_norm" else -math.inf)
    if (mean is None) != (variance is None) or (mean is None and not own):
        raise ValueError(f"{op}: give both running_mean and running_var, or neither if it uses the input's statistics")
    if not own:
        return _by_running(x, mean, variance, weight, bias, eps)
    for name in () if mean is None else ("running_mean", "running_var"):
        check_updatable(op, name, given[name])
    return _by_own(op, x, mean, variance, weight, bias, momentum, eps)


def batch_norm(
    input: TensorLike,
    running_mean: TensorLike | None,
    running_var: TensorLike | None,
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-05,
) -> Tensor:
    """Normalise each channel of `(N, C, ...)` by the running statistics, or in training by the batch's own.

    Training moves the running ones, if given, in place by `momentum` toward the mean and the unbiased variance.
    """
    given = {"running_mean": running_mean, "running_var": running_var, "weight": weight, "bias": bias}
    return _by_channel("batch_norm", input, training, momentum, eps, **given)


def instance_norm(
    input: TensorLike,
    running_mean: TensorLike | None = None,
    running_var: TensorLike | None = None,
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-05,
) -> Tensor:
    """Normalise each channel of each example of `(N, C, ...)`. The running statistics are as in `batch_norm`."""
    given = {"running_mean": running_mean, "running_var": running_var, "weight": weight, "bias": bias}
    return _by_channel("instance_norm", input, use_input_stats, momentum, eps, **given)
