"""Gaussian elimination with partial pivoting, of matrices that a team holds. The pivots are LAPACK's."""

from collections.abc import Callable
from dataclasses import dataclass

from numpy.linalg import LinAlgError

from tiops._backends.linalg.arithmetic import minus_product, multiplier, pivot_size, quotient, wide
from tiops._backends.linalg.stacks import Stack, matrices_of, span
from tiops._backends.linalg.teams import Team, Teams
from tiops._backends.walk import Launch, Walk
from tiops._runtime import plans
from tiops._runtime.codegen import ir
from tiops._scalar.control import Variable, require, when
from tiops._scalar.values import Int, Value, integer


def _pivot_row(team: Team, k: Int) -> Int:
    """Every member searches the whole column, since a matrix may leave no memory in which to compare notes."""
    row, largest = Variable(k), Variable(pivot_size(team.format.zero()))
    with span(k, team.rows) as i:
        size = pivot_size(team[i, k])
        is_larger = size > largest.value
        row.set_if(is_larger, i)
        largest.set_if(is_larger, size)
    return row.value


def _subtract_row(team: Team, row: Int, factor: Value, other: Int, first: Int) -> None:
    """Take a multiple of another row from a row, from some column on."""
    start, cells = team.at(row, first), team.cells
    gap = team.at(other, first) - start
    with span(start, team.at(row, team.columns), team.across) as at:
        cells[at] = minus_product(cells[at], factor, cells[at + gap])


def _eliminate(team: Team, note: Callable[[Int, Int], None] | None = None) -> None:
    """Leave U in the team's matrix. With a function to `note` the row of each step's pivot, leave L too."""
    with span(0, team.rows.at_most(team.columns)) as k:
        team.barrier()
        row = _pivot_row(team, k)
        if note:
            note(k, row)
        team.barrier()
        with team.share(0 if note else k, team.columns) as j:
            team[k, j], team[row, j] = team[row, j], team[k, j]
        team.barrier()
        with team.share(k + 1, team.rows) as i:
            factor = multiplier(team[i, k], team[k, k])
            if note:
                team[i, k] = factor
            _subtract_row(team, i, factor, k, k + 1)


def _turns(teams: Teams, rows: int, columns: int) -> int:
    """Return how many turns a member takes to load, eliminate and store. Those of a step fall as it goes on."""
    steps = min(rows, columns)
    step = rows - steps // 2 + columns // teams.size + teams.rows * (columns - steps // 2 + 2) + 6
    return steps * step + 2 * teams.moves


@dataclass(frozen=True)
class _Factor:
    depth: int

    @ir.traced
    def compute(self, walk: Walk) -> None:
        team = Team(walk, self.depth)
        (a, pivots, out), (rows, columns, base) = matrices_of(walk, team.task), team.sizes

        def note(k: Int, row: Int) -> None:
            with when(team.member == 0):
                pivots[k, 0] = row + base

        team.shape(rows, columns)
        team.load(a, 0, columns)
        _eliminate(team, note)
        team.store(out, 0, columns)


@plans.cached
def plan_factors(a: Stack, pivots: Stack, out: Stack, *, base: int) -> Launch:
    """Return a launch that gives a column of pivots' rows, counted from `base`, and L and U in one matrix."""
    count, rows, columns = a.shape
    teams = Teams(a, rows, columns)
    return teams.plan(
        _Factor(teams.depth), count, [a, pivots, out], [rows, columns, base], _turns(teams, rows, columns)
    )


@dataclass(frozen=True)
class Solve:
    """The right-hand sides are further columns of the matrix."""

    depth: int
    op: str

    @ir.traced
    def compute(self, walk: Walk) -> None:
        team = Team(walk, self.depth)
        (a, b, out), (n, width), zeros = matrices_of(walk, team.task), team.sizes, Variable(integer(0))
        team.shape(n, n + width)
        team.load(a, 0, n)
        team.load(b, n, width)
        _eliminate(team)
        with span(0, n) as done:
            k = n - 1 - done
            team.barrier()
            zeros.set_if(team[k, k].is_zero(), integer(1))
            with team.share(n, team.columns) as j:
                team[k, j] = quotient(team[k, j], team[k, k])
            team.barrier()
            with team.share(0, k) as i:
                wide(factor := team[i, k])
                _subtract_row(team, i, factor, k, n)
        team.store(out, n, width)
        require(zeros.value == 0, f"{self.op}: singular matrix", LinAlgError)
        walk.report_faults()


@plans.cached
def plan_solution(a: Stack, b: Stack, out: Stack, *, op: str) -> Launch:
    """Return a launch that solves systems, of which a team holds both sides."""
    count, n, width = b.shape
    teams = Teams(a, n, n + width)
    turns = _turns(teams, n, n + width) + n * (teams.rows + 1) * (width + 2)
    return teams.plan(Solve(teams.depth, op), count, [a, b, out], [n, width], turns)
