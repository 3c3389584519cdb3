"""Ops that give another view of the same memory, and copying out of and into views."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from tiops import _shapes
from tiops._core import host
from tiops._core.elementwise import ANY, Elementwise, identity
from tiops._core.op import Op, Plan, Signature, Spec
from tiops._core.tensor import Layout, Tensor, view
from tiops._kernels.map import plan_map
from tiops._kernels.walk import Launch, Operand
from tiops._math.values import Int, Value
from tiops._runtime import engine
from tiops._shapes import Shape, Strides

COPY = Elementwise(name="copy", scalar={ANY: identity}, reference=identity, gradients={"x": lambda g: g})


def _copy(index: Int, inputs: Sequence[Value]) -> Sequence[Value]:
    return inputs


@lru_cache(maxsize=1024)
def _plan_write(target: Layout, source: Layout) -> Launch:
    inputs, outputs = [Operand(source.dtype, source.strides)], [Operand(target.dtype, target.strides)]
    return plan_map(target.device, "copy", _copy, target.shape, inputs, outputs)


engine.on_stop.append(_plan_write.cache_clear)


def write(target: Tensor, source: Tensor) -> None:
    """Copy into a view from a tensor that has its shape, dtype and device, and does not overlap it."""
    if not engine.runs_kernels(target._layout.device):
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

    def infer(self, specs: Sequence[Spec], **params: Any) -> Signature:
        (x,) = specs
        assert isinstance(x, Layout)
        shape, _ = self.restride(x.shape, _shapes.contiguous_strides(x.shape), **params)
        return Signature((x.dtype,), x.dtype, shape)

    def plan(self, device: str, specs: Sequence[Spec], signature: Signature, **params: Any) -> Plan:
        (x,) = specs
        assert isinstance(x, Layout)
        layout = Layout(device, x.dtype, *self.restride(x.shape, x.strides, **params))
        return lambda inputs: view(inputs[0]._buffer, layout, inputs[0]._offset)
