"""The Cholesky factorisation of matrices that a team holds. Each element is one dot product of two finished rows."""

from dataclasses import dataclass
from typing import Any

from numpy.linalg import LinAlgError

from tiops._backends.gpu.workgroup import Workgroup
from tiops._backends.linalg.arithmetic import minus_product, wide
from tiops._backends.linalg.stacks import Stack, matrices_of, span
from tiops._backends.linalg.teams import Team, Teams
from tiops._backends.walk import Launch
from tiops._runtime import plans
from tiops._runtime.codegen import ir
from tiops._scalar.complexes import Complex
from tiops._scalar.control import Variable, require, when
from tiops._scalar.values import integer, select
from tiops._scalar.widening import each_float


@dataclass(frozen=True)
class _Cholesky:
    depth: int
    op: str

    @ir.traced
    def compute(self, group: Workgroup) -> None:
        team = Team(group, self.depth)
        (a, out), (n,), zero = matrices_of(group, team.task), team.sizes, team.format.zero()
        failed = Variable(integer(0))

        def narrowed(x: Any) -> Any:
            return each_float(lambda model, part: model.narrowed(part), zero, x)

        team.shape(n, n)
        team.load(a, 0, n)
        with span(0, n) as k:
            team.barrier()
            with team.share(k, n) as i:
                total, gap = Variable(wide(team[i, k])), team.at(k, 0) - team.at(i, 0)
                with span(team.at(i, 0), team.at(i, k), team.across) as at:
                    own, other = wide(team.cells[at]), wide(team.cells[at + gap])
                    total.value = minus_product(
                        total.value, own, other.conjugate() if type(other) is Complex else other
                    )
                team[i, k] = narrowed(total.value)
            team.barrier()
            square = getattr(diagonal := team[k, k], "real", diagonal)
            failed.set_if(square <= 0.0, integer(1))
            root = square.sqrt()
            team.barrier()
            with team.share(0, n) as i:
                with when(i > k):
                    team[i, k] = narrowed(each_float(lambda part: part / wide(root), wide(team[i, k])))
                with when(i <= k):
                    team[i, k] = select(i == k, team.format.convert(root), zero)
        team.store(out, 0, n)
        require(failed.value == 0, f"{self.op}: matrix is not positive definite", LinAlgError)
        group.report_faults()


@plans.cached
def plan_cholesky(a: Stack, out: Stack, *, op: str) -> Launch:
    """Return a launch that uses only the lower triangles, and writes zeros above them."""
    count, n, _ = a.shape
    teams = Teams(a, n, n)
    turns = n * (teams.rows * (n // 2 + 4) + 3) + 2 * teams.moves
    return teams.plan(_Cholesky(teams.depth, op), count, [a, out], [n], turns)
