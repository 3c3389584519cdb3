"""Walks the tape from a result back to its leaves."""

from collections import Counter
from typing import Any

from tiops import _dtypes
from tiops._autograd.tape import Edge, Node, Saved, parameters_of, recording
from tiops._core import host
from tiops._core.apply import apply
from tiops._core.tensor import Layout, Tensor, TensorLike, view
from tiops._core.views import COPY
from tiops._errors import GradientError
from tiops._ops.conversion import astype
from tiops._ops.creation import ones
from tiops._ops.reduction import sum as sum_over


def backward(root: Tensor, grad: TensorLike | None, *, retain_graph: bool) -> None:
    if not root._tracked:
        raise GradientError(
            "backward: this tensor is not on the tape; make an input with stop_gradient=False, outside no_grad"
        )
    with recording(False):
        nodes = _ordered(root._node)
        totals = [
            (leaf, apply(COPY, gradient) if leaf._grad is None else leaf._grad + gradient)
            for leaf, gradient in _propagate(root, _seed(root, grad), nodes).items()
            if isinstance(leaf, Tensor) and leaf._tracked
        ]
    # Nothing changes until every gradient is in hand, so an error above loses nothing.
    for leaf, total in totals:
        leaf._grad = total
    if not retain_graph:
        for node in nodes:
            node.values, node.edges = None, []


def _seed(root: Tensor, grad: TensorLike | None) -> Tensor:
    if grad is None:
        if root.size != 1 or root.dtype.kind == "c":
            raise ValueError(
                f"backward: a {root.dtype} tensor of shape {root.shape} is not one real number; "
                "pass `grad`, or call .sum() first"
            )
        return ones(root.shape, root.dtype, device=root.device)
    if not isinstance(grad, Tensor):
        grad = host.from_array("backward", host.as_array("backward", grad, root.dtype), root._layout.device)
    if grad.shape != root.shape:
        raise ValueError(f"backward: grad has shape {grad.shape}, but the tensor has {root.shape}")
    if grad.device != root.device:
        raise ValueError(f"backward: grad is on '{grad.device}', but the tensor is on '{root.device}'")
    return astype(grad, root.dtype, copy=False)


def _ordered(root: Node | None) -> list[Node]:
    """Return the nodes behind a root, each before those that made its inputs. No recursion: graphs are deep."""
    if root is None:
        return []
    users: Counter[Node] = Counter()
    stack = [root]
    while stack:
        for edge in stack.pop().edges:
            if isinstance(edge.source, Node):
                users[edge.source] += 1
                if users[edge.source] == 1:
                    stack.append(edge.source)
    order = [root]
    for node in order:
        for edge in node.edges:
            if isinstance(edge.source, Node):
                users[edge.source] -= 1
                if not users[edge.source]:
                    order.append(edge.source)
    return order


def _propagate(root: Tensor, seed: Tensor, nodes: list[Node]) -> dict[Node | Tensor, Tensor]:
    """Return the gradient of each leaf."""
    gradients: dict[Node | Tensor, Tensor] = {root if root._node is None else root._node: seed}
    for node in nodes:
        g = gradients.pop(node)
        if node.values is None:
            raise GradientError(
                f"backward: an earlier backward freed this graph at {node.op.name}; pass it retain_graph=True"
            )
        for edge in node.edges:
            gradient = _fit(_run_rule(node, node.values, edge, g), edge.layout)
            gradients[edge.source] = gradients[edge.source] + gradient if edge.source in gradients else gradient
    return gradients


def _run_rule(node: Node, values: dict[str, Any], edge: Edge, g: Tensor) -> Tensor:
    rule = node.op.gradients.get(edge.input)
    if rule is None:
        raise GradientError(f"backward: {node.op.name} has no gradient with respect to `{edge.input}`")
    if "out" in parameters_of(rule) and "out" not in values:
        inputs = (_restored(node, name, values[name]) for name in node.op.inputs)
        values = {**values, "out": apply(node.op, *inputs)}
    if any(isinstance(values.get(name), Saved | Tensor) for name in parameters_of(rule)):
        g = astype(g, _dtypes.widened(g.dtype), copy=False)  # a rule's steps would each round, or overflow, in 16 bits
    known = {**values, "g": g, "shape": edge.layout.shape, "device": edge.layout.device}
    return rule(*(_restored(node, name, known[name]) for name in parameters_of(rule)))


def _restored(node: Node, name: str, value: Any) -> Any:
    if not isinstance(value, Saved):
        return value
    if value.tensor._buffer.version != value.version:
        raise GradientError(
            f"backward: `{name}` of {node.op.name} was changed in place after that op ran, and its gradient needs "
            "the old values; write `x = x * y` instead of `x *= y`"
        )
    return astype(astype(value.tensor, value.dtype, copy=False), _dtypes.widened(value.dtype), copy=False)


def _fit(gradient: Tensor, layout: Layout) -> Tensor:
    """Undo the broadcasting and the promotion of an input."""
    if gradient.shape != layout.shape:
        added = gradient.ndim - len(layout.shape)
        stretched = [axis for axis, size in enumerate(layout.shape, added) if size != gradient.shape[axis]]
        summed = sum_over(gradient, [*range(added), *stretched])
        gradient = view(summed._buffer, Layout.dense(layout.device, summed.dtype, layout.shape))
    return astype(gradient, layout.dtype, copy=False)
