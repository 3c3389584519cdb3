"""Ops that add up axes.

Neighbouring axes are folded as one. A pass turns an axis of n elements into m partial results, of which the j-th
folds elements j, j + m, j + 2m ..., so that neighbouring threads or vector lanes read neighbouring memory. The
passes follow from the shape alone, so strides, threads and devices do not change a result's bits.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tiops import _dtypes, _shapes
from tiops._core import host
from tiops._core.elementwise import COPY
from tiops._core.op import Op, Plan, Signature, Spec
from tiops._core.tensor import Layout, Tensor, view
from tiops._dtypes import DType
from tiops._kernels.reduce import plan_reduce
from tiops._kernels.walk import Operand
from tiops._math import summation
from tiops._math.floats import Float
from tiops._math.formats import format_of
from tiops._math.values import Value
from tiops._runtime.buffers import allocate
from tiops._runtime.engine import runs_kernels
from tiops._shapes import Shape

_MOST_TERMS = 64  # that one thread folds in a pass
_LANES = 64  # a pass keeps this many neighbouring results, if it can, to fill vectors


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


def _merge_groups(layout: Layout, axes: Sequence[int]) -> tuple[Layout, list[int]] | None:
    """Merge each run of reduced axes into one, and return those. None if the strides do not allow it."""
    shape: list[int] = []
    strides: list[int] = []
    merged = []
    kept_or_long = [axis for axis, size in enumerate(layout.shape) if size != 1]
    for reduced, run in itertools.groupby(kept_or_long, key=axes.__contains__):
        sizes, steps = zip(*((layout.shape[axis], layout.strides[axis]) for axis in run), strict=True)
        if reduced:
            sizes, (steps,) = _shapes.merge_axes(sizes, [steps])
            if len(sizes) > 1:
                return None
            merged.append(len(shape))
        shape += sizes
        strides += steps
    if not merged:
        shape, strides, merged = [*shape, 1], [*strides, 1], [len(shape)]
    return layout._replace(shape=tuple(shape), strides=tuple(strides)), merged


def _partials(shape: Shape, axis: int) -> int:
    """Return how long an axis is after a pass."""
    length, inner = shape[axis], math.prod(shape[axis + 1 :])
    if length <= _MOST_TERMS:
        return 1
    return max(-(-length // _MOST_TERMS), min(_LANES // inner, length // 4))


def _resized(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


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

        steps: list[Plan] = []
        if (merged := _merge_groups(x, axes)) is None:
            steps.append(COPY.plan(device, [x], COPY.infer([x])))
            merged = _merge_groups(Layout.dense(device, x.dtype, x.shape), axes)
            assert merged is not None
        source, groups = merged
        accumulator, term = _dtypes.widened(out.dtype), out.dtype
        while groups:
            axis, length = groups[-1], _partials(source.shape, groups[-1])
            if length == 1:
                groups.pop()
            result = Layout.dense(device, accumulator if groups else out.dtype, _resized(source.shape, axis, length))
            divisor = count if self.averages and not groups else None
            steps.append(self._plan_pass(_Sum(source.dtype, term, accumulator), source, axis, result, divisor))
            source, term = result, accumulator

        def run(inputs: Sequence[Any]) -> Tensor:
            (tensor,) = inputs
            for step in steps:
                tensor = step([tensor])
            return view(tensor._buffer, out)

        return run

    def _plan_pass(self, fold: _Sum, source: Layout, axis: int, result: Layout, divisor: int | None) -> Plan:
        real = _dtypes.real_of(fold.accumulator)
        scalars = [] if divisor is None else [host.scalar_bytes(self.name, divisor, real)]
        operands = [
            Operand(source.dtype, source.strides),
            *(Operand(real, None) for _ in scalars),
            Operand(result.dtype, result.strides),
        ]
        # The first `longer` partial results have one term more than the rest, so each lot gets a launch.
        partials, spacing = result.shape[axis], source.strides[axis]
        terms, longer = divmod(source.shape[axis], partials)
        launches = []
        for first, lot, lot_terms in (0, longer, terms + 1), (longer, partials - longer, terms):
            if lot:
                shape = _resized(result.shape, axis, lot)
                launch = plan_reduce(source.device, self.name, fold, shape, operands, lot_terms, partials * spacing)
                skips = first * spacing * source.dtype.itemsize, first * result.strides[axis] * result.dtype.itemsize
                launches.append((launch, *skips))
        size = math.prod(result.shape)

        def run(inputs: Sequence[Any]) -> Tensor:
            (x,), buffer = inputs, allocate(result.device, result.dtype, size)
            for launch, source_skip, result_skip in launches:
                launch(x._buffer.at(x._offset + source_skip), *scalars, buffer.at(result_skip))
            return view(buffer, result)

        return run

    def _run_reference(self, x: Tensor, axes: tuple[int, ...], count: int, out: Layout) -> Tensor:
        """Serve CPU tensors beside a GPU engine, when Taichi can run no CPU kernel."""
        with np.errstate(all="ignore"):
            total = np.sum(host.converted(host.to_array(x), out.dtype), axes, _dtypes.widest(out.dtype))
            result = np.asarray(total / count if self.averages else total).reshape(out.shape)
        return host.from_array(self.name, host.converted(result, out.dtype), "cpu", copy=True)
