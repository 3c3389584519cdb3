"""Run-time loops and branches, mutable variables and input checks in scalar code."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import reduce
from typing import Any, Generic, cast

from tiops._runtime.codegen import ir
from tiops._scalar import target
from tiops._scalar.values import Bool, Int, V, Value, integer, select

_MOST_TURNS = 2**31 - 1  # a loop's counter is an int32
RARE_MARK = 173  # any small number but 0; `make bench-apple` finds the rare paths by it
_CUT_SHORT = "while_loop: the loop ran longer than this GPU's driver allows; bound it, or run it on the CPU"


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


class Variables:
    """Several Variables that are read and assigned together."""

    def __init__(self, initial: Iterable[Value]) -> None:
        self._variables = [Variable(value) for value in initial]

    @property
    def values(self) -> list[Any]:
        return [variable.value for variable in self._variables]

    @values.setter
    def values(self, new: Iterable[Value]) -> None:
        for variable, value in zip(self._variables, new, strict=True):
            variable.value = value


def when(condition: Bool) -> AbstractContextManager[None]:
    """Run the block where a condition holds. Results leave it only through Variables and memory."""
    return ir.when(condition.expr)


@contextmanager
def repeat(count: int) -> Iterator[Int]:
    """Run the block up to `count` times, and yield the counter. Results leave the block only through Variables.

    A loop keeps a kernel short, and so quick to compile, but the CPU vectorises no element that has a long one.
    """
    current = target.current()
    outer = current.repeats
    current.iterations += outer * (count + 1)
    current.repeats, before = outer * count, ir.operation_count()
    with ir.loop(integer(count).expr) as counter:
        yield Int(ir.read(counter), "i32")
    current.repeats = outer
    current.repeated += (ir.operation_count() - before) * outer * (count - 1)


def fold(count: int, step: Callable[..., Sequence[Value]], *values: Value) -> Sequence[Any]:
    """Replace some values with `step(k, *values)` a few times. The CPU unrolls the loop, so that it can vectorise."""
    if target.current().device == "cpu":
        return reduce(lambda state, k: step(integer(k), *state), range(count), cast("Sequence[Value]", values))
    variables = Variables(values)
    with repeat(count) as k:
        variables.values = step(k, *variables.values)
    return variables.values


def leave_if(condition: Bool) -> None:
    """End the innermost `repeat`."""
    with when(condition):
        ir.leave_loop()


def rarely(condition: Bool, special: Callable[[], V], usual: V) -> V:
    """Return `special()` where a condition holds, and `usual` elsewhere.

    A GPU branches around `special`, and a whole SIMD group pays when one thread takes it, so ordinary data must not.
    Zeros are ordinary. The CPU selects, since a branch would stop its vectoriser.
    """
    if target.current().device == "cpu":
        return select(condition, special(), usual)
    return _branched(condition, special, usual)


def _branched(condition: Bool, special: Callable[[], V], usual: V) -> V:
    current, result = target.current(), Variable(usual)
    current.iterations += 2 * current.repeats
    # Mesa turns a short branch into selects unless it holds a loop. This one always ends after a turn.
    with when(condition), ir.forever():
        result.value = special()
        leave_if((result.value.parts()[0].to("u32") & Int(current.zero, "u32")) != RARE_MARK)
    return result.value


def require(condition: Bool, message: str, error: type[Exception] = ValueError) -> None:
    """Make the op raise an error if the condition fails for any element. Not for use inside `repeat`.

    An op whose scalar code calls this says so in `may_fault`.
    """
    target.current().faults.append((_where_active(~condition).expr, target.Fault(message, error)))


def _where_active(condition: Bool) -> Bool:
    active = target.current().active
    return condition if active is None else condition & Bool(active)


@contextmanager
def only_where(condition: Bool) -> Iterator[None]:
    """Let the block's `require` and `iterate` have effect only where a condition holds."""
    current = target.current()
    outer, current.active = current.active, _where_active(condition).expr
    yield
    current.active = outer


def iterate(
    more: Callable[[list[Value]], Bool], step: Callable[[list[Value]], Sequence[Value]], values: Sequence[Value]
) -> list[Value]:
    """While `more(values)`, replace the first few values with `step(values)`. A fault in either ends the loop."""
    faults = target.current().faults
    before, messages = len(faults), [target.Fault("")]
    variables = [Variable(value) for value in values]
    failed, ended = Variable(integer(0)), Variable(Bool(ir.constant(False, "u1")))

    def keep_faults() -> None:
        for fault, message in faults[before:]:
            messages.extend({message} - {*messages})
            failed.set_if(Bool(fault) & (failed.value == 0), integer(messages.index(message)))
        del faults[before:]

    with repeat(_MOST_TURNS):
        now = [variable.value for variable in variables]
        going = _where_active(more(now))
        keep_faults()
        ended.value = ~going | (failed.value != 0)
        leave_if(ended.value)
        target.current().each_turn()
        for variable, value in zip(variables, step(now), strict=False):
            variable.value = value
        keep_faults()
    if target.current().device == "cpu":
        require(ended.value, f"while_loop: the loop had not ended after {_MOST_TURNS} turns")
    else:
        require(ended.value, _CUT_SHORT)
    for code, message in enumerate(messages[1:], 1):
        require(failed.value != code, *message)
    return [variable.value for variable in variables]


def require_whole_loops() -> None:
    """At the end of a kernel that has an `iterate`, check that a loop still runs to its end.

    Once a thread has used up lavapipe's iterations, every loop stops after one turn, including those inside
    functions. That can make the condition of an `iterate` false, or spoil what follows it.
    """
    if target.current().iterations > _MOST_TURNS:
        turns, bits = integer(3).pinned(), Variable(integer(1))
        with ir.loop(turns.expr):
            bits.value = bits.value * 3 + 1
        require(bits.value == 40, _CUT_SHORT)
