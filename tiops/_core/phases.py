"""Divides a formula that uses its own reductions into the phases of a row kernel.

In such a formula, the k-th result of the reductions has the number `~k`. What is the same all along a row is computed
once. What is not is computed again in each phase that needs it, from inputs that are then in the cache.
"""

import itertools
from collections.abc import Callable, Collection, Sequence
from functools import cache

from tiops._core.formula import Formula, Step
from tiops._dtypes import DType
from tiops._kernels.rows import Chain, Part, Phase, RowProgram


def _renumbered(step: Step, new: dict[int, int]) -> Step:
    counter = None if step.counter is None else new[step.counter]
    return step._replace(operands=tuple(new[number] for number in step.operands), counter=counter)


class _Values:
    def __init__(self, formula: Formula, chains: Sequence[Chain], varying: Collection[int]) -> None:
        self.steps = dict(enumerate(formula.steps, len(formula.stored)))
        self.dtypes: dict[int, DType | None] = dict(enumerate(formula.stored))
        self.dtypes |= {number: step.dtype for number, step in self.steps.items()}
        results = iter(formula.results)
        self.terms = {chain: [*itertools.islice(results, chain.folds[0].arity.terms)] for chain in chains}
        self.outputs = [*results]
        self._chain_of = {number: chain for chain in chains for number in chain.gives}
        for chain in chains:
            self.dtypes.update(zip(chain.gives, chain.dtypes[-1], strict=True))
        self.varying = set(varying)
        for number in self.steps:
            if not self.varying.isdisjoint(self.operands(number)):
                self.varying.add(number)
        self.phase = cache(self._phase)

    def operands(self, number: int) -> tuple[int, ...]:
        step = self.steps[number]
        return step.operands if step.counter is None else (*step.operands, step.counter)

    def _phase(self, number: int) -> int:
        """Return the first phase in which a value can be used."""
        if number in self._chain_of:
            return 1 + max(map(self.phase, self.terms[self._chain_of[number]]))
        return max(map(self.phase, self.operands(number)), default=0) if number in self.steps else 0

    def part(self, results: Sequence[int], computes: Callable[[int], bool]) -> Part:
        """Return the function that gives some values. It takes those that they need and that it does not compute."""
        needed = set(results)
        inside: list[int] = []
        for number in reversed(self.steps):
            if number in needed and computes(number):
                needed.update(self.operands(number))
                inside.insert(0, number)
        reads = sorted(needed.difference(inside))
        new = {number: at for at, number in enumerate([*reads, *inside])}
        steps = tuple(_renumbered(self.steps[number], new) for number in inside)
        function = Formula(tuple(self.dtypes[number] for number in reads), steps, tuple(new[n] for n in results))
        return Part(function, tuple(reads))


def row_program(formula: Formula, chains: Sequence[Chain], varying: Collection[int], first_output: int) -> RowProgram:
    """The formula gives the chains' terms, and then each output. `varying` are the slots that change along a row."""
    values = _Values(formula, chains, [slot for slot in varying if slot < len(formula.stored)])
    outputs = dict(enumerate(values.outputs, first_output))
    fixed = [number for number in values.steps if number not in values.varying]
    kept = set(formula.results)  # beyond the part that computes them
    for user in values.steps:
        operands = values.operands(user)
        kept.update(n for n in operands if user in values.varying or values.phase(n) < values.phase(user))

    def phase(now: int) -> Phase:
        once = [number for number in fixed if values.phase(number) == now]
        gives = [number for number in once if number in kept]
        folded = [chain for chain in chains if values.phase(chain.gives[0]) == now + 1]
        stored = {slot: number for slot, number in outputs.items() if slot in varying and values.phase(number) == now}
        results = [*(term for chain in folded for term in values.terms[chain]), *stored.values()]
        return Phase(
            values.part(gives, once.__contains__),
            tuple((number, values.steps[number].dtype) for number in gives),
            values.part(results, values.varying.__contains__),
            tuple(folded),
            tuple(stored),
        )

    phases = tuple(map(phase, range(1 + max(map(values.phase, outputs.values())))))
    return RowProgram(phases, tuple((slot, number) for slot, number in outputs.items() if slot not in varying))
