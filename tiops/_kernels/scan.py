"""The scan kernel. Each thread takes one block of the axis, in order, from the state that the blocks before it left."""

import itertools
from dataclasses import dataclass
from typing import Literal

from tiops._dtypes import DType
from tiops._kernels.walk import Walk
from tiops._math.accumulators import MOST_TERMS, Mergeable, as_term
from tiops._math.control import Variable, leave_if, repeat
from tiops._runtime import ir


@dataclass(frozen=True)
class ScanBlock:
    """The operands are the inputs, a counter at the block's first position, any starting state, and the outputs.

    The numbers are the axis's length, and each operand's stride along it.
    """

    accumulator: Mergeable
    inputs: tuple[DType, ...]
    term: DType | None  # to which the inputs are converted; None if they are states
    carried: bool  # whether there is a starting state
    # The state after the block, the state before each element, or the result after each.
    gives: Literal["total", "starts", "results"]

    @ir.traced
    def compute(self, walk: Walk) -> None:
        accumulator, counter = self.accumulator, len(self.inputs)
        slots, start = itertools.count(counter + 1), accumulator.start()
        if self.carried:
            start = accumulator.merge(start, [walk.load(next(slots)) for _ in start])
        outputs, variables = range(next(slots), len(walk.formats)), [Variable(part) for part in start]
        left = walk.number(0) - walk.position(counter, None)
        with repeat(MOST_TERMS) as turn:
            steps = turn.to(left.type)
            leave_if(steps >= left)
            before = [variable.value for variable in variables]
            values = [walk.load(slot, steps * walk.number(1 + slot)) for slot in range(counter)]
            if self.term is None:
                after = accumulator.merge(before, values)
            else:
                terms = map(as_term, values, self.inputs, itertools.repeat(self.term))
                after = accumulator.step(before, [*terms])
            if self.gives != "total":
                given = before if self.gives == "starts" else [accumulator.finish(after)]
                for slot, value in zip(outputs, given, strict=True):
                    walk.store(slot, value, steps * walk.number(1 + slot))
            for variable, value in zip(variables, after, strict=True):
                variable.value = value
        if self.gives == "total":
            for slot, variable in zip(outputs, variables, strict=True):
                walk.store(slot, variable.value)
        walk.report_faults()
