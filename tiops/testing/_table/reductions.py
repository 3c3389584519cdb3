"""Reductions other than sums, and scans."""

from typing import Any

import numpy as np

import tiops
from tiops._dtypes import bool_, complex64, float16, float32, float64, int16, uint8
from tiops.testing._row import ANYWHERE, POSITIVE, Row


def _row(name: str, *arguments: Any, span: Any = ANYWHERE, **options: Any) -> Row:
    """Return the row of a function that NumPy has too, called with these arguments after the array."""
    reference, function = getattr(np, name), getattr(tiops, name)
    options = {"kinds": "biufc", "only": (uint8, float16, float32, float64, complex64), **options}
    return Row(
        name,
        lambda x: reference(x, *arguments),
        (span,),
        call=lambda x: function(x, *arguments),
        elementwise=False,
        **options,
    )


_ORDERED: dict[str, Any] = {"ulps": 0, "kinds": "biuf", "only": (bool_, int16, float32, float64)}
_COUNTED: dict[str, Any] = {"ulps": 0, "differentiable": (), "only": (bool_, float32, complex64)}
_SUMMED: dict[str, Any] = {"span": POSITIVE, "ulps": 1, "double_ulps": 32}  # NumPy's running sum is the rough one
_MULTIPLIED: dict[str, Any] = {"ulps": 6, "double_ulps": 12}  # of 7 factors

ROWS = [
    _row("max", 1, **_ORDERED),
    _row("min", (0, 2), **_ORDERED),
    _row("amax", 1, **_ORDERED),
    _row("amin", (0, 2), **_ORDERED),
    _row("ptp", 1, kinds="iuf", only=(int16, float32)),
    _row("argmax", 1, **_ORDERED, differentiable=()),
    _row("argmin", **_ORDERED, differentiable=()),
    _row("all", 2, **_COUNTED),
    _row("any", 2, **_COUNTED),
    _row("count_nonzero", 1, **_COUNTED),
    _row("prod", 0, **_MULTIPLIED),
    _row("cumsum", 1, **_SUMMED),
    _row("cumprod", 0, **_MULTIPLIED),
    Row(
        "cumulative_sum",
        lambda x: np.insert(np.cumsum(x, 1), 0, 0, 1),
        (POSITIVE,),
        call=lambda x: tiops.cumulative_sum(x, 1, include_initial=True),
        kinds="biufc",
        ulps=1,
        only=(int16, float32),
        elementwise=False,
    ),
    Row(
        "cumulative_prod",
        lambda x: np.insert(np.cumprod(x, 0), 0, 1, 0),
        call=lambda x: tiops.cumulative_prod(x, 0, include_initial=True),
        kinds="biufc",
        ulps=6,
        only=(int16, float32),
        elementwise=False,
    ),
    _row("diff", 1, 1, only=(bool_, int16, float32)),
]
