"""Records each op that has a tracked input, keeping only what its gradient rules need, and runs those rules."""

import inspect
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tiops import _dtypes
from tiops._backends.gpu import faults
from tiops._compiler.primitives import STORE
from tiops._dispatch import interpreters
from tiops._dispatch.apply import apply
from tiops._dispatch.interpreters import Call, Interpreter, Write
from tiops._dispatch.op import Op, Rule, Signature
from tiops._dispatch.symbols import compute, example_of
from tiops._dtypes import DType
from tiops._errors import GradientError
from tiops._ops.create.conversion import astype, single_at_least
from tiops._ops.index.updates import is_taped
from tiops._ops.linalg.ties import Decomposition
from tiops._ops.reduce.sums import sum_to
from tiops._runtime.process import interrupts
from tiops._tensor import host
from tiops._tensor.tensor import Layout, Tensor
from tiops._tensor.views import ViewOp, root_of, steps_to, views_of
from tiops._transforms.autograd.nodes import Edge, OutputNode, TapeNode
from tiops._transforms.autograd.saved import Saved
from tiops._transforms.autograd.views import SliceNode, UpdateNode, check_update


@lru_cache(maxsize=4096)
def _parameters_of(rule: Rule) -> tuple[str, ...]:
    return tuple(inspect.signature(rule).parameters)


class _Kept(NamedTuple):
    saved: Saved
    dtype: DType  # to which the op converted it


class _OpNode(TapeNode):
    __slots__ = ("op", "values")

    def __init__(self, op: Op, edges: Sequence[Edge], values: dict[str, Any]) -> None:
        super().__init__(op.name, edges)
        self.op = op
        self.values = values

    def pull(self, g: Any, edges: Sequence[Edge], probe: Any = None) -> Iterable[Tensor]:
        return (fit(self._run_rule(edge, g, probe), edge.layout) for edge in edges)

    def saved(self) -> Iterable[Tensor]:
        return (value.saved.tensor for value in self.values.values() if isinstance(value, _Kept))

    def free(self) -> None:
        if not self.op.outputs:  # or else each result's own node is freed, and the last of those lets go of this
            super().free()
            self.values = {}

    def _run_rule(self, edge: Edge, g: Any, probe: Any) -> Tensor:
        rule = self.op.gradients.get(edge.input)
        if rule is None:
            raise GradientError(f"backward: {self.name} has no gradient with respect to `{edge.input}`")
        names = _parameters_of(rule)
        known = {name: self._restored(name) for name in names if name in self.values}
        if "out" in names and "out" not in known:
            params = {name: value for name, value in self.values.items() if name not in self.op.inputs}
            out = apply(self.op, *map(self._restored, self.op.inputs), **params)
            known["out"] = single_at_least(out)
        if self.op.outputs:
            g = [*map(g.get, range(len(self.op.outputs)))]
        elif any(isinstance(value, Tensor) for value in known.values()):
            g = single_at_least(g)
        known.update(g=g, probe=probe, shape=edge.layout.shape, device=edge.layout.device)
        return rule(*(known[name] for name in names))

    def source(self, name: str, result: Tensor) -> TapeNode | None:
        """Return where the gradient of one of the op's results goes."""
        if name == "out":
            return self
        return (
            OutputNode(self, self.op.outputs.index(name), result._layout) if _dtypes.is_inexact(result.dtype) else None
        )

    def _restored(self, name: str) -> Any:
        value = self.values[name]
        if not isinstance(value, _Kept):
            return value
        saved = value.saved
        if name not in self.op.inputs:
            saved = saved._replace(source=self.source(name, saved.tensor))
        return single_at_least(astype(saved.restored(f"`{name}`", self.name), value.dtype, copy=False))


class DecompositionNode(_OpNode):
    __slots__ = ()
    op: Decomposition
    decomposes = True

    @property
    def takes_probe(self) -> bool:  # type: ignore[override]
        return self.op.ties is not None

    def ties(self) -> Tensor:
        assert self.op.ties is not None
        return self.op.ties(*map(self._restored, _parameters_of(self.op.ties)))

    def vectors(self) -> Sequence[Tensor]:
        assert self.op.vectors is not None
        return self.op.vectors(*map(self._restored, _parameters_of(self.op.vectors)))


