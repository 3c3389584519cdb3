"""Resizing, sampling and rearranging one example."""

from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tiops._ops.shape.joining import concat
from tiops.nn import functional
from tiops.testing._row import POSITIVE
from tiops.testing._table.nn.pooling import layer_row


def _interpolated(plane: Any, rows: Any, columns: Any) -> Any:
    return import_module("scipy.ndimage").map_coordinates(plane, [rows, columns], order=1, mode="nearest")


def _doubled(x: Any) -> Any:
    places = np.meshgrid(*(np.arange(2 * size) / 2 - 0.25 for size in x.shape[1:]), indexing="ij")
    return np.stack([_interpolated(plane, *places) for plane in x])


def _sampled(x: Any, grid: Any) -> Any:
    return _interpolated(x[0, :2, :2], (grid[..., 1] + 1) / 2, (grid[..., 0] + 1) / 2)


def _sample(x: Any, grid: Any) -> Any:
    return functional.grid_sample(x[None, :1, :2, :2], grid[None, ..., :2], align_corners=True)[0, 0]


def _matrices(x: Any, join: Any) -> Any:
    """The shift is the largest term, so that nothing cancels."""
    return join([x[:, :2, :2], x[:, :2, :1] * 0 + 8], -1)


def _affine(x: Any) -> Any:
    return np.array([[[a, b, 1] for a in (-0.5, 0.5)] for b in (-0.5, 0.5)]) @ _matrices(x, np.concat).mT[:, None]


def _unfolded(x: Any) -> Any:
    windows = sliding_window_view(x, (2, 2), (1, 2))  # type: ignore[call-overload, unused-ignore]
    return np.moveaxis(windows, (3, 4), (1, 2)).reshape(4 * len(x), -1)


def _folded(x: Any) -> Any:
    return (np.pad(x[:, 0], [(0, 0), (0, 1)]) + np.pad(x[:, 1], [(0, 0), (1, 0)]))[:, None, None]


def _with_call(name: str, reference: Any, call: Any, ulps: float = 0, **options: Any) -> Any:
    return replace(layer_row(name, reference, ulps=ulps), call=call, **options)


ROWS = [
    layer_row("interpolate", _doubled, scale_factor=2, mode="bilinear", ulps=6),
    layer_row("interpolate:nearest", lambda x: x.repeat(3, 1).repeat(3, 2), scale_factor=3),
    _with_call("grid_sample", _sampled, _sample, 12, ranges=(POSITIVE, (-0.5, 0.5))),
    _with_call(
        "affine_grid", _affine, lambda x: functional.affine_grid(_matrices(x, concat), (x.shape[0], 1, 2, 2)), 8
    ),
    layer_row("pad", lambda x: np.pad(x, [(0, 0), (0, 1), (1, 0)], "reflect")[..., :-1], (1, -1, 0, 1), "reflect"),
    layer_row("unfold", _unfolded, 2),
    _with_call("fold", _folded, lambda x: functional.fold(x[:, :2], (1, x.shape[2] + 1), (1, 2)), 0.5),
    _with_call(
        "pixel_shuffle",
        lambda x: x[:, :2, :2].reshape(-1, 1, 2, 2),
        lambda x: functional.pixel_shuffle(x[:, :2, :2].reshape(x.shape[0], 4, 1, 1), 2),
    ),
    _with_call(
        "pixel_unshuffle",
        lambda x: x[:, :2, :2].reshape(-1, 1, 1),
        lambda x: functional.pixel_unshuffle(x[:, :2, :2], 2),
    ),
    _with_call(
        "channel_shuffle",
        lambda x: x.repeat(2, 1),
        lambda x: functional.channel_shuffle(concat([x, x], 1), 2),
    ),
]
