"""Reads Mesa's listing of a kernel, and follows the path that ordinary data takes through it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tiops._scalar.control import RARE_MARK

_INSTRUCTION = re.compile(r"^ *([0-9a-f]+): [0-9a-f]+ +(\S+) *(.*)$", re.MULTILINE)
_STATISTICS = re.compile(r"^CS shader: (.*)$", re.MULTILINE)
# These share one unit, which starts one every 4 cycles, or 8 for a 64-bit product. Others issue beside it, one a cycle.
_SLOW = re.compile(r"imul|imadd|imsub|sh[lr]|asr|extr|bf|ffs|popcount|bitrev|convert|rcp|rsqrt|floor|ceil|trunc|rint")


class Instruction(NamedTuple):
    address: int
    name: str
    operands: str

    @property
    def target(self) -> int:
        return self.address + int(self.operands)

    @property
    def slow_cycles(self) -> int:
        if not _SLOW.match(self.name):
            return 0
        return 8 if self.name.startswith("im") and self.operands.lstrip("$").startswith("d") else 4


class Loop(NamedTuple):
    body: Sequence[Instruction]  # with the loops inside it
    exits: Sequence[Instruction]  # its own

    @property
    def is_rare(self) -> bool:
        """Whether `control.rarely` made it."""
        return any(re.fullmatch(rf"\S+, {RARE_MARK}, 1, ieq", step.operands) for step in self.exits)

    @property
    def turns(self) -> int | None:
        """How often it runs, if a constant says so."""
        bound = re.fullmatch(r"\S+, (\d+), 1, [su]lt", self.exits[0].operands) if len(self.exits) == 1 else None
        return int(bound[1]) if bound else None

    def holds(self, step: Instruction) -> bool:
        return self.body[0].address <= step.address <= self.body[-1].address


@dataclass(frozen=True)
class Kernel:
    code: Sequence[Instruction]
    statistics: dict[str, str]  # Mesa's own, by name

    @property
    def registers(self) -> int:
        return -(-int(self.statistics["gprs"]) // 2)  # Mesa counts halves

    @property
    def size(self) -> int:
        return int(self.statistics["code size"])

    @property
    def spills(self) -> bool:
        return self.statistics["spills:fills"] != "0:0"

    def loops(self) -> list[Loop]:
        """Return the loops, inner ones first. The last is Taichi's, in which a thread takes its share of the job."""
        loops: list[Loop] = []
        for jump in (step for step in self.code if step.name == "jmp_any" and step.target < step.address):
            body = [step for step in self.code if jump.target <= step.address <= jump.address]
            exits = (step for step in body if step.name.startswith(("while", "break")))
            loops.append(Loop(body, [step for step in exits if not any(loop.holds(step) for loop in loops)]))
        return loops

    def usual_path(self, turns: int | tuple[float, ...] | None = None) -> Iterator[tuple[Instruction, int]]:
        """Yield each instruction that one turn of Taichi's loop issues, and how often.

        Only a jump over a rare path is taken: both sides of any other branch count, and so does a rare path that is
        too short for a jump. A loop whose length is no constant runs `turns` times, or has its own number there.
        """
        *loops, _ = self.loops()
        rare_starts = {loop.body[0].address for loop in loops if loop.is_rare}
        unknown = sorted(loop.body[0].address for loop in loops if not loop.turns and not loop.is_rare)
        given = dict(zip(unknown, turns if isinstance(turns, tuple) else [turns] * len(unknown), strict=True))
        resume = 0
        for at, step in enumerate(self.code):
            if step.address < resume:
                continue
            if step.name == "jmp_none" and self._next_block(at + 1) in rare_starts:
                resume = step.target
            times = 1
            for loop in (loop for loop in loops if loop.holds(step) and not loop.is_rare):
                if (count := loop.turns or given[loop.body[0].address]) is None:
                    raise ValueError(f"the usual path has a loop at {loop.body[0].address:x}; give its turns")
                times *= count
            yield step, times

    def _next_block(self, at: int) -> int | None:
        """Return the address of the loop that opens from here, if no other control flow comes first."""
        for step, following in zip(self.code[at:], self.code[at + 1 :], strict=False):
            if step.name in ("if", "else", "while", "pop_exec", "jmp_any"):
                return following.address if step.operands == "0.0, 0.0, 1, feq" else None
        return None


def kernels_in(listing: str) -> list[Kernel]:
    """Return the kernels in the output of `AGX_MESA_DEBUG=shaders,shaderdb`.

    Each is followed by its preamble, which runs once a dispatch, and so is left out.
    """
    kernels, pieces = [], _STATISTICS.split(listing)
    for text, figures in zip(pieces[::2], pieces[1::2], strict=False):
        code = [Instruction(int(at, 16), name, rest.strip()) for at, name, rest in _INSTRUCTION.findall(text)]
        end = next(at for at, step in enumerate(code) if step.name == "stop")
        statistics = {name: value for value, name in (item.split(" ", 1) for item in figures.split(", "))}
        kernels.append(Kernel(code[: end + 1], statistics))
    return kernels
