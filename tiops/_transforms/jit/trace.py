"""What a jitted function did for one kind of arguments."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from tiops import _dtypes, _trees
from tiops._compiler.primitives import is_step
from tiops._dispatch import interpreters
from tiops._dispatch.apply import apply
from tiops._dispatch.interpreters import is_recording
from tiops._dispatch.symbols import Symbol
from tiops._errors import TraceError
from tiops._runtime.memory.buffers import DeviceBuffer
from tiops._runtime.places import Place
from tiops._tensor.tensor import Tensor
from tiops._tensor.views import ViewOp, root_of, steps_to
from tiops._transforms.autograd import modes
from tiops._transforms.autograd.nodes import behind, source_of
from tiops._transforms.autograd.tape import DecompositionNode
from tiops._transforms.guards.values import same
from tiops._transforms.jit.executable import Executable, returned
from tiops._transforms.jit.tracer import GraphTracer, var_of
from tiops._transforms.jit.updates import Updates

RUN_TIME_NUMBERS = {float, complex, *(dtype.type for dtype in (*_dtypes.FLOATS, *_dtypes.COMPLEXES))}
_PLAIN_RESULTS = (type(None), bool, int, float, complex, str, bytes, np.generic, np.dtype, Place, range, slice)


TIED = object()  # in place of a result, if the function must run op by op


class Real(NamedTuple):
    """Where stand-ins would mislead a function, which has asked what only the real arguments can answer."""

    numbers: bool = False  # it has called `type`, so it gets its real floats
    tensors: dict[int, Any] | None = None  # it has used `is`, and has these from outside, by id
    tries: int = 0

    def aliases(self, values: list[Any]) -> list[int]:
        """Return for each value its id if it is one from outside, and otherwise the position of its first use."""
        first: dict[int, int] = {}
        ids = [id(value) if type(value) is Tensor else ~at for at, value in enumerate(values)]
        return [key if key in (self.tensors or ()) else first.setdefault(key, at) for at, key in enumerate(ids)]


@dataclass
class _ViewOfInput:
    """A result that is an input, or a view of one. As without jit, it is the caller's own."""

    position: int
    steps: list[ViewOp]
    tracked: bool

    def of(self, values: list[Any]) -> Tensor:
        found: Tensor = values[self.position]
        with modes.recording(self.tracked):
            for op, params in self.steps:
                found = apply(op, found, **params)
        return found


def _flat_result(
    name: str, function: Callable[..., Any], structure: Any, arguments: Any, keywords: Any
) -> tuple[list[Any], _trees.Structure]:
    """A function gets a copy of a dataclass, so what it assigns there is lost unless it returns that."""
    fields = [(*pair, _trees.flatten(getattr(*pair))) for pair in _trees.fields_in(structure, (arguments, keywords))]
    leaves, result_structure = _trees.flatten(result := function(*arguments, **keywords))
    kept = {id(owner) for owner, _ in _trees.fields_in(result_structure, result)}
    for owner, field, (before, nesting) in fields:
        after, now = _trees.flatten(getattr(owner, field, None))
        if id(owner) not in kept and (now != nesting or any(map(operator.is_not, before, after))):
            raise TraceError(
                f"{name}: it sets `{field}` of a {type(owner).__name__} that holds tensors, and so is a copy of the "
                "caller's; update a tensor in place, as with `+=`, or return the object"
            )
    return leaves, result_structure


def _meets_ties(results: list[Any]) -> list[Tensor]:
    """Return a flag, if a decomposition's vectors may leave a function on the tape.

    At a tie, its gradient needs to see what the caller does with them, which a graph of its own cannot.
    """
    tracked = [x for x in results if isinstance(x, Tensor) and x._tracked and x.size > 1]
    nodes = [node for node in behind(map(source_of, tracked)) if isinstance(node, DecompositionNode)]
    with modes.recording(False):
        flags = [node.ties().any().to("cpu") for node in nodes if node.takes_probe]
    return [reduce(operator.or_, flags)] if flags else []


