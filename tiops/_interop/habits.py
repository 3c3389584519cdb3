"""PyTorch's and Paddle's keywords, `dim` and `keepdim`. A call that has one means what it does there."""

import inspect
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate
from typing import Any

from tiops import _shapes
from tiops._dispatch.interpreters import overridable
from tiops._interop.numpy.operands import xp
from tiops._ops.sort.sort import TopK
from tiops._tensor.tensor import Tensor

KEYWORDS = frozenset(["dim", "dims", "keepdim", "unbiased"])
_GIVE_INDICES = ("max", "min", "median", "nanmedian")  # in PyTorch, along a dim. In Paddle they do not


def warn(message: str) -> None:
    """Warn at the user's line."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("tiops."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, stacklevel=level)


@cache
def _parameters(function: Callable[..., Any]) -> tuple[str, ...]:
    return tuple(inspect.signature(function).parameters)


def _extreme(find: Callable[..., Tensor], x: Tensor, axis: int, keepdims: bool = False) -> TopK:
    indices = find(x, _shapes.parse_axis(find.__name__[3:], axis, xp.ndim(x)), keepdims=True)
    values = xp.take_along_axis(x, indices, axis)
    return TopK(values, indices) if keepdims else TopK(values.squeeze(axis), indices.squeeze(axis))


def _sorted(x: Tensor, axis: int, descending: bool = False, stable: bool = True) -> TopK:
    indices = xp.argsort(x, axis, descending=descending, stable=stable)
    return TopK(xp.take_along_axis(x, indices, axis), indices)


@overridable
def split(x: Tensor, sizes: Any, axis: int = 0) -> tuple[Tensor, ...]:
    """Cut into parts of the listed sizes, of which one may be -1, or of one size but for the last."""
    length, given = (
        xp.shape(x)[_shapes.parse_axis("split", axis, xp.ndim(x))],
        _shapes.integers("split", "a size", sizes),
    )
    if not isinstance(sizes, Sequence):
        if given[0] < 1 and (length or given[0]):
            raise ValueError(f"split: the size of a part must be positive, got {sizes}")
        return tuple(xp.split(x, [*range(given[0], length, given[0] or 1)], axis))
    parts = [length - sum(given) - 1 if size == -1 and given.count(-1) == 1 else size for size in given]
    if not parts or any(size < 0 for size in parts) or sum(parts) != length:
        raise ValueError(f"split: the sizes {list(given)} must add up to the axis's, which is {length}")
    return tuple(xp.split(x, [*accumulate(parts[:-1])], axis))


def _no_median(*arguments: Any, **keywords: Any) -> Any:
    raise TypeError("median: with dim, PyTorch gives the lower middle value and its index; use axis, for NumPy's")


_ALONG_DIM: dict[str, Callable[..., Any]] = {
    "max": lambda *arguments, **keywords: _extreme(xp.argmax, *arguments, **keywords),
    "min": lambda *arguments, **keywords: _extreme(xp.argmin, *arguments, **keywords),
    "sort": _sorted,
    "split": split,
    "median": _no_median,
    "nanmedian": _no_median,
}


def respelled(function: Callable[..., Any], arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    """Call a public function, given some of `KEYWORDS`. A method passes None for an axis that it was not given."""
    name, own, positional, named = function.__name__, _parameters(function), [*arguments], dict(keywords)
    axis = "axes" if "axes" in own else "axis"
    at = own.index(axis) if axis in own else len(positional)
    is_positional = at < len(positional) and positional[at] is not None
    for theirs, ours in ("dim", axis), ("dims", axis), ("keepdim", "keepdims"):
        if theirs in named and ours in own:
            if ours in named or (ours == axis and is_positional):
                raise TypeError(f"{name}: {theirs} and {ours} are one argument; give only one of them")
            named[ours] = named.pop(theirs)
    if isinstance(dim := keywords.get("dim"), tuple | list) and not dim:
        raise ValueError(f"{name}: an empty dim may mean all axes or none; give dim=None or axis=()")
    if axis in named and at < len(positional) and not is_positional:
        positional[at] = named.pop(axis)
    if name in ("var", "std"):
        has_freedom = "correction" in named or "ddof" in named
        if has_freedom and "unbiased" in named:
            raise TypeError(f"{name}: give only one of unbiased, correction and ddof")
        if not has_freedom:
            named["correction"] = int(bool(named.pop("unbiased", True)))
    if unknown := KEYWORDS.intersection(named):
        raise TypeError(f"{name}: takes no {', '.join(sorted(unknown))}")
    if dim is not None and name in _ALONG_DIM:
        return _ALONG_DIM[name](*positional, **named)
    if is_positional and name in _GIVE_INDICES:
        warn(f"{name}: gives only the values, as in Paddle. Name the axis as axis=, or for PyTorch's indices as dim=")
    return function(*positional, **named)
