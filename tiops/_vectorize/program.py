"""A traced scalar function. Each instruction can join a kernel, and can run in NumPy where no kernel can."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tiops import _dtypes
from tiops._core import host
from tiops._core.elementwise import Elementwise
from tiops._core.formula import Formula
from tiops._core.op import Signature
from tiops._dtypes import DType
from tiops._math import control
from tiops._math.formats import format_of
from tiops._math.values import Int, Value, integer
from tiops._runtime.locks import once

Array: TypeAlias = NDArray[Any]


class Instruction(ABC):
    """Equal instructions give equal results."""

    @property
    def needs_guard(self) -> bool:
        """Whether it may fault or never end, and so must not run for an element that takes another path."""
        return False

    @abstractmethod
    def emit(self, values: list[Any]) -> Any:
        """Append it to the kernel being traced, and return its value."""

    @abstractmethod
    def compute(self, arrays: list[Any], size: int) -> Any:
        """Return its values for flat arrays of a size."""


@dataclass(frozen=True)
class Program:
    """Values are numbered: first the inputs, then the result of each step, which is an instruction and its operands."""

    name: str
    steps: tuple[tuple[Instruction, tuple[int, ...]], ...]
    results: tuple[int, ...]

    @once
    def needs_guard(self) -> bool:
        return any(instruction.needs_guard for instruction, _ in self.steps)

    def _run(self, inputs: Sequence[Any], perform: Callable[[Instruction, list[Any]], Any]) -> list[Any]:
        last_use = {number: at for at, (_, operands) in enumerate(self.steps) for number in operands}
        values = dict(enumerate(inputs))
        for at, (instruction, operands) in enumerate(self.steps):
            values[len(inputs) + at] = perform(instruction, [values[number] for number in operands])
            for number in operands:  # a value that Python still holds costs the kernel a variable
                if last_use[number] == at and number not in self.results:
                    values.pop(number, None)
        return [values[number] for number in self.results]

    def emit(self, values: Sequence[Value]) -> list[Any]:
        return self._run(values, lambda instruction, operands: instruction.emit(operands))

    def compute(self, arrays: Sequence[Array], size: int) -> list[Array]:
        return self._run(arrays, lambda instruction, operands: instruction.compute(operands, size))

    # With one result, it serves as an op.

    def trace(self, index: Int, values: list[Value], dtypes: Sequence[DType], dtype: DType) -> Value:
        result: Value = self.emit(values)[0]
        return result

    def evaluate(self, arrays: list[Array], signature: Signature) -> Array:
        flat = [np.broadcast_to(array, signature.shape).ravel() for array in arrays]
        return self.compute(flat, int(np.prod(signature.shape)))[0].reshape(signature.shape)


@dataclass(frozen=True)
class Constant(Instruction):
    data: bytes
    dtype: DType

    def emit(self, values: list[Any]) -> Value:
        stored = format_of(self.dtype)
        words = np.frombuffer(self.data, f"u{stored.word_bits // 8}")
        # Pinned, or a compiler would drop the `+ 0.0` that changes a zero's sign, and multiply in place of dividing.
        return stored.decode([integer(int(word), stored.word).pinned() for word in words])

    def compute(self, arrays: list[Any], size: int) -> Array:
        return np.broadcast_to(np.frombuffer(self.data, self.dtype), size)


@dataclass(frozen=True)
class Apply(Instruction):
    op: Elementwise | Program
    stored: tuple[DType, ...]
    dtypes: tuple[DType, ...]  # to which the operands are converted first
    dtype: DType

    @property
    def needs_guard(self) -> bool:
        return self.op.needs_guard if isinstance(self.op, Program) else _dtypes.kind(self.dtype) in self.op.may_fault

    def emit(self, values: list[Any]) -> Value:
        (result,) = Formula.of(self.op, self.stored, self.dtypes, self.dtype)(integer(0), values)
        return format_of(self.dtype).reloaded(result)

    def compute(self, arrays: list[Any], size: int) -> Array:
        operands = [host.converted(array, dtype) for array, dtype in zip(arrays, self.dtypes, strict=True)]
        try:
            result = self.op.evaluate(operands, Signature(self.dtypes, self.dtype, (size,)))
        except ValueError as error:
            raise ValueError(f"{self.op.name}: {error}") from None
        return np.broadcast_to(host.converted(np.asarray(result), self.dtype), size)


@dataclass(frozen=True)
class Guarded(Instruction):
    """Has effect only where its first operand is true. Elsewhere its result is arbitrary."""

    inner: Instruction

    @property
    def needs_guard(self) -> bool:
        return True

    def emit(self, values: list[Any]) -> Any:
        with control.only_where(values[0]):
            return self.inner.emit(values[1:])

    def compute(self, arrays: list[Any], size: int) -> Any:
        chosen = np.flatnonzero(arrays[0])

        def spread(part: Array) -> Array:
            whole = np.zeros(size, part.dtype)
            whole[chosen] = part
            return whole

        result = self.inner.compute([array[chosen] for array in arrays[1:]], chosen.size)
        return [*map(spread, result)] if isinstance(result, list) else spread(result)


@dataclass(frozen=True)
class Loop(Instruction):
    """Its operands, and its programs' inputs, are the state and then values that do not change. It gives a list."""

    cond: Program
    body: Program

    @property
    def needs_guard(self) -> bool:
        return True

    def emit(self, values: list[Any]) -> list[Value]:
        return control.iterate(lambda now: self.cond.emit(now)[0], self.body.emit, values)[: len(self.body.results)]

    def compute(self, arrays: list[Any], size: int) -> list[Array]:
        count, running = len(self.body.results), np.arange(size)
        final = [np.array(array) for array in arrays[:count]]
        while running.size:
            (more,) = self.cond.compute(arrays, running.size)
            running, arrays = running[more], [array[more] for array in arrays]
            arrays[:count] = self.body.compute(arrays, running.size)
            for whole, part in zip(final, arrays, strict=False):
                whole[running] = part
        return final


@dataclass(frozen=True)
class Pick(Instruction):
    """One of a loop's results."""

    position: int

    def emit(self, values: list[Any]) -> Any:
        return values[0][self.position]

    def compute(self, arrays: list[Any], size: int) -> Any:
        return arrays[0][self.position]
