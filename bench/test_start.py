"""Times a new process from `import tiops` to a first result with a warm cache, or through `import torch` alone."""

import importlib.util
import math
import os
import subprocess
import sys

import pytest
from tables import rows_of

PROGRAMS = {
    "tiops": "import tiops; result = tiops.exp(tiops.ones(16)).numpy()[0]",
    "torch": f"import torch; result = {math.e}",
}


@rows_of("start")
def test_new_process(benchmark, timer, library, device, table, row):
    """The process waits for a line before it imports, so the interpreter's own start and exit are off the clock."""
    if importlib.util.find_spec(library) is None:
        pytest.skip("is not installed")
    program = f"print(flush=True); input(); {PROGRAMS[library]}; print(result, flush=True)"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    environment = {**os.environ, "TIOPS_DEVICE": device, "PYTHONDONTWRITEBYTECODE": ""}  # installed code has bytecode

    def launch():
        process = subprocess.Popen([sys.executable, "-c", program], env=environment, **pipes)
        process.stdout.readline()
        return (process,), {}

    def first_result(process):
        print(file=process.stdin, flush=True)
        assert float(process.stdout.readline()) == pytest.approx(math.e)

    def finish(process):
        process.communicate()
        assert process.returncode == 0

    warming = launch()[0]  # fills the kernel cache, and the system's cache of files
    first_result(*warming)
    finish(*warming)
    benchmark.pedantic(first_result, setup=launch, teardown=finish, rounds=1 if timer.quick else 3)
