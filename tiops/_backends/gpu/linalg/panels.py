"""One step of the elimination of a panel that is too tall for a team. Each launch makes a new copy of the panel.

A lane takes one row. Groups cannot hear from each other, so each searches the whole column for the pivot.
"""

from dataclasses import dataclass

from tiops._backends.gpu.workgroup import LANES, Workgroup, plan_groups
from tiops._backends.linalg.arithmetic import minus_product, multiplier, pivot_size
from tiops._backends.linalg.stacks import Matrix, Stack, job_over, matrices_of, sizes_of, span, with_counter
from tiops._backends.walk import Launch
from tiops._runtime import plans
from tiops._runtime.codegen import ir
from tiops._scalar.control import Variable, repeat, when
from tiops._scalar.values import Int, integer, select

WIDEST, TALLEST = 32, 1 << 16


def _pivot_row(group: Workgroup, a: Matrix, k: Int, rows: Int) -> Int:
    """Return the first of the rows from k on whose element in that column is largest."""
    lane, row, largest = group.lane, Variable(k), Variable(pivot_size(group.formats[-1].zero()))

    def consider(other: Int, size: Int) -> None:
        is_better = (size > largest.value) | (size == largest.value) & (other < row.value)
        row.set_if(is_better, other)
        largest.set_if(is_better, size)

    with span(k + lane, rows, LANES) as i:
        consider(i, pivot_size(a[i, k]))
    found, sizes = group.shared(k, LANES), group.shared(largest.value, LANES)
    with repeat(LANES.bit_length() - 1) as level:
        found[lane], sizes[lane] = row.value, largest.value
        group.barrier()
        partner = lane ^ integer(1) << level
        consider(found[partner], sizes[partner])
        group.barrier()
    return row.value


@dataclass(frozen=True)
class _Step:
    @ir.traced
    def compute(self, group: Workgroup) -> None:
        (rows, columns, base, groups), k = sizes_of(group), group.position(0, None)
        which, part = divmod(group.index(), groups)
        (a, pivots, out), i = matrices_of(group, which), part * LANES + group.lane
        row = _pivot_row(group, a, k, rows)
        with when(i == 0):
            pivots[k, 0] = row + base
        with when(i < rows):
            source, is_below = select(i == k, row, select(i == row, k, i)), i > k
            factor = multiplier(a[source, k], a[row, k])
            with span(0, columns) as j:
                value = Variable(select(is_below & (j == k), factor, a[source, j]))
                with when(is_below & (j > k)):
                    value.value = minus_product(value.value, factor, a[row, j])
                out[i, j] = value.value


@plans.cached
def plan_step(a: Stack, pivots: Stack, out: Stack, *, base: int) -> Launch:
    """Return a launch that takes a column's number, and then the places. Pivots' rows are counted from `base`."""
    count, rows, columns = a.shape
    groups = -(-rows // LANES)
    job = job_over(_Step(), count * groups, [a, pivots, out], [rows, columns, base, groups], groups + columns + 4)
    return plan_groups(a.device, with_counter(job)._replace(lanes=LANES))
