"""Brings rows to a size at which no square or sum of theirs overflows or underflows. The scales are powers of two."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, cast

from tiops import _dtypes
from tiops._dispatch import interpreters
from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.elementwise import COPY
from tiops._math.reduce.accumulators import LargestSize
from tiops._ops.elementwise.clipping import maximum
from tiops._ops.elementwise.rounding import binade
from tiops._ops.elementwise.rules import strong_product
from tiops._ops.reduce.sums import SUM, reduce_with
from tiops._tensor.tensor import Tensor
from tiops._transforms.autograd.custom import custom_vjp

_SCALED_SIZE = 2.0**20  # of a row's largest element; over 1, so that the squares of far smaller ones are still normal


_PEAK = replace(SUM, name="max", accumulator=LargestSize, kinds="f", gradients={"x": None})
_COPIES = [replace(COPY) for _ in range(4)]


def afresh(x: Tensor, use: int) -> Tensor:
    """Return x by an op for each use, so that a graph computes what follows again, and does not store it."""
    return apply(_COPIES[use], x)


def has_wider(x: Tensor) -> bool:
    """Return whether float64, which holds any float32's square, is at hand and fast. Then no scale is needed."""
    return x.dtype == _dtypes.float32 and (interpreters.evaluator().device or x.device) == "cpu"


def parts_of(x: Tensor) -> list[Tensor]:
    return [x.real, x.imag] if x.dtype.kind == "c" else [x]


def from_parts(parts: Sequence[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else parts[0] + parts[1] * 1j


def peak_of(parts: Sequence[Tensor], axes: Sequence[int]) -> Tensor:
    """Return the largest size in each row of some real tensors, as a constant. The axes are kept."""
    return reduce(maximum, (reduce_with(_PEAK, abs(part), axes, None, True) for part in parts))


def unit_of(parts: Sequence[Tensor], axes: Sequence[int]) -> Tensor:
    """Return what to divide each row by. Its reciprocal is normal too."""
    return binade(peak_of(parts, axes) / _SCALED_SIZE)


@custom_vjp
def _sloped(value: Tensor, inputs: list[Tensor], slopes: list[Any]) -> Tensor:
    return value


_sloped.defvjp(
    lambda value, inputs, slopes: (value, slopes),
    lambda slopes, g: (None, [strong_product(g, slope) for slope in slopes], None),
)


def with_slopes(value: Tensor, inputs: list[Tensor], slopes: list[Any]) -> Tensor:
    """Put a function's value for each row on the tape, given its gradients there, which are differentiated in turn.

    The chain rule would multiply by a row's unit first and divide by it last, and could leave the range in between.
    """
    return cast("Tensor", _sloped(value, inputs, slopes))
