"""Check values and gradients on a device."""

import argparse
import multiprocessing
import signal
from collections.abc import Callable
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import closing
from functools import partial
from typing import TypeVar

from rich.console import Console
from rich.progress import Progress

from tiops import _dtypes
from tiops._dtypes import DType
from tiops._errors import DeviceError
from tiops._runtime.devices import resolve
from tiops._runtime.engine import engine_for
from tiops.testing._row import Row
from tiops.testing._table import ROWS
from tiops.testing._verify import has_mpmath, verify_gradients, verify_values

T = TypeVar("T")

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


def _verify(verify: Callable[..., float], name: str, dtype: str, device: str) -> float | str:
    """Return the worst error, or what went wrong."""
    try:
        return verify(ROWS[name], _dtypes.parse("check", dtype), device)
    except DeviceError:
        raise
    except Exception as error:  # a crash in one op is a finding, and must not hide the others
        return str(error) if isinstance(error, AssertionError) else repr(error)


def _start(device: str) -> None:
    engine_for(device)


class _Worker:
    """Runs checks in a second process, since a shader that the GPU's compiler rejects aborts the one that it is in."""

    def __init__(self, device: str, isolated: bool) -> None:
        self._device, self._isolated = device, isolated
        self._process: ProcessPoolExecutor | None = None

    def _call(self, function: Callable[..., T], *arguments: object) -> T:
        if not self._isolated:
            return function(*arguments)
        if self._process is None:
            deaf = signal.SIGINT, signal.SIG_IGN  # Ctrl-C ends this process, which then ends the other
            self._process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), signal.signal, deaf)
        return self._process.submit(function, *arguments).result()

    def start(self) -> None:
        try:
            self._call(_start, self._device)
        except BrokenProcessPool:
            raise DeviceError(f"check: the process died as Taichi started on '{self._device}'") from None

    def verify(self, verify: Callable[..., float], row: Row, dtype: DType) -> float | str:
        try:
            return self._call(_verify, verify, row.name, str(dtype), self._device)
        except BrokenProcessPool:
            self.close()
            return "the process died, perhaps of a shader that the GPU's compiler rejected"
        except DeviceError as error:  # the device may be lost for good, to that process
            self.close()
            return str(error)

    def close(self) -> None:
        if self._process is not None:
            self._process.shutdown()
            self._process = None


def _line(op: str, *cells: str) -> str:
    return f"{op:<32}" + "".join(f"{cell:>11}" for cell in cells)


def _check(worker: _Worker, row: Row, dtype: DType) -> tuple[str, list[str]]:
    """Return a line of the table, and the failures."""
    worst, label = worker.verify(partial(verify_values, count=500), row, dtype), f"FAILED {row.name} {dtype}"
    failures, gradients = [f"{label}: {worst}"] if isinstance(worst, str) else [], "-"
    if row.gradient_inputs and _dtypes.is_inexact(dtype):
        gradients = "ok"
        if isinstance(error := worker.verify(verify_gradients, row, dtype), str):
            gradients = "FAILED"
            failures.append(f"{label}, gradients: {error}")
    bound = f"{row.bound(dtype):.3g}" if _dtypes.is_inexact(dtype) else "0"
    return _line(
        row.name, str(dtype), "FAILED" if isinstance(worst, str) else f"{worst:.2f}", bound, gradients
    ), failures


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

    console = Console(highlight=False, markup=False, soft_wrap=True)
    failures: list[str] = []
    # On a terminal, one console keeps the bar below the lines.
    progress = Progress(console=console if console.is_terminal else Console(stderr=True), redirect_stdout=False)
    with closing(_Worker(device, options.isolated)) as worker:
        worker.start()
        console.print(f"tiops on '{device}'")
        console.print(_line("op", "dtype", "worst ULP", "bound", "gradients"), style="bold")
        with progress:
            task = progress.add_task("", total=len(cases))
            for row, dtype in cases:
                progress.update(task, description=f"{row.name} {dtype}".ljust(30))
                line, found = _check(worker, row, dtype)
                console.print("\n".join([line, *found]), style="red" if found else None)
                failures += found
                progress.advance(task)

    if not has_mpmath():
        console.print(
            "float64 was compared with NumPy and SciPy, allowing for their own error; mpmath would be stricter."
        )
    for failure in failures:
        console.print(failure, style="red")
    console.print(f"{len(cases)} pairs of op and dtype checked, {len(failures)} failures")
    return 1 if failures else 0
