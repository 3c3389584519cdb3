"""Steps whose arguments are worked out once, since on small arrays most of a run's time is Python's.

Each value has a register, and each step calls a function on some registers to set another. A register is cleared
after its last use, which frees its memory.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple, NewType, TypeAlias

from tiops import _dtypes
from tiops._core.tensor import Layout, Tensor, view
from tiops._kernels.words import LINE
from tiops._runtime.buffers import allocate
from tiops._runtime.profiling import profiles, section

Register = NewType("Register", int)
Run: TypeAlias = Callable[[Sequence[Any]], Sequence[Any]]

# On the CPU, small pieces of scratch memory share one allocation, which lasts for the whole run.
_MOST_PIECE_BYTES, _MOST_SHARED_BYTES = 16 << 10, 128 << 10


class _Step(NamedTuple):
    function: Callable[..., Any]
    reads: Sequence[Register]
    result: Register
    group: tuple[int, str] | None


def _getter(registers: Sequence[Register]) -> Callable[[list[Any]], Sequence[Any]]:
    if len(registers) > 1:
        return itemgetter(*registers)
    return itemgetter(slice(registers[0], registers[0] + 1) if registers else slice(0))


def _new_tensor(layout: Layout, size: int) -> Tensor:
    return view(allocate(layout[0], layout[1], size), layout)


def _argument(tensor: Tensor) -> object:
    return tensor._buffer.at(tensor._offset)


def _take(steps: Sequence[Any], registers: list[Any]) -> None:
    for function, arguments, result, ended in steps:
        registers[result] = function(*arguments(registers))
        for register in ended:
            registers[register] = None


class Script:
    def __init__(self, inputs: int) -> None:
        self.inputs = [*map(Register, range(inputs))]
        self._initial: list[Any] = []  # of the other registers
        self._steps: list[_Step] = []
        self._arguments: dict[Register, Register] = {}  # of tensors
        self._pieces: list[tuple[Register, int]] = []  # with their offsets
        self._shared_bytes = 0
        self._group: tuple[int, str] | None = None

    def begin_group(self, name: str) -> None:
        """Have a profile show the steps from here on as one row."""
        self._group = len(self._steps), name

    def constant(self, value: object) -> Register:
        self._initial.append(value)
        return Register(len(self.inputs) + len(self._initial) - 1)

    def call(self, function: Callable[..., Any], *reads: Register) -> Register:
        self._steps.append(_Step(function, reads, result := self.constant(None), self._group))
        return result

    def tensor(self, layout: Layout) -> Register:
        """Make a dense tensor, not cleared."""
        return self.call(partial(_new_tensor, layout, math.prod(layout.shape)))

    def argument(self, tensor: Register) -> Register:
        """Find what a launch takes for a tensor, which then lives as long as that is used."""
        if tensor not in self._arguments:
            self._arguments[tensor] = self.call(_argument, tensor)
        return self._arguments[tensor]

    def scratch(self, layout: Layout) -> Register:
        """Make the launch argument of a dense array that only kernels use."""
        nbytes = -(-math.prod(layout.shape) * layout.dtype.itemsize // LINE) * LINE
        if layout.device != "cpu" or nbytes > min(_MOST_PIECE_BYTES, _MOST_SHARED_BYTES - self._shared_bytes):
            return self.argument(self.tensor(layout))
        self._pieces.append((piece := self.constant(None), self._shared_bytes))
        self._shared_bytes += nbytes
        return piece

    def finished(self, outputs: Sequence[Register]) -> Run:
        """Return a function from the inputs to some outputs."""
        owners = {argument: tensor for tensor, argument in self._arguments.items()}
        last_use = {
            register: number
            for number, step in enumerate(self._steps)
            for read in step.reads
            for register in (read, owners.get(read, read))
        }
        done: list[list[Register]] = [[] for _ in self._steps]
        for register in {*self.inputs, *(step.result for step in self._steps)}.intersection(last_use) - set(outputs):
            done[last_use[register]].append(register)
        steps = [
            (function, _getter(reads), result, ended)
            for (function, reads, result, _), ended in zip(self._steps, done, strict=True)
        ]
        groups = [
            (group, [step for _, step in members])
            for group, members in groupby(zip(self._steps, steps, strict=True), lambda pair: pair[0].group)
        ]
        initial, pieces, nbytes, results = self._initial, self._pieces, self._shared_bytes, _getter(outputs)

        def run(inputs: Sequence[Any]) -> Sequence[Any]:
            registers = [*inputs, *initial]
            if pieces:
                shared = allocate("cpu", _dtypes.uint8, nbytes)
                address: Any = shared.at(0)
                for piece, offset in pieces:
                    registers[piece] = address + offset
            if not profiles:
                _take(steps, registers)
                return results(registers)
            for group, members in groups:
                if group is None:
                    _take(members, registers)
                else:
                    section(group[1], _take, members, registers)
            return results(registers)

        return run
