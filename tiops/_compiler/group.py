"""A fusion group: nodes that run as one kernel, and the limits on how many can."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from tiops import _shapes
from tiops._backends.gpu.schedule import ITERATIONS_A_THREAD
from tiops._backends.gpu.workgroup import SHARED_BYTES
from tiops._compiler.graph import Node, Var
from tiops._compiler.primitives import STORE, Pointwise, Reducer
from tiops._math.reduce.accumulators import MOST_TERMS
from tiops._shapes import Shape, Strides

MOST_BUFFERS = 24  # Metal binds about 29, and Taichi and the fault flag take some
_MOST_NODES = 128
_MOST_OPERATIONS = 4000  # compile time grows faster than a kernel's length


class Load(NamedTuple):
    """What some nodes add to a kernel."""

    nodes: int = 0
    operations: int = 0
    iterations: int = 0  # of loops, for one element
    shared: int = 0  # bytes of a workgroup's memory
    maps: int = 0  # loads by an index map

    def plus(self, other: "Load", times: int = 1) -> "Load":
        return Load(*(own + added * times for own, added in zip(self, other, strict=True)))

    def fits(self, device: str, *, reduces: bool) -> bool:
        # Each node may add a step to a loop of float64 arithmetic, and a reduction repeats it all for each term.
        loops = (self.iterations + 2 * self.nodes) * (MOST_TERMS if reduces else 1)
        if device != "cpu" and (loops > ITERATIONS_A_THREAD or self.shared > SHARED_BYTES):
            return False
        return self.operations <= _MOST_OPERATIONS and self.nodes <= _MOST_NODES and not (reduces and self.maps)


def written(node: Node) -> Var:
    """Return what a node of a kernel writes."""
    return node.inputs[1] if node.op is STORE else node.result


@dataclass(eq=False)
class Group:
    """One launch. A node that does not fuse is a group of its own, with no shape."""

    nodes: list[Node]  # in an order in which they can be computed
    shape: Shape | None = None
    axes: tuple[int, ...] | None = None  # of its reductions
    load: Load = field(default_factory=Load)
    # Filled in when the groups are final: the tensors that it takes, and the nodes whose results are used elsewhere.
    reads: list[Var] = field(default_factory=list)
    writes: list[Node] = field(default_factory=list)
    # Only in a row group: the shape over which each node is computed, which may have just one element a row.
    homes: dict[Node, Shape] = field(default_factory=dict)

    @staticmethod
    def of(node: Node) -> "Group":
        if not (isinstance(node.op, Pointwise | Reducer) or node.op is STORE) or node.op.stands_alone:
            return Group([node])
        axes = node.params["axes"] if isinstance(node.op, Reducer) else None
        shape = (written(node) if axes is None else node.inputs[0]).layout.shape
        return Group([node], shape, axes) if math.prod(shape) else Group([node])

    @property
    def device(self) -> str:
        return self.nodes[0].device

    @property
    def name(self) -> str:
        return ", ".join(node.op.name for node in self.nodes)

    def home(self, node: Node) -> Shape:
        assert self.shape is not None
        return self.homes.get(node, self.shape)

    def strides(self, home: Shape, shape: Shape, strides: Strides) -> Strides:
        """Return the strides over the group's shape of a view that is broadcast to a home."""
        assert self.shape is not None
        own = _shapes.broadcast_strides(shape, strides, home)
        if home == self.shape:
            return own
        steps = (stride for size, stride in zip(home, own, strict=True) if size != 1)
        return tuple(
            0 if size == 1 or axis in (self.axes or ()) else next(steps) for axis, size in enumerate(self.shape)
        )

    def result_strides(self, node: Node) -> Strides:
        """Return where each element of the group's shape has its result of a node."""
        _, _, shape, strides = written(node).layout
        return self.strides(shape if isinstance(node.op, Reducer) else self.home(node), shape, strides)
