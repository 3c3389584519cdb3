"""The scatter-add of a histogram, which a GPU does without a sort if the bins are few."""

from dataclasses import replace
from typing import Any

from tiops import _dtypes
from tiops._backends.gpu import bins
from tiops._compiler.launch_list import of_one_launch
from tiops._dispatch.apply import apply
from tiops._dispatch.op import Plan
from tiops._ops.index.gather_scatter import SCATTER_ADD
from tiops._ops.index.positions import Selection
from tiops._runtime import plans
from tiops._shapes import Shape
from tiops._tensor.tensor import Layout, Tensor


@plans.cached
def _plan_tiles(keys: Layout, terms: Layout, size: int) -> Plan:
    device, dtype, (count,), (step,) = terms
    launch = bins.plan_bin_sums(device, dtype, count, (keys.strides[0], step), size)
    return of_one_launch(
        launch, [None, None], Layout.dense(device, bins.sum_dtype(dtype), (-(-count // bins.TILE), size))
    )


def _summed(at: Tensor, values: Tensor, *, to: Shape, **params: Any) -> Tensor:
    is_vector = len(to) == values.ndim == 1 and values.size and at.dtype is _dtypes.int32
    if values._layout.device == "cpu" or not is_vector or to[0] > bins.most_bins(values.dtype):
        return SCATTER_ADD.function(at, values, to=to, **params)
    tiles: Tensor = _plan_tiles(at._layout, values._layout, to[0])((at, values))
    return (tiles.sum(0) if len(tiles) > 1 else tiles.reshape(to)).astype(values.dtype, copy=False)


_BIN_SUMS = replace(SCATTER_ADD, function=_summed)


def bin_sums(size: int, keys: Tensor, terms: Tensor) -> Tensor:
    """Return the sum of the terms that have each key in [0, size). Both are vectors."""
    return apply(_BIN_SUMS, keys, terms, to=(size,), **Selection(keys, 0, 1).params)
