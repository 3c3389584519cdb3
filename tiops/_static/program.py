"""A Program: the list of the calls that were made in static mode.

The tape records them too, but only to tell what is connected to what. Its rules run when the Program is replayed.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import Any, NoReturn, TypeVar

import numpy as np

from tiops import _trees
from tiops._dispatch import interpreters
from tiops._dispatch.apply import apply_all
from tiops._dispatch.interpreters import Call, Interpreter, Outcome, is_recording
from tiops._dispatch.kinds.draw import Draw
from tiops._dispatch.kinds.view import View, link_traced
from tiops._dispatch.op import Input, Signature, check_call, spec_of
from tiops._dispatch.symbols import Symbol
from tiops._errors import TraceError
from tiops._ops.create.filled import zeros
from tiops._runtime.devices import device_guard
from tiops._runtime.process.locks import Recent, brief
from tiops._static.inference import Result, Trial, Varying, infer, layout_for, layout_in_trial
from tiops._static.replay import OnDevice
from tiops._static.steps import Arguments, Free, OnTape, Size, Step, Use, Variable, evaluate, sizes_in
from tiops._tensor import host, views
from tiops._tensor.foreign import as_numpy, is_array
from tiops._tensor.placeholder import Placeholder
from tiops._tensor.tensor import Layout, Tensor, view
from tiops._transforms.autograd.backward import behind, pull_back
from tiops._transforms.autograd.nodes import Edge, Source, VjpNode

R = TypeVar("R")

_SHARED = "a tensor that shares its memory with another"

_MOST_RUNS = 128


class Program(interpreters.Lister):
    """The ops that were called in static mode. It has no device: an Executor runs it on its own."""

    __module__ = "tiops.static"
    device = "cpu"

    def __init__(self) -> None:
        self._steps: list[Step] = []
        self._with_effects: list[Step] = []
        self._named: dict[str, list[Variable]] = {}  # a feed's name may be declared again
        self._made: dict[Source, Step] = {}
        self._runs: Recent[Hashable, Any] = Recent(_MOST_RUNS)

    def clone(self, for_test: bool = False) -> "Program":
        """Return a Program with the same ops and variables, which grows apart. No op differs `for_test`."""
        copy = Program()
        with brief:
            copy._steps, copy._with_effects, copy._made = [*self._steps], [*self._with_effects], {**self._made}
            copy._named = {name: [*variables] for name, variables in self._named.items()}
        return copy

    def __repr__(self) -> str:
        return "\n".join(["Program {", *(f"    {step}" for step in self._steps), "}"])

    def unreadable(self) -> str:
        return (
            "a static variable has no values, so it cannot be read, as `if`, `.item()` and `.numpy()` do, or used in "
            "eager mode; fetch it with Executor.run, or choose between values with tiops.where"
        )

    def lift(self, op: str, item: Input) -> Input:
        return item

    def from_array(self, op: str, array: Any, device: str, copy: bool) -> Tensor:
        return host.from_array(op, array, "cpu", copy=copy or device != "cpu")  # it waits on the host for a run

    def record(self, call: Call, signature: Signature, results: Sequence[Tensor]) -> None:
        for out in results:
            self._note(out._buffer.var, out)  # type: ignore[union-attr]

    def process(self, call: Call, below: Sequence[Interpreter]) -> Outcome:
        op, inputs, params, _ = call
        arguments = self._arguments(op.name, inputs, params)
        uses = arguments.leaves[: len(inputs)]

        def attempt(size_of: Callable[[Free], int]) -> Trial:
            specs = [layout_in_trial(item, size_of) if isinstance(item, Use) else spec_of(item) for item in uses]
            given = Arguments(*_trees.flatten(params)).mapped(lambda leaf: evaluate(leaf, size_of))
            signature = check_call(op, "cpu", specs, given)
            return Trial(
                [Result(var.layout) for var in op.node("cpu", specs, signature, given).results], None, signature
            )

        trial = infer(op.name, arguments, attempt)
        effects: list[Callable[[], Any]] = [op.split(params)[0]] if isinstance(op, Draw) else []
        results = self._append(Step(op.name, partial(apply_all, op), arguments, is_recording(), effects), trial.leaves)
        if isinstance(op, View):
            op.link(results[0], inputs[0], params)  # type: ignore[arg-type]
        return results, trial.details

    def defer(self, name: str, function: Callable[..., R], arguments: Sequence[Any], keywords: dict[str, Any]) -> R:
        listed = self._arguments(name, arguments, keywords)

        def attempt(size_of: Callable[[Free], int]) -> Trial:
            graph = OnDevice(name, "cpu")

            def stand_in(leaf: Any) -> Any:
                if isinstance(leaf, Use):
                    return graph.input(layout_in_trial(leaf, size_of), tracked=leaf.source is not None)
                return evaluate(leaf, size_of)

            positional, named = listed.mapped(stand_in)
            with interpreters.evaluated_by(graph), device_guard("cpu"):
                leaves, structure = _trees.flatten(function(*positional, **named))
            leaves = [graph.own(leaf) if isinstance(leaf, Tensor) else leaf for leaf in leaves]
            only = positional[0] if positional and sum(isinstance(x, Use) for x in listed.leaves) == 1 else None
            results = _results(leaves, only)
            return Trial(results, structure, [action for action, _ in graph.effects])

        trial = infer(name, listed, attempt)
        results = self._append(Step(name, function, listed, is_recording(), trial.details), trial.leaves)
        if any(isinstance(leaf, Result) and leaf.shared for leaf in trial.leaves):
            _share(_trees.flatten((tuple(arguments), keywords))[0])
        for at, (leaf, out) in enumerate(zip(trial.leaves, results, strict=True)):
            if isinstance(leaf, Result) and leaf.viewed:
                step = views.ViewOp(function, keywords, tuple(arguments[1:]), at)
                link_traced(out, arguments[0], step, read_only=leaf.read_only)
        return _trees.unflatten(trial.structure, results)  # type: ignore[no-any-return]

    def pull_back(self, seeds: Sequence[tuple[Source, Tensor]], targets: Sequence[Source]) -> list[Tensor | None]:
        layouts = {source: g._layout for source, g in seeds}
        layouts.update((edge.source, edge.layout) for node in behind(layouts) for edge in node.edges)
        reached = [target for target in targets if target in layouts]
        if not reached:
            return [None] * len(targets)
        wanted = [(OnTape(target, layouts[target]), layouts[target].shape, layouts[target].dtype) for target in reached]
        arguments = self._arguments(
            "gradients", ([(OnTape(source, layouts[source]), g) for source, g in seeds], wanted), {}
        )
        step = Step("gradients", _gradients, arguments, is_recording(), [])
        step.shown = f"{self._names(source for source, _ in seeds)}, {self._names(reached)}"
        results = [
            Result(
                layout_for(
                    dtype,
                    tuple(
                        Varying(n.var.node.op.stand_ins, n.var.node.op.most) if isinstance(n, Size) else n
                        for n in shape
                    ),
                ),
                step.recording,
            )
            for _, shape, dtype in wanted
        ]
        found = iter(self._append(step, results))
        return [next(found) if target in layouts else None for target in targets]

    def _names(self, sources: Iterable[Source]) -> str:
        def name(source: Source) -> str:
            made = self._made[source].results.values() if source in self._made else ()
            return next(
                (result.name for result in made if result.source is source), getattr(source, "name", "constant")
            )

        return f"[{', '.join(map(name, sources))}]"

    def _feed(self, name: str, layout: Layout) -> Tensor:
        step = Step("data", None, self._arguments("data", (), {}), False, [])
        tensor: Tensor = self._append(step, [Result(layout)], name)[0]
        tensor._buffer.fixed = "a feed"  # type: ignore[union-attr]
        return tensor

    def _check_own(self, op: str, variable: Variable) -> None:
        index = variable.step.index
        if index >= len(self._steps) or self._steps[index] is not variable.step:
            raise ValueError(f"{op}: the variable '{variable.name}' belongs to another Program")

    def _listed(self, op: str, leaf: Any) -> Any:
        """Return an argument as a step keeps it."""
        if isinstance(leaf, Tensor):
            if isinstance(leaf._buffer, Placeholder):
                if not isinstance(leaf._buffer.var, Variable):
                    raise TraceError(leaf._buffer.owner.unreadable())
                self._check_own(op, leaf._buffer.var)
            return Use.of(leaf)
        return as_numpy(op, leaf).copy() if is_array(leaf) and not isinstance(leaf, Symbol) else leaf

    def _arguments(self, op: str, positional: Sequence[Any], keywords: dict[str, Any]) -> Arguments:
        leaves, structure = _trees.flatten((tuple(positional), keywords))
        arguments = Arguments([self._listed(op, leaf) for leaf in leaves], structure)
        for part in arguments.parts():
            for size in sizes_in(part):
                self._check_own(op, size.variable)
        return arguments

    def _append(self, step: Step, leaves: Sequence[Any], name: str | None = None) -> list[Any]:
        """List a step, and return its results with variables for the tensors and the numbers that vary."""
        taped = (leaf for leaf in step.arguments.leaves if isinstance(leaf, Use | OnTape))
        edges = [Edge(None, leaf.layout, leaf.source) for leaf in taped if leaf.source is not None]
        results = list(leaves)
        vjp_node = None
        with brief:
            step.index, step.count = len(self._steps), len(leaves)
            for at, leaf in enumerate(leaves):
                if not isinstance(leaf, Result | Varying):
                    continue
                own = name or f"{step.name}.{step.index}" + (f".{at}" if len(leaves) > 1 else "")
                step.results[at] = variable = Variable(own, step)
                self._named.setdefault(own, []).append(variable)
                if isinstance(leaf, Varying):
                    variable.layout = layout_for(np.result_type(leaf.stand_ins[0]), ())
                    results[at] = Size.free(variable, None, *leaf)
                    continue
                sizes: Iterable[tuple[int, Any]] = enumerate(leaf.layout.shape)
                shape = tuple(Size.free(variable, axis, *n) if isinstance(n, Varying) else n for axis, n in sizes)
                variable.layout = leaf.layout._replace(shape=shape)  # type: ignore[arg-type]
                results[at] = view(Placeholder(self, variable, _SHARED if leaf.shared else ""), variable.layout)
                if leaf.tracked:
                    vjp_node = vjp_node or VjpNode(step.name, edges, _never)
                    results[at] = vjp_node.output(at, results[at])
                    self._note(variable, results[at])
            self._steps.append(step)
            if step.effects:
                self._with_effects.append(step)
        return results

    def _note(self, variable: Variable, tensor: Tensor) -> None:
        if tensor._node is not None:
            variable.source = tensor._node
            self._made[tensor._node] = variable.step


def _root(tensor: Tensor) -> Placeholder:
    assert isinstance(tensor._buffer, Placeholder)
    return views.root_of(tensor._buffer)


def _results(leaves: Sequence[Any], only: object) -> list[Any]:
    """Describe the tensors that a trial gave. `only` is its first argument, if no other holds a tensor."""
    owners = Counter(_root(leaf) for leaf in leaves if isinstance(leaf, Tensor))

    def result(tensor: Tensor) -> Result:
        viewed = isinstance(only, Tensor) and views.root_of(tensor) is only
        shared = not viewed and (bool(_root(tensor).fixed) or owners[_root(tensor)] > 1)
        return Result(tensor._layout, tensor._tracked, shared, viewed, views.is_read_only(tensor))

    return [result(leaf) if isinstance(leaf, Tensor) else leaf for leaf in leaves]


def _share(items: Iterable[Any]) -> None:
    for item in items:
        if isinstance(item, Tensor) and isinstance(item._buffer, Placeholder):
            _root(item).fixed = _root(item).fixed or _SHARED


def _never(*arguments: object) -> NoReturn:
    raise TraceError("gradients: a Program's gradients are taken in static mode, with static.gradients")


def _gradients(seeds: list[tuple[Source, Tensor]], wanted: list[Any]) -> list[Tensor]:
    found = pull_back(seeds, [target for target, _, _ in wanted])
    return [zeros(shape, dtype) if g is None else g for g, (_, shape, dtype) in zip(found, wanted, strict=True)]
