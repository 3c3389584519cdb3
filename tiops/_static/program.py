"""A Program: the graph of the calls that were made in static mode.

It lists ops one by one. But a function may read sizes in Python, so a call that has a free size is listed whole.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tiops import _trees
from tiops._compiler.graph import Node, ScalarType, Var
from tiops._dispatch.apply import apply_all
from tiops._dispatch.interpreters import Call, Captures, Evaluator, Interpreter, Outcome, is_recording
from tiops._dispatch.kinds.view import View, check_writable, link_traced
from tiops._dispatch.op import Input, Op, Signature
from tiops._dispatch.symbols import Symbol
from tiops._errors import TraceError
from tiops._ops.create.filled import zeros
from tiops._ops.index.updates import commit
from tiops._runtime.process.locks import Recent, brief
from tiops._static.calls import Arguments, FunctionCall, Use, VarNode, describe, is_listed, name_of
from tiops._static.inference import Number, Output, infer, infer_op
from tiops._static.paths import LARGEST
from tiops._static.rules import ruled
from tiops._static.sizes import Size, free_in, is_fixed
from tiops._static.views import FunctionView, list_update, through
from tiops._tensor import host
from tiops._tensor.foreign import as_numpy, is_array
from tiops._tensor.placeholder import Placeholder
from tiops._tensor.tensor import Layout, Tensor, view
from tiops._tensor.views import ViewOp, root_of, steps_to
from tiops._transforms.autograd.backward import pull_back
from tiops._transforms.autograd.custom import custom_vjp
from tiops._transforms.autograd.nodes import Edge, Source, behind, placed
from tiops._transforms.vectorize.trace import behind_callee

_SHARED = "a tensor that shares its memory with another"

_MOST_RUNS = 128


class Program(Evaluator):
    """The ops that were called in static mode. It has no device: an Executor runs it on its own."""

    __module__ = "tiops.static"
    device = "cpu"

    def __init__(self) -> None:
        self._nodes: list[Node] = []
        self._with_effects: list[Node] = []
        self._named: dict[str, list[Var]] = {}  # a feed's name may be declared again
        self._callees: list[Captures] = []
        self._runs: Recent[Hashable, Any] = Recent(_MOST_RUNS)

    def clone(self, for_test: bool = False) -> "Program":
        """Return a Program with the same ops and variables, which grows apart. No op differs `for_test`."""
        copy = Program()
        with brief:
            copy._nodes, copy._with_effects, copy._callees = [*self._nodes], [*self._with_effects], [*self._callees]
            copy._named = {name: [*variables] for name, variables in self._named.items()}
        return copy

    def __repr__(self) -> str:
        return "\n".join(["Program {", *(f"    {describe(node)}" for node in self._nodes), "}"])

    def unreadable(self) -> str:
        return (
            "a static variable has no values, so it cannot be read, as `if`, `.item()` and `.numpy()` do, or used in "
            "eager mode; fetch it with Executor.run, or choose between values with tiops.where"
        )

    def name_of(self, var: Var) -> str:
        return name_of(var)

    def lift(self, op: str, item: Input) -> Input:
        return item

    def from_array(self, op: str, array: Any, device: str, copy: bool) -> Tensor:
        return host.from_array(op, array, "cpu", copy=copy or device != "cpu")  # it waits on the host for a run

    def process(self, call: Call, below: Sequence[Interpreter]) -> Outcome:
        op, inputs, params, _ = call
        x: Any = inputs[0] if inputs else None
        if isinstance(op, FunctionView):
            results = [self._list(op.name, op.again, self._arguments(op.name, (x, op.others), {}))]
            link_traced(results[0], x, ViewOp(op, {}), read_only=False)
        elif isinstance(made := params.get("view"), FunctionView):
            self._check_view(x, made)
            results = [self._list(op.name, made.overwritten, self._arguments(op.name, (*inputs, made.others), {}))]
        else:
            results = self._list_op(op, inputs, params)
            if isinstance(op, View):
                op.link(results[0], x, params)
        return results, Signature((), results[0].dtype, results[0].shape)

    def call(self, name: str, function: Callable[..., Any], arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
        # The tape is made anew at each run. So what walks it, or adds its own rule to it, must wait until then.
        if function is pull_back.__wrapped__:  # type: ignore[attr-defined]
            return self._gradients(*arguments[:2])
        if function is behind_callee.__wrapped__:  # type: ignore[attr-defined]
            self._callees.append(arguments[1])
            return arguments[2]
        if function is commit.__wrapped__:  # type: ignore[attr-defined]
            return list_update(*arguments, **keywords)
        # Their functions may close over its variables. `linalg.cond` takes no function.
        if name in ("scan", "fori_loop", "while_loop", "cond") and any(map(callable, (*arguments, *keywords.values()))):
            raise TraceError(f"{name}: a Program cannot hold it; use tiops.jit, or a Python loop and tiops.where")
        if name == "checkpoint":
            return arguments[0](*arguments[1], **arguments[2])
        given = Arguments(*_trees.flatten((arguments, keywords)))
        is_known = all(is_fixed(part.shape if isinstance(part, Tensor) else [part]) for part in given.parts())
        if function is custom_vjp._attach.__wrapped__:  # type: ignore[attr-defined]
            name = f"custom_vjp({arguments[0]._name})"  # which no shape rule has
        elif is_known and name not in ("vmap", "fold_rows", "fold_running"):  # which may call a custom_vjp, or scan
            return function(*arguments, **keywords)
        listed = self._arguments(name, arguments, keywords)
        tensors = {use: x for use, x in zip(listed.leaves, given.leaves, strict=True) if isinstance(use, Use)}
        return self._list(name, function, listed, tensors)

    def _list_op(self, op: Op, inputs: Sequence[Input], params: dict[str, Any]) -> Any:
        function, arguments = partial(apply_all, op), self._arguments(op.name, inputs, params)
        if not all(is_fixed(part.layout.shape if isinstance(part, Use) else [part]) for part in arguments.parts()):
            return self._list(op.name, function, arguments)
        outputs, effects = infer_op(op, arguments.leaves[: len(inputs)], params)
        return self._append(
            FunctionCall(op.name, function, arguments, is_recording(), effects, count=len(outputs)), outputs
        )

    def _list(
        self, name: str, function: Callable[..., Any], arguments: Arguments, tensors: dict[Use, Tensor] | None = None
    ) -> Any:
        """List a call, and return its result. Given its arguments' tensors, follow what it does to their memory."""
        found = infer(name, function if tensors is None else ruled(name, function), arguments)
        written = [use for use in arguments.uses() if use in found.written]
        outputs = [*found.leaves, *(found.arguments[use]._replace(same_as=None) for use in written)]
        for at, output in enumerate(outputs):
            if isinstance(output, Output) and tensors is not None and output.same_as is not None:
                outputs[at] = tensors[output.same_as]
            elif isinstance(output, Output):
                shared = output.shared and tensors is not None
                outputs[at] = output._replace(layout=output.layout._replace(strides=()), shared=shared)
        for use in written:
            check_writable(name, (tensors or {})[use])
        call = FunctionCall(name, function, arguments, is_recording(), found.effects, written, len(found.leaves))
        results = self._append(call, outputs)
        if tensors is not None:
            for use, values in zip(written, results[call.count :], strict=True):
                commit(name, tensors[use], values)
            for at, output in enumerate(outputs[: call.count]):
                if isinstance(output, Output) and output.shared:
                    _share(tensors.values())
                elif isinstance(output, Output) and output.view_of is not None:
                    step = ViewOp(FunctionView.of(name, function, arguments, output.view_of, at), {})
                    link_traced(results[at], tensors[output.view_of], step, read_only=output.read_only)
        return _trees.unflatten(found.structure, results)

    def _check_view(self, base: Tensor, last: FunctionView) -> None:
        """Each call was inferred for a dense argument. Only their chain shows that a reshape needs a copy."""
        root: Any = root_of(base._buffer)  # type: ignore[type-var]
        steps = [(op, op.others if isinstance(op, FunctionView) else params) for op, params in steps_to(base._buffer)]  # type: ignore[arg-type]
        chain = view(root, root.var.layout), [*steps, (last, last.others)]
        infer(last.name, through, self._arguments(last.name, chain, {}))

    def _gradients(self, seeds: Sequence[tuple[Source, Tensor]], targets: Sequence[Source]) -> list[Tensor | None]:
        layouts = {source: g._layout for source, g in seeds}
        layouts.update((edge.source, edge.layout) for node in behind(layouts) for edge in node.edges)
        wanted = [Use(None, target, layouts[target]) for target in targets if target in layouts]
        if not wanted:
            return [None] * len(targets)
        given = [(Use(None, source, layouts[source]), g) for source, g in seeds]
        arguments = self._arguments("gradients", (given, [(use, *use.layout[1:3]) for use in wanted]), {})
        call = FunctionCall("gradients", _gradients, arguments, is_recording(), count=len(wanted))
        call.shown = f"{[use for use, _ in given]}, {wanted}"
        sources = {use for use in arguments.uses() if use.source is not None} if call.recording else None
        found = iter(self._append(call, [Output(use.layout._replace(strides=()), sources) for use in wanted]))
        return [next(found) if target in layouts else None for target in targets]

    def _feed(self, name: str, dtype: Any, shape: Iterable[int | None]) -> Tensor:
        sizes: Any = tuple(Number(int, (0, LARGEST)) if size is None else size for size in shape)
        call = FunctionCall("data", None, self._arguments("data", (), {}), count=1)
        tensor: Tensor = self._append(call, [Output(Layout("cpu", dtype, sizes, ()))], name)[0]
        tensor._buffer.fixed = "a feed"  # type: ignore[union-attr]
        return tensor

    def _check_own(self, op: str, var: Var) -> None:
        index = var.node.op.index
        if index >= len(self._nodes) or self._nodes[index] is not var.node:
            raise ValueError(f"{op}: the variable '{name_of(var)}' belongs to another Program")

    def _listed(self, op: str, leaf: Any) -> Any:
        """Return an argument as a call keeps it."""
        if isinstance(leaf, Tensor):
            if isinstance(leaf._buffer, Placeholder):
                if not is_listed(leaf._buffer.var):
                    raise TraceError(leaf._buffer.owner.unreadable())
                self._check_own(op, leaf._buffer.var)
            return Use.of(leaf)
        for part in Arguments([leaf], None).parts():
            for size in free_in(part):
                self._check_own(op, size.node.inputs[0])
        return as_numpy(op, leaf).copy() if is_array(leaf) and not isinstance(leaf, Symbol | np.generic) else leaf

    def _arguments(self, op: str, positional: Sequence[Any], keywords: dict[str, Any]) -> Arguments:
        leaves, structure = _trees.flatten((tuple(positional), keywords))
        listed = {id(leaf): self._listed(op, leaf) for leaf in leaves}  # a tensor that is given twice is one Use
        return Arguments([listed[id(leaf)] for leaf in leaves], structure)

    def _append(self, call: FunctionCall, outputs: Sequence[Any], name: str | None = None) -> list[Any]:
        """Add a call's node, and return its outputs with variables for the tensors and for the numbers that vary."""
        node = Node(call, dict.fromkeys(call.arguments.variables()), ())
        results = [_known(output) for output in outputs]
        new = [at for at, result in enumerate(results) if isinstance(result, Output | Number)]
        if not new and not call.effects:
            return results
        with brief:
            call.index = len(self._nodes)
            stem = name or f"{call.name}.{call.index}"
            call.names = {at: f"{stem}.{at}" if len(new) > 1 else stem for at in new}
            for position, at in enumerate(new):
                var, output = Var(node, position), results[at]
                self._named.setdefault(call.names[at], []).append(var)
                if isinstance(output, Number):
                    node.specs += (ScalarType(np.result_type(output.kind)),)
                    results[at] = Size.free(var, None, output.range, output.kind)
                    continue
                node.specs += (layout := _layout_of(var, output.layout),)
                results[at] = view(Placeholder(self, var, _SHARED if output.shared else ""), layout)
                if output.sources is not None:
                    uses = [use for use in call.arguments.uses() if use in output.sources and use.source is not None]
                    results[at] = placed(results[at], VarNode(var, [Edge(None, x.layout, x.source) for x in uses]))  # type: ignore[arg-type]
            self._nodes.append(node)
            if call.effects:
                self._with_effects.append(node)
        return results


