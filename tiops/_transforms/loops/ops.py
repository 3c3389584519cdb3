"""The ops that hold graphs. They have no gradient rules: whoever applies one puts a `VjpNode` on the tape."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tiops import _dtypes
from tiops._compiler.graph import Graph, Spec
from tiops._compiler.loops.plan import plan_branches, plan_loop
from tiops._compiler.loops.steps import Loop
from tiops._dispatch.op import Op, Plan, Signature
from tiops._shapes import Shape


def _signature(name: str, specs: Sequence[Spec], results: Sequence[tuple[_dtypes.DType, Shape]]) -> Signature:
    dtypes = tuple(_dtypes.promote(name, [spec.dtype]) for spec in specs)
    return Signature(dtypes, *results[0], tuple(results[1:]))


@dataclass(frozen=True, eq=False, kw_only=True)
class LoopOp(Op):
    """Takes the first carry, the xs, and the body's other inputs. Gives the last carry and the ys."""

    def infer(self, specs: Sequence[Spec], **params: Any) -> Signature:
        return _signature(self.name, specs, params["loop"].results())

    def plan(self, device: str, specs: Sequence[Spec], signature: Signature, **params: Any) -> Plan:
        loop: Loop = params["loop"]
        return plan_loop(device, loop, specs)


@dataclass(frozen=True, eq=False, kw_only=True)
class BranchOp(Op):
    """Runs one of its `branches`. With two, the first input says whether it is the first. Then come each one's own."""

    def infer(self, specs: Sequence[Spec], **params: Any) -> Signature:
        return _signature(self.name, specs, [var.layout[1:3] for var in params["branches"][0].outputs])

    def plan(self, device: str, specs: Sequence[Spec], signature: Signature, **params: Any) -> Plan:
        branches: Sequence[Graph] = params["branches"]
        return plan_branches(branches)


SCAN, WHILE_LOOP = (LoopOp(name=name, outputs=("results",)) for name in ("scan", "while_loop"))
COND, CHECKPOINT = (BranchOp(name=name, outputs=("results",)) for name in ("cond", "checkpoint"))
