"""Check an op of one argument at every float32 input."""

import argparse
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import Progress

from tiops import _dtypes
from tiops._runtime.devices import resolve
from tiops._runtime.engine import engine_for
from tiops.testing import _values
from tiops.testing._row import CORRECTLY_ROUNDED, Row
from tiops.testing._table import ROWS
from tiops.testing._verify import errors_of

_BLOCK = 1 << 15  # inputs compared at once: their float64 temporaries stay in the second-level cache
_CPU_BATCH, _GPU_BATCH = 1 << 18, 1 << 22  # inputs to a call of the op; each read from a GPU waits for it
_SIGN = 1 << 31
_EXPONENT = 0x7FF << 52  # of a float64


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("op", metavar="OP", help="the op to sweep, such as exp")
    parser.add_argument("--device", help="cpu, mps, vulkan, cuda or gpu (default: the default device)")
    parser.add_argument("--low", type=float, help="take only the inputs from this one up, as in --low=-1e-3")
    parser.add_argument("--high", type=float, help="take only the inputs up to this one")


def _bit_patterns(low: float | None, high: float | None) -> list[range]:
    """Return the bits of the float32 numbers between two limits, which are rounded. With none, NaNs are included."""
    if low is None and high is None:
        return [range(1 << 32)]
    limits = np.array([-math.inf if low is None else low, math.inf if high is None else high], np.float32)
    (low, high), (first, last) = limits.tolist(), np.abs(limits).view(np.uint32).tolist()
    if not low <= high:
        return []
    negative = [range(_SIGN + (last if high < 0 else 0), _SIGN + first + 1)] if low <= 0 else []
    return negative + ([range(first if low > 0 else 0, last + 1)] if high >= 0 else [])


def _batches(spans: list[range], size: int) -> Iterator[NDArray[np.float32]]:
    steps = np.arange(size, dtype=np.uint32)
    for span in spans:
        for start in span[::size]:
            yield (steps[: span.stop - start] + np.uint32(start)).view(np.float32)


def _suspects(actual: NDArray[Any], expected: NDArray[Any], ulps: float) -> NDArray[np.intp]:
    """Find the results that may be neither correctly rounded nor within `ulps`, far faster than `ulp_error` can."""
    rounded, bits = expected.astype(actual.dtype), f"u{actual.itemsize}"
    differs = actual.view(bits) != rounded.view(bits)
    if differs.any():
        differs &= ~(np.isnan(actual) & np.isnan(rounded))
    at = np.flatnonzero(differs)
    if not at.size:
        return at
    wanted = expected[at].astype(np.float64, copy=False)
    binade = (wanted.view(np.int64) & _EXPONENT).view(np.float64)
    gap = np.abs(actual[at] - wanted) / np.clip(binade, 2.0**-126, 2.0**127)
    return np.extract(~((gap > 0) & (gap <= ulps * 2.0**-23)), at)  # a gap of 0 is a zero of the wrong sign


@dataclass
class _Tally:
    row: Row
    on_gpu: bool
    over: int = 0  # results beyond the bound
    worst: float = CORRECTLY_ROUNDED
    where: str = ""  # stays empty while no error is over half an ULP

    def add(self, x: NDArray[np.float32], actual: NDArray[Any]) -> None:
        row = self.row
        expected = np.asarray(row.reference(x.astype(np.float64) if row.widens else x))
        at = _suspects(actual, expected, min(self.worst, row.ulps))
        if at.size and row.applies is not None:
            at = at[np.broadcast_to(row.applies(x[at].astype(np.float64)), at.shape)]
        if not at.size:
            return
        errors = errors_of(row, [x[at]], actual[at], expected[at], on_gpu=self.on_gpu)
        self.over += int((errors > row.bound(_dtypes.float32)).sum())
        if errors.max() > self.worst:
            i = at[errors.argmax()]
            self.worst = float(errors.max())
            self.where = f"{x[i]!s} (0x{x.view(np.uint32)[i]:08x}): got {actual[i]!s}, expected {expected[i]!s}"


def run(options: argparse.Namespace) -> int:
    rows = {
        name: row
        for name, row in ROWS.items()
        if row.elementwise and len(row.ranges) == 1 and _dtypes.float32 in row.dtypes
    }
    by_name = {**{name.rpartition(".")[2]: row for name, row in rows.items()}, **rows}
    if options.op not in by_name:
        options.parser.error(f"{options.op} is not an op of one float; choose from {', '.join(sorted(rows))}")
    row = by_name[options.op]
    with np.errstate(over="ignore"):
        spans = _bit_patterns(options.low, options.high)
    if not spans:
        options.parser.error("no number lies between --low and --high")
    device = resolve("sweep", options.device)
    engine_for(device)

    total, tally = sum(map(len, spans)), _Tally(row, on_gpu=device != "cpu")
    with Progress(console=Console(stderr=True), refresh_per_second=2) as progress, np.errstate(all="ignore"):
        task = progress.add_task(row.name, total=total)
        for x in _batches(spans, _GPU_BATCH if tally.on_gpu else _CPU_BATCH):
            actual = _values.run(row.op, [x], device)
            for start in range(0, x.size, _BLOCK):
                tally.add(x[start : start + _BLOCK], actual[start : start + _BLOCK])
            progress.advance(task, x.size)

    print(f"{row.name} on '{device}': {total:,} float32 inputs")
    print(f"worst error {tally.worst:.4f} ULP, at {tally.where}" if tally.where else "no error is over 0.5 ULP")
    print(f"results over the bound of {row.bound(_dtypes.float32):g} ULP: {tally.over:,}")
    return 1 if tally.over else 0
