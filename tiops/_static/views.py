"""Updates through a view that a listed function gave. Only a run can tell which ops make that view."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tiops import _trees
from tiops._compiler.primitives import Primitive
from tiops._dispatch.apply import apply
from tiops._dispatch.interpreters import is_recording
from tiops._dispatch.kinds.elementwise import COPY
from tiops._dispatch.kinds.view import ALIAS
from tiops._errors import TraceError
from tiops._ops.index.updates import with_update
from tiops._static.calls import Arguments, Use
from tiops._tensor.placeholder import Placeholder
from tiops._tensor.tensor import Layout, Tensor, view
from tiops._tensor.views import root_of, steps_to

_BASE = "<base>"


def twin(x: Tensor) -> Tensor:
    """Return a traced tensor's value as a root of its own. A graph's values never change, so it needs no copy."""
    assert isinstance(x._buffer, Placeholder)
    if x._layout != Layout.dense(*x._layout[:3]):
        return apply(COPY, x)
    found = view(Placeholder(x._buffer.owner, x._buffer.var), x._layout)
    if x._tracked and is_recording():
        found._tracked, found._node = True, apply(ALIAS, x)._node
    return found


@dataclass(eq=False)
class FunctionView(Primitive):
    """Stands for a View op in a view's link: a call, of which one result is a view of one argument."""

    name: str
    function: Callable[..., Any]
    others: Any  # the positional arguments and the keywords as they were listed, with _BASE for that one
    position: int  # among the leaves that it returns

    @staticmethod
    def of(name: str, function: Callable[..., Any], arguments: Arguments, base: Use, position: int) -> "FunctionView":
        return FunctionView(name, function, arguments.mapped(lambda leaf: _BASE if leaf is base else leaf), position)

    def again(self, base: Tensor, others: Any) -> Tensor:
        positional, keywords = Arguments(*_trees.flatten(others)).mapped(lambda leaf: base if leaf is _BASE else leaf)
        found: Tensor = _trees.flatten(self.function(*positional, **keywords))[0][self.position]
        if root_of(found._buffer) is not root_of(base._buffer):  # type: ignore[type-var]
            raise TraceError(
                f"in-place update: with a free size, {self.name} was taken to give a view, but it gives a copy; "
                "call .copy() on its result"
            )
        return found

    def overwritten(self, base: Tensor, values: Tensor, others: Any) -> Tensor:
        """Return what the base would be after a write through the view."""
        steps = steps_to(self.again(base, others)._buffer)[len(steps_to(base._buffer)) :]  # type: ignore[arg-type]
        return with_update(base, steps, values)


def through(root: Tensor, steps: Sequence[tuple[Any, Any]]) -> Tensor:
    """Return the view that some steps make. Each is a View and its params, or a FunctionView and its `others`."""
    for op, given in steps:
        root = op.again(root, given) if isinstance(op, FunctionView) else apply(op, root, **given)
    return root
