"""Tensors as the chunks of Dask arrays. Importing this module registers them, which `protocols.py` does.

Dask's other dispatches (concatenate, tensordot, einsum, take, divide, numel) default to NumPy's functions, which stay
on the device. So a worker can run a task on tensors before anything is registered there.
"""

from typing import Any

import numpy as np
from dask.array.chunk_types import register_chunk_type
from dask.array.dispatch import percentile_lookup

from tiops._tensor.tensor import Tensor


def _percentile(chunk: Tensor, q: Any, method: Any = "linear") -> tuple[Any, int]:
    """Sort on the device. Dask then merges a few numbers from each chunk, which is work for the host."""
    return np.asarray(np.percentile(chunk, q, method=method)) if len(chunk) else None, len(chunk)


register_chunk_type(Tensor)
percentile_lookup.register(Tensor, _percentile)
