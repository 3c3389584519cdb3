"""The threads that work on one small matrix, in memory of their own.

On a GPU they are some lanes of a workgroup, whose other teams take other matrices in step with them. On the CPU a
team is one thread, which works in float64, as NumPy does.
"""

from collections.abc import Hashable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from tiops import _dtypes
from tiops._backends.cpu.schedule import CpuWalk
from tiops._backends.cpu.scratch import Scratch
from tiops._backends.gpu.workgroup import SHARED_BYTES, Workgroup, plan_groups
from tiops._backends.linalg.stacks import Matrix, Stack, job_over, sizes_of, span
from tiops._backends.map import plan_work
from tiops._backends.walk import Launch, Walk
from tiops._dtypes import DType
from tiops._scalar.formats import format_of
from tiops._scalar.values import Int, Value

DEEPEST = 64  # elements in the memory of each lane
_SHALLOW = 16  # the same for small matrices, so that more groups fit a core
CPU_SIDE = 16  # of the largest matrices that the CPU's kernels take, beside as many columns on the right


def _lanes(dtype: DType) -> int:
    return min(SHARED_BYTES // (DEEPEST * dtype.itemsize), 64)


def capacity(dtype: DType) -> int:
    """Return the most elements that a GPU's team holds."""
    return _lanes(dtype) * DEEPEST


class Teams:
    """How a device shares out matrices of some shape. Unless threads work `alone`, a team is as small as holds one."""

    def __init__(self, x: Stack, rows: int, columns: int, *, alone: bool = False) -> None:
        self._device, self._lanes, elements = x.device, _lanes(x.dtype), rows * columns
        if x.device == "cpu":
            self.depth, self.size = 2 * CPU_SIDE**2, 1
        else:
            self.depth = _SHALLOW if elements <= _SHALLOW * (1 if alone else _SHALLOW) else DEEPEST
            self.size = 1 << ((elements - 1) // self.depth).bit_length()
        self.rows = -(-rows // self.size)  # of each member
        self.moves = rows * (-(-columns // self.size) + 2)  # the turns in which a member loads its share

    def plan(self, work: Hashable, tasks: int, stacks: Sequence[Stack], sizes: Sequence[int], turns: int) -> Launch:
        """Return a launch that takes the stacks' places. In the work, `Team(walk, depth)` has one of the tasks."""
        numbers = [*sizes, tasks, self.size.bit_length() - 1]
        if self._device == "cpu":
            return plan_work("cpu", job_over(work, tasks, stacks, numbers, turns))
        job = job_over(work, -(-tasks * self.size // self._lanes), stacks, numbers, turns)
        return plan_groups(self._device, job._replace(lanes=self._lanes))


class Team:
    """A team's view of its kernel. It is indexed by row and column, once it has been given a `shape`."""

    def __init__(self, walk: Walk, depth: int) -> None:
        *self.sizes, tasks, shift = sizes_of(walk)
        self._walk, self.format, one = walk, walk.formats[-1], tasks.constant(1)
        self.cells: Any
        if isinstance(walk, Workgroup):
            self._size, self._teams = one << shift, one.constant(walk.lanes) >> shift
            self.member, self._first = walk.lane & self._size - 1, walk.lane >> shift
            self.task = (walk.index() * self._teams + self._first).at_most(tasks - 1)  # spare teams repeat the last
            self.cells = walk.shared(self.format.zero(), depth * walk.lanes)
        else:
            assert isinstance(walk, CpuWalk)
            self._size = self._teams = one
            self.member = self._first = one.constant(0)
            self.task, self.cells, self.format = (
                walk.index(),
                Scratch(walk, _dtypes.float64, depth),
                format_of(_dtypes.float64),
            )

    def shape(self, rows: Int, columns: Int) -> None:
        """On a GPU the teams' elements alternate, down each column, so that a group's lanes use different banks."""
        self.rows, self.columns, is_group = rows, columns, isinstance(self._walk, Workgroup)
        self._down, self.across = (self._teams, rows * self._teams) if is_group else (columns, self._teams)

    def at(self, row: Int | int, column: Int | int) -> Int:
        """Return an element's place among the `cells`. The next in its row is `across` further on."""
        return self._first + self._down * row + self.across * column

    def __getitem__(self, place: tuple[Int | int, Int | int]) -> Any:
        return self.cells[self.at(*place)]

    def __setitem__(self, place: tuple[Int | int, Int | int], value: Value) -> None:
        self.cells[self.at(*place)] = value

    def share(self, start: Int | int, stop: Int) -> AbstractContextManager[Int]:
        """Repeat a block for this member's part of a range."""
        return span(self.member + start, stop, self._size)

    def barrier(self) -> None:
        if isinstance(self._walk, Workgroup):
            self._walk.barrier()

    def load(self, source: Matrix, first: Int | int, columns: Int) -> None:
        """Copy a matrix into some of the team's columns."""
        with span(0, self.rows) as i, self.share(0, columns) as j:
            self[i, j + first] = self.format.convert(source[i, j])

    def store(self, target: Matrix, first: Int | int, columns: Int) -> None:
        self.barrier()
        with span(0, self.rows) as i, self.share(0, columns) as j:
            target[i, j] = self[i, j + first]
