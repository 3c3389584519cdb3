"""The largest and smallest elements along axes, and where they are. They are exact on every device."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tiops import _dtypes, _shapes
from tiops._core import host
from tiops._core.apply import apply, as_tensor
from tiops._core.op import Op, Plan, Signature, Spec
from tiops._core.passes import plan_reduction
from tiops._core.reduction import Reduction, check_not_empty, reduced_shape
from tiops._core.tensor import Layout, Tensor, TensorLike
from tiops._core.tracing import sized
from tiops._kernels.walk import Operand
from tiops._math.accumulators import Largest, Smallest
from tiops._math.floats import Float
from tiops._math.values import Bool, Int, Value, select
from tiops._ops import reduction
from tiops._ops.comparison import where
from tiops._ops.conversion import astype
from tiops._ops.reduction import reduce_with, spread
from tiops._runtime.buffers import check_addressable
from tiops._runtime.engine import runs_kernels
from tiops._shapes import AxisLike


def _shared_among_ties(op: Reduction, g: Tensor, x: Tensor, axes: tuple[int, ...], keepdims: bool) -> Tensor:
    wins = (x == reduce_with(op, x.detach(), axes, None, True)) | (x != x)
    return where(wins, spread(g / reduction.sum(wins, axes, keepdims=keepdims), x.shape, axes, keepdims), 0)


MAX: Reduction = Reduction(
    name="max",
    accumulator=Largest,
    reference=np.maximum,
    empty=None,
    dtype_rule=lambda dtype: dtype,
    kinds="biuf",
    gradients={"x": lambda g, x, axes, keepdims: _shared_among_ties(MAX, g, x, axes, keepdims)},
)
MIN: Reduction = replace(
    MAX,
    name="min",
    accumulator=Smallest,
    reference=np.minimum,
    gradients={"x": lambda g, x, axes, keepdims: _shared_among_ties(MIN, g, x, axes, keepdims)},
)
ANY = replace(MAX, name="any", empty=False, dtype_rule=lambda dtype: _dtypes.bool_, gradients={})
ALL = replace(MIN, name="all", empty=True, dtype_rule=lambda dtype: _dtypes.bool_, gradients={})


def max(x: TensorLike, /, axis: AxisLike = None, *, keepdims: bool = False) -> Tensor:
    """Return the largest element over some axes, or all of them, which must not be empty.

    A NaN wins, and 0.0 is larger than -0.0. Ties share the gradient evenly.
    """
    return reduce_with(MAX, x, axis, None, keepdims)


def min(x: TensorLike, /, axis: AxisLike = None, *, keepdims: bool = False) -> Tensor:
    """Return the smallest element over some axes, or all of them, which must not be empty.

    A NaN wins, and -0.0 is smaller than 0.0. Ties share the gradient evenly.
    """
    return reduce_with(MIN, x, axis, None, keepdims)


def amax(x: TensorLike, /, axis: AxisLike = None, *, keepdims: bool = False) -> Tensor:
    """Return `max(x, axis)`."""
    return max(x, axis, keepdims=keepdims)


def amin(x: TensorLike, /, axis: AxisLike = None, *, keepdims: bool = False) -> Tensor:
    """Return `min(x, axis)`."""
    return min(x, axis, keepdims=keepdims)


@sized
def ptp(x: TensorLike, /, axis: AxisLike = None, *, keepdims: bool = False) -> Tensor:
    """Return the largest element less the smallest, over some axes or all of them. Signed integers may wrap."""
    tensor = as_tensor("ptp", x)
    _check_ordered("ptp", tensor, _shapes.parse_axes("ptp", axis, tensor.ndim))
    return max(tensor, axis, keepdims=keepdims) - min(tensor, axis, keepdims=keepdims)


def any(x: TensorLike, /, axis: AxisLike = None, *, keepdims: bool = False) -> Tensor:
    """Return whether any element is not zero, over some axes or all of them."""
    return reduce_with(ANY, x, axis, None, keepdims)


def all(x: TensorLike, /, axis: AxisLike = None, *, keepdims: bool = False) -> Tensor:
    """Return whether no element is zero, over some axes or all of them."""
    return reduce_with(ALL, x, axis, None, keepdims)


def count_nonzero(x: TensorLike, /, axis: AxisLike = None, *, keepdims: bool = False) -> Tensor:
    """Return how many elements are not zero, over some axes or all of them, as int64."""
    tensor = as_tensor("count_nonzero", x)
    axes = _shapes.parse_axes("count_nonzero", axis, tensor.ndim)
    return reduction.sum(astype(tensor, _dtypes.bool_, copy=False), axes, keepdims=keepdims)


def _position_if_equal(index: Int, inputs: Sequence[Any]) -> Sequence[Value]:
    x, best, position = inputs
    found = ~(x ^ best) if isinstance(x, Bool) else (x == best) | x.is_nan() if isinstance(x, Float) else x == best
    return [select(found, position.to("i64"), 2**63 - 1)]


@dataclass(frozen=True, eq=False, kw_only=True)
class _Locate(Op):
    """Gives the first position, in C order over `axes`, at which x is NaN or equals `best`, which broadcasts to it."""

    def infer(self, specs: Sequence[Spec], **params: Any) -> Signature:
        x = specs[0]
        assert isinstance(x, Layout)
        return Signature((x.dtype,) * 2, _dtypes.int64, reduced_shape(x.shape, params["axes"], params["keepdims"]))

    def plan(self, device: str, specs: Sequence[Spec], signature: Signature, **params: Any) -> Plan:
        (x, best), axes, out = specs, params["axes"], self.layout(device, specs, signature)
        assert isinstance(x, Layout)
        assert isinstance(best, Layout)
        sizes = tuple(size if axis in axes else 1 for axis, size in enumerate(x.shape))
        if 0 in x.shape:
            return lambda inputs: host.from_array(self.name, np.empty(out.shape, out.dtype), device, copy=True)
        if not runs_kernels(device):
            return lambda inputs: self._run_reference(inputs, sizes, axes, out)
        operands = [
            Operand(x.dtype, x.strides),
            Operand(x.dtype, _shapes.broadcast_strides(best.shape, best.strides, x.shape)),
            Operand(None, _shapes.broadcast_strides(sizes, _shapes.contiguous_strides(sizes), x.shape)),
        ]
        return plan_reduction(self.name, MIN, _position_if_equal, x.shape, axes, operands, out.dtype, out)

    def _run_reference(self, inputs: Sequence[Tensor], sizes: _shapes.Shape, axes: Any, out: Layout) -> Tensor:
        (x, best), count = map(host.to_array, inputs), math.prod(sizes)
        with np.errstate(all="ignore"):
            first = np.where((x == best) | (x != x), np.arange(count).reshape(sizes), count).min(axes)
        return host.from_array(self.name, np.asarray(first).reshape(out.shape), "cpu", copy=True)


_LOCATE = {name: _Locate(name=name, inputs=("x", "best")) for name in ("argmax", "argmin")}


def _check_ordered(op: str, x: Tensor, axes: Sequence[int]) -> None:
    if x.dtype.kind == "c":
        raise TypeError(f"{op}: unsupported dtype {x.dtype}; complex numbers have no order, so take abs or real first")
    check_not_empty(op, x.shape, axes)


@sized
def _locate(name: str, op: Reduction, x: TensorLike, axis: int | None, keepdims: bool) -> Tensor:
    tensor = as_tensor(name, x).detach()
    axes = tuple(range(tensor.ndim)) if axis is None else (_shapes.parse_axis(name, axis, tensor.ndim),)
    _check_ordered(name, tensor, axes)
    check_addressable(name, tensor._layout.device, _dtypes.int64, math.prod(reduced_shape(tensor.shape, axes, False)))
    return apply(_LOCATE[name], tensor, reduce_with(op, tensor, axes, None, True), axes=axes, keepdims=bool(keepdims))


def argmax(x: TensorLike, /, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """Return the index of the first largest element along an axis, or in the flattened tensor. A NaN wins."""
    return _locate("argmax", MAX, x, axis, keepdims)


def argmin(x: TensorLike, /, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """Return the index of the first smallest element along an axis, or in the flattened tensor. A NaN wins."""
    return _locate("argmin", MIN, x, axis, keepdims)
