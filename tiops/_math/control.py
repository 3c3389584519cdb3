"""Run-time loops, mutable variables and input checks in scalar code."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Generic

from tiops._math import target
from tiops._math.values import Bool, Int, V, integer
from tiops._runtime import ir


class Variable(Generic[V]):
    """A value that a loop can change. A Python name cannot do that: the loop's body is traced only once."""

    def __init__(self, initial: V) -> None:
        self._model = initial
        self._slots = [ir.variable(part.expr) for part in initial.parts()]

    @property
    def value(self) -> V:
        return self._model.rebuilt(map(ir.read, self._slots))

    @value.setter
    def value(self, new: V) -> None:
        for slot, part in zip(self._slots, self._model.lift(new).parts(), strict=True):
            ir.assign(slot, part.expr)

    def set_if(self, condition: Bool, new: V) -> None:
        """Assign where a condition holds, in one statement a part."""
        for slot, part in zip(self._slots, self._model.lift(new).parts(), strict=True):
            ir.assign_if(condition.expr, slot, part.expr)


@contextmanager
def repeat(count: int) -> Iterator[Int]:
    """Run the block up to `count` times, and yield the counter. Results leave the block only through Variables.

    A loop keeps a kernel short, and so quick to compile, but the CPU vectorises no element that has a long one.
    """
    current = target.current()
    current.settle()
    outer = current.repeats
    current.iterations += outer * (count + 1)
    current.repeats = outer * count
    with ir.loop(integer(count).expr) as counter:
        yield Int(ir.read(counter), "i32")
    current.waiting.clear()
    current.repeats = outer


def leave_if(condition: Bool) -> None:
    """End the innermost `repeat`."""
    with ir.when(condition.expr):
        ir.leave_loop()


def require(condition: Bool, message: str) -> None:
    """Make the op raise ValueError if the condition fails for any element. Not for use inside `repeat`."""
    target.current().faults.append(((~condition).expr, message))
