"""Runs cases on their ordinary inputs, with kernels that raise where they would take a rare path."""

import sys
from typing import Any

from apple.cases import CASES
from tiops._core.formula import Formula
from tiops._math import control
from tiops._math.values import integer

_trace, _taken = Formula.__call__, []


def _watched_formula(*arguments: Any) -> Any:
    _taken.append(control.Variable(integer(0)))
    results = _trace(*arguments)
    control.require(_taken.pop().value == 0, "a rare path was taken")
    return results


def _noted_branch(condition: Any, special: Any, usual: Any) -> Any:
    if _taken:
        _taken[-1].set_if(condition, 1)
    return usual


if __name__ == "__main__":
    Formula.__call__, control._branched = _watched_formula, _noted_branch
    for name in sys.argv[1:]:
        try:
            CASES[name].call(*CASES[name].tensors()).numpy()
        except ValueError as error:
            print(f"{name}: {error}")
