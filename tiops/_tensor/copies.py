"""Copying between views on one device. No interpreter is told."""

import math

from tiops import _shapes
from tiops._runtime import engine
from tiops._runtime.memory.buffers import allocate
from tiops._tensor import host
from tiops._tensor.tensor import Layout, Tensor, view


def _extent(tensor: Tensor) -> tuple[int, int]:
    """Return where a view's bytes start and end: addresses on the CPU, and offsets in its buffer on a GPU."""
    first = tensor._buffer.at(tensor._offset)
    start, (low, high) = first if isinstance(first, int) else first[1], _shapes.reach(*tensor._layout[2:])
    return start + low * tensor.itemsize, start + (high + 1) * tensor.itemsize


def overlaps(x: Tensor, y: Tensor) -> bool:
    """Return whether two tensors on one device may share an element."""
    if x._buffer is not y._buffer and x._layout.device != "cpu":
        return False
    (x_start, x_end), (y_start, y_end) = _extent(x), _extent(y)
    return x_start < y_end and y_start < x_end


def write(target: Tensor, source: Tensor) -> None:
    """Copy into a view from a tensor that has its shape, dtype and device, and does not overlap it."""
    with engine.lock:  # or another thread could move the engine to a GPU on the way
        target._buffer.version += 1  # first, since Ctrl-C is heard as the write ends
        if not engine.runs_kernels(target._layout.device):
            host.to_array(target)[...] = host.to_array(source)
        elif target.size:
            launch = host.plan_copy(target._layout, source._layout)
            launch(source._buffer.at(source._offset), target._buffer.at(target._offset))


def dense_copy(x: Tensor) -> Tensor:
    device, dtype, shape, _ = x._layout
    write(copy := view(allocate(device, dtype, math.prod(shape)), Layout.dense(device, dtype, shape)), x)
    return copy
