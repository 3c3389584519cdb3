"""Programs as data. A step is a line of Python, which runs with `xp` as tiops or as NumPy."""

import re
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import tiops

_VARIABLE = re.compile(r"\b[xv]\d+\b")
_IMPORTS = """import numpy as np
import tiops as xp
from fuzz.data import mask, positions, sample
from fuzz.program import jitted
"""

OPERATORS = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
    "floor_divide": "//",
    "remainder": "%",
    "pow": "**",
    "bitwise_and": "&",
    "bitwise_or": "|",
    "bitwise_xor": "^",
    "bitwise_left_shift": "<<",
    "bitwise_right_shift": ">>",
}


def jitted(program):
    """Return a program's function under jit: all of it, or else the part that updates what the rest has made."""
    return partial(program, transform=tiops.jit) if program.__defaults__ else tiops.jit(program)


class Step(NamedTuple):
    """The kinds are:

    input   an argument of the program
    view    may share its operand's memory
    move    copies elements: a gather or a join
    map     elementwise; `op` names a row of the table of ops, or is "where"
    cast    `op` names the dtype
    fold    a reduction, scan, sort or matmul
    write   assigns the second operand to `text`, a part of the first; with an `op`, it is an augmented assignment
    """

    kind: str
    text: str  # with {0}, {1} ... for the operands. Indices and masks are named in the text itself
    operands: tuple[str, ...] = ()  # variables, or numbers
    op: str = ""
    name: str = ""  # of the result; a write has none

    @property
    def expression(self):
        return self.text.format(*self.operands)

    @property
    def line(self):
        if self.kind == "write":
            return f"{self.expression} {OPERATORS.get(self.op, '')}= {self.operands[1]}"
        return f"{self.name} = {self.expression}"

    @property
    def uses(self):
        return set(_VARIABLE.findall(" ".join([self.text, *self.operands])))

    def renamed(self, old, new):
        def rename(text):
            return re.sub(rf"\b{old}\b", new, text)

        return self._replace(text=rename(self.text), operands=tuple(map(rename, self.operands)))


@dataclass(frozen=True)
class Program:
    steps: tuple[Step, ...]
    results: tuple[str, ...]
    sizes: tuple[int, int, int]  # n, m and k, of which the inputs' shapes are made
    seed: int = 0  # of the data
    special: float = 0.0  # the share of special values in it
    gradient: str = ""  # how the fused one is taken, if at all: "jit(vjp)" or "vjp(jit)"
    fuses: bool = True  # False if a shape may depend on data
    # The caller makes these variables, and a jitted function may update them: as its arguments, or from its closure.
    passed: tuple[str, ...] = ()
    held: tuple[str, ...] = ()

    @property
    def inputs(self):
        return [step for step in self.steps if step.kind == "input"]

    @property
    def batched(self):
        """The ways in which it runs under vmap: for its values, and for its gradients. Masks need jit there."""
        prefix = "jit of " * bool(self.passed + self.held)
        ways = [f"{prefix}vmap", *[prefix + ("vmap(vjp)", "vjp(vmap)")[self.seed // 3 % 2]] * bool(self.gradient)]
        return ways if self.fuses and self.seed % 3 == 0 else []

    def _header(self):
        return f"{_IMPORTS}\nn, m, k = {self.sizes}\nseed, special = {self.seed}, {self.special}\n"

    def _definition(self):
        steps, names = [step for step in self.steps if step.kind != "input"], [step.name for step in self.inputs]
        lines, outside = [step.line for step in steps], self.passed + self.held
        if outside:
            own = ", ".join(name for name in self.results if name not in outside)
            passed, held = (", ".join(step.name for step in steps if step.name in x) for x in (self.passed, self.held))
            body = [f"[{held}] = held", *(step.line for step in steps if step.name not in outside), f"return [{own}]"]
            lines = [step.line for step in steps if step.name in outside]
            lines += [f"held = [{held}]", f"def update({passed}):", *(f"    {line}" for line in body)]
            lines.append(f"[{own}] = transform(update)({passed})")
            names.append("transform=lambda function: function")
        return "\n    ".join([f"def program({', '.join(names)}):", *lines, f"return [{', '.join(self.results)}]"])

    def namespace(self):
        """Return the names that steps use, with the whole as a function, `program`."""
        names = {}
        exec(f"{self._header()}\n{self._definition()}", names)
        return names

    def __str__(self):
        """A script, to be run with tests/ on the path."""
        call = f"({', '.join(step.name for step in self.inputs)})"
        lines = [self._header(), self._definition(), "", *(step.line for step in self.inputs), f"print(program{call})"]
        if self.fuses:
            lines.append(f"print(jitted(program){call})")
        for way in self.batched[:1]:
            function = "xp.jit(in_a_batch(program))" if way.startswith("jit") else "in_a_batch(program)"
            lines += ["", "from fuzz.batches import in_a_batch", "", f"print({function}{call})"]
        if self.gradient:
            lines += ["", "from fuzz.gradients import pulled_back", ""]
            for way in ("vjp", self.gradient, *self.batched[1:]) if self.fuses else ("vjp",):
                lines.append(f"print(pulled_back({way!r}, program, [{call[1:-1]}]))")
        return "\n".join(lines)


class Unfit(Exception):
    """A step that NumPy or the documented rules refuse, or that is too large. It is left out."""


class Refused(Unfit):
    """NumPy finds a shape or an index wrong, so tiops must too."""


class Fault(AssertionError):
    """tiops is wrong. A smaller program shows the same fault if it has the same `kind`."""

    def __init__(self, kind, detail):
        super().__init__(f"{kind}: {detail}")
        self.kind = kind
