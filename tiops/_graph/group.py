"""Calls that run as one kernel, and the limits on how many can."""

from dataclasses import dataclass, field
from typing import NamedTuple

from tiops import _shapes
from tiops._graph.graph import Call, Node
from tiops._kernels.gpu import ITERATIONS_A_THREAD
from tiops._kernels.workgroup import SHARED_BYTES
from tiops._math.accumulators import MOST_TERMS
from tiops._shapes import Shape, Strides

MOST_BUFFERS = 24  # Metal binds about 29, and Taichi and the fault flag take some
_MOST_CALLS = 128
_MOST_OPERATIONS = 4000  # compile time grows faster than a kernel's length


class Load(NamedTuple):
    """What some calls add to a kernel."""

    calls: int = 0
    operations: int = 0
    iterations: int = 0  # of loops, for one element
    shared: int = 0  # bytes of a workgroup's memory

    def plus(self, other: "Load", times: int = 1) -> "Load":
        return Load(*(own + added * times for own, added in zip(self, other, strict=True)))

    def fits(self, device: str, *, reduces: bool) -> bool:
        # Each call may add a step to a loop of float64 arithmetic, and a reduction repeats it all for each term.
        loops = (self.iterations + 2 * self.calls) * (MOST_TERMS if reduces else 1)
        if device != "cpu" and (loops > ITERATIONS_A_THREAD or self.shared > SHARED_BYTES):
            return False
        return self.operations <= _MOST_OPERATIONS and self.calls <= _MOST_CALLS


@dataclass(eq=False)
class Group:
    """One launch. A call that does not fuse is a group of its own, with no shape."""

    calls: list[Call]  # in an order in which they can be computed
    shape: Shape | None = None
    axes: tuple[int, ...] | None = None  # of its reductions
    load: Load = field(default_factory=Load)
    # Filled in when the groups are final: the tensors that it takes, and the calls whose results are used elsewhere.
    reads: list[Node] = field(default_factory=list)
    writes: list[Call] = field(default_factory=list)
    # Only in a row group: the shape over which each call is computed, which may have just one element a row.
    homes: dict[Call, Shape] = field(default_factory=dict)

    def home(self, call: Call) -> Shape:
        assert self.shape is not None
        return self.homes.get(call, self.shape)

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


def tensors_of(call: Call) -> list[Node]:
    return [item for item in call.inputs if isinstance(item, Node)]
