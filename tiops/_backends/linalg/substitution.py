"""Forward substitution in small triangles. A thread takes one column of a solution, and keeps it in its own memory."""

from dataclasses import dataclass

from numpy.linalg import LinAlgError

from tiops._backends.linalg.arithmetic import minus_product, wide
from tiops._backends.linalg.stacks import Stack, matrices_of, span
from tiops._backends.linalg.teams import Team, Teams
from tiops._backends.walk import Launch, Walk
from tiops._runtime import plans
from tiops._runtime.codegen import ir
from tiops._scalar.control import Variable, require, when
from tiops._scalar.values import integer
from tiops._scalar.widening import each_float


@dataclass(frozen=True)
class _Substitute:
    depth: int
    op: str | None

    @ir.traced
    def compute(self, walk: Walk) -> None:
        x = Team(walk, self.depth)
        (n, width, has_diagonal), stored = x.sizes, x.format
        which, column = divmod(x.task, width)
        (a, b, out), zeros = matrices_of(walk, which), Variable(integer(0))
        x.shape(n, n.constant(1))
        with span(0, n) as i:
            total = Variable(wide(stored.convert(b[i, column])))
            with span(0, i) as j:
                total.value = minus_product(total.value, wide(stored.convert(a[i, j])), wide(x[j, 0]))
            with when(has_diagonal != 0):
                divisor = stored.convert(a[i, i])
                zeros.set_if(divisor.is_zero(), integer(1))  # type: ignore[attr-defined]
                total.value /= wide(divisor)
            x[i, 0] = out[i, column] = each_float(lambda model, part: model.narrowed(part), stored.zero(), total.value)
        if self.op:
            require(zeros.value == 0, f"{self.op}: singular matrix", LinAlgError)
            walk.report_faults()


@plans.cached
def plan_substitution(a: Stack, b: Stack, out: Stack, *, unit: bool, op: str | None) -> Launch:
    """Return a launch that reads lower triangles of up to `DEEPEST` rows. For an op, a zero pivot is a fault."""
    count, n, width = b.shape
    teams = Teams(a, n, 1, alone=True)
    return teams.plan(
        _Substitute(teams.depth, op), count * width, [a, b, out], [n, width, int(not unit)], n * (n + 5) // 2
    )
