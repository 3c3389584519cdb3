"""Adds the launches of a fusion group to a launch list."""

from tiops._backends.map import plan_map
from tiops._backends.walk import Operand
from tiops._compiler.buffers import BufferAssignment
from tiops._compiler.graph import Graph, Node, Var
from tiops._compiler.group import Group
from tiops._compiler.launch_list import Register
from tiops._compiler.primitives import COPY, Constant, Pointwise, Reducer, owner_of
from tiops._compiler.reductions import Argument, Source, Wanted, add_passes, add_rows, positions_along
from tiops._compiler.scalar_function import GraphFunction, scalar_input, scalar_node
from tiops._dtypes import DType
from tiops._shapes import Strides
from tiops._tensor import host


class _Body:
    """A group's scalar graph, as it is built, and the kernel's argument for each of its inputs."""

    def __init__(self, group: Group, buffers: BufferAssignment) -> None:
        self._group, self._reads, self._buffers = group, set(group.reads), buffers
        self.inputs: dict[Var, Argument] = {}
        self.nodes: list[Node] = []
        self.computed: dict[Node, Var] = {}  # for each of the group's nodes
        self._loaded: dict[tuple[Var, object], Var] = {}

    def _input(self, dtype: DType | None, strides: Strides | None, register: Register) -> Var:
        self.inputs[var := scalar_input(dtype)] = Argument(Operand(dtype, strides), register)
        return var

    def _counter(self, strides: Strides) -> Var:
        return self._input(None, strides, self._buffers.launches.constant(0))

    def _number(self, op: str, var: Var, dtype: DType) -> Var:
        """Even a constant is a run-time value, so that a kernel is shared by all values and sizes."""
        launches = self._buffers.launches
        if isinstance(var.node.op, Constant):
            return self._input(dtype, None, launches.constant(host.scalar_bytes(op, var.node.op.value, dtype)))
        if (key := (var, dtype)) not in self._loaded:
            operands = launches.constant(op), self._buffers.value(var), launches.constant(dtype)
            self._loaded[key] = self._input(dtype, None, launches.call(host.scalar_bytes, *operands))
        return self._loaded[key]

    def _operand(self, node: Node, var: Var, dtype: DType) -> Var:
        if not var.is_tensor:
            return self._number(node.op.name, var, dtype)
        if var not in self._reads:
            return self.computed[owner_of(var).node]
        strides = self._group.strides(self._group.home(node), *var.layout[2:])
        if (key := (var, strides)) not in self._loaded:
            self._loaded[key] = self._input(var.dtype, strides, self._buffers.argument(var))
        return self._loaded[key]

    def _add(self, op: Pointwise, inputs: list[Var], dtypes: tuple[DType, ...], dtype: DType) -> Var:
        self.nodes.append(node := scalar_node(op, inputs, dtypes, dtype))
        return node.result

    def add_pointwise(self, node: Node) -> None:
        inputs = [self._operand(node, *pair) for pair in zip(node.inputs, node.dtypes, strict=True)]
        if node.op.indexed and (self._group.axes is not None or node.layout.shape != self._group.shape):
            inputs.append(self._counter(self._group.result_strides(node)))
        self.computed[node] = self._add(node.op, inputs, node.dtypes, node.layout.dtype)

    def terms(self, node: Node) -> list[Var]:
        """Return what a reduction takes at each element. A copy rounds a value that was not loaded."""
        (var,), shape = node.inputs, self._group.home(node)
        term = self._operand(node, var, var.dtype)
        term = term if term in self.inputs else self._add(COPY, [term], (var.dtype,), var.dtype)
        return [term, self._counter(positions_along(shape, node.params["axes"]))] if node.op.counts else [term]


def _wanted(node: Node) -> Wanted:
    term = node.inputs[0].dtype
    return Wanted(node.op, (term, None) if node.op.counts else (term,), node.layout.dtype)


def add_group(group: Group, buffers: BufferAssignment) -> None:
    shape, device, launches, body = group.shape, group.device, buffers.launches, _Body(group, buffers)
    assert shape is not None
    reductions = [node for node in group.nodes if isinstance(node.op, Reducer)]
    own_results = {node: scalar_input(node.layout.dtype) for node in reductions if group.homes}
    body.computed.update(own_results)
    for node in group.nodes:
        if node not in reductions:
            body.add_pointwise(node)
    stored = [node for node in group.writes if node in body.computed]
    results = [*(term for node in reductions for term in body.terms(node)), *map(body.computed.__getitem__, stored)]
    graph, inputs = Graph([*body.inputs, *own_results.values()], results, body.nodes), [*body.inputs.values()]
    outputs = [Argument(Operand(n.layout.dtype, group.result_strides(n)), buffers.output(n.result)) for n in stored]
    if group.axes is None:
        operands = ([argument.operand for argument in arguments] for arguments in (inputs, outputs))
        in_fours = len(group.nodes) == 1 and group.nodes[0].op.in_fours
        launch = plan_map(device, GraphFunction(graph), shape, *operands, in_fours=in_fours)
        launches.call(launch, *(argument.register for argument in (*inputs, *outputs)))
        return
    source, wanted = Source(device, graph, shape, group.axes, inputs), [*map(_wanted, reductions)]
    if group.homes:
        add_rows(launches, source, [*map(source.stages, wanted)], outputs)
    else:
        totals = [buffers.output(node.result) for node in reductions]
        add_passes(launches, reductions[0].op.name, source, outputs, wanted, totals)
