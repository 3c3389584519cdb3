"""The ops of pooling and resampling.

Sums of windows go one axis at a time, and their gradient is the sums of the transposed windows. A maximum is two ops:
one finds positions, and one picks the values there. So the tape keeps only the positions.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tiops import _dtypes
from tiops._backends.gather import plan_gather
from tiops._backends.pooling import Planes, plan_largest, plan_put_back, plan_sums
from tiops._backends.walk import Launch, Operand
from tiops._backends.windows import position_dtype
from tiops._compiler.graph import Node
from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.array import ArrayOp
from tiops._dispatch.op import Plan, Signature
from tiops._ops.create.filled import zeros
from tiops._ops.nn.windows import Recipe, transposed
from tiops._shapes import resized
from tiops._tensor.tensor import Layout, Tensor


@dataclass(frozen=True, eq=False, kw_only=True)
class WindowOp(ArrayOp):
    """It works along its param `axis`, or else on the last axes, for each of which `along` has windows."""

    def plan_launch(self, node: Node) -> Launch | None:
        return None if any(0 in var.layout.shape for var in node.inputs) else super().plan_launch(node)

    def plan_steps(self, node: Node) -> Plan:
        device, dtype, shape, _ = node.layout
        return lambda inputs: zeros(shape, dtype, device=device)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Sums(WindowOp):
    def signature(self, x: Layout, *, axis: int, windows: Recipe) -> Signature:
        return Signature((x.dtype,), x.dtype, resized(x.shape, axis, windows.count))

    def kernel(self, x: Layout, out: Layout, *, axis: int, windows: Recipe) -> Launch:
        return plan_sums(x.device, x.dtype, out.shape, x.strides, axis, windows)


_SUMS: WindowOp = _Sums(
    name="window_sums",
    gradients={"x": lambda g, axis, windows: apply(_SUMS, g, axis=axis, windows=transposed(windows))},
)


def window_sums(x: Tensor, along: Sequence[Recipe | None]) -> Tensor:
    """Return the sums of windows along the last axes, but for those with None. x must not be a 16-bit float.

    The last axis is the slowest to go along, so it has its turn when the tensor is smallest.
    """
    axes = [(axis, own) for axis, own in enumerate(along, x.ndim - len(along)) if own is not None]
    shrinking = [(axis, own) for axis, own in axes if own.count < own.size]
    for axis, windows in (*shrinking, *(pair for pair in reversed(axes) if pair[1].count >= pair[1].size)):
        x = apply(_SUMS, x, axis=axis, windows=windows)
    return x


def _planes(x: Layout, along: Sequence[Recipe]) -> Planes:
    return Planes.of(*x[1:], len(along))


@dataclass(frozen=True, eq=False, kw_only=True)
class _Largest(WindowOp):
    def signature(self, x: Layout, *, along: Sequence[Recipe]) -> Signature:
        dtype = position_dtype(math.prod(x.shape[-len(along) :]))
        return Signature((x.dtype,), dtype, (*x.shape[: -len(along)], *(windows.count for windows in along)))

    def kernel(self, x: Layout, out: Layout, *, along: Sequence[Recipe]) -> Launch:
        return plan_largest(x.device, _planes(x, along), out.dtype, out.shape, along)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Pick(WindowOp):
    def signature(self, at: Layout, x: Layout, **params: Any) -> Signature:
        return Signature((at.dtype, x.dtype), x.dtype, at.shape)

    def kernel(self, at: Layout, x: Layout, out: Layout, *, along: Sequence[Recipe]) -> Launch:
        rank = len(along)
        operands = [Operand(at.dtype, at.strides), _planes(x, along).operand(rank), Operand(x.dtype, out.strides)]
        return plan_gather(x.device, at.shape, operands, x.shape[-rank:], x.strides[-rank:])


@dataclass(frozen=True, eq=False, kw_only=True)
class _PutBack(WindowOp):
    """The result of 16-bit floats is float32."""

    def signature(self, at: Layout, x: Layout, *, along: Sequence[Recipe]) -> Signature:
        shape = *x.shape[: -len(along)], *(windows.size for windows in along)
        return Signature((at.dtype, x.dtype), _dtypes.widened(x.dtype), shape)

    def kernel(self, at: Layout, x: Layout, out: Layout, *, along: Sequence[Recipe]) -> Launch:
        return plan_put_back(x.device, _planes(at, along), _planes(x, along), out.dtype, out.shape, along)


LARGEST = _Largest(name="window_argmax")
PICK: WindowOp = _Pick(
    name="max_pool", inputs=("at", "x"), gradients={"x": lambda g, at, along: apply(_PUT_BACK, at, g, along=along)}
)
_PUT_BACK: WindowOp = _PutBack(
    name="max_pool_gradient",
    inputs=("at", "x"),
    gradients={"x": lambda g, at, along: apply(PICK, at, g, along=along)},
)
