"""Small steps on stacks of matrices, for gradient rules."""

import math

from tiops import _dtypes
from tiops._core.tensor import Tensor
from tiops._ops.comparison import where
from tiops._ops.creation import positions
from tiops._ops.matmul import hermitian
from tiops._ops.shaping import expand_dims


def as_row(x: Tensor) -> Tensor:
    """Return vectors in a form that scales the columns of matrices."""
    return expand_dims(x, -2)


def as_column(x: Tensor) -> Tensor:
    return expand_dims(x, -1)


def as_factor(x: Tensor) -> Tensor:
    """Return numbers in a form that scales whole matrices."""
    return expand_dims(x, (-2, -1))


def _depths(x: Tensor) -> Tensor:
    """Return how far below the diagonal each place in x's square matrices is."""
    index = positions(x.shape[-1], _dtypes.int32, x.device)
    return as_column(index) - index


def on_diagonal(x: Tensor) -> Tensor:
    return _depths(x) == 0


def lower_half(x: Tensor) -> Tensor:
    """Return the lower triangle with the diagonal halved. That and its conjugate transpose add up to a Hermitian x."""
    depths = _depths(x)
    return where(depths > 0, x, where(depths == 0, x * 0.5, 0))


def onto_lower(gradient: Tensor) -> Tensor:
    """Turn the gradient of a Hermitian matrix into that of its lower triangle, if only that triangle is read."""
    return lower_half(gradient + hermitian(gradient))


def inverse_gaps(values: Tensor) -> Tensor:
    """Return `1 / (values[j] - values[i])` at row i and column j, and 0 on the diagonal."""
    gaps = as_row(values) - as_column(values)
    return 1 / where(on_diagonal(gaps), math.inf, gaps)
