"""A function that has been traced once. Its graph goes into an op, and its tape gives that op's derivatives."""

import operator
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from tiops import _dtypes
from tiops._compiler.graph import Graph, in_order
from tiops._dispatch.apply import apply, colocated
from tiops._dispatch.interpreters import evaluated_by, evaluator, is_recording, perform
from tiops._dispatch.kinds.elementwise import FULL
from tiops._dispatch.kinds.view import ALIAS
from tiops._dispatch.symbols import Symbol
from tiops._ops.create.filled import zeros
from tiops._runtime.devices import can_mix
from tiops._runtime.process.locks import once
from tiops._tensor.tensor import Layout, Tensor
from tiops._transforms.autograd.backward import origins, pull_back
from tiops._transforms.autograd.modes import recording
from tiops._transforms.autograd.nodes import OutputNode, behind, next_number, source_of, watched
from tiops._transforms.autograd.tape import DecompositionNode
from tiops._transforms.jit.executable import Executable
from tiops._transforms.jit.tracer import twin, var_of
from tiops._transforms.loops.tracer import BodyTracer, Reserve

# From the carry and a row of each of the xs, to the next carry and then a row of each of the ys.
Step: TypeAlias = Callable[[list[Tensor], list[Tensor]], Iterable[Tensor]]

_ODD = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9  # SplitMix64's


def dense(x: Tensor | Layout) -> Layout:
    return Layout.dense(*(x._layout if isinstance(x, Tensor) else x)[:3])


def row_of(layout: Layout) -> Layout:
    return layout._replace(shape=layout.shape[1:], strides=layout.strides[1:])


def lifted(x: Tensor) -> Tensor:
    """Return a tensor as the innermost trace has it, and so at its place on that one's tape."""
    return evaluator().lift("loop", x)  # type: ignore[return-value]


def zeros_as(x: Tensor | Layout) -> Tensor:
    device, dtype, shape, _ = dense(x)
    return zeros(shape, dtype, device=device)


