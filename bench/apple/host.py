"""What a warm call costs the host: `make bench-host` runs it on the stand-in for an M1, where no kernel executes.

The times are the process's CPU time, so they hold tiops, Taichi and Mesa's Vulkan driver, and the periodic waits.
"""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import tiops

_ROOT = Path(__file__).parents[2]
_CALLS, _ROUNDS = 2048, 9


def microseconds(call: Callable[[], object]) -> float:
    """Return the median over some rounds. Each result lives until the next is made, as in a program."""
    rounds, result = [], call()
    for _ in range(_ROUNDS):
        start = time.process_time()
        for _ in range(_CALLS):
            result = call()
        tiops.synchronize()
        rounds.append((time.process_time() - start) / _CALLS * 1e6)
    del result
    return statistics.median(rounds)


def measure() -> None:
    x, y = (tiops.to_tensor(np.ones((512, 768), np.float32)) for _ in range(2))
    fused = tiops.jit(lambda x, y: tiops.exp(x * 2) + y)
    calls = {
        "exp(x)": lambda: tiops.exp(x),
        "x + y": lambda: x + y,
        "x * 2": lambda: x * 2,
        "x.sum(1)": lambda: x.sum(1),
        "jit(exp(x * 2) + y)": lambda: fused(x, y),
    }
    for name, call in calls.items():
        print(f"{name:<20} {microseconds(call):5.1f} us")


if __name__ == "__main__":
    if sys.argv[1:] == ["--here"]:  # on the default device
        measure()
    else:
        command = ["sh", _ROOT / "scripts/on_apple_gpu.sh", sys.executable, "-m", "apple.host", "--here"]
        sys.exit(subprocess.run(command, env=os.environ | {"PYTHONPATH": f"{_ROOT / 'bench'}:{_ROOT}"}).returncode)
