"""float64 for Metal and Vulkan, computed on the GPU in integer arithmetic.

One operation is over a hundred integer instructions, shaders have no function calls, and compile time grows
faster than a kernel's length. So operations are not emitted as they are written. They wait until something
needs a result's bits, and then all that wait become one run-time loop around a single multiply-add, whose
operands are picked by the loop's counter.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tiops._math import soft_arithmetic, target
from tiops._math.control import Variable, repeat
from tiops._math.floats import Float, Real
from tiops._math.precision import DOUBLE, integer_to_bits
from tiops._math.values import Bool, Int, integer, select

if TYPE_CHECKING:
    from typing_extensions import Self

_LONGEST_BATCH = 32  # every step picks among the operands of all, so a batch's time grows with its square

_ARITHMETIC: dict[str, Callable[..., Int]] = {
    "add": soft_arithmetic.add,
    "multiply": soft_arithmetic.multiply,
    "fused": soft_arithmetic.fused_multiply_add,
}


class SoftFloat(Float):
    """Has its bits, or else waits with a `_recipe`: a key of _ARITHMETIC, or a cheap function of the bits."""

    precision = DOUBLE

    def __init__(self, bits: Int | None, recipe: Any = None, operands: Sequence[SoftFloat] = ()) -> None:
        self._bits, self._recipe, self._operands = bits, recipe, operands
        if bits is None:
            # Held weakly, so that a result that is never used is never computed.
            target.current().waiting.append(weakref.ref(self))

    @property
    def bits(self) -> Int:  # type: ignore[override]
        if self._bits is None:
            self.settle()
        if self._bits is None:
            raise RuntimeError("a float64 value left the loop that computed it; pass it out in a Variable")
        return self._bits

    def settle(self) -> None:
        """Emit every operation that waits."""
        current = target.current()
        waiting = [value for reference in current.waiting if (value := reference()) is not None]
        current.waiting.clear()
        steps = sum(isinstance(value._recipe, str) for value in waiting)
        batches = -(-steps // _LONGEST_BATCH) or 1
        batch: list[SoftFloat] = []
        for value in waiting:
            batch.append(value)
            if sum(isinstance(item._recipe, str) for item in batch) * batches >= steps > 0:
                _emit(batch)
                batch = []
        _emit(batch)

    def constant(self, number: Any) -> Self:
        value = super().constant(number)
        # Drivers rewrite a select between constants such as -1.0 and 0.0 as a float one, which loses the zero's sign.
        return self.with_bits(value.bits.pinned()) if number == 0 else value

    def _bitwise(self, function: Callable[..., Int], *others: SoftFloat) -> Self:
        operands: list[SoftFloat] = [self, *others]
        if all(operand._bits is not None for operand in operands):
            return type(self)(function(*(operand.bits for operand in operands)))
        return type(self)(None, function, operands)

    def __neg__(self) -> Float:
        return self._bitwise(lambda bits: bits ^ DOUBLE.sign)

    def __abs__(self) -> Float:
        return self._bitwise(lambda bits: bits & ~DOUBLE.sign)

    def with_sign_of(self, other: Float) -> Float:
        return self._bitwise(lambda bits, sign: bits & ~DOUBLE.sign | sign & DOUBLE.sign, self.lift(other))

    def _chosen(self, condition: Bool, other: Self) -> Self:
        return self._bitwise(lambda yes, no: select(condition, yes, no), other)

    def __add__(self, other: Real) -> Float:
        return SoftFloat(None, "add", (self, self.lift(other)))

    def __mul__(self, other: Real) -> Float:
        return SoftFloat(None, "multiply", (self, self.lift(other)))

    def mul_add(self, factor: Real, term: Real) -> Float:
        return SoftFloat(None, "fused", (self, self.lift(factor), self.lift(term)))

    def product_error(self, other: Float, product: Float) -> Float:
        return self.mul_add(other, -product)

    def __truediv__(self, other: Real) -> Float:
        return SoftFloat(soft_arithmetic.divide(self.bits, self.lift(other).bits))

    def sqrt(self) -> Float:
        return SoftFloat(soft_arithmetic.sqrt(self.bits))

    def from_integer(self, value: Int) -> Float:
        return SoftFloat(integer_to_bits(value, DOUBLE))


def _emit(batch: list[SoftFloat]) -> None:
    """Give bits to values, which are in an order in which they can be computed."""
    steps = [value for value in batch if isinstance(value._recipe, str)]
    if len(steps) > 1:
        for step, bits in zip(steps, _run_in_loop(steps), strict=True):
            step._bits = bits
    for value in batch:
        if value._bits is None:
            function = _ARITHMETIC.get(value._recipe, value._recipe)
            value._bits = function(*(operand.bits for operand in value._operands))
        value._operands = ()


def _run_in_loop(steps: list[SoftFloat]) -> list[Int]:
    kinds = {step._recipe for step in steps}
    kind = kinds.pop() if len(kinds) == 1 else "fused"
    one, minus_zero = steps[0].constant(1.0), steps[0].constant(-0.0)

    def operands_of(step: SoftFloat) -> Sequence[SoftFloat]:
        x, y = step._operands[:2]
        return step._operands if step._recipe == kind else (x, one, y) if step._recipe == "add" else (x, y, minus_zero)

    latest, registers = Variable(integer(0, "u64")), [Variable(integer(0, "u64")) for _ in steps]
    with repeat(len(steps)) as counter:
        turns, previous = [counter == turn for turn in range(len(steps))], latest.value
        register_of = {id(step): register for step, register in zip(steps, registers, strict=True)}
        known: dict[int, Int] = {}

        def bits_now(value: SoftFloat) -> Int:
            if id(value) in register_of:
                return register_of[id(value)].value
            if id(value) not in known:
                waits = value._bits is None
                known[id(value)] = value._recipe(*map(bits_now, value._operands)) if waits else value.bits
            return known[id(value)]

        arguments = []
        for column in zip(*map(operands_of, steps), strict=True):
            # A step mostly takes the result of the one before, or what that one took, and then needs no select.
            wanted = [
                previous if turn and value is steps[turn - 1] else bits_now(value) for turn, value in enumerate(column)
            ]
            usual = picked = max(wanted, key=lambda bits: sum(other is bits for other in wanted))
            for is_turn, bits in zip(turns, wanted, strict=True):
                picked = picked if bits is usual else select(is_turn, bits, picked)
            arguments.append(picked)
        latest.value = result = _ARITHMETIC[kind](*arguments)
        for register, is_turn in zip(registers, turns, strict=True):
            register.set_if(is_turn, result)
    return [register.value for register in registers]
