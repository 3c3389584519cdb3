"""Makes a loss from its terms."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Literal, TypeAlias

from tiops import _shapes
from tiops._composite.nn.arguments import in_common
from tiops._ops.create.conversion import astype
from tiops._tensor.tensor import Tensor
from tiops._transforms.jit.function import jit

Reduction: TypeAlias = Literal["mean", "sum", "none"]


def loss(terms_of: Callable[..., Any]) -> Callable[..., Tensor]:
    """Return a jitted function of a reduction and the arguments, whose tensors the terms get in one float dtype.

    With the terms may come their weights, by whose sum the mean then divides.
    """

    @wraps(terms_of)
    def reduced(reduction: str, *arguments: Any) -> Tensor:
        ready, dtype = in_common(*arguments)
        terms, weights = found if isinstance(found := terms_of(*ready), tuple) else (found, None)
        terms = terms if weights is None else terms * weights
        if reduction == "mean":
            terms = terms.mean() if weights is None else terms.mean() / weights.mean()
        elif reduction != "none":
            terms = terms.sum() / terms.shape[0] if reduction == "batchmean" and terms.ndim else terms.sum()
        return astype(terms, dtype, copy=False)

    return jit(reduced)


def check_broadcast(op: str, *tensors: Tensor | None) -> None:
    _shapes.broadcast(op, [item.shape for item in tensors if item is not None])


def check_shaped_as(op: str, x: Tensor, *, may_broadcast: bool = False, **others: Tensor | None) -> None:
    for name, item in others.items():
        if item is not None and not (
            _shapes.broadcasts_to(item.shape, x.shape) if may_broadcast else item.shape == x.shape
        ):
            verb = "broadcast to" if may_broadcast else "have"
            raise ValueError(f"{op}: {name} must {verb} the input's shape, {x.shape}; got {item.shape}")
