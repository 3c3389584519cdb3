"""Reading and assigning with square brackets, by NumPy's rules."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from tiops._dispatch import interpreters
from tiops._dispatch.apply import apply
from tiops._dispatch.interpreters import EAGER, evaluator, overridable
from tiops._dispatch.kinds.elementwise import COPY
from tiops._dispatch.kinds.inplace import ASSIGN, update_at_once
from tiops._dispatch.kinds.view import check_writable
from tiops._ops.create.conversion import with_memory
from tiops._ops.elementwise.arithmetic import add
from tiops._ops.elementwise.comparison import where
from tiops._ops.index.adding import add_by_index
from tiops._ops.index.assignment import as_values, fitted, put
from tiops._ops.index.augmented import update
from tiops._ops.index.basic import INDEX, basic_view, cut_layout
from tiops._ops.index.gather_scatter import gather, gather_by_index
from tiops._ops.index.keys import Key, is_mask, parse
from tiops._ops.index.masked import Masked, assigned, masked
from tiops._ops.index.nonzeros import flatnonzero, nonzero
from tiops._ops.index.positions import Indices, Selection, locate
from tiops._ops.index.swaps import check_swap
from tiops._ops.index.updates import commit
from tiops._ops.reduce import extremes
from tiops._ops.shape.views import SLICE, Part, broadcast_to, moveaxis, reshape
from tiops._runtime.memory.buffers import DeviceBuffer, HostBuffer, OwnBuffer
from tiops._tensor.placeholder import Placeholder
from tiops._tensor.tensor import Tensor, view
from tiops._tensor.views import attach, root_of, steps_to

_ASSIGNMENT = "assignment"
_stack = interpreters.stack.get
_MEMORY = {HostBuffer, OwnBuffer, DeviceBuffer}  # a set is quicker than `isinstance`


def _is_shared(mask: Tensor) -> bool:
    """Return whether all the examples of a `vmap` have one mask, whose values are known."""
    own: Any = evaluator().lift("index", mask)
    return isinstance(own._buffer, Placeholder) and not isinstance(with_memory(own)._buffer, Placeholder)


def _chosen(part: Tensor, key: Key) -> tuple[Tensor, int, list[Indices]]:
    """Return the view with its indexed axes side by side where NumPy puts them, the first one, and the indices."""
    arrays: dict[int, Indices] = {}
    for axis, item in key.arrays.items():
        if not is_mask(item):
            arrays[axis] = item
        elif not item.size:  # it chooses nothing, which even a graph knows
            arrays.update(enumerate(np.nonzero(np.empty(item.shape, bool)), axis))
        elif isinstance(item, Tensor) and not _is_shared(item):
            arrays.update(enumerate(nonzero(item if item.ndim else reshape(item, 1)), axis))
        else:
            arrays.update(
                enumerate(np.nonzero(np.atleast_1d(item.numpy() if isinstance(item, Tensor) else item)), axis)
            )
    if not key.together:
        part = moveaxis(part, [*arrays], range(len(arrays)))
    return part, min(arrays) if key.together else 0, [*arrays.values()]


def _is_one_mask(key: Key) -> bool:
    return len(key.arrays) == 1 and is_mask(*key.arrays.values())


def _by_mask(part: Tensor, key: Key) -> Selection | None:
    """Return what a key's only array chooses, if that is a mask with values: its flat positions need no checks."""
    (axis, mask), *others = key.arrays.items()
    if others or not key.together or not isinstance(mask, Tensor) or not is_mask(mask) or interpreters.is_tracing():
        return None
    return Selection(flatnonzero(mask), axis, axis + mask.ndim, distinct=True) if mask.ndim and mask.size else None


def _traced_mask(key: Key) -> tuple[Tensor, int] | None:
    """Return a key's only array and its axis, if that is a mask whose count a jitted function cannot know."""
    (axis, mask), *others = key.arrays.items()
    if not evaluator().is_cached or others or not key.together:
        return None
    return (mask, axis) if isinstance(mask, Tensor) and is_mask(mask) and mask.ndim and mask.size else None


