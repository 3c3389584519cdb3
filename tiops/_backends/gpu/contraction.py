"""A contraction on a GPU: the matrix product's tiles, or a thread an output where groups have too few rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from tiops._backends.contraction import DEEPEST, Contraction, Method, count, merged
from tiops._backends.gpu.divisors import quotient, reciprocal
from tiops._backends.gpu.matmul import choose_method
from tiops._backends.gpu.matmul.loader import TableLoader
from tiops._backends.gpu.matmul.multiply import BLOCK, MOST_TERMS
from tiops._backends.gpu.matmul.problem import Axis, Product
from tiops._backends.gpu.matmul.tiles import TERM, Tiles, X, Y
from tiops._backends.gpu.workgroup import Workgroup, loop, plan_groups
from tiops._backends.map import plan_work
from tiops._backends.walk import Job, Launch, Operand, Walk
from tiops._runtime.codegen import ir
from tiops._scalar.control import Variable, Variables, when
from tiops._scalar.values import Int, integer, select

_TEAM, _TEAMS_TERMS = 32, 256  # neighbouring threads that take a long sum's terms in turn, and how many each takes


def _numbers(nest: Sequence[Axis], *strides: str) -> list[int]:
    """Return what `_offsets` takes."""
    return [
        number
        for axis in reversed(nest)
        for number in (axis.size, *reciprocal(axis.size), *(getattr(axis, name) for name in strides))
    ]


def _nest(numbers: Iterator[Int], depth: int) -> list[list[Int]]:
    return [[*islice(numbers, 5)] for _ in range(depth)]


def _offsets(place: Int, nest: Sequence[Sequence[Int]]) -> tuple[list[Int], list[Int]]:
    """Return a place's coordinates in a nest, from the last axis, and its offsets in two arrays."""
    coordinates, offsets = [], [integer(0)] * 2
    for level, (size, multiplier, shift, *strides) in enumerate(nest, 1):
        rest = quotient(place, multiplier, shift) if level < len(nest) else integer(0)
        coordinates.append(place - rest * size)
        offsets = [offset + coordinates[-1] * stride for offset, stride in zip(offsets, strides, strict=True)]
        place = rest
    return coordinates, offsets


@dataclass(frozen=True)
class _Windows:
    """The lanes keep the offsets of a tile's columns, and of each slab's terms, in tables that they share."""

    tiles: Tiles

    @ir.traced
    def compute(self, group: Workgroup) -> None:
        numbers, tiles, lane = map(group.number, range(group.number_count)), self.tiles, group.lane
        m, n, inner, share, row_x, row_out, x_along_terms, y_along_terms = islice(numbers, 8)
        columns, nest = _nest(numbers, DEEPEST), _nest(numbers, DEEPEST)
        (height, width), first = tiles.extent(group, m, n), group.position(TERM, None)
        terms = (inner - first).at_most(share)
        x = TableLoader(group, tiles.sums, X, tiles.shape[0], x_along_terms != 0)
        y = TableLoader(group, tiles.sums, Y, tiles.shape[1], y_along_terms != 0)
        out_at = group.shared(lane, tiles.shape[1])
        with when(lane < tiles.shape[0]):
            x.line_at[lane] = lane.at_most(height - 1) * row_x
        with when(lane < tiles.shape[1]):
            y.line_at[lane], out_at[lane] = _offsets(n - width + lane.at_most(width - 1), columns)[1]
        group.barrier()  # a share with no terms comes to no other

        def prepare(start: Int) -> None:
            with when(lane < tiles.sums.depth):
                x.term_at[lane], y.term_at[lane] = _offsets(first + (start + lane).at_most(terms - 1), nest)[1]

        totals = tiles.multiply(group, x, y, terms.at_least(0), prepare)
        tiles.store(group, totals, height, width, row_out, out_at.__getitem__)


