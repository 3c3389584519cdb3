"""Lets the gradient rules see that a loss weighs vectors by equal values, so that it gets NaN and no wrong number.

Where values are equal, the gradient has a block for them, and their own gradients are only its diagonal. So the rules
give NaN if those are not all 0 and the loss uses the vectors. Two things could hide that: a block whose diagonal
happens to be 0, which `tilted` prevents, and values from another call than the vectors, which `across_calls` finds.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from tiops._ops.create.filled import zeros_like
from tiops._ops.elementwise.comparison import where
from tiops._ops.linalg.lapack import Array
from tiops._ops.linalg.matrices import are_close, as_factor
from tiops._tensor.tensor import Tensor


def tilted(vectors: Array, values: Array, seed: int = 0) -> Array:
    """Mix the columns of equal values, by far less than a rounding, so that each one sees all of their block."""
    if not values.size or not (tied := _tied(values, zero=True)[..., None, :]).any():
        return vectors
    real, imag = np.random.default_rng(seed).uniform(1, 2, (2, *vectors.shape[-2:]))
    noise = (real + 1j * imag if vectors.dtype.kind == "c" else real) * float(np.finfo(vectors.dtype).eps) ** 2
    tilt = vectors @ (noise[: values.shape[-1]] * (are_close(values) & tied))
    if vectors.shape[-2] > vectors.shape[-1]:
        tilt += (noise - vectors @ (vectors.conj().mT @ noise)) * (values == 0)[..., None, :]
    return np.where(tied, vectors + tilt, vectors).astype(vectors.dtype)


def _tied(values: Any, zero: bool) -> Any:
    """Return which values equal another or, with `zero`, those of the space that the vectors leave out."""
    return (are_close(values).sum(-1) > 1) | (values == 0) & zero


class Use(NamedTuple):
    """What a loss takes from one decomposition: its values alone, or else its vectors."""

    values: Tensor
    g_values: Tensor | None  # None with the vectors, whose rule answers for the values itself, and knows more

    def meets_ties(self, zero: bool) -> Tensor:
        tied: Tensor = _tied(self.values.detach(), zero)
        return (tied if self.g_values is None else tied & (self.g_values != 0)).any(-1)


def across_calls(gradient: Tensor, use: Use, siblings: list[Use]) -> Tensor:
    """Add NaN to the gradient of each matrix whose equal values come from one call, and their vectors from another."""
    zero = gradient.shape[-2] != gradient.shape[-1]
    for other in siblings:
        if use.values.size and (use.g_values is None) != (other.g_values is None):
            unknown = as_factor(use.meets_ties(zero) & other.meets_ties(zero))
            gradient = gradient + where(unknown, math.nan, zeros_like(gradient))
    siblings.append(use)
    return gradient
