"""Elements in order. Gradients go back to where each came from."""

from typing import NamedTuple

from tiops import _dtypes, _shapes
from tiops._core import tracing
from tiops._core.apply import apply
from tiops._core.hosted import Hosted
from tiops._core.op import Signature
from tiops._core.tensor import Tensor, TensorLike
from tiops._core.tracing import sized
from tiops._ops import host_order
from tiops._ops.gather import take_along_axis
from tiops._ops.ordering import along_last, check_kind, sorting_for, swap_last

_SORT_ON_CPU = Hosted(
    name="sort", rule=lambda op, x, descending: Signature((x.dtype,), x.dtype, x.shape), function=host_order.sort
)


def sort(
    x: TensorLike,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> Tensor:
    """Return a copy of x sorted along an axis, or flattened if that is None.

    Equal elements keep their order, whatever `stable` and `kind` say. NaN counts as the largest number, and complex
    numbers go by real part, then imaginary part.
    """
    check_kind("sort", kind)
    rows, at = along_last("sort", x, axis)
    if rows.device == "cpu" and not rows._tracked and tracing.only_device() is None:  # a Program may run anywhere
        return swap_last(apply(_SORT_ON_CPU, rows, descending=bool(descending)), at)
    return swap_last(take_along_axis(rows, apply(sorting_for("sort"), rows, descending=bool(descending)), axis=-1), at)


class TopK(NamedTuple):
    values: Tensor
    indices: Tensor


@sized
def topk(
    x: TensorLike, /, k: int, axis: int = -1, largest: bool = True, sorted: bool = True, *, dim: int | None = None
) -> TopK:
    """Return the k largest or smallest elements along an axis, and their int64 indices, as in PyTorch and Paddle.

    They are always sorted, with the first of equal elements first. NaN counts as the largest number. `dim` is
    PyTorch's name for `axis`.
    """
    rows, at = along_last("topk", x, axis if dim is None else dim)
    (count,) = _shapes.integers("topk", "k", [k])
    if _dtypes.kind(rows.dtype) == "c":
        raise TypeError(f"topk: unsupported dtype {rows.dtype}; rank complex numbers by abs or real")
    if not 0 <= count <= rows.shape[-1]:
        raise ValueError(f"topk: k is {count}, but the axis has {rows.shape[-1]} elements")
    order = apply(sorting_for("topk"), rows, descending=bool(largest), count=count)
    return TopK(swap_last(take_along_axis(rows, order, axis=-1), at), swap_last(order, at))
