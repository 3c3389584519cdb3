"""The kinds of op that move elements to or from positions. Their params say which axes are indexed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tiops import _shapes
from tiops._backends.gather import plan_gather, plan_scatter, plan_take
from tiops._backends.gpu import faults
from tiops._backends.gpu.remap import plan_remap
from tiops._backends.walk import Launch, Operand
from tiops._compiler.graph import Spec
from tiops._dispatch.op import Op, Plan, Signature
from tiops._runtime import engine, plans
from tiops._runtime.memory.buffers import allocate
from tiops._shapes import Shape
from tiops._tensor import host
from tiops._tensor.tensor import Layout, Tensor, view


def _walk(x: Layout, at: Layout, start: int, stop: int) -> tuple[Shape, Operand, Operand]:
    """Return the shape of the chosen elements, and over it the positions and x."""
    shape = *x.shape[:start], *at.shape, *x.shape[stop:]
    positions = Operand(at.dtype, (*[0] * start, *at.strides, *[0] * len(x.shape[stop:])))
    return shape, positions, Operand(x.dtype, (*x.strides[:start], *[0] * len(at.shape), *x.strides[stop:]))


def _key(shape: Shape, at: Any, start: int, stop: int) -> tuple[Any, ...]:
    """Return positions as an index for NumPy."""
    return *[slice(None)] * start, *([at] if stop == start + 1 else np.unravel_index(at, shape[start:stop]))


@dataclass(frozen=True, eq=False, kw_only=True)
class Gather(Op):
    """With the param `checked_as`, an op's name, it takes indices along one axis of a GPU tensor that is not empty."""

    def infer(self, specs: Sequence[Spec], **params: Any) -> Signature:
        x, at = specs
        assert isinstance(x, Layout)
        assert isinstance(at, Layout)
        return Signature((x.dtype, at.dtype), x.dtype, _walk(x, at, params["start"], params["stop"])[0])

    def plan(self, device: str, specs: Sequence[Spec], signature: Signature, **params: Any) -> Plan:
        x, at = specs
        assert isinstance(x, Layout)
        assert isinstance(at, Layout)
        start, stop, layout = params["start"], params["stop"], self.layout(device, specs, signature)
        shape, positions, source = _walk(x, at, start, stop)
        size = math.prod(shape)

        def unwritten(inputs: Sequence[Any]) -> Tensor:
            faults.pass_on(buffer := allocate(device, x.dtype, size), inputs[1]._buffer)
            return view(buffer, layout)

        if not size or 0 in x.shape:  # every index into an empty axis has faulted
            return unwritten

        def in_numpy(inputs: Sequence[Any]) -> Tensor:
            array, where = map(host.to_array, inputs)
            found = array[_key(x.shape, where.reshape(-1), start, stop)]
            return host.from_result(self.name, found.reshape(shape), device, [array])

        if not engine.runs_kernels(device):
            return in_numpy
        operands = [positions, source, Operand(x.dtype, layout.strides)]
        if "checked_as" in params:
            launch = plan_take(device, shape, operands, x.shape[start], x.strides[start], params["checked_as"])
        else:
            launch = plan_gather(device, shape, operands, x.shape[start:stop], x.strides[start:stop])

        def run(inputs: Sequence[Any]) -> Tensor:
            (array, where), buffer = inputs, allocate(device, x.dtype, size)
            launch(where._buffer.at(where._offset), array._buffer.at(array._offset), buffer.at(0))
            return view(buffer, layout)

        return run


@dataclass(frozen=True, eq=False, kw_only=True)
class Remap(Op):
    """Pads or rolls a GPU tensor that is not empty. The params `to`, `moves` and `boundary` are `plan_remap`'s."""

    def infer(self, specs: Sequence[Spec], **params: Any) -> Signature:
        (x,) = specs
        assert isinstance(x, Layout)
        return Signature((x.dtype,), x.dtype, params["to"])

    def plan(self, device: str, specs: Sequence[Spec], signature: Signature, **params: Any) -> Plan:
        (x,) = specs
        assert isinstance(x, Layout)
        layout, size = self.layout(device, specs, signature), math.prod(signature.shape)
        launch = plan_remap(device, x.dtype, x.shape, x.strides, **params)

        def run(inputs: Sequence[Any]) -> Tensor:
            buffer = allocate(device, x.dtype, size)
            launch(inputs[0]._buffer.at(inputs[0]._offset), buffer.at(0))
            return view(buffer, layout)

        return run


@dataclass(frozen=True, eq=False, kw_only=True)
class Composite(Op):
    """An op whose work is a few other ops and launches, which depend on the device. No tape or graph sees those."""

    rule: Callable[..., Layout]  # takes the inputs' layouts and the params, and gives the output's dtype and shape
    function: Callable[..., Tensor]  # takes the inputs and the params

    def infer(self, specs: Sequence[Spec], **params: Any) -> Signature:
        _, dtype, shape, _ = self.rule(*specs, **params)
        return Signature(tuple(spec.dtype for spec in specs), dtype, shape)  # type: ignore[misc]

    def plan(self, device: str, specs: Sequence[Spec], signature: Signature, **params: Any) -> Plan:
        return lambda inputs: self.function(*(item.detach() for item in inputs), **params).detach()


@plans.cached
def _plan_scatter(target: Layout, at: Layout, values: Layout, start: int, stop: int) -> Launch:
    shape, positions, written = _walk(target, at, start, stop)
    source = Operand(values.dtype, _shapes.broadcast_strides(values.shape, values.strides, shape))
    indexed = target.shape[start:stop], target.strides[start:stop]
    return plan_scatter(target.device, shape, [positions, source, written], *indexed)


def write_at(target: Tensor, at: Tensor, values: Tensor, start: int, stop: int) -> None:
    """Write values that do not overlap the target. On a GPU, see `plan_scatter`; on the CPU, the last write wins."""
    target._buffer.version += 1
    if target._layout.device == "cpu":
        before, after = target.shape[:start], target.shape[stop:]
        source = np.broadcast_to(host.to_array(values), (*before, *at.shape, *after))
        key = _key(target.shape, host.to_array(at).reshape(-1), start, stop)
        host.to_array(target)[key] = source.reshape(*before, at.size, *after)
    else:
        launch = _plan_scatter(target._layout, at._layout, values._layout, start, stop)
        launch(*(tensor._buffer.at(tensor._offset) for tensor in (at, values, target)))
