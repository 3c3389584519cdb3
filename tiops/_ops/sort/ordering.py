"""Where elements belong in order. It is NumPy's: NaNs last, -0.0 equal to 0.0, complex numbers by real part first."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import numpy as np

from tiops import _dtypes, _shapes
from tiops._backends import order
from tiops._backends.walk import Operand
from tiops._compiler.graph import Spec
from tiops._dispatch import literals, promotion
from tiops._dispatch.apply import apply, as_tensor
from tiops._dispatch.inputs import as_input, device_of
from tiops._dispatch.interpreters import sized
from tiops._dispatch.op import Op, Plan, Signature
from tiops._dispatch.symbols import example_of
from tiops._dtypes import DType, Weak
from tiops._ops.create.conversion import asarray
from tiops._ops.elementwise.comparison import WHOLE, where
from tiops._ops.shape.views import reshape, swapaxes
from tiops._ops.sort import on_cpu
from tiops._ops.sort.on_gpu import plan_sort
from tiops._runtime.engine import runs_kernels
from tiops._runtime.memory.buffers import allocate
from tiops._tensor import host
from tiops._tensor.tensor import Layout, Tensor, TensorLike, view


@dataclass(frozen=True, eq=False, kw_only=True)
class _Argsort(Op):
    """Sorts along the last axis. It takes `descending`, and a `count` if only the first indices are wanted."""

    def infer(self, specs: Sequence[Spec], **params: Any) -> Signature:
        (x,) = specs
        assert isinstance(x, Layout)
        return Signature((x.dtype,), _dtypes.int64, (*x.shape[:-1], params.get("count", x.shape[-1])))

    def plan(self, device: str, specs: Sequence[Spec], signature: Signature, **params: Any) -> Plan:
        (x,), descending = specs, params["descending"]
        assert isinstance(x, Layout)
        layout, size, count = self.layout(device, specs, signature), math.prod(x.shape), signature.shape[-1]
        if size == 0 or count == 0:
            return lambda inputs: view(allocate(device, layout.dtype, 0), layout)

        def run_in_numpy(inputs: Sequence[Any]) -> Tensor:
            found = on_cpu.argsort(host.to_array(inputs[0]), descending=descending, count=count)
            return host.from_result(self.name, found, device, [])

        if device == "cpu":
            return run_in_numpy
        sort = plan_sort(self.name, x, count, descending=descending, values=False)
        return lambda inputs: sort(inputs[0])[0]


@cache
def sorting_for(op: str) -> Op:
    """Return the sort as an op whose errors name the function that the user called."""
    return _Argsort(name=op)


ARGSORT = sorting_for("argsort")


def along_last(op: str, x: TensorLike, axis: int | None) -> tuple[Tensor, int]:
    """Return a view in which an axis has changed places with the last, and that axis. None flattens x first."""
    tensor = as_tensor(op, x)
    if axis is None or tensor.ndim == 0:
        tensor = reshape(tensor, -1)
    at = _shapes.parse_axis(op, -1 if axis is None else axis, tensor.ndim)
    return swap_last(tensor, at), at


def swap_last(x: Tensor, axis: int) -> Tensor:
    return x if axis == x.ndim - 1 else swapaxes(x, axis, -1)


def check_kind(op: str, kind: str | None) -> None:
    if kind not in (None, "quicksort", "mergesort", "heapsort", "stable"):
        raise ValueError(f"{op}: kind {kind!r} is not one of NumPy's; leave it out, since every sort is stable")


def argsort(
    x: TensorLike,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> Tensor:
    """Return the int64 indices that sort x along an axis, or flattened if that is None.

    Equal elements keep their order, whatever `stable` and `kind` say. NaN counts as the largest number, and complex
    numbers go by real part, then imaginary part.
    """
    check_kind("argsort", kind)
    rows, at = along_last("argsort", x, axis)
    return swap_last(apply(ARGSORT, rows, descending=bool(descending)), at)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Search(Op):
    """Takes rows that are sorted along the last axis, values whose first axes are the rows' others, and `right`."""

    def infer(self, specs: Sequence[Spec], **params: Any) -> Signature:
        dtype = _search_dtype(self.name, [spec.dtype for spec in specs])
        return Signature((dtype, dtype), _dtypes.int64, specs[1].shape)

    def plan(self, device: str, specs: Sequence[Spec], signature: Signature, **params: Any) -> Plan:
        (rows, values), ((dtype, _), _, shape, _), right = specs, signature, params["right"]
        assert isinstance(rows, Layout)
        assert isinstance(values, Layout)
        layout, size = self.layout(device, specs, signature), math.prod(shape)
        if size == 0:
            return lambda inputs: view(allocate(device, layout.dtype, 0), layout)

        def run_in_numpy(inputs: Sequence[Any]) -> Tensor:
            table, sought = (on_cpu.comparable(host.converted(host.to_array(x), dtype)) for x in inputs)
            found = np.empty(shape, layout.dtype)
            for row in np.ndindex(table.shape[:-1]):
                found[row] = np.searchsorted(table[row], sought[row], "right" if right else "left")
            return host.from_result(self.name, found, device, [])

        if not runs_kernels(device):
            return run_in_numpy
        starts = Operand(rows.dtype, rows.strides[:-1] + (0,) * (len(shape) + 1 - len(rows.shape)))
        sought, length, stride = Operand(values.dtype, values.strides), rows.shape[-1], rows.strides[-1]
        launch = order.plan_search(device, dtype, shape, starts, sought, length, stride, right=right)

        def run(inputs: Sequence[Any]) -> Tensor:
            buffer = allocate(device, layout.dtype, size)
            launch(*(x._buffer.at(x._offset) for x in inputs), buffer.at(0))
            return view(buffer, layout)

        return run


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


@sized
def searchsorted(
    x1: TensorLike, x2: TensorLike, /, side: Literal["left", "right"] = "left", sorter: TensorLike | None = None
) -> Tensor:
    """Return the int64 positions at which the elements of x2 would keep the 1-D, ascending x1 in order.

    They lie before any equal elements, or after them if `side` is "right". If x1 is not sorted, `sorter` is its
    `argsort`.
    """
    if side not in ("left", "right"):
        raise ValueError(f"searchsorted: side must be 'left' or 'right', got {side!r}")
    if isinstance(x2, int) and (x1 := as_tensor("searchsorted", x1)).dtype.kind in "iu":
        limits = np.iinfo(x1.dtype)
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
