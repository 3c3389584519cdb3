"""Methods that PyTorch and Paddle have, and ndarray lacks. docs/migrating.md lists what differs."""

# mypy: disable-error-code="misc, no-any-return"

from __future__ import annotations

import math
from collections.abc import Callable
from numbers import Integral
from types import MethodType
from typing import Any

from tiops import _dtypes, _shapes
from tiops._dispatch.apply import as_tensor
from tiops._dispatch.interpreters import overridable
from tiops._dtypes import DTypeLike
from tiops._interop import habits
from tiops._interop.numpy.operands import xp
from tiops._methods.protocols import caller
from tiops._ops.create import conversion
from tiops._ops.shape import views
from tiops._shapes import AxisLike, ShapeLike
from tiops._tensor.tensor import Tensor, TensorLike


def sizes_of(given: tuple[Any, ...]) -> Any:
    """Return the integers of `f(2, 3)` or `f((2, 3))`."""
    return given[0] if len(given) == 1 else given


def _one_axis(op: str, dim: Any, axis: Any, default: Any = None) -> Any:
    if dim is not None and axis is not None:
        raise TypeError(f"{op}: dim and axis are one argument; give only one of them")
    return next((given for given in (dim, axis) if given is not None), default)


@overridable
def _expand(x: Tensor, shape: ShapeLike) -> Tensor:
    sizes = _shapes.integers("expand", "shape", shape)
    if len(sizes) < x.ndim:
        raise ValueError(f"expand: shape {x.shape} has more axes than {sizes}")
    own = (*sizes[: len(sizes) - x.ndim], *x.shape)
    kept = [old if type(new) is int and new == -1 else new for old, new in zip(own, sizes, strict=True)]
    return xp.broadcast_to(x, kept)


@overridable
def _contiguous(x: Tensor) -> Tensor:
    return x if views.is_dense(x) else views.copy(x)


