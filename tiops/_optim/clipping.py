"""The norm of a whole tree."""

import math
from numbers import Real
from typing import Any

from tiops import _dtypes
from tiops._composite.moments import ROUGH_SUM
from tiops._composite.norms import vector_norm
from tiops._composite.scaling import has_wider, parts_of, peak_of, unit_of
from tiops._ops.create.conversion import astype, single_at_least
from tiops._ops.elementwise.clipping import minimum
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.powers import sqrt
from tiops._ops.reduce.sums import reduce_with
from tiops._ops.shape.joining import concat, stack
from tiops._optim.arguments import Parameters, rate
from tiops._tensor.tensor import Tensor
from tiops._transforms.jit.function import jit


def _root(total: Tensor) -> Tensor:
    """Its gradient at 0 is 0."""
    return where(total == 0, 0, sqrt(where(total == 0, 1, total)))


@jit
def _euclidean(parts: list[Tensor]) -> Tensor:
    """All share one unit, which takes half the launches of a norm for each. Squares in float64 need none."""
    if all(map(has_wider, parts)):
        total = stack([reduce_with(ROUGH_SUM, astype(x, _dtypes.float64) ** 2, None, None, False) for x in parts]).sum()
        return astype(_root(total), _dtypes.float32)
    unit = unit_of([concat([peak_of([x], tuple(range(x.ndim))).ravel() for x in parts])], (0,))[0]
    return _root(stack([((x * (1 / unit)) ** 2).sum() for x in parts]).sum()) * unit


def _norm(op: str, tensors: list[Tensor], order: float) -> Tensor:
    if isinstance(order, Real) and not order > 0:
        raise ValueError(f"{op}: norm_type must be positive, got {order}")
    wide = [*map(single_at_least, tensors)]
    if isinstance(order, Real) and order == 2 and (parts := [part for x in wide if x.size for part in parts_of(x)]):
        return _euclidean(parts)
    return vector_norm(stack([vector_norm(x, ord=order) for x in wide]), ord=order)


def global_norm(grads: Any, norm_type: float = 2) -> Tensor:
    """Return the norm of all the elements in a tree, in float32 or wider, with no overflow on the way."""
    return _norm("global_norm", Parameters("global_norm", grads, "grads").tensors, norm_type)


def clip_grad_norm(grads: Any, max_norm: float | Tensor, norm_type: float = 2) -> tuple[Any, Tensor]:
    """Return a tree scaled down so that its `global_norm` is at most `max_norm`, and the norm that it had.

    As in PyTorch, the scale is `min(max_norm / (norm + 1e-6), 1)`, so a NaN reaches every gradient.
    """
    given = Parameters("clip_grad_norm", grads, "grads")
    is_unbounded = isinstance(max_norm, Real) and max_norm == math.inf
    limit = max_norm if is_unbounded else rate("clip_grad_norm", "max_norm", max_norm)
    norm = _norm("clip_grad_norm", given.tensors, norm_type)
    scale = minimum(limit / (norm + 1e-6), 1)
    return given.tree_of([astype(x * scale, x.dtype, copy=False) for x in given.tensors]), norm
