"""Ops that give a running result along an axis.

A long axis is cut into blocks. One launch finds each block's total, a scan of those gives each block its starting
state, and a last launch runs through the blocks from there. States are handed on whole, so the cuts lose nothing.
They follow from the length alone, so strides, threads and devices do not change a result's bits.

On a GPU a workgroup takes two such levels at once, so 4,096 elements take one launch, and 2**24 take three.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tiops import _dtypes
from tiops._backends.scan import ScanBlock, Scanning, ScanTile
from tiops._backends.walk import Operand
from tiops._compiler.graph import Spec
from tiops._dispatch.kinds.reduction import check_kind
from tiops._dispatch.op import Op, Plan, Signature
from tiops._dtypes import DType
from tiops._math.reduce.accumulators import Mergeable
from tiops._runtime.engine import runs_kernels
from tiops._runtime.memory.buffers import allocate
from tiops._runtime.process.settings import quietly
from tiops._shapes import Shape
from tiops._tensor import host
from tiops._tensor.tensor import Layout, Tensor, view

_Run = Callable[[Sequence[Tensor], Sequence[Tensor]], list[Tensor]]  # from inputs and starting states to outputs

_MOST_SPARSE_TILES = 1024  # a short axis leaves most lanes idle, which beyond so many groups costs more than launches


def _takes_tiles(device: str, shape: Shape, axis: int) -> bool:
    """Along an earlier axis, threads that each take a block already read neighbouring memory."""
    if device == "cpu" or shape[axis] <= ScanBlock.span or math.prod(shape[axis + 1 :]) > 1:
        return False
    return shape[axis] >= ScanTile.span // 4 or math.prod(shape[:axis]) <= _MOST_SPARSE_TILES


def _plan_launch(
    work: ScanBlock | ScanTile, axis: int, inputs: list[Layout], blocks: list[Layout], outputs: list[Layout]
) -> _Run:
    """`blocks` are the layouts of a state for each of the work's spans."""
    device, _, shape, _ = blocks[0]

    def by_block(dtype: DType | None, strides: Sequence[int]) -> Operand:
        return Operand(dtype, tuple(step * work.span if at == axis else step for at, step in enumerate(strides)))

    whole = [Operand(layout.dtype, layout.strides) for layout in blocks]
    operands = [
        *(by_block(layout.dtype, layout.strides) for layout in inputs),
        by_block(None, [int(at == axis) for at in range(len(shape))]),
        *(whole if work.scan.carried else []),
        *(whole if work.scan.gives == "total" else [by_block(layout.dtype, layout.strides) for layout in outputs]),
    ]
    steps = (operand.strides[axis] // work.span for operand in operands if operand.strides)
    launch = work.plan(device, shape, operands, [inputs[0].shape[axis], *steps])

    def run(given: Sequence[Tensor], starts: Sequence[Tensor]) -> list[Tensor]:
        results = [view(allocate(device, layout.dtype, math.prod(layout.shape)), layout) for layout in outputs]
        launch(*(x._buffer.at(x._offset) for x in given), 0, *(x._buffer.at(0) for x in (*starts, *results)))
        return results

    return run


def _plan_scan(scan: Scanning, axis: int, inputs: list[Layout], outputs: list[Layout]) -> _Run:
    device, _, shape, _ = inputs[0]
    kernel = ScanTile if _takes_tiles(device, shape, axis) else ScanBlock
    count, parts = -(-shape[axis] // kernel.span), scan.accumulator.parts
    blocks = [Layout.dense(device, dtype, (*shape[:axis], count, *shape[axis + 1 :])) for dtype in parts]
    finish = _plan_launch(kernel(replace(scan, carried=count > 1)), axis, inputs, blocks, outputs)
    if count == 1:
        return finish
    totals = _plan_launch(kernel(replace(scan, gives="total")), axis, inputs, blocks, blocks)
    starts = _plan_scan(replace(scan, inputs=parts, term=None, gives="starts"), axis, blocks, blocks)
    return lambda given, _: finish(given, starts(totals(given, ()), ()))


@dataclass(frozen=True, eq=False, kw_only=True)
class Scan(Op):
    """Takes inputs of one shape, and the params `axis`, non-negative, and the output's `dtype`."""

    accumulator: Callable[[DType], Mergeable]
    reference: Callable[..., Any]  # takes the arrays, `axis` and `dtype`

    def infer(self, specs: Sequence[Spec], **params: Any) -> Signature:
        check_kind(self.name, params["dtype"], "iufc")
        return Signature((params["dtype"],) * len(specs), params["dtype"], specs[0].shape)

    def plan(self, device: str, specs: Sequence[Spec], signature: Signature, **params: Any) -> Plan:
        out, axis = self.layout(device, specs, signature), params["axis"]
        if 0 in out.shape:
            return lambda inputs: view(allocate(device, out.dtype, 0), out)
        if not runs_kernels(device):
            return lambda inputs: self._run_reference(inputs, axis, out.dtype)
        layouts = [spec for spec in specs if isinstance(spec, Layout)]
        accumulator = self.accumulator(_dtypes.widened(out.dtype))
        scan = Scanning(accumulator, tuple(layout.dtype for layout in layouts), out.dtype, False, "results")
        run = _plan_scan(scan, axis, layouts, [out])
        return lambda inputs: run(inputs, ())[0]

    def _run_reference(self, inputs: Sequence[Tensor], axis: int, dtype: DType) -> Tensor:
        arrays = [host.converted(host.to_array(x), dtype) for x in inputs]
        with quietly():
            result = self.reference(*arrays, axis=axis, dtype=_dtypes.widest(dtype))
        return host.from_result(self.name, host.converted(result, dtype), "cpu", arrays)
