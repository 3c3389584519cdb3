"""Runs cases on their ordinary inputs, with kernels that raise where they would take a rare path."""

import sys
from typing import Any

from apple.cases import CASES
from tiops._backends.gpu.fft.kernel import Pass
from tiops._backends.linalg.elimination import Solve
from tiops._compiler.scalar_function import GraphFunction
from tiops._scalar import control
from tiops._scalar.values import integer

_trace, _taken = GraphFunction.__call__, []


def _watched_function(*arguments: Any, trace: Any = _trace) -> Any:
    _taken.append(control.Variable(integer(0)))
    results = trace(*arguments)
    control.require(_taken.pop().value == 0, "a rare path was taken")
    return results


def _watch(kind: Any) -> None:
    """Do the same for the work of a workgroup."""

    def compute(work: Any, group: Any, trace: Any = kind.compute) -> None:
        _watched_function(work, group, trace=trace)
        group.report_faults()

    kind.compute = compute


def _noted_branch(condition: Any, special: Any, usual: Any) -> Any:
    if _taken:
        _taken[-1].set_if(condition, 1)
    return usual


if __name__ == "__main__":
    GraphFunction.__call__, control._branched = _watched_function, _noted_branch
    _watch(Pass)
    _watch(Solve)
    for name in sys.argv[1:]:
        try:
            CASES[name].call(*CASES[name].tensors()).numpy()
        except ValueError as error:
            print(f"{name}: {error}")
