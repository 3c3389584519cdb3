"""An elementwise op whose result replaces its first input, in one launch on a GPU."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tiops import _dtypes, _shapes
from tiops._backends.map import plan_map
from tiops._backends.walk import Operand
from tiops._compiler.graph import Graph, Spec
from tiops._compiler.scalar_function import GraphFunction, scalar_input, scalar_node
from tiops._dispatch.kinds.elementwise import ASTYPE, Elementwise
from tiops._dispatch.op import Op, Plan, Signature
from tiops._tensor import host
from tiops._tensor.tensor import Layout, Tensor


@dataclass(frozen=True, eq=False, kw_only=True)
class InPlace(Op):
    """Takes the target, and another input that does not overlap it. Without one, the target is all the op's inputs.

    The kernel gets the target once, since Taichi and Metal take two arrays never to share an element. The call must be
    one that `fits`, and that neither the tape nor a graph needs to know of.
    """

    op: Elementwise

    def infer(self, specs: Sequence[Spec], **params: Any) -> Signature:
        return self.op.infer([specs[0], *[specs[-1]] * (len(self.op.inputs) - 1)])

    def fits(self, specs: Sequence[Spec]) -> bool:
        """Return whether the target can hold the result, and no fault can leave it half changed."""
        (_, dtype, shape, _), target = self.infer(specs), specs[0]
        assert isinstance(target, Layout)
        kind = _dtypes.kind(dtype)
        return shape == target.shape and kind == _dtypes.kind(target.dtype) and kind not in self.op.may_fault

    def plan(self, device: str, specs: Sequence[Spec], signature: Signature, **params: Any) -> Plan:
        (dtypes, dtype, shape, _), count, name = signature, len(specs), self.op.name
        operands = [
            Operand(spec.dtype, _shapes.broadcast_strides(*spec[2:], shape))
            if isinstance(spec, Layout)
            else Operand(wanted, None)
            for spec, wanted in zip(specs, dtypes, strict=False)
        ][::-1]
        given = [scalar_input(operand.dtype) for operand in operands]
        result, stored = scalar_node(self.op, [given[-1], given[0]][: len(dtypes)], dtypes, dtype), given[-1].dtype
        result = result if dtype is stored else scalar_node(ASTYPE, result.results, (stored,), stored)
        launch = plan_map(device, GraphFunction(Graph(given, result.results)), shape, operands, [])

        def run(inputs: Sequence[Any]) -> Tensor:
            target: Tensor = inputs[0]
            place, other = target._buffer.at(target._offset), inputs[-1]
            if count == 1:
                arguments: tuple[object, ...] = (place,)
            elif type(other) is Tensor:
                arguments = other._buffer.at(other._offset), place
            else:
                arguments = host.scalar_bytes(name, other, dtypes[1]), place
            target._buffer.version += 1
            launch(*arguments)
            return target

        return run
