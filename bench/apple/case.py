"""A call whose kernel is counted, and the budget that it is held to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import tiops
from tiops.testing._samples import usual
from tiops.testing._table import ROWS

CACHE_BYTES = 12 << 10  # the M1's instruction cache


@dataclass(frozen=True)
class Case:
    op: str
    dtype: str
    call: Callable[..., Any]
    inputs: Callable[[], Sequence[Any]]  # makes ordinary arrays, on which no rare path may be taken
    budget: float | None = None  # instructions an element
    fits_cache: bool = False  # whether its code must
    may_spill: bool = False  # registers to memory
    # Assumed of each loop whose length is no constant: one number for all, or one for each in the order of the code.
    turns: int | tuple[float, ...] | None = None
    traffic: tuple[float, int] | None = None  # in a workgroup: the elements of each lane, and the bytes of each element

    @property
    def name(self) -> str:
        return f"{self.op}-{self.dtype}"

    def tensors(self) -> list[tiops.Tensor]:
        return [tiops.to_tensor(array) for array in self.inputs()]


def elementwise(op: str, dtype: str, budget: float | None = None, **options: Any) -> Case:
    """Return the case of a row of the op table. Its inputs cover the row's usual range, and zero if that holds it."""
    row = ROWS[op]

    def inputs() -> list[Any]:
        rng = np.random.default_rng(0)
        arrays = [usual(rng, getattr(tiops, dtype), span, 1 << 14) for span in row.ranges]
        for place, (array, (low, high)) in enumerate(zip(arrays, row.ranges, strict=True)):
            if low <= 0 <= high:
                array[:: 5 + place] = 0
        return arrays

    return Case(op, dtype, row.op, inputs, budget, **options)
