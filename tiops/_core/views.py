"""Ops that give another view of the same memory, and copying out of and into views."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from tiops import _shapes
from tiops._core import host, tracing
from tiops._core.elementwise import FULL
from tiops._core.op import Op, Plan, ScalarType, Signature, Spec
from tiops._core.placeholder import Placeholder
from tiops._core.tensor import Layout, Tensor, view
from tiops._errors import TraceError
from tiops._kernels.map import pass_through, plan_map
from tiops._kernels.walk import Launch, Operand
from tiops._runtime import engine
from tiops._shapes import Shape, Strides


@lru_cache(maxsize=1024)
def _plan_write(target: Layout, source: Layout) -> Launch:
    inputs, outputs = [Operand(source.dtype, source.strides)], [Operand(target.dtype, target.strides)]
    return plan_map(target.device, pass_through, target.shape, inputs, outputs)


engine.on_stop.append(_plan_write.cache_clear)


def check_writable(op: str, target: Tensor) -> None:
    buffer = target._buffer
    if not buffer.writable or any(step == 0 and n > 1 for n, step in zip(*target._layout[2:], strict=True)):
        raise ValueError(f"{op}: the tensor is read-only, or a broadcast view; write `x = x + y` instead")
    if tracing.current.get() is not None:
        reason = buffer.fixed if isinstance(buffer, Placeholder) else "a tensor from outside it"
        if reason:
            raise TraceError(f"{op}: a graph cannot change {reason}; write `x = x + y`, and return or fetch the new x")


def write(target: Tensor, source: Tensor) -> None:
    """Copy into a view from a tensor that has its shape, dtype and device, and does not overlap it."""
    if isinstance(target._buffer, Placeholder) and isinstance(source._buffer, Placeholder):
        target._buffer.node = source._buffer.node
    elif not engine.runs_kernels(target._layout.device):
        host.to_array(target)[...] = host.to_array(source)
    elif target.size:
        _plan_write(target._layout, source._layout)(
            source._buffer.at(source._offset), target._buffer.at(target._offset)
        )
    target._buffer.version += 1


@dataclass(frozen=True, eq=False, kw_only=True)
class View(Op):
    # Maps the input's shape and strides, and the op's params, to the output's shape and strides.
    restride: Callable[..., tuple[Shape, Strides]]
    # Takes the same, and gives the offset of the output's first element, if that is not the input's.
    start: Callable[..., int] = field(default=lambda shape, strides, **params: 0)

    def infer(self, specs: Sequence[Spec], **params: Any) -> Signature:
        (x,) = specs
        assert isinstance(x, Layout)
        shape, _ = self.restride(x.shape, _shapes.contiguous_strides(x.shape), **params)
        return Signature((x.dtype,), x.dtype, shape)

    def layout(self, device: str, specs: Sequence[Spec], signature: Signature, **params: Any) -> Layout:
        (x,) = specs
        assert isinstance(x, Layout)
        return Layout(device, x.dtype, *self.restride(x.shape, x.strides, **params))

    def plan(self, device: str, specs: Sequence[Spec], signature: Signature, **params: Any) -> Plan:
        layout = self.layout(device, specs, signature, **params)
        (x,) = specs
        assert isinstance(x, Layout)
        skip = self.start(x.shape, x.strides, **params) * x.dtype.itemsize
        return lambda inputs: view(inputs[0]._buffer, layout, inputs[0]._offset + skip)


@dataclass(frozen=True, eq=False, kw_only=True)
class Embed(Op):
    """Gives zeros of the shape `to`, with the input in the place of their `view`, which takes `arguments`."""

    def infer(self, specs: Sequence[Spec], **params: Any) -> Signature:
        (x,) = specs
        assert isinstance(x, Layout)
        return Signature((x.dtype,), x.dtype, params["to"])

    def plan(self, device: str, specs: Sequence[Spec], signature: Signature, **params: Any) -> Plan:
        whole, arguments = [self.layout(device, specs, signature)], dict(params["arguments"])
        zeros = FULL.plan(device, [ScalarType(bool)], signature)
        part = params["view"].plan(device, whole, params["view"].infer(whole, **arguments), **arguments)

        def run(inputs: Sequence[Any]) -> Tensor:
            out = zeros([False])
            write(part([out]), inputs[0])
            return out

        return run


# The same tensor as a new one on the tape, so that a gradient can be taken with respect to just this use of it.
ALIAS = View(name="alias", restride=lambda shape, strides: (shape, strides), gradients={"x": lambda g: g})
