"""Has Mesa compile the cases. Run as a program, this is the process on the stand-in for an M1."""

import ctypes
import json
import os
import subprocess
import sys
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

from apple.cases import CASES
from apple.disassembly import Kernel, kernels_in
from tiops._backends.gpu import schedule as gpu

_ROOT = Path(__file__).parents[2]
_BEGIN, _END = "\n=== begin\n", "\n=== end "


class Compiled(NamedTuple):
    kernels: list[Kernel]
    elements: float  # that a turn of Taichi's loop takes, in the last kernel
    bytes_moved: int  # for each element


def compiled(names: Sequence[str]) -> dict[str, Compiled]:
    """Return the machine code of some cases. A process compiles a kernel only once, for the first that has its work."""
    variables = {"AGX_MESA_DEBUG": "shaders,shaderdb", "PYTHONPATH": f"{_ROOT / 'bench'}:{_ROOT}"}
    command = ["sh", _ROOT / "scripts/on_apple_gpu.sh", sys.executable, "-m", "apple.compile", *names]
    done = subprocess.run(command, env=os.environ | variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    output = done.stdout.decode(errors="replace")
    if done.returncode:
        raise RuntimeError(f"the kernels did not compile:\n{output[-4000:]}")
    sections = (section.split(_END) for section in output.split(_BEGIN)[1:])
    found: dict[str, Compiled] = {}
    for name, (listing, rest) in zip(names, sections, strict=True):
        first, *traffic = json.loads(rest.splitlines()[0])
        found[name] = Compiled(kernels_in(listing) or found[first].kernels, *traffic)
    return found


def _say(text: str) -> None:
    ctypes.CDLL(None).fflush(None)  # Mesa's listing must come first
    print(text, flush=True)


def _compile(name: str, firsts: dict[Hashable, str]) -> None:
    case, jobs, plan = CASES[name], [], gpu.plan

    def watched_plan(engine: Any, kernel: Any, job: Any, *rest: Any) -> Any:
        jobs.append(job)
        return plan(engine, kernel, job, *rest)

    tensors = case.tensors()
    _say(_BEGIN)
    with patch.object(gpu, "plan", watched_plan):
        case.call(*tensors)
    views = [operand for job in jobs[-1:] for operand in job.operands if operand.dtype and operand.strides]
    traffic = case.traffic or (jobs[-1].together if jobs else 1, sum(operand.itemsize for operand in views))
    _say(_END + json.dumps([firsts.setdefault(jobs[-1].work if jobs else name, name), *traffic]))


if __name__ == "__main__":
    seen: dict[Hashable, str] = {}
    for argument in sys.argv[1:]:
        _compile(argument, seen)
