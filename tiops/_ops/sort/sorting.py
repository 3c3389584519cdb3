"""Elements in order. Gradients go back to where each came from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tiops import _dtypes, _shapes
from tiops._backends.order import plan_pick
from tiops._backends.walk import Operand
from tiops._compiler.graph import Spec
from tiops._dispatch.apply import apply
from tiops._dispatch.interpreters import sized
from tiops._dispatch.kinds.array import LibraryCall
from tiops._dispatch.op import Op, Plan, Signature
from tiops._ops.index.positions import locate_along
from tiops._ops.index.primitives import scatter_add
from tiops._ops.sort import on_cpu
from tiops._ops.sort.on_gpu import plan_sort
from tiops._ops.sort.ordering import along_last, check_kind, sorting_for, swap_last
from tiops._runtime.engine import runs_kernels
from tiops._runtime.memory.buffers import allocate
from tiops._shapes import Shape
from tiops._tensor import host
from tiops._tensor.tensor import Layout, Tensor, TensorLike, view


@dataclass(frozen=True, eq=False, kw_only=True)
class _Sort(LibraryCall):
    """Sorts along the last axis, on the host only for the CPU. It finds no positions, and so has no gradient."""

    def plan(self, device: str, specs: Sequence[Spec], signature: Signature, **params: Any) -> Plan:
        (x,) = specs
        assert isinstance(x, Layout)
        if device == "cpu":
            return super().plan(device, specs, signature, **params)
        if 0 in x.shape:
            return lambda inputs: view(allocate(device, x.dtype, 0), self.layout(device, specs, signature))
        run = plan_sort(self.name, x, x.shape[-1], positions=False, **params)
        return lambda inputs: run(inputs[0])[0]


_SORT = _Sort(name="sort", rule=lambda op, x, descending: Signature((x.dtype,), x.dtype, x.shape), function=on_cpu.sort)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Pick(Op):
    """Takes each row along the last axis at positions from a sort, which need no check and are never repeated."""

    def infer(self, specs: Sequence[Spec], **params: Any) -> Signature:
        x, order = specs
        assert isinstance(x, Layout)
        return Signature((x.dtype, _dtypes.int64), x.dtype, order.shape)

    def plan(self, device: str, specs: Sequence[Spec], signature: Signature, **params: Any) -> Plan:
        (x, order), layout, size = specs, self.layout(device, specs, signature), math.prod(signature.shape)
        assert isinstance(x, Layout)
        assert isinstance(order, Layout)
        if size == 0:
            return lambda inputs: view(allocate(device, x.dtype, 0), layout)

        def run_in_numpy(inputs: Sequence[Any]) -> Tensor:
            rows, positions = map(host.to_array, inputs)
            return host.from_result(self.name, np.take_along_axis(rows, positions, -1), device, [])

        if not runs_kernels(device):
            return run_in_numpy
        starts = Operand(x.dtype, (*x.strides[:-1], 0))
        launch = plan_pick(device, order.shape, starts, Operand(order.dtype, order.strides), x.strides[-1])

        def run(inputs: Sequence[Any]) -> Tensor:
            buffer = allocate(device, x.dtype, size)
            launch(*(item._buffer.at(item._offset) for item in inputs), buffer.at(0))
            return view(buffer, layout)

        return run


def _put_back(g: Tensor, order: Tensor, shape: Shape, device: str) -> Tensor:
    return scatter_add(shape, locate_along("sort", shape, order, len(shape) - 1, device)._replace(distinct=True), g)


_PICK = _Pick(name="take_along_axis", inputs=("x", "order"), gradients={"x": _put_back})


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
    if not rows._tracked:
        return swap_last(apply(_SORT, rows, descending=bool(descending)), at)
    return swap_last(apply(_PICK, rows, apply(sorting_for("sort"), rows, descending=bool(descending))), at)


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
    return TopK(swap_last(apply(_PICK, rows, order), at), swap_last(order, at))
