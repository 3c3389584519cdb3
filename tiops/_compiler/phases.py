"""Divides a scalar graph that uses its own reductions into the phases of a row kernel.

The results of the reductions are the graph's last inputs. What is the same all along a row is computed once. What is
not is computed again in each phase that needs it, from inputs that are then in the cache.
"""

import itertools
from collections.abc import Collection, Container, Sequence

from tiops._backends.gpu.row_reduction import Chain, Part, Phase, RowProgram
from tiops._compiler.graph import Graph, Node, Var
from tiops._compiler.scalar_function import GraphFunction


def _part(graph: Graph, number: dict[Var, int], results: Sequence[Var], computes: Container[Var]) -> Part:
    """Return the function that gives some values. It takes those that they need and that it does not compute."""
    needed = set(results)
    inside: list[Node] = []
    for node in reversed(graph.nodes):
        if node.result in needed and node.result in computes:
            needed.remove(node.result)
            needed.update(node.inputs)
            inside.append(node)
    reads = sorted(needed, key=number.__getitem__)
    return Part(GraphFunction(Graph(reads, results, inside[::-1])), tuple(map(number.__getitem__, reads)))


def row_program(graph: Graph, chains: Sequence[Chain], slots: Collection[int], first_output: int) -> RowProgram:
    """The graph gives the chains' terms, and then each output. `slots` are the operands that change along a row."""
    totals = [(number, chain) for chain in chains for number in chain.gives]
    count, computed = len(graph.inputs) - len(totals), [node.result for node in graph.nodes]
    chain_of = {var: chain for var, (_, chain) in zip(graph.inputs[count:], totals, strict=True)}
    number = {var: at for at, var in enumerate([*graph.inputs[:count], *computed])}
    number.update(zip(chain_of, (at for at, _ in totals), strict=True))
    results = iter(graph.outputs)
    terms = {chain: [*itertools.islice(results, chain.folds[0].arity.terms)] for chain in chains}
    outputs = dict(enumerate(results, first_output))

    varying = {var for slot, var in enumerate(graph.inputs[:count]) if slot in slots}
    for node in graph.nodes:
        if not varying.isdisjoint(node.inputs):
            varying.add(node.result)
    phases: dict[Var, int] = {}

    def phase_of(var: Var) -> int:
        """Return the first phase in which a value can be used."""
        if var not in phases:
            needs = terms[chain_of[var]] if var in chain_of else var.node.inputs
            phases[var] = (var in chain_of) + max(map(phase_of, needs), default=0)
        return phases[var]

    kept = set(graph.outputs)  # beyond the part that computes them
    for user in computed:
        kept.update(var for var in user.node.inputs if user in varying or phase_of(var) < phase_of(user))

    def phase(now: int) -> Phase:
        once = [var for var in computed if var not in varying and phase_of(var) == now]
        gives = [var for var in once if var in kept]
        folded = [chain for chain in chains if max(map(phase_of, terms[chain])) == now]
        stored = {slot: var for slot, var in outputs.items() if slot in slots and phase_of(var) == now}
        each = [*(term for chain in folded for term in terms[chain]), *stored.values()]
        return Phase(
            _part(graph, number, gives, once),
            tuple((number[var], var.dtype) for var in gives),
            _part(graph, number, each, varying),
            tuple(folded),
            tuple(stored),
        )

    last = max(map(phase_of, outputs.values()))
    by_row = tuple((slot, number[var]) for slot, var in outputs.items() if slot not in slots)
    return RowProgram(tuple(map(phase, range(last + 1))), by_row)
