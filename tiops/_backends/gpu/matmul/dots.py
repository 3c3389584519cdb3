"""The product of a matrix and a vector, and any other that would leave a tile mostly empty.

Each output is a dot product that is read straight from memory. A team of lanes takes its terms in turn, and adds up
their sums in pairs. A group has several teams, for neighbouring outputs. Neighbouring lanes are either of one team or
of neighbouring teams, whichever makes them read neighbouring memory. That does not change the order of any sum.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from tiops._backends.gpu import workgroup
from tiops._backends.gpu.divisors import quotient, reciprocal
from tiops._backends.gpu.matmul.multiply import Number, Slab, Sums
from tiops._backends.gpu.matmul.problem import Axis, Product
from tiops._backends.gpu.workgroup import LANES, Workgroup
from tiops._backends.walk import Epilogue, Job, Operand, ScalarFunction
from tiops._dtypes import DType
from tiops._runtime.codegen import ir
from tiops._scalar.control import when
from tiops._scalar.formats import format_of
from tiops._scalar.values import Int, Value, integer, select

_TERM, _OUTPUT, _X, _Y, _OUT = range(5)  # the operands; the first two are counters
_RUN = math.isqrt(LANES)  # with teams of this size, lanes read runs of as many elements along either axis
_FEWEST_TERMS = 4  # of a lane, below which adding up a larger team's sums costs more than it saves


def team_size(outputs: int, inner: int) -> int:
    """Return how many lanes share the terms of an output: a power of two."""
    return 1 << max(min(max(_RUN, LANES // outputs), inner // _FEWEST_TERMS), 1).bit_length() - 1


def _reads_along_terms(inner: Axis, across: Axis) -> bool:
    """Return whether the operands' terms are nearer each other than the elements along an axis of the result."""
    return all(abs(term) < abs(output) for term, output in ((inner.x, across.x), (inner.y, across.y)) if output)


@dataclass(frozen=True)
class Dots:
    sums: Sums
    then: tuple[DType, ScalarFunction] | None = None  # the product's dtype, and an epilogue's function

    def job(self, product: Product, team: int, epilogue: Epilogue | None = None) -> Job:
        # A group's outputs run on along the longest batch axis, so that small matrices fill it.
        *batch, matrices = sorted([Axis(1, 0, 0, 0), *product.batch])
        _, _, rows, columns, inner, terms = product
        outputs, teams = matrices.size * rows.size * columns.size, LANES // team
        shape, operands = product._replace(batch=batch).groups((Axis(outputs, 0, 0, 0), teams))
        longer, levels = max(rows, columns, key=lambda axis: axis.size), team.bit_length() - 1
        along_terms = _reads_along_terms(inner, longer if longer.size > 1 else matrices)
        shifts = (0, levels) if along_terms else (teams.bit_length() - 1, 0)
        numbers = [outputs, terms, levels, *shifts, inner.size, inner.x, inner.y]
        numbers += [*columns, *reciprocal(columns.size), *rows, *reciprocal(rows.size), *matrices]
        cost = 2 * -(-terms // (team * self.sums.depth)) + levels + 1
        work, still = self, (0,) * len(shape)
        if epilogue is not None:
            work = replace(self, then=(product.dtypes[-1], epilogue.function))
            operands[_OUT:] = (Operand(dtype, strides and still) for dtype, strides in epilogue.inputs)
            operands += (Operand(dtype, still) for dtype in epilogue.outputs)
            numbers += (strides[0] if strides else 0 for _, strides in epilogue.inputs)
        return Job(work, shape, operands, numbers, cost=cost, lanes=LANES, rank=2)

    @ir.traced
    def compute(self, group: Workgroup) -> None:
        numbers = map(group.number, range(group.number_count))
        outputs, share, levels, member_shift, team_shift, inner, x_step, y_step = islice(numbers, 8)
        size, depth = integer(1) << levels, self.sums.depth
        member = group.lane >> member_shift & size - 1
        output = group.position(_OUTPUT, None) + (group.lane >> team_shift & (integer(LANES) >> levels) - 1)
        x_first, y_first, out = _offsets(output.at_most(outputs - 1), numbers)
        terms = (inner - group.position(_TERM, None)).at_most(share)

        def factors(value: Value, term: Int) -> Number:
            return self.sums.factors(select(term < terms, value, group.formats[_X].zero()))

        def load(turn: Int) -> Slab:
            own = [(turn * depth + k << levels) + member for k in range(depth)]
            xs, ys = (
                [group.load(slot, first + term.at_most(terms - 1) * step) for term in own]
                for slot, first, step in ((_X, x_first, x_step), (_Y, y_first, y_step))
            )
            slab = [([factors(x, term)], [factors(y, term)]) for x, y, term in zip(xs, ys, own, strict=True)]
            return lambda: slab

        slabs = (terms - 1 >> levels + (depth.bit_length() - 1)) + 1
        (total,) = self.sums.add_up(group.formats[_X], slabs, load)
        total = _team_total(group, total, member, levels, member_shift)
        with when((member == 0) & (output < outputs)):
            values = self._results(group, total, out, numbers)
            for slot, value in enumerate(values, len(group.formats) - len(values)):
                group.store(slot, value, out)

    def _results(self, group: Workgroup, total: Number, at: Int, steps: Iterator[Int]) -> Sequence[Value]:
        if self.then is None:
            return [self.sums.result(total, group.formats[_OUT])]
        stored, function = format_of(self.then[0]), self.then[1]
        inputs = [group.load(slot, at * step) for slot, step in enumerate(steps, _OUT)]
        return function(at, [stored.reloaded(self.sums.result(total, stored)), *inputs])


def _offsets(output: Int, numbers: Iterator[Int]) -> list[Int]:
    """Return an output's offsets in x, y and out. The numbers are three Axes, the first two with their reciprocals."""
    offsets = [integer(0)] * 3
    for last in False, False, True:
        size, *strides = islice(numbers, 4)
        rest = integer(0) if last else quotient(output, *islice(numbers, 2))
        offsets = [offset + (output - rest * size) * stride for offset, stride in zip(offsets, strides, strict=True)]
        output = rest
    return offsets


def _team_total(group: Workgroup, own: Number, member: Int, levels: Int, member_shift: Int) -> Number:
    """Return the total of a team's sums, to its first member."""
    arrays = [group.shared(part, LANES) for part in own]
    for array, part in zip(arrays, own, strict=True):
        array[group.lane] = part
    with workgroup.loop(levels) as level:
        group.barrier()
        half = integer(1) << levels - 1 - level
        with when(member < half):
            for array in arrays:
                array[group.lane] += array[group.lane + (half << member_shift)]
    return [array[group.lane] for array in arrays]
