"""Ops that add up axes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tiops import _dtypes
from tiops._core import host
from tiops._core.op import Op, Plan, Signature, Spec
from tiops._core.passes import Stage, Wanted, plan_passes
from tiops._core.tensor import Layout, Tensor
from tiops._dtypes import DType
from tiops._kernels.map import pass_through
from tiops._kernels.walk import Operand
from tiops._math import summation
from tiops._math.floats import Float
from tiops._math.formats import format_of
from tiops._math.values import Value
from tiops._runtime.engine import runs_kernels


@dataclass(frozen=True)
class _Sum:
    """A compensated sum in `accumulator`, of terms that are first converted to `term`. A scalar divides it."""

    stored: DType
    term: DType
    accumulator: DType

    def start(self) -> Sequence[Value]:
        return summation.start(format_of(self.accumulator).zero())

    def step(self, state: Sequence[Value], term: Value) -> Sequence[Value]:
        # A 16-bit float is already held as a float32, and a narrow integer wraps when it is stored.
        return summation.step(tuple(state), term if self.stored is self.term else format_of(self.term).convert(term))

    def finish(self, state: Sequence[Value], scalars: Sequence[Value]) -> Value:
        divisor = next((scalar for scalar in scalars if isinstance(scalar, Float)), None)
        return summation.finish(tuple(state), divisor)


@dataclass(frozen=True, eq=False, kw_only=True)
class Reduction(Op):
    """Takes the params `axes`, sorted and non-negative, `keepdims`, and the output's `dtype` or None."""

    dtype_rule: Callable[[DType], DType]  # gives the output's dtype when the caller does not
    kinds: str  # of the dtypes that a caller may ask for
    averages: bool

    def infer(self, specs: Sequence[Spec], **params: Any) -> Signature:
        (x,), axes = specs, params["axes"]
        assert isinstance(x, Layout)
        dtype = self.dtype_rule(x.dtype) if params["dtype"] is None else params["dtype"]
        if _dtypes.kind(dtype) not in self.kinds:
            allowed = ", ".join(_dtypes.KIND_NAMES[kind] for kind in self.kinds)
            raise TypeError(f"{self.name}: unsupported dtype {dtype}; the result is one of these kinds: {allowed}")
        sizes = (
            1 if axis in axes else size for axis, size in enumerate(x.shape) if params["keepdims"] or axis not in axes
        )
        return Signature((dtype,), dtype, tuple(sizes))

    def plan(self, device: str, specs: Sequence[Spec], signature: Signature, **params: Any) -> Plan:
        (x,), axes = specs, params["axes"]
        assert isinstance(x, Layout)
        out = Layout.dense(device, signature.dtype, signature.shape)
        count = math.prod(x.shape[axis] for axis in axes)
        if 0 in x.shape:
            empty = np.full(out.shape, math.nan if self.averages else 0, out.dtype)
            return lambda inputs: host.from_array(self.name, empty, device, copy=True)
        if not runs_kernels(device):
            return lambda inputs: self._run_reference(inputs[0], axes, count, out)

        run = plan_passes(
            device, pass_through, x.shape, axes, [Operand(x.dtype, x.strides)], [], [Wanted(self, x.dtype, out)]
        )
        return lambda inputs: run([inputs[0]._buffer.at(inputs[0]._offset)])[0]

    def stage(self, stored: DType, dtype: DType, count: int, *, first: bool, last: bool) -> Stage:
        accumulator = _dtypes.widened(dtype)
        real = _dtypes.real_of(accumulator)
        divisor = [(real, host.scalar_bytes(self.name, count, real))] if self.averages and last else []
        return Stage(
            _Sum(stored, dtype if first else accumulator, accumulator), dtype if last else accumulator, divisor
        )

    def _run_reference(self, x: Tensor, axes: tuple[int, ...], count: int, out: Layout) -> Tensor:
        """Serve CPU tensors beside a GPU engine, when Taichi can run no CPU kernel."""
        with np.errstate(all="ignore"):
            total = np.sum(host.converted(host.to_array(x), out.dtype), axes, _dtypes.widest(out.dtype))
            result = np.asarray(total / count if self.averages else total).reshape(out.shape)
        return host.from_array(self.name, host.converted(result, out.dtype), "cpu", copy=True)
