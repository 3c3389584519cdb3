"""The steps that compute some of a graph's values from others."""

from collections.abc import Mapping, Sequence
from typing import Any

from tiops._autograd.recording import recording
from tiops._core import tracing
from tiops._core.apply import apply, check_room, spec_of
from tiops._core.elementwise import COPY
from tiops._core.views import View
from tiops._errors import TraceError, out_of_memory
from tiops._graph.fusion import Group, fused
from tiops._graph.graph import Call, Node
from tiops._graph.kernels import Action, plan_group
from tiops._graph.simplify import Value, inputs_of, needed, simplified
from tiops._runtime import engine
from tiops._symbols import Symbol, compute


def _plan_number(symbol: Symbol, register: Mapping[Value, int]) -> Action:
    function, result = symbol.function, register[symbol]
    if function is None:
        raise TraceError("jit: a traced number was kept after its trace had ended; return it instead")
    operands = [(register[item] if isinstance(item, Symbol) else None, item) for item in symbol.operands]
    kind = type(symbol.example)

    def run(registers: list[Any]) -> None:
        registers[result] = number = function(*[item if at is None else registers[at] for at, item in operands])
        if type(number) is not kind and complex in (type(number), kind):  # as for a root of a negative float
            raise TraceError(
                f"jit: arithmetic on a float argument gave a {type(number).__name__}, but a {kind.__name__} when it "
                "was traced; use np.power or np.sqrt, whose type does not depend on the sign, or pass a complex number"
            )

    return run


def _plan_call(call: Call, register: Mapping[Value, int]) -> Action:
    specs = [item.layout if isinstance(item, Node) else spec_of(item) for item in call.inputs]
    plan, result, layout = call.op.plan(call.device, specs, call.signature, **call.params), register[call], call.layout
    inputs = [(register[item] if isinstance(item, Node | Symbol) else None, item) for item in call.inputs]

    def run(registers: list[Any]) -> None:
        out = plan([item if at is None else registers[at] for at, item in inputs])
        registers[result] = out if out._layout == layout else apply(COPY, out)  # later kernels rely on the strides

    return run


class Schedule:
    """Each value has a register: first the known ones, in their order. A register is cleared after its last use."""

    def __init__(self, known: Sequence[Value], outputs: Sequence[Value]) -> None:
        given = set(known)
        outputs = simplified(outputs, given)
        for value in needed(outputs, given):  # the first use of a GPU changes how the CPU's ops run, so it comes first
            if isinstance(value, Call) and value.layout.device != "cpu" and not isinstance(value.op, View):
                engine.engine_for(value.layout.device)
        self.groups, outputs = fused(outputs, given)
        values = needed(outputs, given)
        self.register = register = {value: at for at, value in enumerate(dict.fromkeys([*known, *values]))}
        self._spare: list[Any] = [
            value.constant if isinstance(value, Node) else None for value in list(register)[len(known) :]
        ]
        self.outputs = [register[output] for output in outputs]

        # Numbers come first, so that an error in one of them launches nothing.
        numbers = [value for value in values if isinstance(value, Symbol) and value not in given]
        self._steps: list[tuple[Action, list[int]]] = [(_plan_number(number, register), []) for number in numbers]
        last_use = {register[node]: group for group in self.groups for node in group.reads}
        done: dict[Group, list[int]] = {group: [] for group in self.groups}
        for at in set(last_use) - set(self.outputs):
            done[last_use[at]].append(at)
        for call in (call for group in self.groups for call in group.writes):
            check_room(call.op, call.device, call.signature)
        with engine.lock:
            for group in self.groups:
                action = _plan_call(group.calls[0], register) if group.shape is None else plan_group(group, register)
                self._steps.append((action, done[group]))

    def run(self, known: list[Any]) -> list[Any]:
        registers = known + self._spare
        for action, done in self._steps:
            try:
                action(registers)
            except MemoryError as error:
                raise out_of_memory("jit", error) from None
            for at in done:
                registers[at] = None
        return [registers[at] for at in self.outputs]


def replay(known: Mapping[Value, Any], outputs: Sequence[Value]) -> list[Any]:
    """Compute outputs call by call, so that the thread's tracer records them in a graph of its own."""
    assert tracing.current.get() is not None
    values = dict(known)
    with recording(False):
        for value in needed(outputs, known):
            if value in known:
                continue
            found = {id(item): values[item] for item in inputs_of(value)}
            if isinstance(value, Call):
                inputs = (found.get(id(item), item) for item in value.inputs)
                values[value] = apply(value.op, *inputs, device=value.device, **value.params)
            elif isinstance(value, Symbol) and value.function is not None:
                values[value] = compute(value.function, *(found.get(id(item), item) for item in value.operands))
            else:
                values[value] = value.constant if isinstance(value, Node) else value
    return [values[output] for output in outputs]
