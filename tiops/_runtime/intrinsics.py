"""What CPU kernels need and Taichi lacks, linked in from `intrinsics.ll`, which says why."""

import sys
from pathlib import Path

from tiops._runtime import ir
from tiops._runtime.expressions import NOWHERE, builder

BITCODE = Path(__file__).resolve().with_name(f"intrinsics-{sys.platform}.bc")


def _call(name: str, *arguments: ir.Expr) -> ir.Expr:
    """Call a function of the bitcode and return its first argument, through which results come back."""
    variables = [ir.variable(argument) for argument in arguments]
    builder().insert_external_func_call(0, "", str(BITCODE), f"tiops_{name}", ir.group(*variables), ir.group(), NOWHERE)
    return variables[0]


def load(bits: int, address: ir.Expr, index: ir.Expr) -> ir.Expr:
    """Return word `index` of the array at `address`, as an unsigned integer of at least 32 bits."""
    return _call(f"load{bits}", ir.constant(0, f"u{max(bits, 32)}"), address, index)


def store(bits: int, address: ir.Expr, index: ir.Expr, value: ir.Expr) -> None:
    _call(f"store{bits}", value, address, index)


def prefetch(address: ir.Expr) -> None:
    _call("prefetch", address)


def fma(bits: int, a: ir.Expr, b: ir.Expr, c: ir.Expr) -> ir.Expr:
    """Return a * b + c, rounded once."""
    return _call(f"fma{bits}", a, b, c)


def call_c(function: ir.Expr, pointer: ir.Expr) -> None:
    """Call `int function(void *)`. Its address is a run-time value, so a cached kernel outlives the process."""
    _call("call", function, pointer)


def share(shared: ir.Expr) -> None:
    """Say, in task 0 of a kernel's parallel loop, whether to wake the threads for the other tasks."""
    _call("share", shared)


def again(counter: ir.Expr, count: ir.Expr, lanes: int) -> ir.Expr:
    """Return `counter < count`. If that ends a loop, LLVM vectorises the loop 16, 32 or 64 `lanes` wide."""
    more = _call(f"again{lanes}", ir.constant(1, "i32"), counter, count)
    return ir.compute("cmp_ne", more, ir.constant(0, "i32"))
