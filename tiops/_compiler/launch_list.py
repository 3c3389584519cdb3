"""The steps of a run, with their arguments worked out once, since on small arrays most of a run's time is Python's.

Each value has a register, and each step sets one from some others. A register is cleared after its last use, which
frees its memory. The list runs as one Python function with a line for each step, which lists of one form share.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import groupby
from types import CodeType, FunctionType
from typing import Any, NamedTuple, NewType

from tiops import _dtypes
from tiops._runtime.memory.buffers import CACHE_LINE, allocate
from tiops._runtime.profiling import section
from tiops._tensor.tensor import Layout, view

Register = NewType("Register", str)

# On the CPU, small pieces of scratch memory share one allocation.
_MOST_PIECE_BYTES, _MOST_SHARED_BYTES = 16 << 10, 128 << 10


class _Step(NamedTuple):
    result: Register
    expression: str
    reads: Sequence[Register]
    group: tuple[int, str] | None


@lru_cache(256)
def _compiled(source: str) -> CodeType:
    return compile(source, "<tiops launch list>", "exec")


class LaunchList:
    def __init__(self, inputs: int) -> None:
        self.inputs = [Register(f"x{number}") for number in range(inputs)]
        self._constants: dict[Register, Any] = {}
        self._steps: list[_Step] = []
        self._arguments: dict[Register, Register] = {}  # of tensors and buffers
        self._owners: dict[Register, Register] = {}  # of the memory behind arguments
        self._shared: tuple[Register, Register] | None = None  # its size, and its buffer
        self._group: tuple[int, str] | None = None

    def begin_group(self, name: str) -> None:
        """Have a profile show the steps from here on as one row."""
        self._group = len(self._steps), name

    def constant(self, value: object) -> Register:
        self._constants[register := Register(f"k{len(self._constants)}")] = value
        return register

    def _add(self, expression: str, *reads: Register) -> Register:
        self._steps.append(_Step(result := Register(f"r{len(self._steps)}"), expression, reads, self._group))
        return result

    def call(self, function: Callable[..., Any], *reads: Register) -> Register:
        return self._add(f"{self.constant(function)}({', '.join(reads)})", *reads)

    def item(self, sequence: Register, position: int) -> Register:
        return self._add(f"{sequence}[{position}]", sequence)

    def _place(self, owner: Register, expression: str) -> Register:
        self._owners[argument := self._add(expression, owner)] = owner
        return argument

    def _buffer(self, layout: Layout) -> Register:
        return self.call(allocate, *map(self.constant, (layout.device, layout.dtype, math.prod(layout.shape))))

    def tensor(self, layout: Layout) -> Register:
        """Make a dense tensor, not cleared."""
        tensor = self.call(view, buffer := self._buffer(layout), self.constant(layout))
        self._arguments[tensor] = self._place(buffer, f"{buffer}.at(0)")
        return tensor

    def argument(self, tensor: Register) -> Register:
        """Find what a launch takes for a tensor, which then lives as long as that is used."""
        if tensor not in self._arguments:
            self._arguments[tensor] = self._place(tensor, f"{tensor}._buffer.at({tensor}._offset)")
        return self._arguments[tensor]

    def scratch(self, layout: Layout) -> Register:
        """Make the launch argument of a dense array that only kernels use."""
        nbytes = -(-math.prod(layout.shape) * layout.dtype.itemsize // CACHE_LINE) * CACHE_LINE
        used = self._constants[self._shared[0]] if self._shared else 0
        if layout.device != "cpu" or nbytes > min(_MOST_PIECE_BYTES, _MOST_SHARED_BYTES - used):
            return self._place(buffer := self._buffer(layout), f"{buffer}.at(0)")
        if self._shared is None:
            size = self.constant(0)
            self._shared = size, self.call(allocate, self.constant("cpu"), self.constant(_dtypes.uint8), size)
        size, buffer = self._shared
        self._constants[size] += nbytes
        return self._place(buffer, f"{buffer}.at({self.constant(used)})")

    def _lines(self, outputs: Sequence[Register]) -> list[str]:
        last_use = {
            register: number
            for number, step in enumerate(self._steps)
            for read in (step.result, *step.reads)
            for register in (read, self._owners.get(read, read))
        }
        lines, kept = [f"{step.result} = {step.expression}" for step in self._steps], {*outputs, *self._constants}
        for register, number in last_use.items():
            if register not in kept:
                lines[number] += f"; del {register}"
        return lines

    def function(self, outputs: Sequence[Register], *, lone: bool = False) -> Callable[[Sequence[Any]], Any]:
        """Return a function from the inputs to a list of some outputs, or to the `lone` one."""
        returned = outputs[0] if lone else f"[{', '.join(outputs)}]"
        body = "\n ".join([f"[{', '.join(self.inputs)}] = inputs", *self._lines(outputs), f"return {returned}"])
        code = _compiled(f"def run(inputs, {', '.join(self._constants)}):\n {body}").co_consts[0]
        return FunctionType(code, globals(), argdefs=tuple(self._constants.values()))

    def profiled(self, outputs: Sequence[Register]) -> Callable[[Sequence[Any]], Any]:
        """As `function`, but each group is a section of the open profiles."""
        pairs = groupby(zip(self._steps, self._lines(outputs), strict=True), lambda pair: pair[0].group)
        groups = [(group, _compiled("\n".join(line for _, line in members))) for group, members in pairs]

        def run(inputs: Sequence[Any]) -> list[Any]:
            registers = {"__name__": __name__, **self._constants, **dict(zip(self.inputs, inputs, strict=True))}
            for group, code in groups:
                if group is None:
                    exec(code, registers)
                else:
                    section(group[1], exec, code, registers)
            return [registers[output] for output in outputs]

        return run
