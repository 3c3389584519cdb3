"""Rounding to whole numbers. The dtype is kept, so integers are unchanged, and the gradient is zero."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tiops._core.apply import apply
from tiops._core.elementwise import Elementwise, identity
from tiops._core.tensor import Tensor, TensorLike
from tiops._math import rounding
from tiops._math.complexes import Complex
from tiops._math.values import Value
from tiops._ops.creation import zero_gradient


def _rounding(name: str, scalar: dict[str, Callable[..., Value]], reference: Callable[[Any], Any]) -> Elementwise:
    return Elementwise(
        name=name,
        scalar={"biu": identity, **scalar},
        reference=lambda x: x if x.dtype.kind in "biu" else reference(x),
        gradients={"x": zero_gradient},
    )


CEIL = _rounding("ceil", {"f": rounding.ceil}, np.ceil)
FLOOR = _rounding("floor", {"f": rounding.floor}, np.floor)
TRUNC = _rounding("trunc", {"f": rounding.trunc}, np.trunc)
ROUND = _rounding(
    "round", {"f": lambda x: x.rounded(), "c": lambda z: Complex(z.real.rounded(), z.imag.rounded())}, np.rint
)


def ceil(x: TensorLike) -> Tensor:
    """Round up to a whole number."""
    return apply(CEIL, x)


def floor(x: TensorLike) -> Tensor:
    """Round down to a whole number."""
    return apply(FLOOR, x)


def trunc(x: TensorLike) -> Tensor:
    """Round toward zero to a whole number."""
    return apply(TRUNC, x)


def round(x: TensorLike) -> Tensor:
    """Round to the nearest whole number, and a tie to the even one. Complex numbers are rounded part by part."""
    return apply(ROUND, x)
