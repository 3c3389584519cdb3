"""The generator's choices and orders. Items that no tensor holds, such as strings, are picked on the host."""

import math
from collections.abc import MutableSequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiops import _dtypes, _shapes
from tiops._composite.random.parameters import (
    REAL,
    Draws,
    Rule,
    Sampler,
    Size,
    enforced,
    is_traced,
    read,
    written,
)
from tiops._dispatch.inputs import device_of
from tiops._dtypes import float64, int64, uint64
from tiops._ops.create.conversion import asarray
from tiops._ops.elementwise.comparison import where
from tiops._ops.index.take import take, take_along_axis
from tiops._ops.random.choosing import by_weight
from tiops._ops.random.sampling import RANDINT
from tiops._ops.shape.joining import concat
from tiops._ops.sort.argsort import argsort
from tiops._ops.sort.sort import sort
from tiops._tensor.tensor import Tensor, TensorLike

_CHANCES = REAL.but("Probabilities contain NaN", lambda p: p != p).but(
    "Probabilities are not non-negative", lambda p: p < 0
)
_SPARSE = 8  # times the sample, from which a population is not put in order as a whole


def _array(x: Any) -> Any:
    """Return a tensor, or a NumPy array, so that Python's floats are float64."""
    return asarray(x) if is_traced(x) else np.asarray(x)


def _taken(op: str, items: Any, indices: Tensor, axis: int, *, along: bool = False) -> Tensor:
    if isinstance(items, np.ndarray) and items.dtype not in _dtypes.CANONICAL:
        pick: Any = np.take_along_axis if along else np.take
        return pick(items, indices.numpy(), axis)  # type: ignore[no-any-return]
    return (take_along_axis if along else take)(asarray(items, device=indices.device), indices, axis=axis)


def _order(draw: Draws, axis: int = -1) -> Tensor:
    """Return the order of random 64-bit keys."""
    return argsort(draw(RANDINT, np.uint64(0), np.uint64(2**64 - 1), dtype=uint64), axis=axis)


def _below(draw: Draws, count: int, length: int) -> Tensor:
    return draw._replace(shape=(count,))(RANDINT, np.uint64(0), np.uint64(max(length - 1, 0)), dtype=int64)


def _distinct(draw: Draws, count: int, length: int) -> Tensor:
    """From a large population, take the first new items among `2 * count + 64`. They are too few once in 2**64."""
    if length < _SPARSE * (count + 8):
        return _order(draw._replace(shape=(length,)))[:count]
    items = _below(draw, 2 * count + 64, length)
    order = argsort(items, stable=True)
    ranked = take(items, order)
    firsts = concat([order[:1], where(ranked[1:] == ranked[:-1], len(items), order[1:])])
    return take(items, sort(firsts)[:count])


def _weights(p: Any, length: int, needed: int, device: str) -> Tensor:
    own = getattr(p, "dtype", float64)
    slack = math.sqrt(np.finfo(own if own in (np.float16, np.float32) else float64).eps)
    weights = read("choice", "p", p, _CHANCES, device)
    if weights.shape != (length,):
        raise ValueError(f"choice: a and p must have same size, and p one axis; got {length} and shape {weights.shape}")
    for rule in (
        Rule("Probabilities do not sum to 1", lambda p: abs(p.sum() - 1) > slack),
        Rule("Fewer non-zero entries in p than size", lambda p: (p > 0).sum() < needed),
    ):
        (weights,) = enforced("choice", rule, device, weights)
    return asarray(weights, device=device).detach()


class Sequences(Sampler):
    def _shuffled(self, op: str, length: int, x: Any = None) -> Tensor:
        return _order(self._draws(op, length, device_of([x])))

    def choice(
        self,
        a: TensorLike,
        size: Size = None,
        replace: bool = True,
        p: TensorLike | None = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Tensor:
        """Draw items along an axis of `a`, or from `range(a)`, evenly or by `p`. Their order is always random."""
        items, draw = _array(a), self._draws("choice", size, device_of([a, p]))
        if not items.ndim and items.dtype.kind not in "iu":
            raise ValueError(f"choice: a must be a sequence or an integer, got a 0-d {items.dtype}")
        length = items.shape[_shapes.parse_axis("choice", axis, items.ndim)] if items.ndim else int(items)
        count = math.prod(draw.shape)
        if count and not 0 < length <= 2**63:
            raise ValueError(
                f"choice: a must be a positive int64 or not empty, unless no samples are taken; got {length}"
            )
        if count > max(length, 0) and not replace:
            raise ValueError(f"choice: cannot take a larger sample, {count}, than the population when replace is False")
        if p is not None:
            weights = _weights(p, length, 0 if replace else count, draw.device)
            indices = by_weight("choice", weights, count, bool(replace), self._stream)
        else:
            indices = (_below if replace else _distinct)(draw, count, max(length, 0))
        return _taken("choice", items, indices.reshape(draw.shape), axis) if items.ndim else indices.reshape(draw.shape)

    def permutation(self, x: TensorLike, axis: int = 0) -> Tensor:
        """Return a copy of x whose slices along an axis are shuffled; or, for an integer, `range(x)` shuffled."""
        if isinstance(x, int | np.integer) or (isinstance(x, Tensor) and not x.ndim and x.dtype.kind in "iu"):
            return self._shuffled("permutation", max(int(x), 0), x)
        items = _array(x)
        length = items.shape[_shapes.parse_axis("permutation", axis, items.ndim)]
        return _taken("permutation", items, self._shuffled("permutation", length, x), axis)

    def permuted(self, x: TensorLike, *, axis: int | None = None, out: Any = None) -> Tensor:
        """Shuffle each line along an axis on its own, or without one all the elements."""
        items = _array(x)
        if out is not None and not isinstance(out, Tensor | np.ndarray):
            raise TypeError(f"permuted: out must be an array, got a {type(out).__name__}")
        if out is not None and out.shape != items.shape:
            raise ValueError(f"permuted: out must have the same shape as x, got {out.shape} and {items.shape}")
        if out is not None and not np.can_cast(items.dtype, out.dtype):
            raise TypeError(f"permuted: x is {items.dtype}, which cannot be cast safely to out's {out.dtype}")
        lines = items.reshape(-1) if axis is None else items
        at = _shapes.parse_axis("permuted", axis or 0, lines.ndim)
        order = _order(self._draws("permuted", lines.shape, device_of([x])), at)
        return written(out, _taken("permuted", lines, order, at, along=True).reshape(items.shape))

    def shuffle(self, x: Tensor | NDArray[Any] | MutableSequence[Any], axis: int = 0) -> None:
        """Shuffle in place the slices of a tensor or an array along an axis, or the items of a list."""
        length = len(x)
        if isinstance(x, Tensor):
            x[...] = self.permutation(x, axis)
        elif isinstance(x, np.ndarray):
            if not x.flags.writeable:
                raise ValueError("shuffle: the array is read-only")
            length = x.shape[_shapes.parse_axis("shuffle", axis, x.ndim)]
            x[...] = x.take(self._shuffled("shuffle", length).numpy(), axis)
        elif axis != 0:
            raise NotImplementedError("shuffle: only an array has an axis other than 0")
        else:
            for at, item in enumerate([x[at] for at in self._shuffled("shuffle", length).tolist()]):
                x[at] = item
