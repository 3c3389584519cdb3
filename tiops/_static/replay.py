"""Makes a Program's calls again with real shapes, into the same kind of graph as jit's."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tiops import _trees
from tiops._compiler.graph import in_order
from tiops._dispatch.apply import apply
from tiops._dispatch.interpreters import Call, Interpreter, Outcome
from tiops._dispatch.kinds.elementwise import COPY
from tiops._dispatch.op import Input
from tiops._dispatch.symbols import Symbol
from tiops._static.inference import is_fixed
from tiops._static.steps import Arguments, Free, OnTape, Size, Step, Use, Variable, evaluate, sizes_in, type_of
from tiops._tensor.placeholder import Placeholder
from tiops._tensor.tensor import Layout, Tensor
from tiops._transforms.autograd.modes import recording
from tiops._transforms.autograd.nodes import Source, origin, source_of
from tiops._transforms.jit.tracer import GraphTracer


class OnDevice(GraphTracer):
    """A graph that has all its tensors on one device. Those from outside are inputs, to be moved there at each run."""

    device: str

    def __init__(self, name: str, device: str) -> None:
        super().__init__(name)
        self.device = device

    def from_array(self, op: str, array: Any, device: str, copy: bool) -> Tensor:
        waits = self.device == "cpu" != device  # on the host, for a run
        return super().from_array(op, array, "cpu" if waits else device, copy or waits)

    def own(self, item: Tensor) -> Tensor:
        if isinstance(item._buffer, Placeholder):
            return super().own(item)
        if id(item) not in self.captured:
            device, dtype, shape, _ = layout = item._layout
            layout = layout if device == self.device else Layout.dense(self.device, dtype, shape)
            self.captured[id(item)] = item, self.input(layout)
        return _at(self.captured[id(item)][1], source_of(item) if item._tracked else None)


def _at(tensor: Tensor, source: "Source | None") -> Tensor:
    """Return a tensor's values at a place on the tape, or off it."""
    result = tensor.detach()
    result._tracked, result._node = source is not None, source
    return result


def fits(layout: Layout, declared: Layout) -> bool:
    sizes = zip(layout.shape, declared.shape, strict=False)
    alike = layout.dtype == declared.dtype and len(layout.shape) == len(declared.shape)
    return alike and all(isinstance(wanted, Size) or size == wanted for size, wanted in sizes)


def check_feed(layout: Layout, variable: Variable) -> None:
    name, (_, dtype, shape, _) = variable.name, variable.layout
    if layout.dtype != dtype:
        raise TypeError(f"Executor.run: the feed for '{name}' is {layout.dtype}, but the variable is {dtype}")
    if not fits(layout, variable.layout):
        raise ValueError(f"Executor.run: the feed for '{name}' has shape {layout.shape}, but the variable has {shape}")


