"""Measure each elementwise op's worst error beside other libraries', and rewrite the tables in docs/accuracy.md."""

import argparse
import multiprocessing
import platform
import sys
import tempfile
import textwrap
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from accuracy_peers import PEERS, versions
from rich.console import Console
from rich.progress import track

from tiops._runtime.engine import cpu_threads
from tiops.testing._samples import samples
from tiops.testing._table import ROWS
from tiops.testing._values import run
from tiops.testing._verify import errors_of, expected_values

PAGE = Path(__file__).parent.parent / "docs" / "accuracy.md"
BEGIN, END = "<!-- begin: written by `make accuracy` -->", "<!-- end: written by `make accuracy` -->"

TABLES = {"Real functions": ("float32", "float64"), "Complex functions": ("complex64", "complex128")}
# Samples of each sort. Double precision gets few, since its reference is mpmath.
COUNTS = {"float32": 30_000, "float64": 500, "complex64": 10_000, "complex128": 300}
# These rows call their op with a slope or a scale. It is the negative of their value at this argument.
SETTINGS = {"nn.functional.leaky_relu": [-1.0], "nn.functional.elu": [-np.inf]}
# JAX does not return from these for some extreme arguments.
INCOMPLETE = ("special.gammainc", "special.gammaincc", "special.betainc")
ENDLESS = {("NumPy, SciPy", "special.yn"), ("JAX", "special.exp1"), ("JAX", "special.expi")}  # and these are left out
DEVICES = {"cpu": "CPU", "vulkan": "Vulkan", "mps": "Metal", "cuda": "CUDA"}

NOTES = """\
Each cell gives the worst error in ULP in single precision, then in double. Every column has the same inputs: special
values, and of each other sort (random bits, the usual range, the op's hard cases) {float32:,} in float32, {float64:,}
in float64, {complex64:,} in complex64 and {complex128:,} in complex128. The reference is float64 for single precision
and mpmath for double. Where NumPy's float64 is correctly rounded it is the reference, and 0 means the same bits.
Measured on {machine}; the other libraries ran on the CPU ({versions}).

- The incomplete gamma and beta functions are compared on arguments from 1e-30 to 1,000.
- A dash: not compared. The library lacks the function or the dtype, or the row passes further arguments. SciPy's `yn`
and JAX's `exp1` and `expi` do not return promptly from these inputs.
- † Some results have a wrong NaN, infinity or sign of zero, by the special cases that tiops follows. They are left
out of the figure.
- ‡ For the other libraries, samples with a subnormal input or exact result are left out of the figure. The mark says
that the error there is over both the figure and the bound, as it is when subnormals are flushed.
- For tiops, subnormals count. The exception is single precision on a GPU, in the ops that may flush them: {flushing}.
"""


class Case(NamedTuple):
    name: str
    dtype: str

    @property
    def bound(self) -> float:
        return ROWS[self.name].bound(np.dtype(self.dtype))

    def inputs(self) -> list[Any]:
        arrays = samples(ROWS[self.name], np.dtype(self.dtype), COUNTS[self.dtype])
        if self.name not in INCOMPLETE:
            return arrays
        with np.errstate(invalid="ignore"):
            keep = np.logical_and.reduce([(array > 1e-30) & (array <= 1000) for array in arrays])
        return [array[keep] for array in arrays]

    def file(self, folder: str, column: str) -> Path:
        return Path(folder, f"{column}-{self.name}-{self.dtype}.npy")


class Score(NamedTuple):
    worst: float  # of the errors that are counted
    wrong_specials: bool
    wrong_subnormals: bool

    def __str__(self) -> str:
        digits = f"{self.worst:.2f}" if self.worst < 10 else f"{self.worst:.0f}"
        figure = "0" if self.worst == 0 else digits if self.worst < 1e4 else f"{self.worst:.0e}".replace("+", "")
        return figure.replace("e0", "e") + "†" * self.wrong_specials + "‡" * self.wrong_subnormals


def compute(column: str, cases: list[Case], folder: str) -> None:
    """Save the results of one device or one library. It needs a process of its own."""
    if column in DEVICES:
        for case in cases:
            np.save(case.file(folder, column), run(ROWS[case.name].op, case.inputs(), column))
        return
    lookup = PEERS[column]()
    warnings.simplefilter("ignore")
    for case in cases:
        row = ROWS[case.name]
        if row.call is not None and row.name not in SETTINGS:  # it is not the plain function of that name
            continue
        settings = [-float(row.reference(np.float64(x))) for x in SETTINGS.get(row.name, ())]
        if (column, row.name) not in ENDLESS and (function := lookup(row.name, *settings)):
            try:
                np.save(case.file(folder, column), np.asarray(function(*case.inputs())))
            except (TypeError, ValueError, RuntimeError) as error:  # each library has its own way to refuse a dtype
                if np.dtype(case.dtype).kind != "c":
                    print(f"{column} refuses {row.name} in {case.dtype}: {error}", file=sys.stderr)


def subnormal(array: Any, dtype: str) -> Any:
    wide, tiny = array.astype(complex), np.finfo(dtype).smallest_normal
    return np.logical_or(*((part != 0) & (np.abs(part) < tiny) for part in (wide.real, wide.imag)))


