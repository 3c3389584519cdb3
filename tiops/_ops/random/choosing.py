"""Random orders, and random choices of indices and elements."""

import math
from typing import Any

import ml_dtypes

from tiops import _dtypes, _shapes
from tiops._dispatch.apply import apply, as_tensor
from tiops._dispatch.inputs import device_of
from tiops._dispatch.kinds.draw import Draw
from tiops._dispatch.stream import Stream
from tiops._math.random import philox
from tiops._ops.create.conversion import asarray
from tiops._ops.create.filled import zeros
from tiops._ops.elementwise.checks import checked
from tiops._ops.index.take import take
from tiops._ops.random.sampling import RANDINT, randint, shape_or_size
from tiops._ops.reduce import extremes
from tiops._ops.reduce.scans import cumulative_sum
from tiops._ops.shape.views import sliced
from tiops._ops.sort.argsort import argsort
from tiops._ops.sort.search import SEARCH
from tiops._runtime.devices import resolve
from tiops._runtime.places import DeviceLike
from tiops._shapes import ShapeLike
from tiops._tensor.tensor import Tensor, TensorLike

_ARRIVAL = Draw(
    name="arrival",
    inputs=("weights",),
    promote=lambda op, given: (tuple(given), _dtypes.int64 if given[0] is _dtypes.float64 else _dtypes.int32),
    scalar={"if": philox.arrival},
)


def _population(op: str, x: Any, axis: int, device: str) -> tuple[Tensor | None, int]:
    """Return what is drawn from, or None if x is a count that stands for a range, and how many items that has."""
    if not isinstance(x, Tensor) and hasattr(x, "__index__") and not getattr(x, "ndim", 0):
        return None, _shapes.parse_shape(op, x)[0]
    items = x.to(device) if isinstance(x, Tensor) else asarray(x, device=device)
    if not items.ndim:
        raise ValueError(f"{op}: needs a Python integer or an array with an axis, got a 0-d {items.dtype}")
    return items, items.shape[_shapes.parse_axis(op, axis, items.ndim)]


def permutation(
    x: TensorLike, axis: int = 0, *, device: DeviceLike | None = None, generator: Stream | None = None
) -> Tensor:
    """Return a copy of x shuffled along an axis, with gradients; or, for an integer, `range(x)` shuffled, as int64.

    The order is that of random 64-bit keys, and the same on every device.
    """
    name = device_of([x]) if device is None else resolve("permutation", device)
    items, count = _population("permutation", x, axis, name)
    order = argsort(randint(0, 2**64, count, _dtypes.uint64, device=name, generator=generator))
    return order if items is None else take(items, order, axis=axis)


def _real(op: str, weights: Tensor) -> Tensor:
    if weights.dtype.kind == "c":
        raise TypeError(f"{op}: unsupported dtype {weights.dtype}; weights are real")
    return weights.detach().astype(_dtypes.float64 if weights.dtype is _dtypes.float64 else _dtypes.float32, copy=False)


def _check_count(op: str, count: int, length: int, replace: bool) -> None:
    if count > (math.inf if replace and length else length):
        raise ValueError(f"{op}: cannot draw {count} of {length} items" + ("" if replace else " without replacement"))


def by_weight(op: str, weights: Tensor, count: int, replace: bool, generator: Stream | None) -> Tensor:
    """Return `count` indices for each row of float32 or float64 weights."""
    *rows, length = weights.shape
    if not length:
        return zeros((*rows, 0), _dtypes.int64, device=weights.device)
    largest, valid = extremes.max(weights, -1, keepdims=True), (weights >= 0) & (weights < math.inf)
    if replace:
        weights = checked(op, "weights must be finite, not negative and not all zero", valid & (largest > 0), weights)
        # Sums of integers are exact: they never fall, a zero weight gets no share, and every device has the same.
        ends = cumulative_sum((weights / largest * 2.0 ** (62 - length.bit_length())).astype(_dtypes.int64), axis=-1)
        extent, shape = sliced(ends, {-1: slice(-1, None)}) - 1, (*rows, count)
        points = apply(RANDINT, 0, extent, shape=shape, dtype=_dtypes.int64, generator=generator)
        return apply(SEARCH, sliced(ends, {-1: slice(-1)}), points, right=True)
    valid &= (weights > 0).sum(-1, keepdims=True) >= count
    weights = checked(op, "weights must be finite and not negative, with a positive one for each draw", valid, weights)
    # Exponential waits with these rates end in the order of successive draws.
    return sliced(argsort(apply(_ARRIVAL, weights, generator=generator)), {-1: slice(count)})


def multinomial(
    x: TensorLike, num_samples: int = 1, replacement: bool = False, *, generator: Stream | None = None
) -> Tensor:
    """Return int64 indices along the last axis, drawn in proportion to the weights x, as in PyTorch and Paddle.

    The last axis of the result has `num_samples` elements, in the order drawn. Weights that are negative or not finite,
    or too few positive ones, are a ValueError, on a GPU when the result is read.
    """
    weights = _real("multinomial", as_tensor("multinomial", x))
    (count,) = _shapes.integers("multinomial", "num_samples", [num_samples])
    if not weights.ndim or count < 0:
        raise ValueError(f"multinomial: cannot draw {count} indices from weights of shape {weights.shape}")
    _check_count("multinomial", count, weights.shape[-1], replacement)
    return by_weight("multinomial", weights, count, bool(replacement), generator)


def _probabilities(p: Tensor, length: int) -> Tensor:
    weights = _real("choice", p)
    if p.shape != (length,):
        raise ValueError(f"choice: p must have shape ({length},), one probability for each item, got {p.shape}")
    slack = math.sqrt(ml_dtypes.finfo(p.dtype if p.dtype in _dtypes.FLOATS[:2] else _dtypes.float32).eps)
    return checked("choice", "the probabilities do not sum to 1", abs(weights.sum() - 1) <= slack, weights)


def choice(
    a: TensorLike,
    shape: ShapeLike | None = None,
    replace: bool = True,
    p: TensorLike | None = None,
    axis: int = 0,
    *,
    size: ShapeLike | None = None,
    device: DeviceLike | None = None,
    generator: Stream | None = None,
) -> Tensor:
    """Return items drawn from an axis of `a`, with gradients; or, if that is an integer, from `range(a)`.

    `shape` takes the place of the axis. The items are equally likely, or have the probabilities `p`. If those do not
    sum to 1, that is a ValueError, on a GPU when the result is read.
    """
    name = device_of([a, p]) if device is None else resolve("choice", device)
    sizes = shape_or_size("choice", shape, size) or ()
    (items, length), count = _population("choice", a, axis, name), math.prod(sizes)
    _check_count("choice", count, length, replace)
    if p is not None:
        weights = _probabilities(p.to(name) if isinstance(p, Tensor) else asarray(p, device=name), length)
        indices = by_weight("choice", weights, count, bool(replace), generator)
    elif replace:
        indices = randint(0, max(length, 1), count, device=name, generator=generator)
    else:
        indices = sliced(permutation(length, device=name, generator=generator), {0: slice(count)})
    return indices.reshape(sizes) if items is None else take(items, indices.reshape(sizes), axis=axis)
