"""Runs a file of benchmarks in a process of its own, and prints verdicts."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path


def run_benchmarks(name: str, *options: str, **environment: str) -> list[dict]:
    """Return each benchmark's `extra_info`, with its least time as `seconds`."""
    with tempfile.TemporaryDirectory() as folder:
        report, tests = Path(folder, "report.json"), Path(__file__).with_name(name)
        command = [sys.executable, "-m", "pytest", "-q", tests, f"--benchmark-json={report}", *options]
        done = subprocess.run(command, capture_output=True, text=True, env={**os.environ, **environment})
        if done.returncode:
            sys.exit(f"{name} {' '.join(options)} failed:\n{done.stdout}{done.stderr}")
        results = json.loads(report.read_text())["benchmarks"]
    return [{**result["extra_info"], "seconds": result["stats"]["min"]} for result in results]


def report_targets(targets: list[tuple[str, float, str, float]]) -> int:
    """Print rows of a name, a measured value, "at least" or "at most", and a limit. Return 1 if one is missed."""
    print("\n| measure | measured | target | |\n|---|---:|---|---|")
    missed = False
    for name, value, side, limit in targets:
        met = value >= limit if side == "at least" else value <= limit
        missed |= not met
        print(f"| {name} | {value:.2f} | {side} {limit:g} | {'met' if met else 'MISSED'} |")
    return int(missed)
