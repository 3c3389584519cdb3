"""Batched solves with one right-hand side, which are one launch. The element that is counted is a whole system."""

from statistics import fmean

import numpy as np

import tiops
from apple.case import Case
from tiops._backends.linalg.teams import Teams
from tiops._tensor.tensor import Layout


def _case(n: int, dtype: str, budget: float, **options: bool) -> Case:
    size = Teams(Layout.dense("vulkan", np.dtype(dtype), (1, n, n)), n, n + 1).size

    def shared(counts: range) -> float:
        """Return a member's mean turns. Idle lanes count, since they issue what their neighbours do."""
        return fmean(-(-count // size) for count in counts)

    rows = shared(range(n))
    columns = fmean(-(-below // size) * (below + 1) for below in range(n)) / rows
    loading, search, swap = (n, -(-n // size), n, 1), (n + 1) / 2, shared(range(2, n + 2))
    turns = *loading, n, search, swap, rows, columns, n, 1, rows, 1, n, 1  # then the way back up, and the store

    def inputs() -> list[np.ndarray]:
        rng = np.random.default_rng(0)
        a, b = rng.normal(size=(64, n, n)), rng.normal(size=(64, n, 1))
        a[0], b[1] = np.eye(n), 0
        return [a.astype(dtype), b.astype(dtype)]

    traffic = 1 / size, n * (n + 2) * np.dtype(dtype).itemsize
    return Case(f"linalg.solve:{n}", dtype, tiops.linalg.solve, inputs, budget, turns=turns, traffic=traffic, **options)


# A budget is about a tenth over the count, since no elimination is as quick as its memory.
CASES = [
    _case(8, "float32", 30_000, fits_cache=True),
    _case(32, "float32", 950_000, fits_cache=True),
    _case(8, "float64", 100_000, fits_cache=True),
    _case(32, "float64", 4_200_000, fits_cache=True),
]
