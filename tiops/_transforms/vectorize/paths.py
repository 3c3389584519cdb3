"""Runs a function once for each path through its branches, and joins the results."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tiops import _dtypes, _trees
from tiops._compiler.graph import Var
from tiops._dispatch.inputs import as_input
from tiops._dispatch.op import spec_of
from tiops._dispatch.symbols import Symbol
from tiops._dtypes import DType, Weak
from tiops._tensor.tensor import Tensor
from tiops._transforms.vectorize.tracer import MOST_PATHS, Operand, ScalarTracer

_Answers = tuple[bool, ...]


def operands_of(tracer: ScalarTracer, what: str, leaves: Sequence[Any]) -> list[Operand]:
    for leaf in leaves:
        if not isinstance(leaf, Tensor | Symbol | int | float | complex | np.generic | np.ndarray):
            raise TypeError(f"{tracer.name}: {what} must be made of numbers on every path, got {type(leaf).__name__}")
    return [tracer.operand(as_input(tracer.name, leaf, "cpu")) for leaf in leaves]


def type_of(item: Operand) -> DType | Weak:
    return item.dtype if isinstance(item, Var) else spec_of(item).dtype


def joined(op: str, types: Sequence[DType | Weak]) -> DType | Weak:
    """Return the type that holds values of several. It is weak if they all are."""
    if any(isinstance(item, np.dtype) for item in types):
        return _dtypes.promote(op, types)
    return next((weak for weak in (complex, float, int) if weak in types), bool)


class Paths:
    """What a function returns on each path, traced in the tracer's current scope."""

    def __init__(self, tracer: ScalarTracer, what: str, function: Callable[[], Any]) -> None:
        self._tracer, self.scope = tracer, tracer.scopes[-1]
        self._conditions: dict[_Answers, Var] = {}  # each by the answers that lead to it
        self._results: dict[_Answers, list[Operand]] = {}
        scope, structures = self.scope, []
        scripts: list[_Answers] = [()]
        while scripts:
            scope.script, scope.path, scope.questions = scripts.pop(), {}, 0
            leaves, structure = _trees.flatten(function())
            structures.append(structure)
            answers = tuple(scope.path.values())
            self._results[answers] = operands_of(tracer, what, leaves)
            if structure != structures[0]:
                raise TypeError(f"{tracer.name}: {what} must have the same length and nesting on every path")
            for depth, condition in list(enumerate(scope.path))[len(scope.script) :]:
                self._conditions[answers[:depth]] = condition
                scripts.append((*answers[:depth], False))
            if len(self._results) + len(scripts) > MOST_PATHS:
                tracer.refuse_branches()
        scope.path = {}
        self.structure = structures[0]
        columns = zip(*self._results.values(), strict=True)
        self.types = [joined(tracer.name, [*map(type_of, column)]) for column in columns]

    def merged(self, dtypes: Sequence[DType]) -> list[Var]:
        """Return each result in a dtype, selected by the conditions."""
        tracer = self._tracer
        with tracer.inside(self.scope):
            results = {answers: [*map(tracer.converted, items, dtypes)] for answers, items in self._results.items()}
            for answers, condition in reversed(self._conditions.items()):
                pairs = zip(results[(*answers, True)], results[(*answers, False)], strict=True)
                results[answers] = [tracer.select(condition, yes, no) for yes, no in pairs]
        return results[()]
