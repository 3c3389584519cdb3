"""Class labels, and the loss against them. A label that is out of range is a ValueError."""

from typing import Any, Literal

from tiops import _dtypes, _shapes
from tiops._composite.parts import as_float, beside, check_share, widened
from tiops._composite.softmax import log_shares
from tiops._dispatch.apply import as_tensor
from tiops._dtypes import DType, DTypeLike
from tiops._ops.create.conversion import astype
from tiops._ops.create.filled import positions
from tiops._ops.elementwise.checks import checked
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.rules import strong_product
from tiops._ops.reduce import extremes
from tiops._ops.shape.views import expand_dims
from tiops._tensor.tensor import Tensor, TensorLike
from tiops._transforms.jit.function import jit

_BAD_CLASS = "a label is outside [0, num_classes)"
_BAD_TARGET = "a label is outside [0, the number of classes), and is not ignore_index"


@jit
def _one_hot(labels: Tensor, count: int, dtype: DType) -> Tensor:
    labels = astype(labels, _dtypes.int64, copy=False)
    labels = checked("one_hot", _BAD_CLASS, (labels >= 0) & (labels < count), labels)
    return astype(expand_dims(labels, -1) == positions(count, _dtypes.int64, labels.device), dtype, copy=False)


def one_hot(x: TensorLike, num_classes: int = -1, dtype: DTypeLike = _dtypes.int64) -> Tensor:
    """Return a new last axis that is 1 at each label and 0 elsewhere.

    By default the classes end at the largest label, which must then be read, and so cannot be traced.
    """
    labels, (count,) = as_tensor("one_hot", x), _shapes.integers("one_hot", "num_classes", num_classes)
    if labels.dtype.kind not in "iu":
        raise TypeError(f"one_hot: labels must be integers, got {labels.dtype}")
    if type(count) is int and count == -1 and labels.size:
        count = max(int(extremes.max(labels)) + 1, 1)
    if type(count) is int and count < 1:
        raise ValueError(f"one_hot: num_classes must be positive, or -1 if there are labels to tell it, got {count}")
    return _one_hot(labels, count, _dtypes.parse("one_hot", dtype))


def _check_shapes(x: Tensor, target: Tensor, weight: Tensor | None, axis: int) -> None:
    is_labels = target.dtype.kind in "iu"
    wanted = x.shape[:axis] + x.shape[axis + 1 :] if is_labels else x.shape
    if target.shape != wanted:
        kind = "labels" if is_labels else "probabilities"
        raise ValueError(f"cross_entropy: logits of shape {x.shape} need {kind} of shape {wanted}, got {target.shape}")
    if weight is not None and weight.shape != (x.shape[axis],):
        raise ValueError(f"cross_entropy: weight must have shape ({x.shape[axis]},), got {weight.shape}")


@jit
def _cross_entropy(x: Tensor, target: Tensor, weight: Any, ignored: int, reduction: str, smoothing: float) -> Tensor:
    (x, dtype), axis = widened(x), min(x.ndim - 1, 1)
    _check_shapes(x, target, weight, axis)
    count, along = x.shape[axis], (x.shape[axis], *[1] * (x.ndim - axis - 1))
    weight = 1.0 if weight is None else astype(weight, x.dtype, copy=False).reshape(along)
    divisor: Any
    if target.dtype.kind in "iu":
        labels = expand_dims(astype(target, _dtypes.int64, copy=False), axis)
        counted = labels != ignored
        labels = checked("cross_entropy", _BAD_TARGET, ~counted | (labels >= 0) & (labels < count), labels)
        target = astype(counted & (labels == positions(along, _dtypes.int64, x.device)), x.dtype)
        # Whatever an ignored row holds, it adds nothing, and gets no gradient.
        x, divisor, weight = where(counted, x, 0), (target * weight).sum(axis).mean(), weight * astype(counted, x.dtype)
    else:
        target, divisor = astype(target, x.dtype, copy=False), 1
    shares = (target * (1 - smoothing) + smoothing / max(count, 1)) * weight
    losses = 0 - strong_product(shares, log_shares(x, (axis,))).sum(axis)
    if reduction != "none":
        losses = losses.sum() if reduction == "sum" else losses.mean() / divisor
    return astype(losses, dtype, copy=False)


def cross_entropy(
    input: TensorLike,
    target: TensorLike,
    weight: TensorLike | None = None,
    *,
    ignore_index: int = -100,
    reduction: Literal["mean", "sum", "none"] = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """Return the loss of logits against integer labels, or against probabilities of their own shape, as PyTorch does.

    The classes are along axis 1, or 0 for a vector. With labels, the mean is over the weights of those not ignored.
    A class that has no share of the target adds nothing, even if its logit is -inf.
    """
    op = "cross_entropy"
    logits, (ignored,) = as_float(op, input), _shapes.integers(op, "ignore_index", ignore_index)
    wanted, weights = beside(op, target, logits), None if weight is None else beside(op, weight, logits)
    if not logits.ndim:
        raise ValueError(f"{op}: the logits need an axis of classes, got a 0-d tensor")
    if _dtypes.kind(wanted.dtype) not in "iuf":
        raise TypeError(f"{op}: the target must be integer labels or float probabilities, got {wanted.dtype}")
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"{op}: reduction must be 'mean', 'sum' or 'none', got {reduction!r}")
    return _cross_entropy(
        logits, wanted, weights, ignored, reduction, check_share(op, "label_smoothing", label_smoothing)
    )
