"""A loop of known length on lists of tensors. Its gradient is another, which goes the other way."""

from collections.abc import Container, Iterable, Sequence

from tiops._compiler.loops.steps import Loop
from tiops._dispatch.apply import apply_all
from tiops._dispatch.interpreters import is_recording
from tiops._ops.shape.views import broadcast_to
from tiops._tensor.tensor import Layout, Tensor
from tiops._transforms.autograd.modes import recording
from tiops._transforms.autograd.nodes import Edge, VjpNode
from tiops._transforms.autograd.saved import Saved
from tiops._transforms.loops.body import Body, dense, row_of, zeros_as
from tiops._transforms.loops.ops import SCAN


def edges_of(values: Sequence[Tensor]) -> list[Edge]:
    return [Edge.to(slot, value) for slot, value in enumerate(values) if value._tracked and is_recording()]


def placed_behind(
    node: VjpNode, values: Sequence[Tensor], results: Sequence[Tensor], flows: Container[int]
) -> list[Tensor]:
    """Return some results, with those at some positions as the outputs of a node that takes the values."""
    outputs = node.outputs(dict(enumerate(values)), [out if at in flows else None for at, out in enumerate(results)])
    return [out if tracked is None else tracked for out, tracked in zip(results, outputs, strict=True)]


def run_scan(body: Body, values: Sequence[Tensor], length: int, reverse: bool) -> list[Tensor]:
    """Take a tensor for each of the body's inputs, and return the last carry and the ys."""
    if not body.outputs:
        return []
    edges, count = edges_of(values), len(body.outputs)
    flows = body.downstream({edge.input for edge in edges}) if edges else []
    kept = sorted(slot for slot in body.read_by_gradient if slot < body.carries) if flows else []
    graph = body.graph([*body.outputs, *(body.inputs[slot] for slot in kept)])
    loop = Loop(graph, body.carries, body.rows, length, reverse)
    with recording(False):
        results = [*apply_all(SCAN, *values, *body.numbers, device=body.device, loop=loop)]
    if not length:  # so the carry depends on nothing but its first value
        flows = [edge.input for edge in edges if edge.input < body.carries]
    if not flows:
        return results[:count]
    gradient = _Gradient(body, values, dict(zip(kept, results[count:], strict=True)), length, reverse)
    node = VjpNode(body.name, edges, gradient, [*(saved.tensor for saved in gradient.saved), *results[count:]])
    return placed_behind(node, values, results[:count], flows)


class _Gradient:
    """Each of its steps runs the body again from the carry that was saved there, and pulls back through that."""

    def __init__(
        self, body: Body, values: Sequence[Tensor], history: dict[int, Tensor], length: int, reverse: bool
    ) -> None:
        self._body, self._history, self._length, self._reverse = body, history, length, reverse
        self.saved = [*map(Saved.of, values)]

    def _value(self, slot: int) -> Tensor:
        return self.saved[slot].restored("a tensor", self._body.name)

    def __call__(self, given: dict[int, Tensor], edges: Sequence[Edge]) -> Iterable[Tensor | None]:
        body, wanted = self._body, {edge.input for edge in edges}
        if not self._length:
            return [given.get(edge.input) if edge.input < body.carries else None for edge in edges]
        first_fixed = body.carries + body.rows
        active = wanted | {at for at in body.downstream(wanted) if at < body.carries}
        slots = sorted(active & (body.upstream(given) | {at for at in given if at < body.carries}))
        carried = [slot for slot in slots if slot < body.carries]
        summed = [slot for slot in slots if slot >= first_fixed]
        stacked = [slot for slot in slots if body.carries <= slot < first_fixed]
        seeded = [at for at in given if at >= body.carries]
        fixed = [*map(self._value, range(first_fixed, len(self.saved)))]

        def step(carry: list[Tensor], rows: list[Tensor]) -> Iterable[Tensor]:
            seeds = dict(zip([*carried, *seeded], [*carry[: len(carried)], *rows[first_fixed:]], strict=True))
            found = dict(zip(slots, body.pull([*rows[:first_fixed], *fixed], seeds, slots), strict=True))
            totals = dict(zip(summed, carry[len(carried) :], strict=True))
            for slot in (*carried, *summed, *stacked):
                if (g := found[slot]) is None:
                    yield totals[slot] if slot in totals else zeros_as(body.inputs[slot])
                else:
                    yield totals[slot] + g if slot in totals else g

        init = [given[slot] if slot in given else zeros_as(body.inputs[slot]) for slot in carried]
        init += (zeros_as(body.inputs[slot]) for slot in summed)
        rows = [*(x._layout for x in body.inputs[:first_fixed]), *(row_of(given[at]._layout) for at in seeded)]
        backward = Body(f"gradient of {body.name}", step, body.device, [*map(dense, init)], rows)
        history = self._carries(backward)
        xs = [
            history[slot] if slot in history else self._unread(layout)
            for slot, layout in enumerate(rows[: body.carries])
        ]
        xs += (*map(self._value, range(body.carries, first_fixed)), *(given[at] for at in seeded))
        results = run_scan(backward, backward.arguments(init, xs, self._length), self._length, not self._reverse)
        gradients = dict(
            zip((*carried, *summed, *stacked), (*results[: len(init)], *results[backward.carries :]), strict=True)
        )
        return [gradients.get(edge.input) for edge in edges]

    def _unread(self, row: Layout) -> Tensor:
        return broadcast_to(zeros_as(row), (self._length, *row.shape))

    def _carries(self, backward: Body) -> dict[int, Tensor]:
        """Return what a body reads of the carry at every step. For a higher derivative the loop runs again."""
        read, saved = (
            {slot for slot in range(self._body.carries) if backward.carries + slot in used}
            for used in (backward.read, backward.read_by_gradient if is_recording() else set())
        )
        slots = sorted(read | saved)
        if not slots or (self._history.keys() >= {*slots} and not is_recording()):
            return self._history
        body, values = self._body, [*map(self._value, range(len(self.saved)))]
        relevant = read | body.upstream(read)  # a zero gradient of any other could meet an infinite slope
        init, xs, fixed = (
            values[: body.carries],
            values[body.carries :][: body.rows],
            values[body.carries + body.rows :],
        )

        def step(carry: list[Tensor], rows: list[Tensor]) -> Iterable[Tensor]:
            carry = [x if slot in relevant else x.detach() for slot, x in enumerate(carry)]
            return *body([*carry, *rows, *fixed])[: body.carries], *(carry[slot] for slot in slots)

        again = Body(body.name, step, body.device, [*map(dense, init)], [row_of(x._layout) for x in xs])
        results = run_scan(again, again.arguments(init, xs, self._length), self._length, self._reverse)
        return dict(zip(slots, results[body.carries :], strict=True))
