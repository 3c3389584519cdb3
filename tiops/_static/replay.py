"""Makes a Program's calls again with real shapes, into the same kind of graph as jit's."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tiops import _trees
from tiops._compiler.graph import Node, Var, in_order
from tiops._dispatch.apply import apply
from tiops._dispatch.interpreters import Call, Interpreter, Outcome
from tiops._dispatch.kinds.elementwise import COPY
from tiops._dispatch.kinds.view import OUTSIDE
from tiops._dispatch.op import Input
from tiops._dispatch.symbols import Symbol
from tiops._static.calls import Arguments, FunctionCall, Use, VarNode, is_listed, name_of, type_of
from tiops._static.sizes import Size, evaluate, is_fixed
from tiops._tensor.placeholder import Placeholder
from tiops._tensor.tensor import Layout, Tensor
from tiops._transforms.autograd.modes import recording
from tiops._transforms.autograd.nodes import Source, origin, source_of
from tiops._transforms.jit.tracer import GraphTracer, twin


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
            self.captured[id(item)] = item, self.input(layout, fixed=OUTSIDE)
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


def check_feed(layout: Layout, var: Var) -> None:
    name, (_, dtype, shape, _) = name_of(var), var.layout
    if layout.dtype != dtype:
        raise TypeError(f"Executor.run: the feed for '{name}' is {layout.dtype}, but the variable is {dtype}")
    if not fits(layout, var.layout):
        raise ValueError(f"Executor.run: the feed for '{name}' has shape {layout.shape}, but the variable has {shape}")


def _is_variable(item: object) -> bool:
    return isinstance(item, Tensor) and isinstance(item._buffer, Placeholder) and is_listed(item._buffer.var)


class Replay(OnDevice):
    """Makes each call when its result is first asked for."""

    def __init__(self, device: str, feeds: Mapping[str, Layout]) -> None:
        super().__init__("Executor.run", device)
        self.feeds = {name: self.input(layout) for name, layout in feeds.items()}
        self._values: dict[Var, Any] = {}
        self._sources: dict[Var | Source, Source] = {}  # on this graph's tape, for variables and for leaves
        self._effects_of: dict[Node, list[tuple[Callable[[], Any], Symbol]]] = {}  # for each call that is made

    # A custom gradient rule runs only now, and may have closed over the Program's variables and free sizes.

    def own(self, item: Tensor) -> Tensor:
        return self.resolved(item) if _is_variable(item) else super().own(item)

    def lift(self, op: str, item: Input) -> Input:
        return super().lift(op, self.resolved(item))

    def process(self, call: Call, below: Sequence[Interpreter]) -> Outcome:
        params = Arguments(*_trees.flatten(call.params)).mapped(self.resolved)
        return super().process(call._replace(params=params), below)

    def call(self, name: str, function: Callable[..., Any], arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
        given = Arguments(*_trees.flatten((arguments, keywords)))
        if any(type(part) is Size or _is_variable(part) for part in given.parts()):
            arguments, keywords = given.mapped(self.resolved)
        return function(*arguments, **keywords)

    def prepare(self, leaves: list[Any]) -> None:
        """Make the calls that some arguments need. Program order decides the order in which gradients are added up."""
        wanted = self._pending(Arguments(leaves, None).variables())
        for node in sorted(in_order(wanted, lambda node: self._pending(node.inputs)), key=_index):
            if node not in self._effects_of:
                self._run(node)

    def resolved(self, leaf: Any) -> Any:
        """Return a call's argument as it is in this graph."""
        leaf = Use.of(leaf) if _is_variable(leaf) else leaf
        if not isinstance(leaf, Use | Size):
            return leaf
        self.prepare([leaf])
        if isinstance(leaf, Size):
            return evaluate(leaf, self._values.__getitem__)
        source = None if leaf.source is None else self._source(leaf.source)
        if leaf.value is None:
            return source
        return _at(self._values[leaf.value] if isinstance(leaf.value, Var) else self.own(leaf.value), source)

    def finish(self, with_effects: Sequence[Node]) -> None:
        """Put the effects in program order, with those of the calls that were not needed."""
        for node in with_effects:
            self._effects_of.setdefault(node, [(action, Symbol(None)) for action in node.op.effects])
        self.effects = [effect for node in sorted(self._effects_of, key=_index) for effect in self._effects_of[node]]

    def _source(self, source: Source) -> Source:
        """Return the place on this graph's tape for one on the Program's. A tensor from outside keeps its own."""
        if isinstance(source, VarNode):
            return self._sources[source.var]
        if source not in self._sources and _is_variable(source):
            self._sources[source] = origin()
        return self._sources.get(source, source)

    def _pending(self, variables: Iterable[Var]) -> list[Node]:
        return [var.node for var in variables if var.node not in self._effects_of]

    def _run(self, node: Node) -> None:
        call: FunctionCall = node.op
        outer, self.effects = self.effects, []
        outputs = [self._fed(node.result)] if call.function is None else self._outputs(call, call.function)
        self._effects_of[node], self.effects = self.effects, outer
        for at, var in zip(call.names, node.results, strict=True):
            value = outputs[at]
            if isinstance(value, Tensor):
                value = self.own(value)
                self._sources[var] = source_of(value) if value._tracked else origin()
                value = self._conformed(value.detach(), var)
            self._values[var] = value

    def _outputs(self, call: FunctionCall, function: Callable[..., Any]) -> list[Any]:
        given = {use: self.resolved(use) for use in call.arguments.uses()}
        with recording(call.recording):
            given |= {use: twin(given[use]) for use in call.written}
            positional, keywords = call.arguments.mapped(lambda x: given[x] if isinstance(x, Use) else self.resolved(x))
            leaves = _trees.flatten(function(*positional, **keywords))[0]
        if len(leaves) != call.count:
            raise ValueError(
                f"Executor.run: {call.name} was added with {call.count} results, but this feed gives it {len(leaves)}"
            )
        return [*leaves, *(given[use] for use in call.written)]

    def _fed(self, var: Var) -> Tensor:
        if (name := name_of(var)) not in self.feeds:
            raise ValueError(
                f"Executor.run: the fetches need the variable '{name}', {type_of(var.layout)}, which is missing from "
                "the feed"
            )
        check_feed(self.feeds[name]._layout, var)
        return self.feeds[name]

    def _conformed(self, tensor: Tensor, var: Var) -> Tensor:
        """Later calls were listed for the variable's layout, and may rely on all that is fixed in it."""
        if not fits(tensor._layout, var.layout):
            raise ValueError(
                f"Executor.run: '{name_of(var)}' was added as {type_of(var.layout)}, but with this feed and this "
                f"default dtype it is {type_of(tensor._layout)}"
            )
        if is_fixed(var.layout.shape) and tensor._layout.strides != var.layout.strides:
            return apply(COPY, tensor)
        return tensor


def _index(node: Node) -> int:
    return node.op.index  # type: ignore[no-any-return]