def getitem(x: Tensor, key: Any) -> Tensor:
    buffer, own = x._buffer, x._layout
    if x._tracked or _stack()[-2] is not EAGER or type(buffer) not in _MEMORY:
        return _read(x, key)
    parts: tuple[Part, ...]
    # The commonest keys of one axis are written out: the call of `basic_view` would be an eighth of their time.
    if (kind := type(key)) is int and (sizes := own[2]) and 0 <= key < sizes[0]:
        layout, copy, steps = cut_layout(own, INDEX)
        if copy:
            return copy(buffer, x._offset + key * steps[0])  # type: ignore[no-any-return]
        offset, parts = x._offset + key * steps[0], (key,)
    elif kind is slice and (sizes := own[2]):
        try:
            first, stop, step = key.indices(sizes[0])
        except (TypeError, ValueError):
            return _read(x, key)
        count = stop - first if step == 1 else -((first - stop) // step)
        count = count if count > 0 else 0
        layout, _, steps = cut_layout(own, count if step == 1 else (step, count))
        offset, parts = x._offset + first * steps[0], ((first, step, count),)
    elif found := basic_view(x, key):
        layout, offset, parts, copy = found
        if copy:
            return copy(buffer, offset)
    else:
        return _read(x, key)
    attach(part := view(buffer, layout, offset), x, SLICE, {"spans": parts}, own, False)
    return part


@partial(overridable, name="getitem")
def _read(x: Tensor, key: Any) -> Tensor:
    parsed = parse(x, key)
    part = parsed.view_of(x)
    if parsed.arrays:
        if not parsed.parts and type(key) is Tensor and not is_mask(key):
            return gather_by_index("index", x, 0, [key])
        if selection := _by_mask(part, parsed):
            return gather(part, selection)
        if found := _traced_mask(parsed):
            return masked(part, *found)
        return gather_by_index("index", *_chosen(part, parsed), distinct=_is_one_mask(parsed))
    if parsed.is_element:  # as in NumPy, so that `a[0], a[1] = a[1], a[0]` swaps
        part = apply(COPY, part)
        part._is_element = True
    return part


def _selected(part: Tensor, key: Key, values: Tensor) -> Tensor | None:
    """Return the view as an assignment leaves it, if one mask chooses and all get the same: that needs no count."""
    (axis, mask), *others = key.arrays.items()
    if others or not isinstance(mask, Tensor) or not is_mask(mask):
        return None
    if mask.shape != part.shape[axis : axis + mask.ndim]:  # an empty mask need not match
        return None
    after = part.shape[axis + max(mask.ndim, 1) :]
    if values.size != 1 and (not key.together or values.ndim > len(after)):
        return None
    mask = reshape(mask, (*mask.shape, *[1] * len(after))) if after else mask
    return where(mask, fitted(_ASSIGNMENT, values, after), part)


def _is_same_view(x: Tensor, y: Tensor) -> bool:
    return root_of(x) is root_of(y) and x._tracked == y._tracked and steps_to(x) == steps_to(y)


def setitem(x: Tensor, key: Any, given: Any) -> None:
    if type(given) is Tensor and given._link is not None and type(key) is int:
        check_swap(x, key, given)
    is_plain = _stack()[-2] is EAGER and type(x._buffer) in _MEMORY and 0 not in x._layout.strides
    if not (is_plain and (found := basic_view(x, key)) and update_at_once(ASSIGN, x, found[0], found[1], given)):
        _assign(x, key, given)


@partial(overridable, name=_ASSIGNMENT)
def _assign(x: Tensor, key: Any, given: Any) -> None:
    check_writable(_ASSIGNMENT, x)
    parsed, values = parse(x, key), as_values(_ASSIGNMENT, given, x)
    part = parsed.view_of(x)
    if not parsed.arrays:
        if not _is_same_view(part, values):  # as it is at the end of `x[i] += y`
            commit(_ASSIGNMENT, part, broadcast_to(fitted(_ASSIGNMENT, values, part.shape), part.shape))
    elif isinstance(values._buffer, Masked) and (found := _traced_mask(parsed)):
        commit(_ASSIGNMENT, part, assigned(part, *found, values))
    elif (selected := _selected(part, parsed, values)) is not None:
        if not update_at_once(ASSIGN, part, part._layout, part._offset, selected):
            commit(_ASSIGNMENT, part, selected)
    elif selection := _by_mask(part, parsed):
        put(_ASSIGNMENT, part, selection, values)
    else:
        part, start, arrays = _chosen(part, parsed)
        put(_ASSIGNMENT, part, locate("index", part, start, arrays, distinct=_is_one_mask(parsed)), values)


def add_at(x: Tensor, key: Any, terms: Tensor) -> None:
    """Do `x[key] += terms`, but add every term for an element that is chosen many times. The dtypes are equal."""
    check_writable("np.add.at", x)
    parsed = parse(x, key)
    part = parsed.view_of(x)
    if parsed.arrays:
        add_by_index(*_chosen(part, parsed), terms, distinct=_is_one_mask(parsed))
    else:
        update(part, add, broadcast_to(terms, part.shape))


def selected_by(x: Tensor, key: Any) -> tuple[Tensor, Selection | None]:
    """Return the view that a key's slices and integers give, and what its arrays choose there, if it has any."""
    parsed = parse(x, key)
    if not parsed.arrays:
        return parsed.view_of(x), None
    part, start, arrays = _chosen(parsed.view_of(x), parsed)
    return part, locate("index", part, start, arrays, distinct=_is_one_mask(parsed))


def set_part(x: Tensor, name: str, values: Any) -> None:
    """Assign to `x.real` or `x.imag`."""
    if hasattr(x, "_is_element"):
        raise AttributeError(f"{name}: `z[i]` is a copy, so z would not change; write `z.{name}[i] = value`")
    if name == "imag" and x.dtype.kind != "c":
        raise TypeError(f"imag: a {x.dtype} tensor has no imaginary part to set; convert it with .astype first")
    getattr(x, name)[...] = values


def rows(x: Tensor) -> Iterator[Tensor]:
    if not x.ndim:
        raise TypeError("iter: a 0-d tensor has no rows; use .item()")
    return (x[row] for row in range(x.shape[0]))


def contains(x: Tensor, value: Any) -> bool:
    found = x == value
    return isinstance(found, Tensor) and bool(extremes.any(found))