@overridable
def _chunk(x: Tensor, chunks: int, axis: int) -> tuple[Tensor, ...]:
    length, (count,) = x.shape[_shapes.parse_axis("chunk", axis, x.ndim)], _shapes.integers("chunk", "chunks", [chunks])
    if count < 1:
        raise ValueError(f"chunk: chunks must be positive, got {count}")
    return habits.split(x, -(-length // count) if length else [0] * count, axis)


@overridable
def _narrow(x: Tensor, axis: int, start: int, length: int) -> Tensor:
    size = x.shape[at := _shapes.parse_axis("narrow", axis, x.ndim)]
    first = start + size if start < 0 else start
    if not 0 <= first <= first + length <= size:
        raise IndexError(f"narrow: {length} elements from {start} do not fit an axis of {size}")
    return x[(*[slice(None)] * at, slice(first, first + length))]


@overridable
def _gather(x: Tensor, axis: int, index: Tensor) -> Tensor:
    at = _shapes.parse_axis("gather", axis, x.ndim)
    if index.ndim != x.ndim or any(n > x.shape[k] for k, n in enumerate(index.shape) if k != at):
        raise ValueError(f"gather: an index of shape {index.shape} does not fit {x.shape}, apart from dim {axis}")
    return xp.take_along_axis(x[tuple(slice(None if k == at else n) for k, n in enumerate(index.shape))], index, at)


@overridable
def merged(x: Tensor, first: int, last: int) -> Tensor:
    """Return x with a run of its axes as one."""
    start, end = (_shapes.parse_axis("flatten", axis, x.ndim or 1) for axis in (first, last))
    if start > end:
        raise ValueError(f"flatten: the first axis, {first}, comes after the last, {last}")
    return xp.reshape(x, (*x.shape[:start], math.prod(x.shape[start : end + 1]), *x.shape[end + 1 :]))


@overridable
def _unflatten(x: Tensor, axis: int, shape: ShapeLike) -> Tensor:
    at = _shapes.parse_axis("unflatten", axis, x.ndim)
    sizes = xp.reshape(xp.broadcast_to(xp.zeros((), device=x.device), x.shape[at]), shape).shape
    return xp.reshape(x, (*x.shape[:at], *sizes, *x.shape[at + 1 :]))


def _split(x: Tensor, sizes: Any, at: int | None = None, /, *, dim: Any = None, axis: Any = None) -> tuple[Tensor, ...]:
    """Return views of the listed sizes. One number is a part's size beside `dim`, and their count beside `axis`."""
    chosen = _one_axis("split", at, _one_axis("split", dim, axis), 0)
    if isinstance(sizes, tuple | list) or dim is not None:
        return habits.split(x, sizes, chosen)
    if axis is None:
        raise TypeError(f"split: add dim= for PyTorch's parts of size {sizes}, or axis= for Paddle's {sizes} parts")
    return tuple(xp.split(x, sizes, axis))


class Borrowed:
    def clone(self: Tensor) -> Tensor:
        """Return a dense copy, through which gradients flow."""
        return views.copy(self)

    def contiguous(self: Tensor) -> Tensor:
        """Return the tensor itself if it is dense in C order, and otherwise a copy that is."""
        return _contiguous(self)

    def is_contiguous(self: Tensor) -> bool:
        return views.is_dense(self)

    def is_floating_point(self: Tensor) -> bool:
        return _dtypes.kind(self.dtype) == "f"

    def is_complex(self: Tensor) -> bool:
        return self.dtype.kind == "c"

    def numel(self: Tensor) -> int:
        return self.size

    def dim(self: Tensor) -> int:
        return self.ndim

    def element_size(self: Tensor) -> int:
        return self.itemsize

    def cpu(self: Tensor) -> Tensor:
        return self.to("cpu")

    def cuda(self: Tensor) -> Tensor:
        return self.to("cuda")

    def cast(self: Tensor, dtype: DTypeLike) -> Tensor:
        """Return the tensor in a dtype: itself, if it has that already."""
        return conversion.astype(self, dtype, copy=False)

    def type_as(self: Tensor, other: Tensor) -> Tensor:
        return self.cast(other.dtype)

    def new_zeros(self: Tensor, *shape: Any, dtype: DTypeLike | None = None) -> Tensor:
        return self.new_full(sizes_of(shape), 0, dtype=dtype)

    def new_ones(self: Tensor, *shape: Any, dtype: DTypeLike | None = None) -> Tensor:
        return self.new_full(sizes_of(shape), 1, dtype=dtype)

    def new_full(self: Tensor, shape: ShapeLike, value: TensorLike, *, dtype: DTypeLike | None = None) -> Tensor:
        """Return a filled tensor on this one's device, and by default of its dtype."""
        return xp.full(shape, value, self.dtype if dtype is None else dtype, device=self.device)

    def t(self: Tensor) -> Tensor:
        if self.ndim > 2:
            raise ValueError(f"t: takes at most two axes, got shape {self.shape}; use .mT for a stack of matrices")
        return self.T

    def permute(self: Tensor, *dims: Any) -> Tensor:
        return views.permute_dims(self, sizes_of(dims))

    def expand(self: Tensor, *shape: Any) -> Tensor:
        """Return a read-only view that is broadcast to a shape, in which -1 keeps an axis's size."""
        return _expand(self, sizes_of(shape))

    def expand_as(self: Tensor, other: Tensor) -> Tensor:
        return xp.broadcast_to(self, other.shape)

    def reshape_as(self: Tensor, other: Tensor) -> Tensor:
        return xp.reshape(self, other.shape)

    def view_as(self: Tensor, other: Tensor) -> Tensor:
        return self.view(other.shape)

    def unflatten(self: Tensor, dim: int, sizes: ShapeLike) -> Tensor:
        return _unflatten(self, dim, sizes)

    def tile(self: Tensor, *reps: Any) -> Tensor:
        return xp.tile(self, sizes_of(reps))

    def flip(self: Tensor, *axes: Any, **named: AxisLike) -> Tensor:
        """Return a copy with some axes reversed. `tiops.flip` gives a view."""
        return views.copy(xp.flip(self, *([sizes_of(axes)] if axes else []), **named))

    def diag(self: Tensor, diagonal: int = 0) -> Tensor:
        """Return a matrix with a vector on a diagonal, or a copy of a matrix's. `tiops.diag` gives a view of that."""
        found = xp.diag(self, diagonal)
        return views.copy(found) if self.ndim == 2 else found

    def tril(self: Tensor, diagonal: int = 0) -> Tensor:
        return xp.tril(self, diagonal)

    def triu(self: Tensor, diagonal: int = 0) -> Tensor:
        return xp.triu(self, diagonal)

    def narrow(self: Tensor, dim: int, start: int, length: int) -> Tensor:
        return _narrow(self, dim, start, length)

    def chunk(self: Tensor, chunks: int, dim: int | None = None, *, axis: int | None = None) -> tuple[Tensor, ...]:
        """Return at most `chunks` views, all but the last of one size."""
        return _chunk(self, chunks, _one_axis("chunk", dim, axis, 0))

    @property
    def split(self: Tensor) -> Callable[..., tuple[Tensor, ...]]:
        """A method, which scikit-learn does not find: it would take a tensor of folds for a splitter."""
        if caller(1, "sklearn"):
            raise AttributeError("split")
        return MethodType(_split, self)

    def unbind(self: Tensor, dim: int | None = None, *, axis: int | None = None) -> tuple[Tensor, ...]:
        return xp.unstack(self, axis=_one_axis("unbind", dim, axis, 0))

    def gather(self: Tensor, dim: int, index: TensorLike) -> Tensor:
        """Return PyTorch's `gather`. Paddle's, whose index comes first, is `take`."""
        return _gather(self, _before_index("gather", dim), as_tensor("gather", index))

    def index_select(self: Tensor, dim: int, index: TensorLike) -> Tensor:
        return xp.take(self, xp.atleast_1d(index), _before_index("index_select", dim))

    def masked_fill(self: Tensor, mask: TensorLike, value: TensorLike) -> Tensor:
        """Return a copy that has a value where a mask of bools is true, in this tensor's dtype."""
        if (chosen := as_tensor("masked_fill", mask)).dtype.kind != "b":
            raise TypeError(f"masked_fill: the mask must be of bools, got {chosen.dtype}")
        return xp.where(chosen, xp.full((), value, self.dtype, device=self.device), self)

    def clamp(self: Tensor, min: TensorLike | None = None, max: TensorLike | None = None) -> Tensor:
        return self.clip(min, max)

    def add(self: Tensor, other: TensorLike, *, alpha: Any = None) -> Tensor:
        return xp.add(self, scaled(other, alpha))

    def sub(self: Tensor, other: TensorLike, *, alpha: Any = None) -> Tensor:
        return xp.subtract(self, scaled(other, alpha))

    def lerp(self: Tensor, end: TensorLike, weight: Any) -> Tensor:
        """Return `self + weight * (end - self)`, which is exact at both ends."""
        span = xp.subtract(end, self)
        return xp.where(weight < 0.5, self + weight * span, end - (1 - weight) * span)

    def logsumexp(self: Tensor, dim: AxisLike = None, keepdim: bool = False, **options: Any) -> Tensor:
        axis, keepdims = _one_axis("logsumexp", dim, options.pop("axis", None)), options.pop("keepdims", keepdim)
        return xp.logsumexp(self, axis, keepdims=keepdims, **options)

    def norm(self: Tensor, p: Any = 2, dim: AxisLike = None, keepdim: bool = False, **options: Any) -> Tensor:
        """Return `linalg.vector_norm`, over all the elements by default."""
        axis, keepdims = _one_axis("norm", dim, options.pop("axis", None)), options.pop("keepdims", keepdim)
        return xp.linalg.vector_norm(self, ord=2 if p == "fro" else p, axis=axis, keepdims=keepdims, **options)


def _before_index(op: str, dim: Any) -> int:
    if not isinstance(dim, Integral):
        raise TypeError(f"{op}: takes (dim, index), as in PyTorch; for Paddle's (index, axis), use take")
    return int(dim)


def scaled(x: Any, alpha: Any) -> Any:
    return x if alpha is None else x * alpha if isinstance(x, int | float) else xp.multiply(x, alpha)


class Casts:
    """Apart from the rest, whose annotations these names would shadow."""

    def half(self: Tensor) -> Tensor:
        return self.cast(_dtypes.float16)

    def bfloat16(self: Tensor) -> Tensor:
        return self.cast(_dtypes.bfloat16)

    def float(self: Tensor) -> Tensor:
        return self.cast(_dtypes.float32)

    def double(self: Tensor) -> Tensor:
        return self.cast(_dtypes.float64)

    def int(self: Tensor) -> Tensor:
        return self.cast(_dtypes.int32)

    def long(self: Tensor) -> Tensor:
        return self.cast(_dtypes.int64)

    def bool(self: Tensor) -> Tensor:
        return self.cast(_dtypes.bool_)