class Replay(OnDevice):
    """Replays each step when its result is first asked for."""

    def __init__(self, device: str, feeds: Mapping[str, Layout], made: Mapping[Source, Step]) -> None:
        super().__init__("Executor.run", device)
        self.feeds = {name: self.input(layout) for name, layout in feeds.items()}
        self._made = made
        self._values: dict[Variable, Any] = {}
        self._sources: dict[Source, Source] = {}  # for each on the Program's tape, the one on this graph's
        self._effects_of: dict[Step, list[tuple[Callable[[], Any], Symbol]]] = {}  # for each step that is done

    # A custom gradient rule runs only now, and may have closed over the Program's variables and free sizes.

    def own(self, item: Tensor) -> Tensor:
        if isinstance(item._buffer, Placeholder) and isinstance(item._buffer.var, Variable):
            tensor: Tensor = self.resolved(Use.of(item))
            return tensor
        return super().own(item)

    def lift(self, op: str, item: Input) -> Input:
        return super().lift(op, self.resolved(item))

    def process(self, call: Call, below: Sequence[Interpreter]) -> Outcome:
        params = Arguments(*_trees.flatten(call.params)).mapped(self.resolved)
        return super().process(call._replace(params=params), below)

    def prepare(self, leaves: Sequence[Any]) -> None:
        """Replay what some arguments need. Program order decides the order in which gradients are added up."""
        wanted = [step for leaf in leaves for step in self._wanted_by(leaf)]
        for step in sorted(in_order(wanted, self._before), key=lambda step: step.index):
            self._run(step)

    def resolved(self, leaf: Any) -> Any:
        """Return a step's argument as it is in this graph."""
        self.prepare([leaf])
        if isinstance(leaf, OnTape):
            return self._source(leaf.source)
        if isinstance(leaf, Use):
            tensor = self._values[leaf.value] if isinstance(leaf.value, Variable) else self.own(leaf.value)
            return _at(tensor, None if leaf.source is None else self._source(leaf.source))
        return evaluate(leaf, self._size)

    def finish(self, with_effects: Sequence[Step]) -> None:
        """Put the effects in program order, with those of the steps that were not needed."""
        for step in with_effects:
            self._effects_of.setdefault(step, [(action, Symbol(None)) for action in step.effects])
        steps = sorted(self._effects_of, key=lambda step: step.index)
        self.effects = [effect for step in steps for effect in self._effects_of[step]]

    def _size(self, size: Free) -> Any:
        value = self._values[size.variable]
        return value if size.axis is None else value.shape[size.axis]

    def _source(self, source: Source) -> Source:
        if source not in self._sources and isinstance(source, Tensor) and isinstance(source._buffer, Placeholder):
            self._sources[source] = origin()
        return self._sources.get(source, source)  # a tensor from outside keeps its place on the eager tape

    def _wanted_by(self, leaf: Any) -> list[Step]:
        steps = [size.variable.step for size in sizes_in(leaf)]
        if isinstance(leaf, Use) and isinstance(leaf.value, Variable):
            steps.append(leaf.value.step)
        if isinstance(leaf, Use | OnTape) and leaf.source is not None and leaf.source in self._made:
            steps.append(self._made[leaf.source])
        return [step for step in steps if step not in self._effects_of]

    def _before(self, step: Step) -> Iterator[Step]:
        return (earlier for part in step.arguments.parts() for earlier in self._wanted_by(part))

    def _run(self, step: Step) -> None:
        if step in self._effects_of:
            return
        outer, self.effects = self.effects, []
        if step.function is None:
            results = [self._fed(step.results[0])]
        else:
            positional, keywords = step.arguments.mapped(self.resolved)
            with recording(step.recording):
                results = _trees.flatten(step.function(*positional, **keywords))[0]
        if len(results) != step.count:
            raise ValueError(
                f"Executor.run: {step.name} was added with {step.count} results, but this feed gives it {len(results)}"
            )
        self._effects_of[step], self.effects = self.effects, outer
        for at, variable in step.results.items():
            value = results[at]
            if isinstance(value, Tensor):
                value = self.own(value)
                if variable.source is not None:
                    self._sources[variable.source] = source_of(value) if value._tracked else origin()
                value = self._conformed(value.detach(), variable)
            self._values[variable] = value

    def _fed(self, variable: Variable) -> Tensor:
        if variable.name not in self.feeds:
            raise ValueError(
                f"Executor.run: the fetches need the variable '{variable.name}', {type_of(variable.layout)}, which "
                "is missing from the feed"
            )
        check_feed(self.feeds[variable.name]._layout, variable)
        return self.feeds[variable.name]

    def _conformed(self, tensor: Tensor, variable: Variable) -> Tensor:
        """Later steps were listed for the variable's layout, and may rely on all that is fixed in it."""
        if not fits(tensor._layout, variable.layout):
            raise ValueError(
                f"Executor.run: '{variable.name}' was added as {type_of(variable.layout)}, but with this feed and "
                f"this default dtype it is {type_of(tensor._layout)}"
            )
        if is_fixed(variable.layout.shape) and tensor._layout.strides != variable.layout.strides:
            return apply(COPY, tensor)
        return tensor
