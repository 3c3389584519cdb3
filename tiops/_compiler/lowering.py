"""Adds the launches of a fusion group to a launch list."""

from functools import partial

from tiops._backends.gpu import faults
from tiops._backends.map import plan_map
from tiops._backends.walk import Operand
from tiops._compiler.buffers import BufferAssignment
from tiops._compiler.graph import Graph, Node, Var
from tiops._compiler.group import Group, written
from tiops._compiler.launch_list import Address, Register
from tiops._compiler.primitives import COPY, STORE, Constant, Pointwise, Reducer, owner_of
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

    def _input(self, dtype: DType | None, strides: Strides | None, register: Address | Register) -> Var:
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
            self._loaded[key] = self._input(dtype, None, launches.call(host.scalar_bytes, *operands, is_early=True))
        return self._loaded[key]

    def _operand(self, node: Node, var: Var, dtype: DType) -> Var:
        if not var.is_tensor:
            return self._number(node.op.name, var, dtype)
        if var not in self._reads:
            return self.computed[owner_of(var).node]
        strides = self._group.strides(self._group.home(node), *var.layout[2:])
        if (key := (var, strides)) not in self._loaded:
            self._loaded[key] = self._input(var.dtype, strides, self._buffers.address(var))
        return self._loaded[key]

    def _add(self, op: Pointwise, inputs: list[Var], dtypes: tuple[DType, ...], dtype: DType) -> Var:
        self.nodes.append(node := scalar_node(op, inputs, dtypes, dtype))
        return node.result

    def add_pointwise(self, node: Node) -> None:
        inputs = [self._operand(node, *pair) for pair in zip(node.inputs, node.dtypes, strict=True)]
        in_c_order = self._group.axes is None and not any(other.op is STORE for other in self._group.writes)
        if node.op.indexed and not (in_c_order and node.layout.shape == self._group.shape):
            inputs.append(self._counter(self._group.result_strides(node)))
        self.computed[node] = self._add(node.op, inputs, node.dtypes, node.layout.dtype)

    def add_store(self, node: Node) -> None:
        values = node.inputs[2]
        self.computed[node] = self._operand(node, values, values.dtype)

    def loaded(self, store: Node) -> Var | None:
        """Return the input that has a store's old elements."""
        return self._loaded.get((store.inputs[1], self._group.result_strides(store)))

    def terms(self, node: Node) -> list[Var]:
        """Return what a reduction takes at each element. A copy rounds a value that was not loaded."""
        (var,), shape = node.inputs, self._group.home(node)
        term = self._operand(node, var, var.dtype)
        term = term if term in self.inputs else self._add(COPY, [term], (var.dtype,), var.dtype)
        return [term, self._counter(positions_along(shape, node.params["axes"]))] if node.op.counts else [term]


def _wanted(node: Node) -> Wanted:
    term = node.inputs[0].dtype
    return Wanted(node.op, (term, None) if node.op.counts else (term,), node.layout.dtype)


def _add_map(group: Group, body: _Body, buffers: BufferAssignment) -> None:
    launches, stores = buffers.launches, [node for node in group.writes if node.op is STORE]
    # A GPU kernel gets a view that it both loads and stores just once, last among its inputs, since Taichi and Metal
    # take two arrays never to share an element.
    both = {node: var for node in stores if group.device != "cpu" and (var := body.loaded(node))}
    if group.device != "cpu" and any(buffers.storage[node.result].node.op is None for node in stores):
        for var in group.reads:  # a failed result must not spoil the caller's tensor
            launches.launch(_check, buffers.address(var))
    variables = [*(var for var in body.inputs if var not in both.values()), *both.values()]
    others = [node for node in group.writes if node not in both]
    inputs, outputs = [*map(body.inputs.__getitem__, variables)], [_output(group, node, buffers) for node in others]
    function = GraphFunction(Graph(variables, [body.computed[node] for node in (*both, *others)], body.nodes))
    operands = (tuple([argument.operand for argument in arguments]) for arguments in (inputs, outputs))
    in_fours = len(group.nodes) == 1 and not stores and group.nodes[0].op.in_fours
    launch = launches.planned(_plan_in_fours if in_fours else plan_map, group.device, function, group.shape, *operands)
    launches.launch(launch, *(argument.register for argument in (*inputs, *outputs)))


_plan_in_fours = partial(plan_map, in_fours=True)


def _check(argument: tuple[object, int]) -> None:
    faults.check(argument[0])


def _output(group: Group, node: Node, buffers: BufferAssignment) -> Argument:
    address = buffers.address(written(node)) if node.op is STORE else buffers.output(node.result)
    return Argument(Operand(written(node).dtype, group.result_strides(node)), address)


def add_group(group: Group, buffers: BufferAssignment) -> None:
    body, reductions = _Body(group, buffers), [node for node in group.nodes if isinstance(node.op, Reducer)]
    own_results = {node: scalar_input(node.layout.dtype) for node in reductions if group.homes}
    body.computed.update(own_results)
    for node in group.nodes:
        if node.op is STORE:
            body.add_store(node)
        elif node not in reductions:
            body.add_pointwise(node)
    if group.axes is None:
        return _add_map(group, body, buffers)
    assert group.shape is not None
    stored = [node for node in group.writes if node in body.computed]
    results = [*(term for node in reductions for term in body.terms(node)), *map(body.computed.__getitem__, stored)]
    graph = Graph([*body.inputs, *own_results.values()], results, body.nodes)
    source = Source(group.device, graph, group.shape, group.axes, [*body.inputs.values()])
    outputs, wanted = [_output(group, node, buffers) for node in stored], [*map(_wanted, reductions)]
    if group.homes:
        return add_rows(buffers.launches, source, [*map(source.stages, wanted)], outputs)
    totals = [buffers.output(node.result) for node in reductions]
    return add_passes(buffers.launches, reductions[0].op.name, source, outputs, wanted, totals)
