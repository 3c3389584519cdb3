"""Assigns each variable of a graph its place in a launch list. One that only kernels read never becomes a Tensor."""

from collections.abc import Collection, Sequence

from tiops._compiler.graph import Node, Var
from tiops._compiler.launch_list import LaunchList, Register


class BufferAssignment:
    def __init__(self, inputs: Sequence[Var], exposed: Collection[Var]) -> None:
        """The `exposed` variables must be Tensors."""
        self.launches, self._exposed = LaunchList(len(inputs)), exposed
        self._values = dict(zip(inputs, self.launches.inputs, strict=True))
        self._scratch: dict[Var, Register] = {}

    def value(self, var: Var) -> Register:
        """Return the register of a tensor or a number."""
        if var not in self._values:
            self._values[var] = self.launches.constant(var.node.op.value)
        return self._values[var]

    def argument(self, var: Var) -> Register:
        """Return the register of what a launch takes for a tensor."""
        return self._scratch[var] if var in self._scratch else self.launches.argument(self.value(var))

    def alias(self, view: Var, base: Var) -> None:
        """Let kernels find a view that starts where its base does. They know its strides already."""
        self._scratch[view] = self.argument(base)

    def output(self, var: Var) -> Register:
        """Make room for a kernel's result, and return its launch argument."""
        if var in self._exposed:
            self._values[var] = self.launches.tensor(var.layout)
        else:
            self._scratch[var] = self.launches.scratch(var.layout)
        return self.argument(var)

    def call(self, node: Node) -> None:
        """Add a node that finds its own memory."""
        result = self.launches.call(node.op.plan_node(node), *map(self.value, node.inputs))
        for var in node.results:
            self._values[var] = self.launches.item(result, var.position) if node.op.multiple_results else result
