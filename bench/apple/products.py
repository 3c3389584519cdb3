"""Counts the loops of the kernels of products. Run as a program, this is the process on the stand-in for an M1."""

import math
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import tiops
from apple.disassembly import Instruction, Kernel, Loop, kernels_in
from tiops._backends.gpu.matmul import choose_method
from tiops._backends.gpu.matmul.dots import Dots
from tiops._backends.gpu.matmul.multiply import BLOCK

_ROOT = Path(__file__).parents[2]
_SIDE = 1024


class Case(NamedTuple):
    dtype: str
    columns: int  # of the result; 1 for a matrix times a vector
    budget: float  # instructions for a real multiply-add
    op: str = "matmul"

    @property
    def name(self) -> str:
        return f"{self.op}-{self.dtype}"


_CASES = [
    Case("float32", _SIDE, 1 / 0.6),
    Case("float16", _SIDE, 2),
    Case("bfloat16", _SIDE, 2),
    Case("complex64", _SIDE, 2),
    Case("float64", _SIDE, 40),
    Case("complex128", _SIDE, 40),
    # A term brings one element of the matrix, and an M1 Max issues 13 instructions while it moves a byte.
    Case("float32", 1, 52, "matvec"),
    Case("float64", 1, 104, "matvec"),
    Case("float16", 1, 52, "matvec"),  # float32's: widening both factors takes it past the 26 that its bytes allow
    Case("float32", _SIDE, 2, "conv2d"),
    Case("float64", _SIDE, 42, "conv2d"),
    Case("float32", _SIDE, 2, "attention"),
    Case("float16", _SIDE, 2, "attention"),
]
CASES = {case.name: case for case in _CASES}


class Count(NamedTuple):
    kernel: Kernel
    instructions: float  # for a real multiply-add, in the loop over the terms
    at_edges: float  # the same, in a tile that crosses an edge of both operands
    multiply_adds: float  # the share of `instructions` that are the GPU's own


def _copies(kernel: Kernel, loop: Loop) -> Iterator[range]:
    """Yield the addresses of each branch of the tile loader: for each operand, a whole slab's and a ragged one's."""
    for jump in (step for step in loop.body if step.name == "jmp_none" and step.target < loop.body[-1].address):
        span = range(jump.address + 1, jump.target)
        names = {step.name for step in kernel.code if step.address in span}
        if {"load", "lstore"} <= names and "barrier" not in names:
            yield span


def _count(case: Case, kernel: Kernel) -> Count:
    """Count a turn of the outer loop over the terms, with each inner loop's instructions as often as they run."""
    dtype = getattr(tiops, case.dtype)
    sums = choose_method("vulkan", dtype, (_SIDE, case.columns), _SIDE).kernel.sums
    loops = [loop for loop in kernel.loops()[:-1] if not loop.is_rare]
    outer = max(loops, key=lambda loop: len(loop.body))
    # Floats go by blocks of several slabs. No constant gives that loop's turns.
    slabs = 1 if case.dtype in ("float64", "complex128") else BLOCK // sums.depth
    middle = [loop for loop in loops if loop is not outer and outer.holds(loop.body[0]) and loop.turns is None]
    path: list[tuple[Instruction, int]] = [
        (step, times * math.prod(slabs for loop in middle if loop.holds(step)))
        for step, times in kernel.usual_path(turns=1)
        if outer.holds(step)
    ]
    copies = [] if case.op == "conv2d" else list(_copies(kernel, outer))  # its loader has one way
    whole, ragged = (
        sum(times for step, times in path if not any(step.address in span for span in skipped))
        for skipped in (copies[1::2], copies[::2])
    )
    terms = slabs * sums.depth * sums.outputs * (4 if dtype.kind == "c" else 1)
    own = sum(times for step, times in path if step.name == "ffma")
    assert own in (0, terms), f"{case.name}: {own} multiply-adds were counted for {terms} terms"
    return Count(kernel, whole / terms, ragged / terms, own / whole)


def _workgroup_kernels(names: Sequence[str]) -> list[Kernel]:
    variables = {"AGX_MESA_DEBUG": "shaders,shaderdb", "PYTHONPATH": f"{_ROOT / 'bench'}:{_ROOT}"}
    command = ["sh", _ROOT / "scripts/on_apple_gpu.sh", sys.executable, "-m", "apple.products", *names]
    listing = subprocess.check_output(command, env=os.environ | variables, stderr=subprocess.STDOUT, text=True)
    return [kernel for kernel in kernels_in(listing) if any(step.name == "barrier" for step in kernel.code)]


def _count_attention(case: Case) -> Count:
    """Return the worst of its products' kernels. It has a process of its own, since it shares those with `matmul`."""
    kernels = (kernel for kernel in _workgroup_kernels([case.name]) if any(_copies(kernel, kernel.loops()[-1])))
    return max((_count(case, kernel) for kernel in kernels), key=lambda count: count.instructions)


def counted(names: Sequence[str]) -> dict[str, Count]:
    single = [name for name in names if CASES[name].op != "attention"]
    kernels = dict(zip(single, _workgroup_kernels(single) if single else [], strict=True))
    return {
        name: _count(CASES[name], kernels[name]) if name in kernels else _count_attention(CASES[name]) for name in names
    }


def table(names: Sequence[str]) -> str:
    """Return the counts as a Markdown table."""
    lines = [
        "| Product | dtype | Instructions a real multiply-add | At edges | Budget | Share that is `fma` | Registers "
        "| Spills | Code, KB |",
        "|---|---|---:|---:|---:|---:|---:|---|---:|",
    ]
    for name, (kernel, instructions, at_edges, share) in counted(names).items():
        case = CASES[name]
        lines.append(
            f"| `{case.op}` | {case.dtype} | {instructions:.2f} | {at_edges:.2f} "
            f"| {case.budget:.3g} | {f'{share:.1%}' if share else ''} | {kernel.registers} "
            f"| {'yes' if kernel.spills else 'no'} | {kernel.size / 1024:.1f} |"
        )
    return "\n".join(lines)


def _attend(dtype: str) -> None:
    """Launch the value and gradient of one of GPT-2's layers, and check that all their products are tiled."""
    inputs, attend = [tiops.empty((1, 12, _SIDE, 64), dtype)] * 3, tiops.nn.functional.scaled_dot_product_attention
    with mock.patch.object(Dots, "job", side_effect=AssertionError("a product of attention is not tiled")):
        tiops.value_and_grad(lambda *own: attend(*own, is_causal=True)[0, 0, 0, 0], (0, 1, 2))(*inputs)


if __name__ == "__main__":
    for one in map(CASES.__getitem__, sys.argv[1:]):
        if one.op == "conv2d":
            tiops.nn.functional.conv2d(*(tiops.empty(shape, one.dtype) for shape in ((8, 64, 58, 58), (64, 64, 3, 3))))
        elif one.op == "attention":
            _attend(one.dtype)
        else:
            tiops.empty((_SIDE, _SIDE), one.dtype) @ tiops.empty((_SIDE, one.columns), one.dtype)
