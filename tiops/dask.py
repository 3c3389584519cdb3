"""Extras for Dask arrays of tensors. Tensors work as chunks without this module, which imports Dask."""

from functools import partial
from typing import Any

import numpy as np

try:
    import dask.array as da
    from dask.array.core import normalize_chunks
    from dask.blockwise import Blockwise, blockwise_token
    from dask.core import get
except ImportError as error:
    raise ImportError("tiops.dask: needs Dask's arrays; install them with `pip install 'tiops[dask]'`") from error

from tiops import _dtypes, _shapes
from tiops._dispatch.stream import natural
from tiops._dtypes import DTypeLike
from tiops._ops.create.filled import zeros
from tiops._runtime.devices import resolve
from tiops._runtime.places import DeviceLike
from tiops._shapes import ShapeLike
from tiops._tensor.tensor import Tensor
from tiops.random import Generator

__all__ = ["match_dtype", "random"]

_DRAWS = ("rand", "randn", "uniform", "normal", "randint")


def random(
    draw: str,
    shape: ShapeLike,
    *,
    seed: int,
    chunks: Any,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    **parameters: float,
) -> da.Array:
    """Return a Dask array of random tensors, whose values do not depend on where or when its chunks are made.

    `draw` is "rand", "randn", "uniform", "normal" or "randint", and `parameters` are that function's, such as `low` and
    `high`. Chunk `i` of `n`, in C order, is the first draw of `Generator(seed).spawn(n)[i]`. The default dtype and
    device are those of this call, not a worker's.
    """
    if not (isinstance(draw, str) and draw in _DRAWS):
        raise ValueError(f"dask.random: draw must be one of {', '.join(map(repr, _DRAWS))}, got {draw!r}")
    for name, value in parameters.items():
        if name in ("size", "generator"):
            raise TypeError(f"dask.random: takes no {name}; shape and seed stand for size and generator")
        if not isinstance(value, int | float | np.number):
            raise TypeError(f"dask.random: {name} must be a number, got a {type(value).__name__}; scale the result")
    sizes, key = _shapes.parse_shape("dask.random", shape), natural("dask.random", seed)
    options = {**parameters, "device": resolve("dask.random", device)}
    # This also checks the parameters, which would otherwise fail in every task.
    meta = getattr(Generator(0), draw)(shape=(0,) * len(sizes), dtype=dtype, **options)
    array: da.Array = da.map_blocks(
        _random_chunk,
        draw=draw,
        seed=key,
        options={**options, "dtype": meta.dtype},
        chunks=normalize_chunks(chunks, sizes, dtype=meta.dtype),
        dtype=meta.dtype,
        meta=meta,
    )
    return array


def _random_chunk(draw: str, seed: int, options: dict[str, Any], block_info: Any = None) -> Tensor:
    """The generator is made here, so a task that is run again, after a worker is lost, draws the same."""
    block, parent = block_info[None], Generator(seed)
    number = int(np.ravel_multi_index(block["chunk-location"], block["num-chunks"]))
    parent.set_state({**parent.get_state(), "spawned": number})
    chunk: Tensor = getattr(parent.spawn(1)[0], draw)(shape=block["chunk-shape"], **options)
    return chunk


def match_dtype(array: da.Array) -> None:
    """A plugin that gives each new array the dtype that its tensors will have: `dask.config.set(array_plugins=[...])`.

    Dask predicts an operator's dtype with NumPy arrays, so it says float64 for integers times float32.
    """
    meta, layers = array._meta, array.dask.layers
    layer = layers.get(array.name)
    if not (isinstance(meta, Tensor) and _dtypes.is_inexact(meta.dtype) and isinstance(layer, Blockwise)):
        return
    operands = {}
    for slot, (item, axes) in enumerate(layer.indices):
        if axes is not None:
            known = layers[item].collection_annotations if isinstance(item, str) and item in layers else None
            if not known or known["dtype"] not in _dtypes.CANONICAL:  # such as a chunk's `block_info`
                return
            item = zeros((0,) * len(known["shape"]), known["dtype"], device=meta.device)
        operands[blockwise_token(slot)] = item
    # Older releases keep a layer's work as a graph.
    run = layer.task if hasattr(layer, "task") else partial(get, layer.dsk, layer.output)
    try:
        result = run(operands)
    except Exception:  # from the user's function alone, which need not work on empty chunks
        return
    if isinstance(result, Tensor):
        array._meta = meta.astype(result.dtype, copy=False)
