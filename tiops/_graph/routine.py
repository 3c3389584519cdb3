"""A traced function as something to call: it runs its schedule, and stands on the tape as one node.

The tape that was recorded while it was traced gives its gradient, which is traced into the same graph as another
routine. That one computes elementwise values anew from the inputs, since to keep them would cost more memory
traffic, and reuses the results of all other ops.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from itertools import islice
from typing import Any

from tiops._autograd.backward import behind, pull_back
from tiops._autograd.nodes import Edge, Joint, Source, source_of
from tiops._autograd.recording import is_recording
from tiops._autograd.saved import Saved
from tiops._core import tracing
from tiops._core.apply import apply
from tiops._core.elementwise import COPY, Elementwise
from tiops._core.tensor import Tensor
from tiops._core.views import View
from tiops._graph.graph import Call, Graph, argument_of, in_order
from tiops._graph.guards.cache import Guard, Traces
from tiops._graph.guards.watch import Watch
from tiops._graph.schedule import Schedule, replay
from tiops._graph.simplify import Value, inputs_of, needed, owner_of
from tiops._runtime import engine, host_pool
from tiops._runtime.fenv import TINY, exact, exactly
from tiops._runtime.locks import WeakValues, once
from tiops._runtime.profiling import profiles, section
from tiops._symbols import Symbol

_MOST_GRADIENTS = 16

_planned: WeakValues[int, "Routine"] = WeakValues()  # by id


def _forget_schedules() -> None:
    for routine in _planned.values():
        routine._schedule = None


engine.on_stop.append(_forget_schedules)


def value_of(item: Tensor | Symbol) -> Value:
    return argument_of(item)  # type: ignore[return-value]


def _reaching(sources: dict[int, Source], leaves: set[Source]) -> dict[int, Source]:
    """Return the sources from which the tape leads to some leaves."""
    for node in reversed(behind(sources.values())):
        if any(edge.source in leaves for edge in node.edges):
            leaves.add(node)
    return {position: source for position, source in sources.items() if source in leaves}


class Routine:
    def __init__(
        self,
        graph: Graph,
        inputs: Sequence[Value],
        leaves: dict[int, Tensor],
        outputs: Sequence[Tensor | Symbol],
        name: str | None = None,
    ) -> None:
        """`leaves` are the inputs that are tracked, by position. The routine takes the graph's pending effects."""
        self._graph, self._leaves, self._name = graph, leaves, name or graph.name
        self._effects, graph.effects = graph.effects, []
        self._known = [*inputs, *(symbol for _, symbol in self._effects)]
        self._sources = {
            position: source_of(out) for position, out in enumerate(outputs) if isinstance(out, Tensor) and out._tracked
        }
        self._sources = _reaching(self._sources, set(leaves.values()))
        self._results = [*map(value_of, outputs)]
        self._kept = self._worth_keeping()
        self._schedule: Schedule | None = None
        self._gradients: Traces[tuple[Routine, list[bool]]] = Traces(_MOST_GRADIENTS)
        self._captures = {held: len(held.items) for held in graph.captures.values() if self._sources and held.items}
        self._find: Callable[[Any, Sequence[Any]], list[Any]] = lambda function, objects: []

    def guarded(self, watch: Watch, function: Any, objects: Sequence[Any], captured: Collection[int] = ()) -> Guard:
        """Return its guard. From now on, each call finds the objects that the gradient rules need by way of that."""
        wanted = [item for held in self._captures for item in held.items]
        guard = Guard(watch, function, objects, captured, wanted)
        if wanted:
            self._find = guard.find
        self._fill(())
        return guard

    def _fill(self, objects: Sequence[Any]) -> None:
        remaining = iter(objects)
        for held, count in self._captures.items():
            held.items = [*islice(remaining, count)]

    def _worth_keeping(self) -> list[Value]:
        """Return the results that the gradient may read, other than those that it can compute in its own kernels."""
        known = set(self._known)

        def is_kept(value: Value) -> bool:
            return isinstance(value, Call) and value not in known and not isinstance(value.op, Elementwise | View)

        saved = (tensor for node in behind(self._sources.values()) for tensor in node.saved())
        read = [value_of(self._graph.own(tensor)) for tensor in saved]
        return list(filter(is_kept, in_order(read, lambda x: () if x in known or is_kept(x) else inputs_of(x))))

    @once
    def _read(self) -> set[Value]:
        return set(needed([*self._results, *self._kept], set(self._known)))

    @property
    @exact
    def schedule(self) -> Schedule:
        with engine.lock:
            if self._schedule is None:
                with tracing.traced_by(None):
                    schedule = Schedule(self._known, [*self._results, *self._kept])
                _planned.add(id(self), self)
                self._schedule = schedule  # only now, since planning may have moved the engine
            return self._schedule

    def run(self, values: list[Any]) -> Sequence[Any]:
        """Run the schedule alone: no effect is performed, and nothing goes on the tape."""
        if not TINY + TINY:
            return exactly(self.run, values)
        try:
            run = (self._schedule or self.schedule).run
            return section(self._name, run, values) if profiles else run(values)
        except engine.Stopped:
            return self.run(values)
        except MemoryError as error:
            return host_pool.retry("jit", error, partial(self.run, values))

    @property
    def is_plain(self) -> bool:
        """Whether a call needs nothing but `run`."""
        return not self._effects and not self._sources

    def __call__(self, values: Sequence[Any], function: Any = None, objects: Sequence[Any] = ()) -> list[Any]:
        """Take a tensor, a `Saved` tensor or a number for each input, and return the outputs.

        `function` and `objects` are those for which its guard holds.
        """
        name, is_traced = self._graph.name, tracing.current.get() is not None
        if self._effects and not is_traced:
            _ = self.schedule  # so that a call which cannot be planned has no effect
        values = [*values, *(tracing.perform(action) for action, _ in self._effects)]
        plain = [
            item if not isinstance(item, Saved) else item.restored("a tensor", name) if known in self._read else None
            for known, item in zip(self._known, values, strict=True)
        ]
        if is_traced:
            results = replay(dict(zip(self._known, plain, strict=True)), [*self._results, *self._kept])
        else:
            results = [*self.run(plain)]
        outputs, kept = results[: len(self._results)], results[len(self._results) :]
        if not self._sources:
            return outputs

        saved: list[Any] = [Saved.of(item) if isinstance(item, Tensor) else item for item in (*values, *kept)]
        edges = [Edge(slot, saved[slot].tensor._layout, saved[slot].source) for slot in self._leaves]
        reads = [item.tensor for item in saved if isinstance(item, Saved)]
        joint = Joint(name, edges, self._rule(saved, tracing.Captures(*self._find(function, objects))), reads)
        return [joint.output(at, out) if at in self._sources else out for at, out in enumerate(outputs)]

    def _rule(
        self, saved: list[Any], held: tracing.Captures
    ) -> Callable[[dict[int, Tensor], Sequence[Edge]], Iterable[Tensor | None]]:
        def rule(given: dict[int, Tensor], edges: Sequence[Edge]) -> Iterable[Tensor | None]:
            given, again = dict(sorted(given.items())), is_recording()
            kinds = tuple((position, g._layout, again and g._tracked) for position, g in given.items())
            key = kinds, tuple(edge.input for edge in edges), again
            with engine.lock:
                known = next(self._gradients.current(key, None, held.items), None)
                routine, flows = known or self._watched_gradient(key, held.items)
            found = iter(routine([*saved, *given.values()], None, held.items))
            return [next(found) if flow else None for flow in flows]

        return rule

    def _watched_gradient(self, key: tuple[Any, ...], objects: Sequence[Any]) -> tuple["Routine", list[bool]]:
        """The user's own backward rules run only now, and may read what has changed since the last time."""
        watch = Watch()
        try:
            self._fill(objects)
            traced = watch.run(partial(self._trace_gradient, *key))
            return self._gradients.keep(key, traced[0].guarded(watch, None, objects), traced, None, objects)
        finally:
            self._fill(())

    def _trace_gradient(self, kinds: Sequence[Any], slots: Sequence[int], again: bool) -> tuple["Routine", list[bool]]:
        graph, first = self._graph, len(self._known) + len(self._kept)
        graph.effects = []  # a rule that raised may have left some
        given = {position: graph.input(layout, tracked=tracked) for position, layout, tracked in kinds}
        with tracing.traced_by(graph):
            seeds = [(self._sources[position], g) for position, g in given.items()]
            gradients = pull_back(seeds, [self._leaves[slot] for slot in slots])
            outputs = [returned(graph, g) for g in gradients if g is not None]
        leaves = {**self._leaves, **{slot: g for slot, g in enumerate(given.values(), first) if g._tracked}}
        inputs = [*self._known, *self._kept, *map(value_of, given.values())]
        routine = Routine(graph, inputs, leaves if again else {}, outputs, f"gradient of {self._name}")
        return routine, [g is not None for g in gradients]


def returned(graph: Graph, tensor: Tensor) -> Tensor:
    """Return a result as one of the graph's tensors. A constant is copied, or a caller could change it for all."""
    lifted = graph.own(tensor)
    return lifted if getattr(owner_of(value_of(lifted)), "constant", None) is None else apply(COPY, lifted)
