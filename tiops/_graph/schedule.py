"""The steps that compute some of a graph's values from others."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, cast

from tiops._autograd.recording import recording
from tiops._core import tracing
from tiops._core.apply import apply, check_room, spec_of
from tiops._core.elementwise import COPY
from tiops._core.op import Spec
from tiops._core.tensor import Tensor
from tiops._core.views import View
from tiops._errors import TraceError
from tiops._graph.fusion import fused
from tiops._graph.graph import Call, Node
from tiops._graph.group import Group
from tiops._graph.kernels import Places, add_group
from tiops._graph.simplify import Value, base_at_start, inputs_of, needed, simplified
from tiops._runtime import engine
from tiops._symbols import Symbol, compute


def _add_number(symbol: Symbol, places: Places) -> None:
    function, kind = symbol.function, type(symbol.example)
    if function is None:
        raise TraceError("jit: a traced number was kept after its trace had ended; return it instead")

    def run(*operands: Any) -> Any:
        number = function(*operands)
        if type(number) is not kind and complex in (type(number), kind):  # as for a root of a negative float
            raise TraceError(
                f"jit: arithmetic on a float argument gave a {type(number).__name__}, but a {kind.__name__} when it "
                "was traced; use np.power or np.sqrt, whose type does not depend on the sign, or pass a complex number"
            )
        return number

    places.values[symbol] = places.script.call(run, *map(places.value, symbol.operands))


def _specs(call: Call) -> list[Spec]:
    return [item.layout if isinstance(item, Node) else spec_of(item) for item in call.inputs]


def _add_launch(call: Call, launch: Callable[..., object], places: Places) -> None:
    places.script.call(launch, *(places.argument(cast(Node, item)) for item in call.inputs), places.output(call))


def _add_call(call: Call, places: Places) -> None:
    plan, layout = call.op.plan(call.device, _specs(call), call.signature, **call.params), call.layout

    def run(*inputs: Any) -> Tensor:
        out = plan(inputs)
        return out if out._layout == layout else apply(COPY, out)  # later kernels rely on the strides

    places.values[call] = places.script.call(run, *map(places.value, call.inputs))


def _adders(groups: Sequence[Group], exposed: set[Value]) -> list[Callable[[Places], None]]:
    """Choose how each group joins the script, and add to `exposed` the values that must then be Tensors."""
    adders: list[Callable[[Places], None]] = []
    for group in reversed(groups):
        call = group.calls[0]
        if group.shape is not None:
            adders.append(partial(add_group, group))
        elif call not in exposed and (base := base_at_start(call)) is not None:
            adders.append(partial(Places.alias, view=call, base=base))
        elif (launch := call.op.plan_launch(_specs(call), call.layout)) is not None:
            adders.append(partial(_add_launch, call, launch))
        else:
            adders.append(partial(_add_call, call))
            exposed.update(group.reads)
    return adders[::-1]


class Schedule:
    def __init__(self, known: Sequence[Value], outputs: Sequence[Value]) -> None:
        given = set(known)
        outputs = simplified(outputs, given)
        for value in needed(outputs, given):  # the first use of a GPU changes how the CPU's ops run, so it comes first
            if isinstance(value, Call) and value.layout.device != "cpu" and not isinstance(value.op, View):
                engine.engine_for(value.layout.device)
        self.groups, outputs = fused(outputs, given)
        adders = _adders(self.groups, exposed := set(outputs))
        places = Places(known, exposed)
        for value in needed(outputs, given):  # numbers come first, so that an error in one of them launches nothing
            if isinstance(value, Symbol) and value not in given:
                _add_number(value, places)
        for call in (call for group in self.groups for call in group.writes):
            check_room(call.op, call.device, call.signature)
        with engine.lock:
            for group, add in zip(self.groups, adders, strict=True):
                places.script.begin_group(", ".join(call.op.name for call in group.calls))
                add(places)
        self.run = places.script.finished([*map(places.value, outputs)])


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
