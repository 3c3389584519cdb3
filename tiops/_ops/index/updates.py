"""A write through a view, as the tape and graphs see it: its root gets a new value, and so do the root's live views."""

from collections.abc import Sequence
from typing import Any

from tiops._backends.gpu import faults
from tiops._dispatch import interpreters
from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.elementwise import COPY
from tiops._dispatch.kinds.view import Overwrite, View
from tiops._errors import GradientError
from tiops._ops.create.filled import zeros
from tiops._ops.shape.views import PERMUTE, RESHAPE, reshape
from tiops._runtime.process import interrupts
from tiops._shapes import is_empty
from tiops._tensor.copies import overlaps, write
from tiops._tensor.placeholder import Placeholder
from tiops._tensor.tensor import Tensor, view
from tiops._tensor.views import ViewOp, root_of, steps_to, views_of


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


def _family(buffer: Placeholder) -> list[Placeholder]:
    root = root_of(buffer)
    return [root, *views_of(root)]


def _write_in_graph(target: Placeholder, values: Tensor) -> None:
    root, *views = _family(target)
    whole, values = view(root, root.var.layout), values.detach()
    if target is not root:
        values = with_update(whole, steps_to(target), values)
    root.var = _as_root(values)._buffer.var  # type: ignore[union-attr]
    for buffer in views:
        buffer.var = view_again(whole, steps_to(buffer))._buffer.var  # type: ignore[union-attr]
    for buffer in (root, *views):
        buffer.version += 1


def is_taped(target: Tensor, *inputs: object) -> bool:
    """Return whether the tape must know of an update of a tensor from some inputs."""
    tensors = (item for item in (root_of(target), *inputs) if isinstance(item, Tensor))
    return any(tensor._tracked for tensor in tensors) and interpreters.is_recording()


def _check_tape(name: str, target: Tensor) -> None:
    root = root_of(target)
    if root._tracked and root._node is None:
        what = "a leaf" if root is target else "a view of a leaf"
        raise GradientError(f"{name}: the tensor is {what} that needs a gradient; update it inside `with no_grad():`")
    if root._tracked and not target._tracked:
        raise GradientError(
            f"{name}: the tensor is a view that was made off the tape, of one that is on it; make the view and "
            "update it both inside `with no_grad():`, or both outside"
        )


def commit(name: str, target: Tensor, values: Tensor, *, changes: bool = True) -> None:
    """Give a writable tensor the values, and the place on the tape, of an op's result of its shape and dtype.

    If nothing changes, nothing is written, so that the gradients which need the old values still have them.
    """
    faults.check(values._buffer)  # a failed result must not spoil a valid tensor
    changes = changes and not is_empty(target.shape)
    if not is_taped(target, values):
        if changes:
            _write(target, values)
        return
    _check_tape(name, target)
    root = root_of(target)
    views = [item for item in views_of(root) if item._tracked or not root._tracked]
    updated = values if root is target else with_update(root, steps_to(target), values)
    with interrupts.deferred():  # or the new values could keep the gradient of the old
        if changes:
            _write(*((root, updated) if isinstance(root._buffer, Placeholder) else (target, values)))
        root._tracked, root._node = True, updated._node
        for buffer in _family(root._buffer) if isinstance(root._buffer, Placeholder) else [root._buffer]:
            buffer.rewritten = updated._node.number
        for item in views:
            item._tracked, item._node = True, view_again(root, steps_to(item))._node


def _write(target: Tensor, values: Tensor) -> None:
    if isinstance(target._buffer, Placeholder):
        _write_in_graph(target._buffer, values)
    else:
        write(target, apply(COPY, values.detach()) if overlaps(target, values) else values)
