"""Where values belong in a sorted row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from tiops import _dtypes
from tiops._backends import sort_keys
from tiops._backends.walk import Launch, Operand
from tiops._dispatch import literals, promotion
from tiops._dispatch.apply import apply, as_tensor
from tiops._dispatch.inputs import as_input, device_of
from tiops._dispatch.kinds.array import ArrayOp
from tiops._dispatch.op import Signature
from tiops._dispatch.symbols import example_of
from tiops._dtypes import DType, Weak
from tiops._ops.create.conversion import asarray
from tiops._ops.elementwise.comparison import WHOLE, where
from tiops._tensor.tensor import Layout, Tensor, TensorLike


@dataclass(frozen=True, eq=False, kw_only=True)
class _Search(ArrayOp):
    """Takes rows that are sorted along the last axis, values whose first axes are the rows' others, and `right`."""

    def signature(self, rows: Layout, values: Layout, *, right: bool) -> Signature:
        dtype = _search_dtype(self.name, [rows.dtype, values.dtype])
        return Signature((dtype, dtype), _dtypes.int64, values.shape)

    def kernel(self, rows: Layout, values: Layout, out: Layout, *, right: bool) -> Launch:
        dtype, length, stride = _search_dtype(self.name, [rows.dtype, values.dtype]), rows.shape[-1], rows.strides[-1]
        starts = Operand(rows.dtype, rows.strides[:-1] + (0,) * (len(out.shape) + 1 - len(rows.shape)))
        sought = Operand(values.dtype, values.strides)
        return sort_keys.plan_search(out.device, dtype, out.shape, starts, sought, length, stride, right=right)


SEARCH = _Search(name="searchsorted", inputs=("rows", "values"))


def promoted_pair(op: str, x1: TensorLike, x2: TensorLike) -> list[Tensor]:
    """Return two inputs as tensors on one device. Python's numbers are read as a comparison would read them."""
    device, types = device_of([x1, x2]), [literals.type_of(op, item) for item in (x1, x2)]
    inexact = _dtypes.is_inexact(common := _dtypes.promote(op, types))

    def tensor(item: Any, own: DType | Weak, compared: DType) -> Tensor:
        if (
            own is int and inexact and not (isinstance(item, int) and abs(item) <= WHOLE[common])
        ):  # a float dtype might round it
            compared = _dtypes.int64 if abs(example_of(item)) < 2**63 else _dtypes.widest(common)
        if isinstance(item, Tensor):
            return item
        return asarray(item, compared if isinstance(own, type) else None, device=device, copy=True)

    return [*map(tensor, (x1, x2), types, promotion.comparison(op, types)[0])]


def _search_dtype(op: str, dtypes: Sequence[DType | Weak]) -> DType:
    first, second = promotion.comparison(op, dtypes)[0]
    return first if first is second else _dtypes.widest(_dtypes.promote(op, dtypes))


def search(row: Tensor, values: Tensor, *, right: bool) -> Tensor:
    """Return where values belong in a sorted row, exactly even between floats and 64-bit integers."""
    wide = [x.dtype.kind in "iu" and x.itemsize == 8 for x in (row, values)]
    if not any(wide) or _dtypes.kind(_dtypes.promote("searchsorted", [row.dtype, values.dtype])) != "f":
        return apply(SEARCH, row, values, right=right)
    # Nothing in the row's dtype lies between a value and `near`, so only ties with that are in question.
    if wide[0]:
        low, high = map(row.dtype.type, (np.iinfo(row.dtype).min, np.iinfo(row.dtype).max))
        inside = (values >= low) & (values <= high)
        near = where(inside, where(inside, values, 0).astype(row.dtype), where(values < low, low, high))
    else:
        near = values.astype(row.dtype)
    after = ~(near > values) if right else ~(near >= values)
    return where(after, apply(SEARCH, row, near, right=True), apply(SEARCH, row, near, right=False))


def searchsorted(
    x1: TensorLike, x2: TensorLike, /, side: Literal["left", "right"] = "left", sorter: TensorLike | None = None
) -> Tensor:
    """Return the int64 positions at which the elements of x2 would keep the 1-D, ascending x1 in order.

    They lie before any equal elements, or after them if `side` is "right". If x1 is not sorted, `sorter` is its
    `argsort`.
    """
    if side not in ("left", "right"):
        raise ValueError(f"searchsorted: side must be 'left' or 'right', got {side!r}")
    if isinstance(x2, int) and (own := (x1 := as_tensor("searchsorted", x1)).dtype).kind in "iu":
        limits = np.iinfo(own)
        if not limits.min <= x2 <= limits.max:  # so it is past every element, on one side
            x2, side = (limits.max, "right") if x2 > 0 else (limits.min, "left")
    row, values = promoted_pair("searchsorted", x1, x2)
    if row.ndim != 1:
        raise ValueError(f"searchsorted: the sorted array must have one axis, got shape {row.shape}")
    if sorter is not None:
        indices = as_input("searchsorted", sorter, row._layout.device, copy=True)
        if (
            not isinstance(indices, Tensor)
            or indices.shape != row.shape
            or (indices.dtype.kind not in "iu" and row.size)
        ):
            raise ValueError(f"searchsorted: sorter must be integers of shape {row.shape}, as argsort gives")
        row = row.detach()[indices] if row.size else row
    return search(row, values, right=side == "right")
