"""Reading and assigning with square brackets, by NumPy's rules."""

from typing import Any

import numpy as np

from tiops._core.apply import apply
from tiops._core.elementwise import COPY
from tiops._core.tensor import Tensor
from tiops._core.tracing import sized
from tiops._ops.keys import Key, is_mask, parse
from tiops._ops.moving import gather
from tiops._ops.places import Indices, Places, locate
from tiops._ops.shaping import moveaxis


def _chosen(part: Tensor, key: Key) -> tuple[Tensor, Places]:
    """Return the view with its indexed axes side by side where NumPy puts the arrays' own, and the places in it."""
    arrays: dict[int, Indices] = {}
    for axis, item in key.arrays.items():
        if not is_mask(item):
            arrays[axis] = item
        else:
            arrays.update(enumerate(np.nonzero(np.atleast_1d(item)), axis))
    if not key.together:
        part = moveaxis(part, [*arrays], range(len(arrays)))
    return part, locate("index", part, min(arrays) if key.together else 0, [*arrays.values()])


@sized
def getitem(x: Tensor, key: Any) -> Tensor:
    parsed = parse(x, key)
    part = parsed.view_of(x)
    if parsed.arrays:
        return gather(*_chosen(part, parsed))
    return apply(COPY, part) if parsed.is_element else part  # as in NumPy, so that `a[0], a[1] = a[1], a[0]` swaps
