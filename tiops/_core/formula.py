"""Elementwise ops at fixed dtypes, joined into the scalar function of one kernel. An eager call is a formula of one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from tiops._dtypes import DType
from tiops._math import target
from tiops._math.formats import format_of
from tiops._math.values import Int, Value


class ScalarOp(Protocol):
    @property
    def name(self) -> str: ...

    def trace(self, index: Int, values: list[Value], dtypes: Sequence[DType], dtype: DType) -> Value: ...


class Step(NamedTuple):
    """Values are numbered: first the formula's inputs, then the result of each step."""

    op: ScalarOp
    operands: tuple[int, ...]
    dtypes: tuple[DType, ...]  # to which the operands are converted first
    dtype: DType
    counter: int | None = None  # the input that counts the op's own elements, if the kernel's index does not


@dataclass(frozen=True)
class Formula:
    stored: tuple[DType | None, ...]  # the inputs' dtypes; None for one that counts elements
    steps: tuple[Step, ...]
    results: tuple[int, ...]  # the values to return, which are not yet rounded to their dtypes

    @staticmethod
    def of(op: ScalarOp, stored: Sequence[DType | None], dtypes: tuple[DType, ...], dtype: DType) -> "Formula":
        return Formula(tuple(stored), (Step(op, tuple(range(len(stored))), dtypes, dtype),), (len(stored),))

    def __call__(self, index: Int, inputs: Sequence[Value]) -> Sequence[Value]:
        dtypes = [*self.stored, *(step.dtype for step in self.steps)]
        last_use = {number: at for at, step in enumerate(self.steps) for number in step.operands}
        values, results = dict(enumerate(inputs)), dict(enumerate(inputs))
        for at, step in enumerate(self.steps):
            operands = [
                values[number] if dtypes[number] is wanted else format_of(wanted).convert(values[number])
                for number, wanted in zip(step.operands, step.dtypes, strict=True)
            ]
            own_index = index if step.counter is None else inputs[step.counter]
            assert isinstance(own_index, Int)
            with target.current().faults_of(step.op.name):
                result = step.op.trace(own_index, operands, step.dtypes, step.dtype)
            number = len(inputs) + at
            if number in self.results:
                results[number] = result
            if number in last_use:
                values[number] = format_of(step.dtype).reloaded(result)
            for number in step.operands:  # a value that Python still holds costs the kernel a variable
                if last_use[number] == at:
                    values.pop(number, None)
        return [results[number] for number in self.results]
