"""Class labels, and the loss against them. A label that is out of range is a ValueError."""

from typing import Any

from tiops import _dtypes, _shapes
from tiops._composite.nn.arguments import number, of_shape, reduction_of
from tiops._composite.nn.reducing import Reduction
from tiops._composite.parts import as_float, beside, widened
from tiops._composite.softmax import is_labelled, log_share_at, log_shares, picked
from tiops._dispatch.apply import as_tensor
from tiops._dtypes import DType, DTypeLike
from tiops._ops.create.conversion import astype
from tiops._ops.create.filled import positions
from tiops._ops.elementwise.checks import checked
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.rules import strong_product
from tiops._ops.index.take import take
from tiops._ops.nn.calling import takes_x
from tiops._ops.reduce import extremes
from tiops._ops.shape.views import expand_dims, reshape, squeeze
from tiops._tensor.tensor import Tensor, TensorLike
from tiops._transforms.jit.function import jit

_BAD_CLASS = "a label is outside [0, num_classes)"
_BAD_TARGET = "a label is outside [0, the number of classes), and is not ignore_index"


@jit
def _one_hot(labels: Tensor, count: int, dtype: DType) -> Tensor:
    labels = astype(labels, _dtypes.int64, copy=False)
    labels = checked("one_hot", _BAD_CLASS, (labels >= 0) & (labels < count), labels)
    return astype(expand_dims(labels, -1) == positions(count, _dtypes.int64, labels.device), dtype, copy=False)


@takes_x
def one_hot(tensor: TensorLike, num_classes: int = -1, dtype: DTypeLike = _dtypes.int64) -> Tensor:
    """Return a new last axis that is 1 at each label and 0 elsewhere.

    By default the classes end at the largest label, which must then be read, and so cannot be traced.
    """
    labels, (count,) = as_tensor("one_hot", tensor), _shapes.integers("one_hot", "num_classes", num_classes)
    if labels.dtype.kind not in "iu":
        raise TypeError(f"one_hot: labels must be integers, got {labels.dtype}")
    if type(count) is int and count == -1 and labels.size:
        count = max(int(extremes.max(labels)) + 1, 1)
    if type(count) is int and count < 1:
        raise ValueError(f"one_hot: num_classes must be positive, or -1 if there are labels to tell it, got {count}")
    return _one_hot(labels, count, _dtypes.parse("one_hot", dtype))


def _operands(
    op: str, input: TensorLike, target: TensorLike, weight: TensorLike | None, kinds: str
) -> tuple[Tensor, Tensor, Any]:
    x = as_float(op, input)
    wanted, axis = beside(op, target, x), min(x.ndim - 1, 1)
    if not x.ndim:
        raise ValueError(f"{op}: the input needs an axis of classes, got a 0-d tensor")
    if _dtypes.kind(wanted.dtype) not in kinds:
        raise TypeError(
            f"{op}: the target must be integer labels{' or float probabilities' * ('f' in kinds)}, got {wanted.dtype}"
        )
    is_labels = wanted.dtype.kind in "iu"
    shape = x.shape[:axis] + x.shape[axis + 1 :] if is_labels else x.shape
    if is_labels and not shape and wanted.shape == (1,):
        wanted = reshape(wanted, ())
    if wanted.shape != shape:
        kind = "labels" if is_labels else "probabilities"
        raise ValueError(f"{op}: scores of shape {x.shape} need {kind} of shape {shape}, got {wanted.shape}")
    return x, wanted, of_shape(op, "weight", weight, (x.shape[axis],), x)


def _labels(op: str, target: Tensor, axis: int, count: int, ignored: int) -> Tensor:
    """Return the labels with an axis for the classes, and -1 for those that are ignored."""
    labels = expand_dims(astype(target, _dtypes.int64, copy=False), axis)
    is_ignored = labels == ignored
    return where(is_ignored, -1, checked(op, _BAD_TARGET, is_ignored | (labels >= 0) & (labels < count), labels))


def _against_shares(x: Tensor, shares: Tensor, weight: Any, axis: int, smoothing: float | None) -> Tensor:
    count = x.shape[axis]
    shares = shares if smoothing is None else shares * (1 - smoothing) + smoothing / max(count, 1)
    shares = shares if weight is None else shares * reshape(weight, (count, *[1] * (x.ndim - axis - 1)))
    return strong_product(shares, log_shares(x, (axis,))).sum(axis, keepdims=True)


@jit
def _cross_entropy(
    op: str, x: Tensor, target: Tensor, weight: Any, ignored: int, reduction: str, smoothing: float | None
) -> Tensor:
    (x, dtype), axis = widened(x), min(x.ndim - 1, 1)
    weight, count, counted = None if weight is None else astype(weight, x.dtype, copy=False), x.shape[axis], None
    if target.dtype.kind not in "iu":
        scores = _against_shares(x, astype(target, x.dtype, copy=False), weight, axis, smoothing)
    else:
        labels = _labels(op, target, axis, count, ignored)
        is_counted = labels >= 0
        counted = (
            astype(is_counted, x.dtype) if weight is None else where(is_counted, take(weight, labels, mode="clip"), 0)
        )
        if smoothing is None:
            scores = strong_product(counted, (picked if op == "nll_loss" else log_share_at)(x, labels, axis))
        else:  # whatever an ignored row holds, it adds nothing, and gets no gradient
            shares = astype(is_labelled(x, labels, axis), x.dtype)
            scores = where(is_counted, _against_shares(where(is_counted, x, 0), shares, weight, axis, smoothing), 0)
    losses = 0 - scores
    if reduction == "mean":
        losses = losses.mean() if counted is None else losses.mean() / counted.mean()
    else:
        losses = losses.sum() if reduction == "sum" else squeeze(losses, axis)
    return astype(losses, dtype, copy=False)


def cross_entropy(
    input: TensorLike,
    target: TensorLike,
    weight: TensorLike | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: Reduction = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """Return the loss of logits against integer labels, or against probabilities of their own shape, as PyTorch does.

    The classes are along axis 1, or 0 for a vector. With labels, the mean is over the weights of those not ignored.
    A class that has no share of the target adds nothing, even if its logit is -inf.
    """
    operands = _operands(op := "cross_entropy", input, target, weight, "iuf")
    (ignored,) = _shapes.integers(op, "ignore_index", ignore_index)
    smoothing = number(op, "label_smoothing", label_smoothing, 0, 1)
    smoothing = None if type(smoothing) is float and not smoothing else smoothing
    return _cross_entropy(op, *operands, ignored, reduction_of(op, reduction, size_average, reduce), smoothing)


def nll_loss(
    input: TensorLike,
    target: TensorLike,
    weight: TensorLike | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: Reduction = "mean",
) -> Tensor:
    """As `cross_entropy` against labels, for an input that is already log-probabilities."""
    operands = _operands(op := "nll_loss", input, target, weight, "iu")
    (ignored,) = _shapes.integers(op, "ignore_index", ignore_index)
    return _cross_entropy(op, *operands, ignored, reduction_of(op, reduction, size_average, reduce), None)