class Trace:
    def __init__(self, name: str, function: Callable[..., Any], leaves: list[Any], structure: Any, real: Real) -> None:
        tracer, recording = GraphTracer(name, is_mutable=True), is_recording()

        def stand_in(leaf: Any) -> Any:
            if isinstance(leaf, Tensor):
                return tracer.input(leaf._layout, tracked=leaf._tracked and recording)
            return Symbol(leaf) if type(leaf) in RUN_TIME_NUMBERS else leaf

        stand_ins = [*map(stand_in, leaves)]
        inputs = [item for item in stand_ins if isinstance(item, Tensor | Symbol)]
        tracked = [isinstance(item, Tensor) and item._tracked for item in inputs]
        self._numbers = {at: x.example for at, x in enumerate(inputs) if real.numbers and isinstance(x, Symbol)}
        given = [x.example if real.numbers and isinstance(x, Symbol) else x for x in stand_ins]
        self.real = real
        if real.tensors is not None:
            given = [real.tensors[at] if at in real.tensors else given[at] for at in real.aliases(leaves)]
        arguments, keywords = _trees.unflatten(structure, given)
        with interpreters.evaluated_by(tracer):
            results, self.structure = _flat_result(name, function, structure, arguments, keywords)
            for result in results:
                if not isinstance(result, (Tensor, Symbol, *_PLAIN_RESULTS)):
                    raise TypeError(
                        f"{name}: cannot return a {type(result).__name__}; return tensors, numbers and strings, in "
                        "tuples, lists and dicts"
                    )
            results = [tracer.own(result) if isinstance(result, Tensor) else result for result in results]
            inputs += (traced for _, traced in tracer.captured.values())
            self.updates = updates = Updates.of(tracer, inputs)
            tracked += (x._tracked for x, _ in tracer.captured.values())
            made = {id(traced) for x, traced in tracer.captured.values() if id(x._buffer) in tracer.made}
            position = {
                id(x): at
                for at, x in enumerate(inputs)
                if isinstance(x, Tensor) and id(x) not in made and (x._tracked == tracked[at] or x._node is not None)
            }
            for at, result in enumerate(results):
                if isinstance(result, Tensor) and id(root_of(result)) in position:
                    results[at] = _ViewOfInput(position[id(root_of(result))], steps_to(result), result._tracked)
                elif isinstance(result, Tensor):
                    results[at] = returned(tracer, result)
            ties = [] if updates or tracer.effects else _meets_ties(results)  # or else a second run would repeat them
        self.may_run_plain = bool(updates or ties)
        tracer.freeze()

        # A tensor that the function closed over is an input too, so that it can get a gradient.
        self.captured = [tensor for tensor, _ in tracer.captured.values()]
        self._states = [(tensor, tensor._tracked, tensor._layout) for tensor in self.captured]
        self._on_gpu = [tensor._buffer for tensor in self.captured if type(tensor._buffer) is DeviceBuffer]
        self.has_conditions = bool(self.captured or self._numbers)
        self._aliases: list[int] | None = None
        leaves_of_tape: dict[int, Any] = {slot: inputs[slot] for slot, flag in enumerate(tracked) if flag}
        outputs = list({id(item): item for item in results if isinstance(item, Tensor | Symbol)}.values())
        finals, donated = (updates.finals, updates.donated) if updates else ([], [])
        variables = [tracer.inputs[x._buffer] if isinstance(x, Tensor) else x.var for x in inputs]  # type: ignore[index]
        self.executable = Executable(
            tracer, variables, leaves_of_tape if recording else {}, [*outputs, *finals, *ties], donated=donated
        )
        place = {id(item): at for at, item in enumerate(outputs)}
        self._results = [(place.get(id(item)), item) for item in results]
        # A run may give an argument, or one tensor for several results. Each needs its own `stop_gradient` and `grad`.
        self._detached = [
            at
            for at, item in enumerate(outputs)
            if isinstance(item, Tensor)
            and not item._tracked
            and (len(outputs) > 1 or finals or not is_step(var_of(item).node))
        ]
        self._is_plain = self.executable.is_plain
        self._is_simple = self._is_plain and self.structure is None and bool(outputs) and not self._detached

    def expect_aliases(self, real: Real, values: list[Any]) -> None:
        self.real, self._aliases, self.has_conditions = real, real.aliases(values), True

    def serves(self, values: list[Any]) -> bool:
        """Check what neither the key nor the guard tells."""
        if self._aliases is not None and self.real.aliases(values) != self._aliases:
            return False
        for buffer in self._on_gpu:  # a GPU may have dropped an array's upload, which tracing makes again
            if buffer.is_lost:
                return False
        for tensor, tracked, layout in self._states:
            if tensor._tracked is not tracked or tensor._layout is not layout:
                return False
        return not self._numbers or all(same(values[at], number) for at, number in self._numbers.items())

    def __call__(self, values: list[Any], function: Any, objects: list[Any]) -> Any:
        values += self.captured
        executable = self.executable
        if self._is_simple:
            return executable.run(values)[0]
        if self.updates:
            self.updates.check(values)
        outputs = [*executable.run(values)] if self._is_plain else executable(values, function, objects)
        for at in self._detached:
            outputs[at] = outputs[at].detach()
        if self.updates:
            self.updates.record(values, outputs)
        elif self.may_run_plain and outputs[-1]:
            return TIED
        results = (
            item.of(values) if type(item) is _ViewOfInput else item if at is None else outputs[at]
            for at, item in self._results
        )
        return _trees.unflatten(self.structure, results)
