"""Plans the launch of a fused group."""

import math
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from tiops import _shapes
from tiops._core import host
from tiops._core.elementwise import COPY, Elementwise
from tiops._core.formula import Formula, Step
from tiops._core.passes import Wanted, plan_passes
from tiops._core.reduction import Reduction
from tiops._core.tensor import view
from tiops._dtypes import DType
from tiops._graph.fusion import Group
from tiops._graph.graph import Call, Node
from tiops._graph.simplify import Value
from tiops._kernels.map import plan_map
from tiops._kernels.walk import Operand
from tiops._runtime.buffers import allocate
from tiops._shapes import Shape
from tiops._symbols import Symbol

Action: TypeAlias = Callable[[list[Any]], None]  # reads and sets the registers of a run


class _Inputs:
    """A kernel's inputs, and where each one's launch argument comes from."""

    def __init__(self, shape: Shape, register: Mapping[Value, int]) -> None:
        self._shape, self._register = shape, register
        self.operands: list[Operand] = []
        self.fixed: list[Any] = []
        self.tensors: list[tuple[int, int]] = []
        self.numbers: list[tuple[int, int, str, DType]] = []
        self._slots: dict[tuple[int, DType], int] = {}

    def _add(self, operand: Operand, argument: Any = None) -> int:
        self.operands.append(operand)
        self.fixed.append(argument)
        return len(self.fixed) - 1

    def tensor(self, node: Node) -> int:
        _, dtype, shape, strides = node.layout
        slot = self._add(Operand(dtype, _shapes.broadcast_strides(shape, strides, self._shape)))
        self.tensors.append((slot, self._register[node]))
        return slot

    def number(self, op: str, number: Any, dtype: DType) -> int:
        """Even a constant is a run-time value, so that a kernel is shared by all values and sizes."""
        if not isinstance(number, Symbol):
            return self._add(Operand(dtype, None), host.scalar_bytes(op, number, dtype))
        if (key := (id(number), dtype)) not in self._slots:
            self._slots[key] = self._add(Operand(dtype, None))
            self.numbers.append((self._slots[key], self._register[number], op, dtype))
        return self._slots[key]

    def counter(self, shape: Shape) -> int:
        strides = _shapes.broadcast_strides(shape, _shapes.contiguous_strides(shape), self._shape)
        return self._add(Operand(None, strides), 0)


def _formula(group: Group, inputs: _Inputs, stored: list[Call], reductions: list[Call]) -> Formula:
    """Return the function that gives each reduction's term, and then each stored value."""
    number_of: dict[Node, int] = {node: inputs.tensor(node) for node in group.reads}
    calls = [(call, call.op) for call in group.calls if isinstance(call.op, Elementwise)]
    scalars = {
        (call, at): inputs.number(op.name, item, call.signature.dtypes[at])
        for call, op in calls
        for at, item in enumerate(call.inputs)
        if not isinstance(item, Node)
    }
    counters = {
        call: inputs.counter(call.layout.shape)
        for call, op in calls
        if op.indexed and (reductions or call.layout.shape != group.shape)
    }
    steps: list[Step] = []

    def add(step: Step) -> int:
        steps.append(step)
        return len(inputs.operands) + len(steps) - 1

    for call, op in calls:
        operands = (
            number_of[item] if isinstance(item, Node) else scalars[call, at] for at, item in enumerate(call.inputs)
        )
        number_of[call] = add(Step(op, tuple(operands), *call.signature[:2], counters.get(call)))
    # A term goes through a copy, so that it is rounded to its dtype.
    terms = [add(Step(COPY, (number_of[x],), (x.layout.dtype,), x.layout.dtype)) for x in map(_term, reductions)]
    return Formula(
        tuple(o.dtype for o in inputs.operands), tuple(steps), (*terms, *(number_of[call] for call in stored))
    )


def _term(reduction: Call) -> Node:
    (term,) = reduction.inputs
    assert isinstance(term, Node)
    return term


def plan_group(group: Group, register: Mapping[Value, int]) -> Action:
    shape, device = group.shape, group.calls[0].device
    assert shape is not None
    stored = [call for call in group.writes if isinstance(call.op, Elementwise)]
    folded = [(call, call.op) for call in group.writes if isinstance(call.op, Reduction)]
    inputs = _Inputs(shape, register)
    formula = _formula(group, inputs, stored, [call for call, _ in folded])
    launch: Any
    if group.axes is None:
        operands = [Operand(call.layout.dtype, call.layout.strides) for call in stored]
        launch = plan_map(device, formula, shape, inputs.operands, operands)
    else:
        wanted = [Wanted(op, _term(call).layout.dtype, call.layout) for call, op in folded]
        dtypes = [call.layout.dtype for call in stored]
        launch = plan_passes(folded[0][1].name, device, formula, shape, group.axes, inputs.operands, dtypes, wanted)
    fixed, tensors, numbers, size = inputs.fixed, inputs.tensors, inputs.numbers, math.prod(shape)
    outputs = [(register[call], call.layout) for call in stored]
    totals = [register[call] for call, _ in folded]

    def run(registers: list[Any]) -> None:
        arguments = fixed.copy()
        for slot, at in tensors:
            tensor = registers[at]
            arguments[slot] = tensor._buffer.at(tensor._offset)
        for slot, at, name, dtype in numbers:
            arguments[slot] = host.scalar_bytes(name, registers[at], dtype)
        for at, layout in outputs:
            buffer = allocate(device, layout[1], size)
            arguments.append(buffer.at(0))
            registers[at] = view(buffer, layout)
        if totals:
            for at, total in zip(totals, launch(arguments), strict=True):
                registers[at] = total
        else:
            launch(*arguments)

    return run
