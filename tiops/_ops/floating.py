"""Functions of a float's representation."""

import numpy as np

from tiops._core import promotion
from tiops._core.apply import apply
from tiops._core.elementwise import Elementwise
from tiops._core.tensor import Tensor, TensorLike
from tiops._math import nextafter as nextafter_math
from tiops._ops.comparison import where
from tiops._ops.creation import zero_gradient

NEXTAFTER = Elementwise(
    name="nextafter",
    inputs=("x", "y"),
    promote=promotion.inexact,
    scalar={"f": nextafter_math.nextafter},
    on_format=True,
    reference=lambda x, y: np.where(x == y, y, np.nextafter(x, y)),  # before 2.5, NumPy gives x in float16
    gradients={"x": lambda g, x, y: where(x == y, 0, g), "y": zero_gradient},
)


def nextafter(x: TensorLike, y: TensorLike) -> Tensor:
    """Return the next float after x in the direction of y, or y if they are equal. Subnormals count."""
    return apply(NEXTAFTER, x, y)


__all__ = ["nextafter"]