@dataclass(frozen=True)
class _Tiled:
    tiles: Tiles
    terms: int
    results: int = 1

    def plan(self, device: str, problem: Contraction, shares: int, pitch: int) -> Launch:
        dtypes, groups, rows, columns, inner = problem
        length, columns, nest = count(columns), merged(columns, DEEPEST), merged(inner, DEEPEST)
        # Only the counters move along the columns and the terms.
        axes = Axis(length, 0, 0, 0), Axis(shares * self.terms, 0, 0, pitch)
        product = Product(dtypes, [groups], rows, *axes, self.terms)
        shape, operands = product.groups(*zip((rows, axes[0]), self.tiles.shape, strict=True))
        along_terms = abs(nest[-1].x) < abs(rows.x), abs(nest[-1].y) < abs(columns[-1].y)
        if nest[-1].y == columns[-1].y:
            along_terms = along_terms[0], nest[-1].size > columns[-1].size
        numbers = [rows.size, length, count(inner), self.terms, rows.x, rows.out, *map(int, along_terms)]
        numbers += [*_numbers(columns, "y", "out"), *_numbers(nest, "x", "y")]
        cost = -(-self.terms // self.tiles.sums.depth) + 1
        job = Job(_Windows(self.tiles), shape, operands, numbers, cost, lanes=self.tiles.lanes, rank=4)
        launch = plan_groups(device, job)
        return lambda first, *places: launch(first, 0, 0, *places)


@dataclass(frozen=True)
class _Taps:
    """A thread adds up every so many terms of one output. It goes from one to the next as an odometer does."""

    depth: int  # of the nest of terms

    @ir.traced
    def compute(self, walk: Walk) -> None:
        numbers, zero = map(walk.number, range(walk.number_count)), walk.formats[3].zero()
        inner, most, shift = islice(numbers, 3)
        nest, (*digits, x_step, y_step) = _nest(numbers, self.depth), numbers
        first = walk.position(0, None)
        terms = ((inner - first - 1 >> shift) + 1).clamp(0, most)
        coordinates, offsets = _offsets(first, nest)
        state = Variables([*coordinates[:-1], *offsets])
        total: Variable[Any] = Variable(zero)
        with loop(terms + (BLOCK - 1) >> BLOCK.bit_length() - 1) as block:
            part: Variable[Any] = Variable(zero)
            with loop((terms - block * BLOCK).at_most(BLOCK)):
                *coordinates, x, y = state.values
                factor: Any = walk.load(1, x)
                part.value = factor.mul_add(walk.load(2, y), part.value)
                x, y, carry = x + x_step, y + y_step, integer(0)
                for level, digit in enumerate(digits):
                    (size, _, _, own_x, own_y), (*_, outer_x, outer_y) = nest[level : level + 2]
                    moved = coordinates[level] + digit + carry
                    wraps = moved >= size
                    coordinates[level], carry = select(wraps, moved - size, moved), wraps.to("i32")
                    x, y = (
                        select(wraps, x + (outer_x - size * own_x), x),
                        select(wraps, y + (outer_y - size * own_y), y),
                    )
                state.values = *coordinates, x, y
            total.value += part.value
        walk.store(3, total.value)


@dataclass(frozen=True)
class _Direct:
    terms: int
    results: int  # the threads of a team

    def plan(self, device: str, problem: Contraction, shares: int, pitch: int) -> Launch:
        dtypes, groups, rows, columns, inner = problem
        team, nest, most = self.results, merged(inner, 2), self.terms // self.results
        axes = [Axis(shares, 0, 0, pitch * team), groups, rows, *columns, Axis(team, 0, 0, pitch)]
        shape, *strides = zip(*axes, strict=True)
        operands = [Operand(None, (self.terms, *[0] * (len(axes) - 2), 1)), *map(Operand, dtypes, strides)]
        rest, digits = team, []
        for axis in reversed(nest[1:]):
            rest, digit = divmod(rest, axis.size)
            digits.append(digit)
        pairs = [*zip([*digits, rest], reversed(nest), strict=True)]
        steps = sum(digit * axis.x for digit, axis in pairs), sum(digit * axis.y for digit, axis in pairs)
        numbers = [count(inner), most, team.bit_length() - 1, *_numbers(nest, "x", "y"), *digits, *steps]
        return plan_work(device, Job(_Taps(len(nest)), shape, operands, numbers, most + BLOCK, rank=4))


def method_for(device: str, problem: Contraction) -> Method:
    terms = count(problem.inner)
    shape = problem.groups.size, problem.rows.size, count(problem.columns)
    chosen = choose_method(device, problem.dtypes[-1], shape, max(terms, 1))
    if isinstance(chosen.kernel, Tiles):
        return _Tiled(chosen.kernel, chosen.terms)
    return _Direct(max(terms, 1), 1) if terms <= MOST_TERMS else _Direct(_TEAM * _TEAMS_TERMS, _TEAM)