class Body:
    """Its inputs are the carry, the rows, and the tensors that it closes over. Its outputs are the carry and the rows.

    The carry ends with the offset of each generator that it draws from, and the closure with that one's key.
    """

    def __init__(
        self, name: str, step: Step, device: str, carry: Sequence[Layout] = (), rows: Sequence[Layout] = ()
    ) -> None:
        """A loop runs on one device. So if its tensors mix the CPU and a GPU, it is traced again on the GPU alone."""
        self.name = name
        self._trace(step, evaluator().device or device, carry, rows)
        if not self._tracer.device and len(devices := self._tracer.devices) == 2 and can_mix(*devices):
            (gpu,) = devices - {"cpu"}
            self._trace(step, gpu, carry, rows, is_pinned=True)

    def _trace(
        self, step: Step, device: str, carry: Sequence[Layout], rows: Sequence[Layout], *, is_pinned: bool = False
    ) -> None:
        self.device = device
        self._tracer = tracer = BodyTracer(self.name, device, is_pinned=is_pinned)

        def stand_in(layout: Layout) -> Tensor:
            """Only the trace can tell whether a gradient will flow, since it may come from the closure."""
            tracked = is_recording() and _dtypes.is_inexact(layout.dtype)
            return tracer.input(tracer.placed(layout), tracked=tracked, fixed="a row of its xs")

        state, given = [stand_in(dense(layout)) for layout in carry], [*map(stand_in, rows)]
        with evaluated_by(tracer):
            results = [*map(tracer.own, step([*map(twin, state)], [*given]))]
            offsets = [draws.next_offset() for draws in tracer.draws.values()]
        tracer.is_running = False
        self.closure, self.numbers = [tensor for tensor, _ in tracer.closure], [*tracer.numbers.values()]
        self._number_inputs = [*tracer.numbers]
        self.carries, self.rows = len(state) + len(offsets), len(rows)
        self.inputs = [
            *state,
            *(draws.offset for draws in tracer.draws.values()),
            *given,
            *(traced for _, traced in tracer.closure),
            *(draws.key for draws in tracer.draws.values()),
        ]
        self.outputs = [*results[: len(state)], *offsets, *results[len(state) :]]

    def arguments(self, carry: Sequence[Tensor], xs: Sequence[Tensor], steps: int | None) -> list[Tensor]:
        """Return a tensor for each input, and advance the generators as a Python loop of some steps would.

        If the number is not known, each generator makes one draw, whose place in its stream gives the loop a key.
        """
        keys, offsets = [], []
        for stream, draws in self._tracer.draws.items():
            state = perform(Reserve(stream, 1 if steps is None else steps * draws.count))
            if isinstance(state, Symbol):
                state = [Symbol.of(np.uint64(0), operator.getitem, (state, part)) for part in (0, 1)]
            key, offset = (apply(FULL, word, shape=(), dtype=_dtypes.uint64, device=self.device) for word in state)
            if steps is None:
                key = key + (offset + 1) * _ODD[0]
                key = (key ^ (key >> 30)) * _ODD[1]
            keys.append(evaluator().varying(key))
            offsets.append(offset)
        given = *carry, *offsets, *xs, *self.closure, *keys
        return [lifted(colocated(self.name, x, self.device)) for x in given]

    def graph(self, outputs: Iterable[Tensor]) -> Graph:
        """Return a graph of some of its tensors, whose last inputs are the `numbers`. It holds nothing from outside."""
        graph = Graph([*map(var_of, self.inputs), *self._number_inputs], map(var_of, outputs))
        return graph.in_program_order().rewritten(lambda node, inputs: node.on(inputs).results)

    def _behind(self, tensors: Iterable[Tensor]) -> set[int]:
        slots = {var_of(tensor): slot for slot, tensor in enumerate(self.inputs)}
        return {slots[var] for var in in_order(map(var_of, tensors), lambda var: var.node.inputs) if var in slots}

    @once
    def read(self) -> set[int]:
        """The inputs that the outputs are computed from."""
        return self._behind(self.outputs)

    @once
    def read_by_gradient(self) -> set[int]:
        """The inputs from which what the tape has saved is computed."""
        nodes = behind(source_of(out) for out in self.outputs if out._tracked)
        return self._behind(self._tracer.own(tensor) for node in nodes for tensor in node.saved())

    def lets_out_vectors(self, given: Sequence[Tensor] = ()) -> bool:
        """Return whether a decomposition's vectors may leave it on the tape before they have met in a product.

        At equal values their gradient needs to see that product. It is `given` its first carry and its xs.
        """
        if not any(x._tracked for x in (*given, *self.closure)):
            return False
        roots, bare = [source_of(out) for out in self.outputs if out._tracked and out.size > 1], set()
        for node in reversed(behind(roots)):
            if type(node) is OutputNode and isinstance(call := node.edges[0].source, DecompositionNode):
                is_bare = call.op.vectors is not None and node.edges[0].input != call.op.values_at
            else:
                count = sum(edge.source in bare for edge in node.edges)
                is_bare = not node.decomposes and (count == 1 or (count > 1 and node.name != "matmul"))
            if is_bare:
                bare.add(node)
        return not bare.isdisjoint(roots)

    @property
    def draws(self) -> bool:
        return bool(self._tracer.draws)

    @once
    def _sources(self) -> list[set[int]]:
        """For each output, the inputs to which its gradient flows."""
        slots: dict[Any, int] = {tensor: slot for slot, tensor in enumerate(self.inputs)}
        return [{slots[source] for source in origins([out], -1) if source in slots} for out in self.outputs]

    def downstream(self, slots: Collection[int]) -> list[int]:
        """Return the outputs that depend on some inputs, after any number of steps."""
        reached = {*slots}
        while True:
            found = [at for at, sources in enumerate(self._sources) if not reached.isdisjoint(sources)]
            if reached >= (carried := {at for at in found if at < self.carries}):
                return found
            reached |= carried

    def upstream(self, positions: Collection[int]) -> set[int]:
        """Return the inputs on which some outputs depend, after any number of steps."""
        first = (slot for at in positions for slot in self._sources[at])
        return {*in_order(first, lambda slot: self._sources[slot] if slot < self.carries else ())}

    @once
    def _executable(self) -> Executable:
        leaves = {slot: tensor for slot, tensor in enumerate(self.inputs) if tensor._tracked}
        return Executable(self._tracer, [*map(var_of, self.inputs)], leaves, self.outputs)

    def __call__(self, values: Sequence[Tensor]) -> list[Tensor]:
        """Add its ops to the body that is being traced, and its gradient to the tape."""
        return self._executable([*map(lifted, values)])

    def pull(self, values: Sequence[Tensor], given: Mapping[int, Tensor], slots: Sequence[int]) -> list[Tensor | None]:
        """Run it again in the body that is being traced, and return some inputs' gradients, given some outputs'."""
        since = next_number()
        values = [watched(apply(ALIAS, value)) if slot in slots else value for slot, value in enumerate(values)]
        with recording(True):
            outputs = self(values)
        seeds = [(source_of(outputs[at]), lifted(g)) for at, g in given.items() if outputs[at]._tracked]
        return pull_back(seeds, [source_of(values[slot]) for slot in slots], since)
