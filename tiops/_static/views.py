"""Updates in a Program. The root of the view gets a new value, and so do the root's live views.

Where a listed function gave the view, only a run can tell which ops make it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tiops import _trees
from tiops._compiler.graph import Spec
from tiops._compiler.primitives import STORE, Primitive, Update
from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.elementwise import COPY
from tiops._dispatch.kinds.view import Embed, View
from tiops._dispatch.op import Plan, Signature
from tiops._errors import TraceError
from tiops._ops.create.filled import zeros
from tiops._ops.index.updates import is_taped
from tiops._ops.shape.views import PERMUTE, RESHAPE, reshape
from tiops._runtime.process import interrupts
from tiops._shapes import is_empty
from tiops._static.calls import Arguments, Use
from tiops._tensor.placeholder import Placeholder
from tiops._tensor.tensor import Layout, Tensor, view
from tiops._tensor.views import ViewOp, root_of, steps_to, views_of
from tiops._transforms.autograd.views import check_update

_BASE = "<base>"


@dataclass(frozen=True, eq=False, kw_only=True)
class Overwrite(Embed):
    """Gives a copy of its first input, with the second in the place of its `view`."""

    def infer(self, specs: Sequence[Spec], **params: Any) -> Signature:
        x = specs[0]
        assert isinstance(x, Layout)
        return Signature((x.dtype, params["view"].dtype_for(x.dtype)), x.dtype, x.shape)

    def _background(self, device: str, specs: Sequence[Spec], signature: Signature) -> Plan:
        copy = COPY.plan(device, specs[:1], COPY.infer(specs[:1]))
        return lambda inputs: copy(inputs[:1])


def _covered_gradient(g: Tensor, view: View, arguments: Any) -> Tensor:
    hole = zeros(apply(view, g, **dict(arguments)).shape, view.dtype_for(g.dtype), device=g.device)
    return apply(OVERWRITE, g, hole, view=view, arguments=arguments)


OVERWRITE: Overwrite = Overwrite(
    name="overwrite",
    inputs=("x", "values"),
    gradients={"x": _covered_gradient, "values": lambda g, view, arguments: apply(view, g, **dict(arguments))},
)


def view_again(root: Tensor, steps: Sequence[ViewOp]) -> Tensor:
    for op, params in steps:
        root = apply(op, root, **params)
    return root


def _as_root(values: Tensor) -> Tensor:
    """Return traced values in dense memory of their own, as the views of a root expect."""
    buffer = values._buffer
    return apply(COPY, values) if isinstance(buffer, Placeholder) and buffer._link is not None else values


def with_update(root: Tensor, steps: Sequence[ViewOp], values: Tensor) -> Tensor:
    """Return what a tensor would be after a write through the view that some steps make of it."""
    parents = [root]
    for op, params in steps[:-1]:
        parents.append(apply(op, parents[-1], **params))
    for parent, (op, params) in zip(parents[::-1], steps[::-1], strict=False):
        if op is RESHAPE:
            values = reshape(values, parent.shape)
        elif op is PERMUTE:
            values = apply(PERMUTE, values, axes=tuple(map(params["axes"].index, range(parent.ndim))))
        else:
            values = apply(OVERWRITE, parent, values, view=op, arguments=tuple(params.items()))
    return _as_root(values)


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


def _write(target: Any, values: Tensor) -> None:
    root = root_of(target)
    whole, values = view(root, root.var.layout), values.detach()
    if target is not root:
        values = with_update(whole, steps_to(target), values)
    root.var = _as_root(values)._buffer.var  # type: ignore[union-attr]
    for buffer in views_of(root):
        buffer.var = view_again(whole, steps_to(buffer))._buffer.var  # type: ignore[union-attr]
    root.version += 1


def list_update(name: str, target: Tensor, *inputs: Tensor, op: Update = STORE, changes: bool = True) -> None:
    """What `commit` does in a Program."""
    values, changes = op.result_for(target, *inputs), changes and not is_empty(target.shape)
    if not is_taped(target, values):
        return _write(target._buffer, values) if changes else None
    check_update(name, target)
    root = root_of(target)
    views = [item for item in views_of(root) if item._tracked or not root._tracked]
    updated = values if root is target else with_update(root, steps_to(target), values)
    with interrupts.deferred():  # or the new values could keep the gradient of the old
        if changes:
            _write(root._buffer, updated)
        root._tracked, root._node, root._buffer.rewritten = True, updated._node, updated._node.number
        for item in views:
            item._tracked, item._node = True, view_again(root, steps_to(item))._node
