"""Runs a function of queries and keys on blocks of the queries, so that only one block's scores exist at a time.

The loop is inside an op. Unrolled in a graph, a gradient's scores would be merged with the value's, and all be kept.
Its gradient is the same op on the function's pullback, so memory is linear in the lengths at every order.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, TypeAlias

from tiops._compiler.graph import Node
from tiops._dispatch.apply import apply_all
from tiops._dispatch.kinds.array import ArrayOp
from tiops._dispatch.op import Plan, Signature
from tiops._ops.create.filled import zeros
from tiops._shapes import Shape
from tiops._tensor.tensor import Layout, Tensor
from tiops._transforms.autograd.custom import custom_vjp
from tiops._transforms.autograd.functional import vjp
from tiops._transforms.jit.function import jit
from tiops._transforms.vmap.rules import BatchedCall, batch

Function: TypeAlias = Callable[..., Sequence[Tensor]]

# Scores in a block. The CPU's stay in its cache, and a GPU's are enough to fill it.
MOST_SCORES_ON_CPU, MOST_SCORES_ON_GPU = 1 << 19, 1 << 23
_FEWEST_QUERIES = 128  # with fewer, a product would spend its time on loading the keys
_KEY_COUNTS = 16  # that causal blocks may have, since each takes a trace


def most_scores(device: str) -> int:
    return MOST_SCORES_ON_CPU if device == "cpu" else MOST_SCORES_ON_GPU


@dataclass(frozen=True)
class Problem:
    """All tensors have the scores' rank, and broadcast along their batch axes.

    A word says what a tensor's last two axes go along: `q` the queries, `k` the keys, and `.` neither.
    """

    function: Function
    scores: Shape
    is_causal: bool  # whether keys after a query's own position add nothing
    words: tuple[str, ...]  # of the inputs
    results: tuple[tuple[str, Shape], ...]  # each is the sum of the blocks', in the first input's dtype

    def blocks(self, device: str) -> Iterator[list[slice]]:
        """Yield each block's part of the scores."""
        (*stack, queries, keys), most = self.scores, most_scores(device)
        matrices = math.prod(stack) if self.is_causal else 1  # short blocks leave out more keys
        height = min(max(most // (matrices * keys * _FEWEST_QUERIES), 1) * _FEWEST_QUERIES, queries)
        steps = [height]
        for size in reversed(stack):
            pieces = -(-size // max(most // (keys * math.prod(steps)), 1))
            steps.insert(0, -(-size // pieces))
        grain = -(-min(queries, keys) // (_KEY_COUNTS * height)) * height
        for starts in itertools.product(*map(range, itertools.repeat(0), self.scores, steps)):
            seen = -(-(starts[-1] + height) // grain) * grain if self.is_causal else keys
            yield [*(slice(start, start + step) for start, step in zip(starts, steps, strict=True)), slice(seen)]


def _part(x: Tensor, word: str, block: Sequence[slice]) -> Tensor:
    *stack, queries, keys = block
    spans = *stack, *({"q": queries, "k": keys, ".": slice(None)}[letter] for letter in word)
    return x[tuple(slice(None) if size == 1 else span for size, span in zip(x.shape, spans, strict=True))]


@dataclass(frozen=True, eq=False, kw_only=True)
class _Blockwise(ArrayOp):
    def signature(self, *layouts: Layout, problem: Problem) -> Signature:
        first, *others = ((layouts[0].dtype, shape) for _, shape in problem.results)
        return Signature(tuple(x.dtype for x in layouts), *first, tuple(others))

    def plan_steps(self, node: Node) -> Plan:
        problem: Problem = node.params["problem"]

        def run(inputs: Sequence[Tensor]) -> list[Tensor]:
            given = [x.detach() for x in inputs]
            totals = [zeros(shape, node.layout.dtype, device=node.device) for _, shape in problem.results]
            for block in problem.blocks(node.device) if math.prod(problem.scores) else ():
                found = problem.function(*map(_part, given, problem.words, itertools.repeat(block)))
                for total, (word, _), term in zip(totals, problem.results, found, strict=True):
                    part = _part(total, word, block)
                    part += term
            return totals

        return run


_BLOCKWISE = _Blockwise(name="attention", inputs=(), outputs=("totals",))


@batch.register
def _batched(op: _Blockwise, call: BatchedCall) -> Sequence[Tensor]:
    problem: Problem = call.params["problem"]
    results = tuple((word, (call.size, *shape)) for word, shape in problem.results)
    problem = replace(problem, scores=(call.size, *problem.scores), results=results)
    return call.on(*(x.stacked(call.size) for x in call.operands), problem=problem)


@cache
def _pullback(function: Function, count: int, wanted: tuple[int, ...]) -> Function:
    """Return a function from some inputs, and then the results' gradients, to the wanted inputs' gradients."""

    @jit
    def attention_gradient(*given: Tensor) -> Any:
        def of_wanted(*own: Tensor) -> Any:
            return [*function(*(own[wanted.index(at)] if at in wanted else given[at] for at in range(count)))]

        return vjp(of_wanted, *(given[at] for at in wanted))[1]([*given[count:]])

    return attention_gradient


@custom_vjp
def blockwise(inputs: Sequence[Tensor], problem: Problem) -> list[Tensor]:
    """Return a problem's results."""
    return [*apply_all(_BLOCKWISE, *(x.detach() for x in inputs), problem=problem)]


def _forward(inputs: Sequence[Tensor], problem: Problem) -> tuple[list[Tensor], Any]:
    wanted = tuple(at for at, x in enumerate(inputs) if x._tracked)
    return blockwise([x.detach() for x in inputs], problem), (inputs, problem, wanted)


def _backward(kept: Any, g: Sequence[Tensor]) -> tuple[list[Tensor | None], None]:
    inputs, problem, wanted = kept
    pulled = replace(
        problem,
        function=_pullback(problem.function, len(inputs), wanted),
        words=(*problem.words, *(word for word, _ in problem.results)),
        results=tuple((problem.words[at], inputs[at].shape) for at in wanted),
    )
    gradients = dict(zip(wanted, blockwise([*inputs, *g], pulled), strict=True))
    return [*map(gradients.get, range(len(inputs)))], None


blockwise.defvjp(_forward, _backward)
