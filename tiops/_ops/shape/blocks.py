"""Arrays that are written as their parts: nested lists of blocks, and the notations `r_[...]` and `c_[...]`."""

import math
from typing import Any

from tiops import _shapes, _trees
from tiops._dispatch.apply import as_tensor
from tiops._dispatch.inputs import device_of
from tiops._dispatch.symbols import example_of
from tiops._ops.create.filled import zeros
from tiops._ops.create.grids import mgrid
from tiops._ops.inspection import result_type
from tiops._ops.shape.assembling import array, ravel
from tiops._ops.shape.joining import as_tensors, concat
from tiops._ops.shape.repeating import tile
from tiops._ops.shape.views import copy, moveaxis, reshape, sliced
from tiops._runtime.devices import device_guard
from tiops._shapes import ShapeLike
from tiops._tensor.tensor import Tensor, TensorLike


def _depth(item: Any) -> int:
    if isinstance(item, tuple):
        raise TypeError("block: only lists arrange blocks, got a tuple")
    if not isinstance(item, list):
        return 0
    if len(depths := set(map(_depth, item))) != 1:
        raise ValueError("block: no list may be empty, and all blocks must be nested equally deep")
    return 1 + depths.pop()


def block(arrays: Any) -> Tensor:
    """Join nested lists of arrays: the innermost along the last axis, the next along the one before, and so on."""
    depth, (leaves, structure) = _depth(arrays), _trees.flatten(arrays)
    tensors = as_tensors("block", leaves)
    rank = max(depth, *(x.ndim for x in tensors))

    def joined(item: Any, level: int) -> Tensor:
        return concat([joined(x, level - 1) for x in item], -level) if level else array(item, copy=None, ndmin=rank)

    return joined(_trees.unflatten(structure, tensors), depth) if depth else copy(tensors[0])


def resize(a: TensorLike, new_shape: ShapeLike) -> Tensor:
    """Return the elements in C order, repeated or cut to fill a shape. An empty array gives zeros."""
    flat, shape = ravel(as_tensor("resize", a)), _shapes.parse_shape("resize", new_shape)
    if not flat.size:
        return zeros(shape, flat.dtype, device=flat.device)
    kept = {0: slice(size := math.prod(shape))}
    return reshape(sliced(tile(sliced(flat, kept), -(-size // flat.size)), kept), shape)


class _Concatenator:
    """Indexed by arrays, numbers and slices, joins them. A slice is a range, as in `mgrid`.

    A string in front, "axis", "axis,rank" or "axis,rank,start", gives the axis to join along, the least rank of each
    part, and where among its axes a part of a lower rank has its own.
    """

    def __init__(self, name: str, *settings: int) -> None:
        self._name, self._settings = name, settings

    def _read(self, text: str) -> tuple[int, ...]:
        try:
            given = [int(part) for part in text.split(",", 2)]
        except ValueError:
            raise ValueError(f"{self._name}: takes 'axis', 'axis,rank' or 'axis,rank,start', got {text!r}") from None
        return *given, *self._settings[len(given) :]

    def __getitem__(self, key: Any) -> Tensor:
        items = list(key) if isinstance(key, tuple) else [key]
        axis, rank, start = self._read(items.pop(0)) if items and isinstance(items[0], str) else self._settings
        with device_guard(device_of(_trees.flatten(items)[0])):
            items = [mgrid[item] if isinstance(item, slice) else item for item in items]
            items = [x if isinstance(example_of(x), int | float | complex) else array(x, copy=None) for x in items]
            dtype, parts = result_type(*items), []
            for item in items:
                own, part = getattr(item, "ndim", 0), array(item, dtype, copy=None, ndmin=rank)
                first = start if start >= 0 else start + rank - own + 1
                parts.append(moveaxis(part, range(-own, 0), range(first, first + own)) if 0 < own < rank else part)
        return concat(parts, axis)


r_, c_ = _Concatenator("r_", 0, 1, -1), _Concatenator("c_", -1, 2, 0)
