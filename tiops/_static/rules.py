"""Shape rules for the functions that hand a size to NumPy or loop over one, by name.

A rule takes the function and its arguments. Its result needs only the right shape, dtype and place on the tape.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tiops._dispatch.symbols import example_of
from tiops._ops.create.filled import zeros
from tiops._ops.create.ranges import range_length
from tiops._ops.shape.repeating import tile
from tiops._ops.shape.views import copy, sliced
from tiops._shapes import parse_axis, resized, span
from tiops._static.sizes import Size, free_in, unknown_integer


def _arange(arange: Any, /, start: Any = None, stop: Any = None, step: Any = 1, *more: Any, **options: Any) -> Any:
    start, stop = (None, start) if stop is None else (start, stop)
    given = 0 if start is None else start, stop, 1 if step is None else step
    if Size not in map(type, given):
        return arange(*given, *more, **options)
    empty = arange(example_of(given[0]) * 0, example_of(stop) * 0, example_of(given[2]), *more, **options)
    return zeros(range_length(*(x.item() if hasattr(x, "item") else x for x in given)), empty.dtype)


def _repeat(repeat: Any, /, x: Any = None, repeats: Any = None, axis: Any = None, *, a: Any = None) -> Any:
    a = x if a is None else a  # NumPy's name for it
    if not free_in(repeats):
        return repeat(a, repeats, axis)
    once = repeat(a, 1, axis)
    return tile(once, resized((1,) * once.ndim, (axis or 0) % once.ndim, repeats))


def _delete(delete: Any, /, arr: Any, obj: Any, axis: Any = None) -> Any:
    x = arr.ravel() if axis is None else arr
    size = x.shape[at := parse_axis("delete", axis or 0, x.ndim)]
    if isinstance(obj, slice):
        return copy(sliced(x, {at: slice(span("delete", obj, size)[2], None)}))
    if type(size) is int and type(obj) is not Size:
        return delete(arr, obj, axis)
    # Two indices may name one element, since the negative count from the end.
    removed = 1 if type(obj) is Size or np.ndim(obj) == 0 else unknown_integer()
    return copy(sliced(x, {at: slice(removed, None)}))


def _zeroed(item: Any, *, only_lists: bool = False) -> Any:
    if type(item) in (list, tuple):
        return type(item)(_zeroed(part, only_lists=only_lists and type(item) is tuple) for part in item)
    return item.example * 0 if type(item) is Size and not only_lists else item


def _on_values(function: Any, /, *arguments: Any, **options: Any) -> Any:
    """For a function whose numbers are elements or indices, of which only the types bear on its result's shape."""
    return function(*_zeroed(arguments), **{name: _zeroed(item) for name, item in options.items()})


def _subscript(function: Any, /, *arguments: Any) -> Any:
    return function(*_zeroed(arguments, only_lists=True))


def _diff(diff: Any, /, *arguments: Any, **options: Any) -> Any:
    _, order, axis, *_ = *arguments, None, None, None
    if not free_in(options.get("n", order)):
        return _on_values(diff, *arguments, **options)
    axis = options.get("axis", -1 if axis is None else axis)
    return sliced(_on_values(diff, *arguments, **options), {axis: slice(unknown_integer())}).copy()


def _one_row(x: Any) -> Any:
    return x.sum(0, keepdims=True).astype(x.dtype)


def _polyval(polyval: Any, /, p: Any, x: Any) -> Any:
    return polyval(_one_row(p) if Size in map(type, getattr(p, "shape", ())[:1]) else p, x)


_RULES: dict[str, Callable[..., Any]] = {
    "arange": _arange,
    "delete": _delete,
    "diff": _diff,
    "fold_rows": lambda _, step, first, terms, chosen: step.function(first, _one_row(terms)[0]),
    "fold_running": lambda _, step, seeds, terms, starts: step.function(seeds, terms),
    "polyval": _polyval,
    "repeat": _repeat,
    **dict.fromkeys(["getitem", "assignment"], _subscript),
    **dict.fromkeys(
        ["concat", "concatenate", "stack", "hstack", "vstack", "append", "isin", "searchsorted"], _on_values
    ),
    **dict.fromkeys(["take", "take_along_axis", "put_along_axis", "norm", "vector_norm", "cov"], _on_values),
    **dict.fromkeys(["quantile", "nanquantile", "percentile", "nanpercentile"], _on_values),
}


def ruled(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """Return what gives the shapes of a function's results: its rule, or else the function itself."""
    return partial(_RULES[name], function) if name in _RULES else function
