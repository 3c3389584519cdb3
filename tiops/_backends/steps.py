"""The kernel that runs many steps of a loop, with the state in locals. It never reads what it writes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from tiops._backends.walk import ScalarFunction, Walk
from tiops._runtime.codegen import ir
from tiops._scalar.control import iterate
from tiops._scalar.values import Bool, Int, Value


class Element(NamedTuple):
    """Some elements after an operand's current one. With no shift, it stands for a function that takes one."""

    operand: int
    shift: int | None


@dataclass(frozen=True)
class Steps:
    """The first operand is the number of steps. The numbers are how far each of the `moving` operands goes at each."""

    function: ScalarFunction  # from the state and the loads, to the state and the stores
    firsts: tuple[Element, ...]  # of the state
    lasts: tuple[Element, ...]
    loads: tuple[Element, ...]
    stores: tuple[Element, ...]
    moving: tuple[int, ...]
    may_end: bool  # if so, it stops once the first of the state is false

    @ir.traced
    def compute(self, walk: Walk) -> None:
        zero, count = walk.index().constant(0), walk.load_index(0)

        def load(element: Element, moved: Int) -> Any:
            if element.shift is None:
                return partial(walk.load, element.operand)
            return walk.load(element.operand, moved + element.shift)

        def more(values: list[Any]) -> Bool:
            going: Bool = values[-1] < count
            return going & values[0] if self.may_end else going

        def step(values: list[Any]) -> Sequence[Value]:
            *state, done = values
            moved = {operand: done * walk.number(at) for at, operand in enumerate(self.moving)}
            loaded = (fixed[x] if x in fixed else load(x, moved[x.operand]) for x in self.loads)
            results = self.function(walk.index(), [*state, *loaded])
            for (operand, shift), value in zip(self.stores, results[len(state) :], strict=True):
                walk.store(operand, value, moved[operand] + (shift or 0))
            return *results[: len(state)], done + 1

        fixed = {element: load(element, zero) for element in self.loads if element.operand not in self.moving}
        final = iterate(more, step, [*(load(element, zero) for element in self.firsts), zero])
        for (operand, shift), value in zip(self.lasts, final, strict=False):
            walk.store(operand, value, zero + (shift or 0))
        walk.report_faults()
