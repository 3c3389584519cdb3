"""A loop that runs in the kernel, as long as each element needs."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from tiops import _dtypes, _trees
from tiops._autograd.nodes import Edge, Joint
from tiops._autograd.recording import is_recording, recording
from tiops._core import tracing
from tiops._core.tensor import Tensor
from tiops._dtypes import DType, Weak
from tiops._errors import GradientError, TraceError
from tiops._vectorize.numbers import Number
from tiops._vectorize.paths import Paths, joined, operands_of, type_of
from tiops._vectorize.program import Loop, Pick
from tiops._vectorize.tracer import ScalarTracer, Scope, Term

_NO_SLOT = -1  # a state that is still weak is traced only for its types


class _Turn:
    """One turn of a loop, traced for a state of given types."""

    def __init__(
        self, tracer: ScalarTracer, cond: Any, body: Any, structure: Any, types: Sequence[DType | Weak]
    ) -> None:
        self.scope = Scope()
        self.dtypes = [_dtypes.promote("while_loop", [item]) for item in types]
        self.state = [Term(self.scope, dtype) for dtype in self.dtypes]

        def state() -> Any:
            pairs = zip(types, self.state, strict=True)
            items = (Number.argument(t, _NO_SLOT) if isinstance(t, type) else tracer.tensor(term) for t, term in pairs)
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
        used = [term.dtype for made in self.scope.terms.values() for term in made.operands]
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


def while_loop(cond: Callable[[Any], Any], body: Callable[[Any], Any], state: Any) -> Any:
    """Inside a vectorized function, do `while cond(state): state = body(state)` and return the state.

    The state is a number, or nested tuples, lists and dicts of them. Each takes the dtype that holds both its first
    value and what the body makes of it. The loop has no gradient.
    """
    tracer = tracing.current.get()
    if not isinstance(tracer, ScalarTracer):
        raise TraceError("while_loop: it loops for each element, so call it inside a @tiops.vectorize function")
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
    fixed = [term for term in scope.needed([*results[0], *results[1]]) if term.scope is not scope]
    loop = Loop(*(scope.program("while_loop", [*turn.state, *fixed], terms) for terms in results))
    whole = tracer.term(loop, [*map(tracer.converted, first, turn.dtypes), *fixed], _dtypes.bool_)
    final = [tracer.tensor(tracer.term(Pick(at), [whole], dtype)) for at, dtype in enumerate(turn.dtypes)]

    tracked = [item for item in (*leaves, *scope.tracked) if isinstance(item, Tensor) and item._tracked]
    if tracked and is_recording():
        joint = Joint("while_loop", [Edge.to(*pair) for pair in enumerate(tracked)], _no_gradient)
        final = [joint.output(*pair) for pair in enumerate(final)]
    return _trees.unflatten(structure, final)
