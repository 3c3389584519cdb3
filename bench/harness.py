"""Runs a file of benchmarks in a process of its own, and prints tables and verdicts."""

import json
import operator
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import pytest

_SIDES = {"at least": operator.ge, "at most": operator.le, "under": operator.lt}


def run_benchmarks(name: str, *options: str, **environment: str) -> list[dict]:
    """Return each benchmark's `extra_info` with its least time as `seconds`, or the reason that it is `missing`."""
    with tempfile.TemporaryDirectory() as folder:
        results, tests = Path(folder, "results"), Path(__file__).with_name(name)
        results.touch()
        command = [sys.executable, "-m", "pytest", "-q", "--tb=short", tests, f"--results={results}", *options]
        done = subprocess.run(command, capture_output=True, text=True, env={**os.environ, **environment})
        if done.returncode not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
            sys.exit(f"{name} {' '.join(options)} failed:\n{done.stdout}{done.stderr}")
        return [json.loads(line) for line in results.read_text().splitlines()]


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], words: Sequence[int] = (0,)) -> None:
    """Print a Markdown table. The columns in `words` are aligned left, and the rest right."""
    rule = "".join("---|" if column in words else "---:|" for column in range(len(header)))
    lines = ["|" + "".join(f" {cell} |" if cell else " |" for cell in row) for row in (header, *rows)]
    print("", lines[0], f"|{rule}", *lines[1:], sep="\n")


def report_targets(targets: list[tuple[str, float, str, float]]) -> int:
    """Print rows of a name, a measured value, a side such as "at least", and a limit. Return 1 if one is missed."""
    rows = [
        (name, f"{value:.2f}", f"{side} {limit:g}", "met" if _SIDES[side](value, limit) else "MISSED")
        for name, value, side, limit in targets
    ]
    print_table(("measure", "measured", "target", ""), rows, words=(0, 2, 3))
    return int(any(row[-1] == "MISSED" for row in rows))
