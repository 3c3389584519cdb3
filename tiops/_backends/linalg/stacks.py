"""How a kernel reaches the matrices of its operands. All their sizes and strides are run-time numbers."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

from tiops._backends.walk import Job, Operand, Walk
from tiops._dtypes import DType
from tiops._runtime.codegen import ir
from tiops._scalar import target
from tiops._scalar.control import Variable, leave_if
from tiops._scalar.values import Int, Value
from tiops._shapes import Shape, Strides

# About how many instructions a GPU issues for a turn of a loop with one product, where no rare path is taken.
_INSTRUCTIONS = {"float32": 25, "complex64": 70, "float64": 170, "complex128": 600}


class Stack(Protocol):
    """The layout of some matrices: their number, their rows and their columns."""

    @property
    def device(self) -> str: ...
    @property
    def dtype(self) -> DType: ...
    @property
    def shape(self) -> Shape: ...
    @property
    def strides(self) -> Strides: ...


def job_over(work: Hashable, count: int, stacks: Sequence[Stack], sizes: Sequence[int], turns: int) -> Job:
    """Return a job of some elements, whose threads take up to so many turns of their loops."""
    operands, strides = [Operand(x.dtype, (0,)) for x in stacks], [step for x in stacks for step in x.strides]
    operations = turns * _INSTRUCTIONS[stacks[-1].dtype.name]
    return Job(work, (count,), operands, [*strides, *sizes], cost=turns, operations=operations)


def with_counter(job: Job) -> Job:
    """Let a job's launch take an integer first, which the work finds with `walk.position(0, None)`."""
    return job._replace(operands=[Operand(None, (0,)), *job.operands])


class Matrix:
    """One matrix of an operand."""

    def __init__(self, walk: Walk, slot: int, which: Int) -> None:
        first = 3 * (slot - len(walk.counters))
        step, self._down, self._across = (Variable(walk.number(first + at)).value for at in range(3))
        self._walk, self._slot, self._start = walk, slot, which * step

    def _shift(self, place: tuple[Int | int, Int | int]) -> Int:
        return self._start + self._down * place[0] + self._across * place[1]

    def __getitem__(self, place: tuple[Int | int, Int | int]) -> Any:
        return self._walk.load(self._slot, self._shift(place))

    def __setitem__(self, place: tuple[Int | int, Int | int], value: Value) -> None:
        self._walk.store(self._slot, self._walk.formats[self._slot].convert(value), self._shift(place))


def matrices_of(walk: Walk, which: Int) -> list[Matrix]:
    return [Matrix(walk, slot, which) for slot in range(len(walk.counters), len(walk.formats))]


def sizes_of(walk: Walk) -> list[Int]:
    first = 3 * (len(walk.formats) - len(walk.counters))
    return [Variable(walk.number(at)).value for at in range(first, walk.number_count)]


@contextmanager
def span(start: Int | int, stop: Int, step: Int | int = 1) -> Iterator[Int]:
    """Repeat a block for a range whose step is positive. The job's `cost` must bound it."""
    counter, current = Variable(stop.lift(start)), target.current()
    current.iterations += current.device == "cpu"  # so that nothing asks LLVM to vectorise the loop around this one
    with ir.forever():
        leave_if(counter.value >= stop)
        yield counter.value
        counter.value += step
