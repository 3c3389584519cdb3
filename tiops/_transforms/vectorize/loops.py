"""A loop that runs in the kernel, as long as each element needs."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from tiops import _dtypes, _trees
from tiops._compiler.graph import Graph
from tiops._dispatch.interpreters import is_recording
from tiops._dtypes import DType, Weak
from tiops._errors import GradientError
from tiops._tensor.tensor import Tensor
from tiops._transforms.autograd.modes import recording
from tiops._transforms.autograd.nodes import Edge, VjpNode
from tiops._transforms.vectorize.numbers import Number
from tiops._transforms.vectorize.paths import Paths, joined, operands_of, type_of
from tiops._transforms.vectorize.subgraphs import While
from tiops._transforms.vectorize.tracer import ScalarTracer, Scope


class _Turn:
    """One turn of a loop, traced for a state of given types."""

    def __init__(
        self, tracer: ScalarTracer, cond: Any, body: Any, structure: Any, types: Sequence[DType | Weak]
    ) -> None:
        self.scope = Scope()
        self.dtypes = [_dtypes.promote("while_loop", [item]) for item in types]
        self.state = [*map(self.scope.input, self.dtypes)]

        def state() -> Any:
            pairs = zip(types, self.state, strict=True)
            # A state that is still weak is traced only for its types.
            items = (Number(t(1)) if isinstance(t, type) else tracer.tensor(var) for t, var in pairs)
            return _trees.unflatten(structure, items)

        def advance() -> list[Any]:
            return _trees.leaves_along("while_loop", "the body's result", structure, body(state()))

        with tracer.inside(self.scope), recording(False):
            self.cond = Paths(tracer, "the result of while_loop's cond", lambda: cond(state()))
            self.body = Paths(tracer, "the result of while_loop's body", advance)
        if self.cond.structure is not None:
            raise TypeError("while_loop: cond must return one truth value")
        if self.body.structure != _trees.flatten([None] * len(types))[1]:
            raise ValueError("while_loop: the body's result must be nested as the state is")

    def settled(self, types: Sequence[DType | Weak]) -> list[DType | Weak]:
        """Give dtypes to the numbers that met none. A float is as precise as any other that the loop uses."""
        used = [var.dtype for node in self.scope.nodes.values() for var in node.inputs]
        floats = [_dtypes.real_of(dtype) for dtype in (*used, *self.dtypes) if _dtypes.is_inexact(dtype)]
        widest = _dtypes.promote("while_loop", [_dtypes.get_default_dtype(), *floats])
        return [
            _dtypes.promote("while_loop", [item, widest] if item is float or item is complex else [item])
            for item in types
        ]


def _no_gradient(*arguments: object) -> NoReturn:
    raise GradientError(
        "while_loop: a loop has no gradient; give the function one with tiops.custom_vjp, or .detach() the result"
    )


def loop_each_element(tracer: ScalarTracer, cond: Callable[[Any], Any], body: Callable[[Any], Any], state: Any) -> Any:
    """Serve `while_loop` inside a vectorized function."""
    if not callable(cond) or not callable(body):
        raise TypeError("while_loop: cond and body must be functions of the state")
    leaves, structure = _trees.flatten(state)
    first = operands_of(tracer, "while_loop's state", leaves)
    types = [*map(type_of, first)]
    while True:  # types only widen, so this ends
        turn = _Turn(tracer, cond, body, structure, types)
        wider = [joined("while_loop", pair) for pair in zip(types, turn.body.types, strict=True)]
        if any(new is not old for new, old in zip(wider, types, strict=True)):
            types = wider
        elif all(isinstance(item, np.dtype) for item in types):
            break
        else:
            types = turn.settled(types)

    scope, results = turn.scope, (turn.cond.merged([_dtypes.bool_]), turn.body.merged(turn.dtypes))
    fixed = [var for var in scope.needed([*results[0], *results[1]]) if var not in scope.variables]
    loop = While(tracer.name, *(Graph([*turn.state, *fixed], outputs) for outputs in results))
    final = [*map(tracer.tensor, tracer.add(loop, [*map(tracer.converted, first, turn.dtypes), *fixed], turn.dtypes))]

    tracked = [item for item in (*leaves, *scope.tracked) if isinstance(item, Tensor) and item._tracked]
    if tracked and is_recording():
        vjp_node = VjpNode("while_loop", [Edge.to(*pair) for pair in enumerate(tracked)], _no_gradient)
        final = [vjp_node.output(*pair) for pair in enumerate(final)]
    return _trees.unflatten(structure, final)
