"""The CPU's schedule for rejection samplers. A loop for each element would stop the vectoriser.

So elements wait in a queue. One vector loop makes an attempt at each of them, and a short scalar one stores the values
and moves the rejected elements to the front, where new ones join them. The cost is that of the mean number of attempts.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tiops._backends.cpu import schedule
from tiops._backends.cpu.abi import counting, each, index, steps
from tiops._backends.walk import Job, Launch, Operand
from tiops._math.random.rejection import ATTEMPT_SHIFT, ATTEMPTS
from tiops._runtime.codegen import intrinsics, ir
from tiops._runtime.engine import engine_for
from tiops._scalar.control import Variable, leave_if, when
from tiops._scalar.values import Bool, Int, Value
from tiops._shapes import Shape

_ROOM, _LANES = 256, 16  # elements; a queue stays in the first cache

# Takes a seed, a block offset, a block's number and the other inputs.
Attempt = Callable[..., tuple[Value, Bool]]


class _Queue:
    """Columns of 64-bit words in the thread's scratch, by name or by an operand's slot."""

    def __init__(self, walk: schedule.CpuWalk, columns: Sequence[int | str]) -> None:
        self._address, offset = walk.reserve(8 * _ROOM * len(columns))
        self._starts = {column: offset // 8 + at * _ROOM for at, column in enumerate(columns)}

    def __getitem__(self, key: tuple[int | str, Int]) -> Int:
        return Int(intrinsics.recall(64, self._address.expr, (key[1] + self._starts[key[0]]).expr), "u64")

    def __setitem__(self, key: tuple[int | str, Int], word: Int) -> None:
        intrinsics.keep(64, self._address.expr, (key[1] + self._starts[key[0]]).expr, word.expr)


@dataclass(frozen=True)
class _Retries:
    attempt: Attempt
    varying: tuple[int, ...]  # the inputs that differ between elements. LLVM hoists the work on the others

    @ir.traced
    def run(self, walk: schedule.CpuWalk) -> None:
        *inputs, out = range(len(walk.formats))
        queue, waiting = _Queue(walk, ["number", "value", "accepted", *self.varying]), Variable(index(0))
        with ir.forever():
            has_more = Bool(walk.next_run(_ROOM - waiting.value))
            with when(has_more), counting(walk.has) as j:
                walk.move_to(j)
                at = waiting.value + Int(j, "i32").to("i64")
                queue["number", at] = walk.index().unsigned()
                for slot in self.varying:
                    (queue[slot, at],) = walk.formats[slot].encode(walk.load(slot))
            waiting.value += Int(walk.run_length(), "i32").to("i64")
            leave_if(waiting.value == 0)
            with when(~has_more | (waiting.value > _ROOM // 2)):
                shared = {slot: walk.load(slot) for slot in inputs if slot not in self.varying}
                before = ir.operation_count()
                # Lanes past the end work on stale words, which is harmless, and leaves no scalar remainder.
                with steps(index(0), waiting.value + _LANES - 1 & -_LANES, lanes=_LANES) as at:
                    own = {slot: walk.formats[slot].decode([queue[slot, at]]) for slot in self.varying}
                    seed, offset, *rest = map((shared | own).__getitem__, inputs)
                    value, accepted = self.attempt(seed, offset, queue["number", at], *rest)
                    (queue["value", at],) = walk.formats[out].encode(value)
                    queue["accepted", at] = accepted.to("u64")
                walk.operations = ir.operation_count() - before
                waiting.value = self._settle(walk, queue, waiting.value)

    def _settle(self, walk: schedule.CpuWalk, queue: _Queue, count: Int) -> Int:
        """Store every value, and return how many elements wait again. A branch here would be mispredicted."""
        kept, out = Variable(index(0)), walk.origin(len(walk.formats) - 1)
        with each(count) as at:
            number = queue["number", at]
            position = (number & (1 << ATTEMPT_SHIFT) - 1).signed()
            intrinsics.store(64, out.expr, position.expr, queue["value", at].expr)
            queue["number", kept.value] = number = number + (1 << ATTEMPT_SHIFT)
            for slot in self.varying:
                queue[slot, kept.value] = queue[slot, at]
            kept.value += ((number < ATTEMPTS << ATTEMPT_SHIFT).to("u64") & ~queue["accepted", at]).signed()
        return kept.value


def _retries_on_cpu(walk: schedule.CpuWalk, work: _Retries) -> None:
    walk.declare()
    walk.begin()
    work.run(walk)


def plan_retries(attempt: Attempt, shape: Shape, inputs: Sequence[Operand], out: Operand) -> Launch:
    """Return a launch that stores each element's first accepted attempt. Words have 64 bits, and `out` is dense."""
    shape, operands = Job(None, shape, [*inputs, out]).merged()
    varying = tuple(slot for slot, operand in enumerate(operands[:-1]) if any(operand.strides or ()))
    return schedule.plan(engine_for("cpu"), _retries_on_cpu, Job(_Retries(attempt, varying), shape, operands))
