"""What a call must check and do if its graph updates its inputs in place. The graph takes them all to be apart."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from tiops import _shapes
from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.view import check_writable
from tiops._dtypes import uint8
from tiops._ops.index.updates import commit
from tiops._runtime.memory.buffers import HostBuffer
from tiops._tensor import host
from tiops._tensor.copies import overlaps
from tiops._tensor.tensor import Layout, Tensor, view
from tiops._tensor.views import ViewOp, root_of, steps_to
from tiops._transforms.autograd.views import check_update
from tiops._transforms.jit.tracer import GraphTracer


def _extent(x: Tensor) -> tuple[int, int, int]:
    """Return which memory a tensor is in, of which the host's is one, and where it starts and ends there."""
    first, (low, high) = x._buffer.at(x._offset), _shapes.reach(*x._layout[2:])
    memory, start = (0, first) if isinstance(first, int) else (id(x._buffer), x._offset)
    return memory, start + low * x.itemsize, start + (high + 1) * x.itemsize


def _borrowed(array: Any) -> Tensor:
    """Return the bytes that a NumPy array spans."""
    low, high = byte_bounds(array)
    return view(HostBuffer(array, low), Layout("cpu", uint8, (high - low,), (1,)))


def _has_aliases(values: Sequence[Any], written: Collection[int]) -> bool:
    """Return whether a tensor at one of some positions may share an element with another."""
    tensors = {at: x for at, x in enumerate(values) if isinstance(x, Tensor)}
    buffers = [x._buffer for x in tensors.values()]
    if len(set(buffers)) == len(buffers) and HostBuffer not in map(type, buffers):  # each has memory of its own
        return False
    started: list[tuple[int, int, int]] = []
    for (memory, start, end), at in sorted((_extent(x), at) for at, x in tensors.items() if x.size):
        started = [other for other in started if other[:2] > (memory, start)]
        for *_, other in started:
            if (at in written or other in written) and overlaps(tensors[at], tensors[other]):
                return True
        started.append((memory, end, at))
    return False


def _share_on_device(op: str, arrays: dict[int, Any], tensors: list[Any]) -> bool:
    """Give NumPy arrays that overlap one copy on the GPU between them. Return whether there are any."""
    groups: list[list[Any]] = []
    for (low, high), at in sorted((byte_bounds(array), at) for at, array in arrays.items() if array.size):
        if not groups or low >= groups[-1][1]:
            groups.append([low, high])
        groups[-1][1] = max(groups[-1][1], high)
        groups[-1].append(at)
    for low, high, *positions in (group for group in groups if len(group) > 3):
        first = arrays[positions[0]]
        memory = HostBuffer(first, low).view(uint8, (high - low,), (1,), 0)
        buffer = host.from_array(op, memory, tensors[positions[0]]._layout.device)._buffer
        for at in positions:
            array, layout = arrays[at], tensors[at]._layout
            offset = array.ctypes.data - low
            if array.dtype != layout.dtype or offset % array.itemsize or not host.can_share(array):
                raise ValueError(f"{op}: NumPy arrays that overlap and are updated must be aligned; pass tensors")
            strides = tuple(stride // array.itemsize for stride in array.strides)
            tensors[at] = view(buffer, layout._replace(strides=strides), offset)
    return any(len(group) > 3 for group in groups)


@dataclass
class ViewOfInput:
    """A result that is an input which was updated, or a view of it. As without jit, it is the caller's own."""

    position: int
    steps: list[ViewOp]

    def of(self, values: Sequence[Any]) -> Tensor:
        found: Tensor = values[self.position]
        for op, params in self.steps:
            found = apply(op, found, **params)
        return found


class Updates:
    """Positions count a trace's inputs: the arguments, and then the tensors from outside."""

    def __init__(self, tracer: GraphTracer, written: dict[int, Tensor]) -> None:
        self._name, self._read, self._written = tracer.name, tracer.read, set(written)
        # A tensor that the function makes from data is new at each call, so the graph updates a copy of it.
        made = {id(traced): real for real, traced in tracer.captured.values() if id(real._buffer) in tracer.made}
        self.temporaries = {id(made[id(x)]) for x in written.values() if id(x) in made}
        written = {at: x for at, x in written.items() if id(x) not in made}
        self.donated, self._position = [*written], {id(x): at for at, x in written.items()}
        self.finals = [x.detach() if x._node is None else x for x in written.values()]  # the graph's last outputs
        self._taped = [(at, k - len(written)) for k, (at, x) in enumerate(written.items()) if x._node is not None]

    @staticmethod
    def of(tracer: GraphTracer, inputs: Sequence[Any]) -> "Updates | None":
        written = {at: x for at, x in enumerate(inputs) if isinstance(x, Tensor) and x._buffer.version}
        return Updates(tracer, written) if written else None

    def view_for(self, result: Tensor) -> ViewOfInput | None:
        position = self._position.get(id(root_of(result)))
        return None if position is None else ViewOfInput(position, steps_to(result))

    def is_aliased(self, values: list[Any]) -> bool:
        """Return whether something that the graph updates overlaps anything else that it reads."""
        seen, read = set(map(id, values)), (reference() for reference in self._read)
        others = (x if isinstance(x, Tensor) else _borrowed(x) for x in read if x is not None and id(x) not in seen)
        return _has_aliases([*values, *others], self._written)

    def check(self, values: Sequence[Any]) -> None:
        for at in self.donated:
            check_writable(self._name, values[at])
        for at, _ in self._taped:
            check_update(self._name, values[at])

    def record(self, values: Sequence[Any], outputs: Sequence[Any]) -> None:
        """Tell the tape of the updates that it must know of."""
        for at, final in self._taped:
            commit(self._name, values[at], outputs[final], changes=False)

    def prepare_arrays(self, arrays: dict[int, Any], values: list[Any]) -> bool:
        """Check the arguments that have become tensors. Return whether some that were copied overlap."""
        written = [arrays[at] for at in self.donated if at in arrays]
        for array in written:
            if not isinstance(array, np.ndarray):
                raise TypeError(f"{self._name}: it updates a {type(array).__name__}; pass a tensor or a NumPy array")
            if not array.flags.writeable:
                raise ValueError(f"{self._name}: it updates an argument, but the array is read-only; pass a copy")
        copied = {
            at: array
            for at, array in arrays.items()
            if isinstance(array, np.ndarray) and type(values[at]._buffer) is not HostBuffer
            if any(np.may_share_memory(array, other) for other in written)
        }
        return _share_on_device(self._name, copied, values)

    def write_back(self, arrays: dict[int, Any], values: Sequence[Any]) -> None:
        for at in arrays.keys() & self.donated:
            if not np.may_share_memory(arrays[at], result := host.to_array(values[at])):
                arrays[at][...] = result