def _known(item: Any) -> Any:
    """Return a number's value, or the free size that it is equal to, if it has either."""
    if not isinstance(item, Number):
        return item
    return item.value if item.value is not None else Size(0, item.equals[0]) if item.equals else item


def _layout_of(var: Var, layout: Layout) -> Layout:
    """It is dense unless it has strides. With a free size, they mean nothing."""
    shape: Any = tuple(
        Size.free(var, axis, (max(size.range[0], 0), min(size.range[1], LARGEST))) if isinstance(size, Number) else size
        for axis, size in enumerate(map(_known, layout.shape))
    )
    if not is_fixed(shape):
        return Layout("cpu", layout.dtype, shape, (1,) * len(shape))
    if layout.strides:
        return Layout("cpu", layout.dtype, shape, layout.strides)
    return Layout.dense("cpu", layout.dtype, shape)


def _share(tensors: Iterable[Tensor]) -> None:
    for tensor in tensors:
        if isinstance(tensor._buffer, Placeholder):
            root = root_of(tensor._buffer)
            root.fixed = root.fixed or _SHARED


def _gradients(seeds: list[tuple[Source, Tensor]], wanted: list[Any]) -> list[Tensor]:
    found = pull_back(seeds, [target for target, _, _ in wanted])
    return [zeros(shape, dtype) if g is None else g for g, (_, dtype, shape) in zip(found, wanted, strict=True)]
