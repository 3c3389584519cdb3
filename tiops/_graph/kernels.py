"""Adds the launches of a fused group to a script."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any, cast

from tiops._core import host
from tiops._core.elementwise import COPY, Elementwise
from tiops._core.formula import Formula, Step
from tiops._core.passes import Argument, Source, Wanted, add_passes, add_rows
from tiops._core.reduction import Reduction, positions_along
from tiops._core.script import Register, Script
from tiops._dtypes import DType
from tiops._graph.graph import Call, Node
from tiops._graph.group import Group, tensors_of
from tiops._graph.rows import result_strides
from tiops._graph.simplify import Value, owner_of
from tiops._kernels.map import plan_map
from tiops._kernels.walk import Operand
from tiops._shapes import Strides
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

    def __init__(self, places: Places) -> None:
        self._places, self._script = places, places.script
        self.operands: list[Operand] = []
        self.registers: list[Register] = []
        self._slots: dict[tuple[int, object], int] = {}

    def _add(self, operand: Operand, register: Register) -> int:
        self.operands.append(operand)
        self.registers.append(register)
        return len(self.operands) - 1

    def tensor(self, node: Node, strides: Strides) -> int:
        if (key := (id(node), strides)) not in self._slots:
            self._slots[key] = self._add(Operand(node.layout.dtype, strides), self._places.argument(node))
        return self._slots[key]

    def number(self, op: str, number: Any, dtype: DType) -> int:
        """Even a constant is a run-time value, so that a kernel is shared by all values and sizes."""
        if not isinstance(number, Symbol):
            return self._add(Operand(dtype, None), self._script.constant(host.scalar_bytes(op, number, dtype)))
        if (key := (id(number), dtype)) not in self._slots:
            packed = self._script.call(partial(host.scalar_bytes, op), *map(self._places.value, (number, dtype)))
            self._slots[key] = self._add(Operand(dtype, None), packed)
        return self._slots[key]

    def counter(self, strides: Strides) -> int:
        return self._add(Operand(None, strides), self._script.constant(0))


def _formula(group: Group, inputs: _Inputs, stored: list[Call], reductions: list[Call]) -> Formula:
    """Return the function that gives each reduction's terms, and then each stored value."""
    assert group.shape is not None
    calls, reads = [(call, call.op) for call in group.calls if isinstance(call.op, Elementwise)], set(group.reads)
    tensors = {
        (call, node): inputs.tensor(node, group.strides(group.home(call), *node.layout[2:]))
        for call in group.calls
        for node in tensors_of(call)
        if node in reads
    }
    scalars = {
        (call, at): inputs.number(op.name, item, call.signature.dtypes[at])
        for call, op in calls
        for at, item in enumerate(call.inputs)
        if not isinstance(item, Node)
    }
    counters = {
        call: inputs.counter(result_strides(group, call))
        for call, op in calls
        if op.indexed and (reductions or call.layout.shape != group.shape)
    }
    for call in reductions:
        if cast(Reduction, call.op).counts:
            counters[call] = inputs.counter(positions_along(group.shape, call.params["axes"]))
    steps: list[Step] = []
    number_of: dict[Value, int] = {call: ~which for which, call in enumerate(reductions)}

    def add(step: Step) -> int:
        steps.append(step)
        return len(inputs.operands) + len(steps) - 1

    def number(call: Call, at: int) -> int:
        if not isinstance(item := call.inputs[at], Node):
            return scalars[call, at]
        return tensors[call, item] if item in reads else number_of[owner_of(item)]

    for call, op in calls:
        operands = tuple(number(call, at) for at in range(len(call.inputs)))
        number_of[call] = add(Step(op, operands, *call.signature[:2], counters.get(call)))
    terms = []
    for call in reductions:  # a term goes through a copy, so that it is rounded to its dtype
        dtype = tensors_of(call)[0].layout.dtype
        terms += [add(Step(COPY, (number(call, 0),), (dtype,), dtype)), *([counters[call]] if call in counters else [])]
    return Formula(tuple(o.dtype for o in inputs.operands), tuple(steps), (*terms, *map(number_of.__getitem__, stored)))


def _wanted(call: Call) -> Wanted:
    op, term = cast(Reduction, call.op), tensors_of(call)[0].layout.dtype
    return Wanted(op, (term, None) if op.counts else (term,), call.layout.dtype)


def add_group(group: Group, places: Places) -> None:
    shape, device, script = group.shape, group.calls[0].device, places.script
    assert shape is not None
    reductions = [call for call in group.calls if isinstance(call.op, Reduction)]
    stored = [call for call in group.writes if group.homes or call not in reductions]
    inputs = _Inputs(places)
    formula = _formula(group, inputs, stored, reductions)
    outputs = [Argument(Operand(c.layout.dtype, result_strides(group, c)), places.output(c)) for c in stored]
    if group.axes is None:
        launch = plan_map(device, formula, shape, inputs.operands, [output.operand for output in outputs])
        script.call(launch, *inputs.registers, *(output.register for output in outputs))
        return
    source = Source(device, formula, shape, group.axes, [*map(Argument, inputs.operands, inputs.registers)])
    wanted = [*map(_wanted, reductions)]
    if group.homes:
        add_rows(script, source, [*map(source.stages, wanted)], outputs)
    else:
        add_passes(script, reductions[0].op.name, source, outputs, wanted, [*map(places.output, reductions)])