def fit(gradient: Tensor, layout: Layout) -> Tensor:
    """Undo the broadcasting and the promotion of an input."""
    if gradient.shape != layout.shape:
        gradient = sum_to(gradient, layout.shape)
    return astype(gradient, layout.dtype, copy=False)


def _rounded(number: Any, dtype: DType) -> Any:
    rounded = float(host.converted(np.array(float(number)), dtype))
    return number if rounded == number else rounded


def _as_the_op_saw_it(number: Any, dtype: DType) -> Any:
    """Return a Python number, which takes the dtype of the rule's tensors. Round it if the op had a 16-bit float."""
    number = compute(np.generic.item, number) if isinstance(example_of(number), np.generic) else number
    return number if _dtypes.widened(dtype) is dtype else compute(lambda value: _rounded(value, dtype), number)


def _view_node(step: ViewOp, edge: Edge) -> TapeNode:
    return SliceNode(step, edge) if step.op.slices else _OpNode(step.op, [edge], step.params)


class Tape(Interpreter):
    def write(self, write: Write, below: Sequence[Interpreter]) -> None:
        name, op, target, inputs, *_ = write
        if not is_taped(target, *inputs):
            return super().write(write, below)
        check_update(name, target)
        root, steps, values = root_of(target), steps_to(target), op.result_for(target, *inputs)
        given = {"values": values, "root": root} if steps else {"values": values}
        node = UpdateNode(name, [Edge.to(key, x) for key, x in given.items() if x._tracked], steps, _view_node)
        node.suspects = faults.behind([values._buffer])
        with interrupts.deferred():  # or the new values could keep the gradient of the old
            # A graph drops `values` unless the gradient reads them, so there a scatter costs only what it writes.
            keeps_op = op is not STORE and interpreters.evaluator().is_cached
            super().write(write if keeps_op else write._replace(op=STORE, inputs=[values]), below)
            for view in () if root._tracked else views_of(root):  # those of a tracked root find out when they are used
                view._tracked, view._node = True, node.source_of_view(view)
            root._tracked, root._node, root._buffer.rewritten = True, node, node.number

    def record(self, call: Call, signature: Signature, results: Sequence[Tensor]) -> None:
        op, out = call.op, results[0]
        if not op.multiple_results and not _dtypes.is_inexact(out.dtype):
            return
        edges = [
            Edge.to(name, item)
            for name, item in zip(op.inputs, call.inputs, strict=True)
            if isinstance(item, Tensor) and item._tracked and op.gradients.get(name, ...) is not None
        ]
        if not edges:
            return
        needed = {name for edge in edges if (rule := op.gradients.get(edge.input)) for name in _parameters_of(rule)}
        values = dict(call.params)
        if "out" in needed and _dtypes.widened(out.dtype) is not out.dtype:
            # Rounded to 16 bits it is too coarse, so backward computes it anew.
            needed = {*needed, *op.inputs} - {"out"}
        for slot, (name, item) in enumerate(zip(op.inputs, call.inputs, strict=True)):
            if name in needed and isinstance(item, Tensor):
                values[name] = _Kept(Saved.of(item, any_strides=True), signature.dtypes[slot])
            elif name in needed:
                values[name] = _as_the_op_saw_it(item, signature.dtypes[slot])
        if getattr(op, "slices", False):
            out._tracked, out._node = True, SliceNode(ViewOp(op, call.params), edges[0])
            return
        node = (DecompositionNode if type(op) is Decomposition else _OpNode)(op, edges, values)
        if "out" in needed:
            values["out"] = _Kept(Saved.of(out), out.dtype)
        if not op.outputs:
            out._tracked, out._node = True, node
        else:
            for name, result in zip(op.outputs, results, strict=True):
                if name in needed:
                    values[name] = _Kept(Saved.of(result), result.dtype)
                result._node = node.source(name, result)
                result._tracked = result._node is not None


TAPE = interpreters.initial[-1] = Tape()
