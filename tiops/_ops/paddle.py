"""Functions that have one name in NumPy and Paddle but other arguments, as Paddle has them."""

import numpy as np

from tiops._dispatch.stream import Stream
from tiops._dtypes import DTypeLike
from tiops._ops.create.callable_dtypes import CallableDType
from tiops._ops.random import distributions
from tiops._runtime.places import DeviceLike
from tiops._shapes import ShapeLike
from tiops._tensor.tensor import Tensor, TensorLike


def uniform(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    min: TensorLike = -1.0,
    max: TensorLike = 1.0,
    *,
    device: DeviceLike | None = None,
    generator: Stream | None = None,
) -> Tensor:
    """Return numbers drawn evenly from [min, max), with Paddle's arguments. `tiops.random.uniform` has NumPy's."""
    if not isinstance(dtype, np.dtype | CallableDType | type | str | None) or isinstance(shape, float):
        raise TypeError("uniform: takes (shape, dtype, min, max); for (low, high, shape) use tiops.random.uniform")
    return distributions.uniform(min, max, shape, dtype, device=device, generator=generator)
