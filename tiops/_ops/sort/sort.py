"""Elements in order. Gradients go back to where each came from."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tiops import _dtypes, _shapes
from tiops._dispatch.apply import apply, apply_all
from tiops._ops.index.gather_scatter import scatter_add
from tiops._ops.index.positions import locate_along
from tiops._ops.sort.argsort import Sort, along_last, check_kind, swap_last
from tiops._shapes import Shape
from tiops._tensor.tensor import Tensor, TensorLike


def _put_back(g: Sequence[Tensor], order: Tensor, shape: Shape, device: str) -> Tensor:
    selection = locate_along("sort", shape, order, len(shape) - 1, device)
    return scatter_add(shape, selection._replace(distinct=True), g[0])


_SORT = Sort(name="sort", positions=False)  # which is quicker, and has no gradient
SORT_WITH_ORDER = Sort(name="sort", outputs=("values", "order"), gradients={"x": _put_back})
_TOPK = replace(SORT_WITH_ORDER, name="topk")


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
    if rows._tracked:
        return swap_last(apply_all(SORT_WITH_ORDER, rows, descending=bool(descending))[0], at)
    return swap_last(apply(_SORT, rows, descending=bool(descending)), at)


class TopK(NamedTuple):
    values: Tensor
    indices: Tensor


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
    return TopK(*(swap_last(part, at) for part in apply_all(_TOPK, rows, descending=bool(largest), count=count)))
