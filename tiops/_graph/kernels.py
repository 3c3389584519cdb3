"""Adds the launches of a fused group to a script."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

from tiops import _shapes
from tiops._core import host
from tiops._core.elementwise import COPY, Elementwise
from tiops._core.formula import Formula, Step
from tiops._core.passes import Argument, Wanted, add_passes
from tiops._core.reduction import Reduction
from tiops._core.script import Register, Script
from tiops._dtypes import DType
from tiops._graph.fusion import Group
from tiops._graph.graph import Call, Node
from tiops._graph.simplify import Value
from tiops._kernels.map import plan_map
from tiops._kernels.walk import Operand
from tiops._shapes import Shape
from tiops._symbols import Symbol


class Places:
    """Where a script holds a graph's values. One that only kernels read never becomes a Tensor."""

    def __init__(self, known: Sequence[Value], exposed: Collection[Value]) -> None:
        self.script, self._exposed = Script(len(known)), exposed
        self.values = dict(zip(known, self.script.inputs, strict=True))
        self._scratch: dict[Node, Register] = {}

    def value(self, item: Any) -> Register:
        """Return the register of a tensor or a number."""
        if not isinstance(item, Node | Symbol):
            return self.script.constant(item)
        return self.values[item] if item in self.values else self.script.constant(getattr(item, "constant", None))

    def argument(self, node: Node) -> Register:
        return self._scratch[node] if node in self._scratch else self.script.argument(self.value(node))

    def alias(self, view: Call, base: Node) -> None:
        """Let kernels find a view that starts where its base does. They know its strides already."""
        self._scratch[view] = self.argument(base)

    def output(self, call: Call) -> Register:
        """Make room for a kernel's result, and return its launch argument."""
        if call in self._exposed:
            self.values[call] = self.script.tensor(call.layout)
        else:
            self._scratch[call] = self.script.scratch(call.layout)
        return self.argument(call)


class _Inputs:
    """A kernel's inputs."""

    def __init__(self, shape: Shape, places: Places) -> None:
        self._shape, self._places, self._script = shape, places, places.script
        self.operands: list[Operand] = []
        self.registers: list[Register] = []
        self._slots: dict[tuple[int, DType], int] = {}

    def _add(self, operand: Operand, register: Register) -> int:
        self.operands.append(operand)
        self.registers.append(register)
        return len(self.operands) - 1

    def tensor(self, node: Node) -> int:
        _, dtype, shape, strides = node.layout
        operand = Operand(dtype, _shapes.broadcast_strides(shape, strides, self._shape))
        return self._add(operand, self._places.argument(node))

    def number(self, op: str, number: Any, dtype: DType) -> int:
        """Even a constant is a run-time value, so that a kernel is shared by all values and sizes."""
        if not isinstance(number, Symbol):
            return self._add(Operand(dtype, None), self._script.constant(host.scalar_bytes(op, number, dtype)))
        if (key := (id(number), dtype)) not in self._slots:
            packed = self._script.call(partial(host.scalar_bytes, op), *map(self._places.value, (number, dtype)))
            self._slots[key] = self._add(Operand(dtype, None), packed)
        return self._slots[key]

    def counter(self, shape: Shape) -> int:
        strides = _shapes.broadcast_strides(shape, _shapes.contiguous_strides(shape), self._shape)
        return self._add(Operand(None, strides), self._script.constant(0))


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


def add_group(group: Group, places: Places) -> None:
    shape, device, script = group.shape, group.calls[0].device, places.script
    assert shape is not None
    stored = [call for call in group.writes if isinstance(call.op, Elementwise)]
    folded = [(call, call.op) for call in group.writes if isinstance(call.op, Reduction)]
    inputs = _Inputs(shape, places)
    formula = _formula(group, inputs, stored, [call for call, _ in folded])
    outputs = [Argument(Operand(call.layout.dtype, call.layout.strides), places.output(call)) for call in stored]
    if group.axes is None:
        launch = plan_map(device, formula, shape, inputs.operands, [output.operand for output in outputs])
        script.call(launch, *inputs.registers, *(output.register for output in outputs))
    else:
        wanted = [Wanted(op, _term(call).layout.dtype, call.layout.dtype, places.output(call)) for call, op in folded]
        sources = [*map(Argument, inputs.operands, inputs.registers)]
        add_passes(script, folded[0][1].name, device, formula, shape, group.axes, sources, outputs, wanted)
