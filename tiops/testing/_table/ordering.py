"""Sorting, searching and sets."""

from typing import Any

import numpy as np

import tiops
from tiops import _dtypes
from tiops.testing._row import ANYWHERE, POSITIVE, Row

_FEW = _dtypes.int16, _dtypes.float32, _dtypes.float64
_INDICES: dict[str, Any] = {"differentiable": ()}
_UNTRACED: dict[str, Any] = {"traces": False, "runs": "numpy"}
_SHARES = [0.0, 0.3, 0.5, 1.0]


def _unique(name: str, field: str) -> Row:
    def reference(x: Any) -> Any:
        return getattr(np.unique_all(x), field)

    return Row.moving(name, reference, lambda x: getattr(getattr(tiops, name)(x), field), **_INDICES, **_UNTRACED)


def _between(name: str, *arguments: Any, kinds: str = "biuf") -> Row:
    """Return the row of a median or a quantile. Its inputs are positive, so that nothing cancels."""
    reference, function = getattr(np, name), getattr(tiops, name)
    return Row(
        name,
        lambda x: reference(x.astype(float), *arguments, axis=(0, 1)),
        (POSITIVE,),
        kinds,
        ulps=4,
        call=lambda x: function(x, *arguments, axis=(0, 1)),
        elementwise=False,
        runs="numpy",
        only=_FEW,
    )


ROWS = [
    Row.moving("sort", lambda x: np.sort(x, 1, "stable"), lambda x: tiops.sort(x, 1), runs="numpy"),
    Row.moving(
        "argsort", lambda x: np.argsort(x, 1, "stable"), lambda x: tiops.argsort(x, 1), runs="numpy", **_INDICES
    ),
    Row.moving(
        "topk",
        lambda x: np.sort(x, 1)[:, :-3:-1],
        lambda x: tiops.topk(x, 2, 1).values,
        kinds="biuf",
        runs="numpy",
    ),
    Row.moving(
        "searchsorted",
        lambda x, y: np.searchsorted(np.sort(x, None), y),
        lambda x, y: tiops.searchsorted(tiops.sort(x, None), y),
        (ANYWHERE,) * 2,
        **_INDICES,
    ),
    Row.moving("isin", lambda x: np.isin(x, x[..., 0]), lambda x: tiops.isin(x, x[..., 0]), runs="numpy", **_INDICES),
    Row.moving("nonzero", lambda x: np.nonzero(x)[1], lambda x: tiops.nonzero(x)[1], **_INDICES, **_UNTRACED),
    Row.moving("flatnonzero", np.flatnonzero, tiops.flatnonzero, **_INDICES, **_UNTRACED),
    Row.moving("argwhere", np.argwhere, tiops.argwhere, **_INDICES, **_UNTRACED),
    Row.moving("unique", np.unique, tiops.unique, **_UNTRACED),
    Row.moving("unique_values", np.unique, tiops.unique_values, **_UNTRACED),
    _unique("unique_counts", "counts"),
    _unique("unique_inverse", "inverse_indices"),
    _unique("unique_all", "indices"),
    _between("median", kinds="biufc"),
    _between("nanmedian", kinds="biufc"),
    _between("quantile", _SHARES),
    _between("nanquantile", _SHARES),
]
