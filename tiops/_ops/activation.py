"""Activation functions."""

import numpy as np

from tiops._core import promotion
from tiops._core.apply import apply
from tiops._core.elementwise import REALS, Elementwise
from tiops._core.tensor import Tensor, TensorLike
from tiops._math import exp as exp_math
from tiops._math.values import select
from tiops._ops.comparison import where

RELU = Elementwise(
    name="relu",
    scalar={REALS: lambda x: select(x <= 0, 0, x)},
    reference=lambda x: np.where(x <= 0, 0, x),
    gradients={"x": lambda g, out: where(out <= 0, 0, g)},
)


def relu(x: TensorLike) -> Tensor:
    """Return `max(x, 0)`, and NaN for NaN. Its gradient at 0 is 0."""
    return apply(RELU, x)


SIGMOID = Elementwise(
    name="sigmoid",
    promote=promotion.inexact,
    scalar={"f": exp_math.sigmoid},
    reference=lambda x: np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x))),
    gradients={"x": lambda g, x, out: g * (out * sigmoid(-x))},  # out * (1 - out) loses the upper tail
)


def sigmoid(x: TensorLike) -> Tensor:
    """Return `1 / (1 + exp(-x))`, within 3 ULP."""
    return apply(SIGMOID, x)


__all__ = ["relu", "sigmoid"]
