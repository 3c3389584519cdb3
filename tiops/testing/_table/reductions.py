"""Reductions other than sums, and scans."""

from dataclasses import replace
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


def _skipping(name: str, axis: int, **options: Any) -> Row:
    """Return the row of a function that skips NaNs, which stand in for the largest inputs."""
    reference, function = getattr(np, name), getattr(tiops, name)
    return replace(
        _row(name, **options, only=(float16, float32, float64)),
        reference=lambda x: reference(np.where(x > 3.5, np.nan, x), axis),
        call=lambda x: function(tiops.where(x > 3.5, np.nan, x), axis),
    )


_SPREAD: dict[str, Any] = {"ulps": 4, "double_ulps": 64}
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
    _row("var", 1, **_SPREAD),
    _row("std", (0, 1), **_SPREAD),
    _skipping("nansum", 1, **_SUMMED),
    _skipping("nancumsum", 1, **_SUMMED),
    _skipping("nanmean", 1, **_SUMMED | {"ulps": 2}),
    _skipping("nanprod", 0, **_MULTIPLIED),
    _skipping("nanvar", 1, **_SPREAD),
    _skipping("nanstd", 1, **_SPREAD),
    _skipping("nanmax", 1, ulps=0, kinds="biuf"),
    _skipping("nanmin", 1, ulps=0, kinds="biuf"),
    _skipping("nanargmax", 1, ulps=0, kinds="biuf", differentiable=()),
    _skipping("nanargmin", 1, ulps=0, kinds="biuf", differentiable=()),
    Row(
        "isclose",
        lambda a, b: np.isclose(a, b, 0.25, 0.5),
        (ANYWHERE, ANYWHERE),
        call=lambda a, b: tiops.isclose(a, b, 0.25, 0.5),
        kinds="biufc",
        **_COUNTED,
        elementwise=False,
    ),
]
