"""The error of each result of an op, for tools that report errors where `judge` would raise."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiops import _dtypes
from tiops.testing._row import Row
from tiops.testing._ulp import ulp_error
from tiops.testing._values import widen
from tiops.testing._verify import _is_double, _near_subnormal


def errors_of(
    row: Row, arrays: Sequence[NDArray[Any]], actual: NDArray[Any], expected: NDArray[Any], *, on_gpu: bool
) -> NDArray[np.float64]:
    """Return the errors in ULP, counted as the row says."""
    dtype = _dtypes.CANONICAL[arrays[0].dtype]
    with np.errstate(all="ignore"):
        floor = 0.0 if row.floor is None else row.floor(*map(widen, arrays))
    errors = ulp_error(actual, expected, floor=floor)
    if row.flushes and on_gpu and _dtypes.is_inexact(dtype) and not _is_double(dtype):
        for array in (*arrays, expected):
            errors[_near_subnormal(array)] = 0.0
    return errors
