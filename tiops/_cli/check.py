"""Check values and gradients on a device."""

import argparse
from collections.abc import Callable
from functools import partial

from rich.console import Console
from rich.markup import escape
from rich.progress import Progress
from rich.table import Table

from tiops import _dtypes
from tiops._dtypes import DType
from tiops._runtime.devices import resolve
from tiops._runtime.engine import engine_for
from tiops.testing._row import Row
from tiops.testing._table import ROWS
from tiops.testing._verify import has_mpmath, verify_gradients, verify_values

# Each op and dtype costs a compile, so the integer types and the 16-bit floats are sampled.
_USUAL = ("float32", "float64", "float16", "bfloat16", "complex64", "complex128", "int64", "uint8")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ops", nargs="*", metavar="OP", help="the ops to check (default: all)")
    parser.add_argument("--device", help="cpu, mps, vulkan, cuda or gpu (default: the default device)")
    parser.add_argument(
        "--dtype",
        action="append",
        choices=[str(dtype) for dtype in _dtypes.ALL],
        metavar="DTYPE",
        help=f"check this dtype; may be repeated (default: {', '.join(_USUAL)})",
    )


def _attempt(check: Callable[[], float], label: str, failures: list[str]) -> float | None:
    try:
        return check()
    except Exception as error:  # a crash in one op is a finding, and must not hide the others
        failures.append(f"{label}: {error if isinstance(error, AssertionError) else repr(error)}")
        return None


def _check(row: Row, dtype: DType, device: str, failures: list[str]) -> list[str]:
    label, failed = f"{row.name} {dtype}", "[red]FAILED[/]"
    worst = _attempt(partial(verify_values, row, dtype, device, count=500), label, failures)
    gradients = "-"
    if row.gradient_inputs and _dtypes.is_inexact(dtype):
        error = _attempt(partial(verify_gradients, row, dtype, device), label, failures)
        gradients = failed if error is None else "ok"
    bound = f"{row.bound(dtype):.3g}" if _dtypes.is_inexact(dtype) else "0"
    return [row.name, str(dtype), failed if worst is None else f"{worst:.2f}", bound, gradients]


def run(options: argparse.Namespace) -> int:
    by_name = {**{name.rpartition(".")[2]: row for name, row in ROWS.items()}, **ROWS}
    if unknown := [name for name in options.ops if name not in by_name]:
        options.parser.error(f"unknown op {', '.join(unknown)}; choose from {', '.join(sorted(ROWS))}")
    device = resolve("check", options.device)
    cases = [
        (row, dtype)
        for row in [by_name[name] for name in options.ops] or ROWS.values()
        for dtype in map(partial(_dtypes.parse, "check"), options.dtype or _USUAL)
        if dtype in row.dtypes
    ]
    if not cases:
        options.parser.error("none of these ops takes these dtypes")
    engine_for(device)

    table = Table("op", "dtype", "worst ULP", "bound", "gradients", title=f"tiops on '{device}'")
    failures: list[str] = []
    with Progress(console=Console(stderr=True)) as progress:
        task = progress.add_task("", total=len(cases))
        for row, dtype in cases:
            progress.update(task, description=f"{row.name} {dtype}".ljust(30))
            table.add_row(*_check(row, dtype, device, failures))
            progress.advance(task)

    console = Console(highlight=False)
    console.print(table)
    if not has_mpmath():
        console.print(
            "float64 was compared with NumPy and SciPy, allowing for their own error; mpmath would be stricter."
        )
    for failure in failures:
        console.print(f"[red]FAILED[/] {escape(failure)}", soft_wrap=True)
    console.print(f"{len(cases)} pairs of op and dtype checked, {len(failures)} failures")
    return 1 if failures else 0