@np.errstate(all="ignore")
def score(case: Case, columns: list[str], folder: str) -> dict[str, Score]:
    """Compare every column with one set of references. An op that gives no floats has no scores."""
    dtype = np.load(case.file(folder, "cpu"), mmap_mode="r").dtype
    if dtype.kind not in "fc":
        return {}
    row, arrays = ROWS[case.name], case.inputs()
    expected = expected_values(row, arrays)
    tiny = np.logical_or.reduce([subnormal(array, case.dtype) for array in (*arrays, expected)])
    scores = {}
    for column in columns:
        if (path := case.file(folder, column)).exists():
            actual = np.load(path).astype(dtype)
            errors = errors_of(row, arrays, actual, expected, on_gpu=column in DEVICES and column != "cpu")
            excused = tiny & (column in PEERS)
            counted = errors[~excused]
            worst = float(counted[np.isfinite(counted)].max(initial=0))
            flushed = bool((errors[excused] > max(worst, case.bound)).any())
            scores[column] = Score(worst, bool(np.isinf(counted).any()), flushed)
    return scores


def measure(cases: list[Case], columns: list[str]) -> dict[Case, dict[str, Score]]:
    spawn, workers = multiprocessing.get_context("spawn"), cpu_threads()
    progress = partial(track, console=Console(stderr=True))
    with tempfile.TemporaryDirectory() as folder:

        def compute_apart(column: str) -> None:
            with ProcessPoolExecutor(1, spawn) as process:
                process.submit(compute, column, cases, folder).result()

        with ThreadPoolExecutor(workers) as threads:
            list(progress(threads.map(compute_apart, columns), "computing", len(columns)))
        with ProcessPoolExecutor(workers, spawn) as pool:
            scores = progress(pool.map(partial(score, columns=columns, folder=folder), cases), "comparing", len(cases))
            return {case: found for case, found in zip(cases, scores, strict=True) if found}


def listed(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names) or "none"


def wrapped(text: str) -> str:
    """Refill each paragraph and each item of a list."""
    paragraphs = [paragraph.replace("\n- ", "\0- ").split("\0") for paragraph in text.strip().split("\n\n")]
    return "\n\n".join(
        "\n".join(textwrap.fill(item, 120, subsequent_indent="  " * item.startswith("- ")) for item in items)
        for items in paragraphs
    )


def table(scores: dict[Case, dict[str, Score]], dtypes: tuple[str, ...], columns: list[str]) -> str:
    lines = [["Function", "Bound", *(DEVICES.get(column, column) for column in columns)], ["---"] * (len(columns) + 2)]
    exact = []
    for name in sorted({case.name for case in scores if case.dtype in dtypes}, key=lambda name: ("." in name, name)):
        pair = [Case(name, dtype) for dtype in dtypes]
        if not any(any(scores[case][column]) for case in pair for column in columns if column in DEVICES):
            exact.append(name)
            continue
        bounds = dict.fromkeys(f"{case.bound:g}" for case in pair)
        cells = [" / ".join(str(scores[case].get(column, "-")) for case in pair) for column in columns]
        lines.append([f"`{name}`", " / ".join(bounds), *(cell.replace("- / -", "-") for cell in cells)])
    text = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return f"{text}\n\n{wrapped(f'Exact in tiops on every sample: {listed(exact)}.')}" if exact else text


def report(scores: dict[Case, dict[str, Score]], columns: list[str]) -> str:
    flushing = listed(sorted({case.name for case in scores if ROWS[case.name].flushes}))
    machine = f"{platform.system()} {platform.machine()}"
    notes = wrapped(NOTES.format(**COUNTS, machine=machine, versions=versions(), flushing=flushing))
    return "\n\n".join(
        [notes, *(f"### {title}\n\n{table(scores, dtypes, columns)}" for title, dtypes in TABLES.items())]
    )


def main() -> int:
    rows = {name: row for name, row in ROWS.items() if row.elementwise}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", metavar="OP", help="measure only these, and print the tables instead")
    parser.add_argument("--gpu", default="vulkan", choices=list(DEVICES)[1:], help="the device beside the CPU")
    parser.add_argument("--page", type=Path, help="write into this page, even when ops are named")
    options = parser.parse_args()
    if unknown := [name for name in options.ops if name not in rows]:
        parser.error(f"unknown op {', '.join(unknown)}; choose from {', '.join(sorted(rows))}")
    page = options.page or (None if options.ops else PAGE)
    if page and END not in page.read_text(encoding="utf-8").partition(BEGIN)[2]:
        parser.error(f"{page} needs the line {BEGIN}, and after it the line {END}")

    cases = [Case(name, dtype) for name in options.ops or rows for dtype in COUNTS if dtype in rows[name].dtypes]
    columns = ["cpu", options.gpu, *PEERS]
    scores = measure(cases, columns)
    if page:
        before, _, rest = page.read_text(encoding="utf-8").partition(BEGIN)
        page.write_text(f"{before}{BEGIN}\n\n{report(scores, columns)}\n\n{rest[rest.index(END) :]}", encoding="utf-8")
    else:
        print(report(scores, columns))

    failures = [
        f"{case.name} in {case.dtype} on '{device}' is over its bound of {case.bound:g} ULP: {found[device]}"
        for case, found in scores.items()
        for device in ("cpu", options.gpu)
        if found[device].worst > case.bound or found[device].wrong_specials
    ]
    for failure in failures:
        print(failure, file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
