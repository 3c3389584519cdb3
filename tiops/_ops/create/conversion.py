"""Making tensors from data, reading them back, and changing their dtype or device."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiops import _dtypes
from tiops._backends.gpu import faults
from tiops._dispatch import interpreters
from tiops._dispatch.apply import apply, as_tensor, moved
from tiops._dispatch.inputs import from_array
from tiops._dispatch.kinds.elementwise import ASTYPE
from tiops._dispatch.symbols import Symbol, example_of
from tiops._dtypes import DType, DTypeLike
from tiops._ops.create.filled import full
from tiops._ops.shape.views import in_order
from tiops._runtime.devices import is_unified, resolve
from tiops._runtime.gpu.queue import wait
from tiops._runtime.memory.buffers import HostBuffer
from tiops._runtime.places import DeviceLike
from tiops._tensor import foreign, host
from tiops._tensor.placeholder import Placeholder
from tiops._tensor.tensor import Tensor, TensorLike


def astype(x: TensorLike, dtype: DTypeLike, *, copy: bool = True, device: DeviceLike | None = None) -> Tensor:
    """Convert a tensor's stored values. `tiops.astype` is in `scalars`."""
    if type(x) is Tensor and dtype is x._layout.dtype and not copy and device is None:
        return x
    tensor, chosen = as_tensor("astype", x, dtype), _dtypes.parse("astype", dtype)
    if device is not None:
        return asarray(tensor, chosen, device=resolve("astype", device), copy=copy or None)
    return tensor if chosen is tensor.dtype and not copy else apply(ASTYPE, tensor, dtype=chosen)


def single_at_least(x: Tensor) -> Tensor:
    """Return 16-bit floats in float32, for several steps that would each round or overflow."""
    return astype(x, _dtypes.widened(x.dtype), copy=False)


def narrowed(result: Tensor, dtype: DType) -> Tensor:
    """Undo `single_at_least`, given the operands' dtype: round a real result to that, if it is a 16-bit float."""
    return astype(result, dtype) if _dtypes.widened(dtype) != dtype and result.dtype.kind == "f" else result


def to_device(x: Tensor, device: DeviceLike) -> Tensor:
    return moved(x, resolve("to", device))


def asarray(
    obj: TensorLike,
    dtype: DTypeLike | None = None,
    order: str | None = None,
    *,
    device: DeviceLike | None = None,
    copy: bool | None = None,
) -> Tensor:
    """Return data as a tensor, sharing its memory if it can: a NumPy array's on the CPU, or a tensor's.

    `copy=True` always copies, and `copy=False` raises ValueError rather than copy. A tensor stays on the tape.
    """
    if order is not None:
        ordered = in_order("asarray", tensor := asarray(obj, dtype, device=device, copy=copy), order)
        if copy is False and ordered is not tensor:
            raise ValueError(f"asarray: copy=False, but order={order!r} needs a copy")
        return ordered
    chosen = None if dtype is None else _dtypes.parse("asarray", dtype)
    if chosen is None and type(example_of(obj)) in (float, complex):
        tensor = asarray(obj, _dtypes.of_weak(type(example_of(obj))), device=device, copy=copy)
        tensor._number = obj
        return tensor
    if isinstance(obj, Symbol):
        return full((), obj, chosen, device=device)
    if isinstance(obj, Tensor):
        name = obj._layout.device if device is None or interpreters.evaluator().device else resolve("asarray", device)
        chosen = obj.dtype if chosen is None else chosen
        shared = name == obj._layout.device and chosen is obj.dtype
        if shared or copy is not False:
            # Convert on the CPU's side of a move, where every dtype exists.
            if name == "cpu":
                return astype(to_device(obj, name), chosen, copy=shared and bool(copy))
            return to_device(astype(obj, chosen, copy=shared and bool(copy)), name)
    else:
        name = resolve("asarray", device)
        array = host.as_array("asarray", obj, chosen, name)
        if copy is not False or (name == "cpu" and host.can_share(array) and _is_view_of(array, obj)):
            return from_array("asarray", array, name, copy=bool(copy))
    raise ValueError("asarray: copy=False, but this needs a copy: only an array of the same dtype and device is shared")


def _is_view_of(array: NDArray[Any], source: Any) -> bool:
    if isinstance(source, list | tuple | range | int | float | complex | np.generic):
        return False
    other = foreign.as_numpy("asarray", source, array.dtype)
    return bool(other.dtype == array.dtype and (array.size == 0 or np.may_share_memory(array, other)))


def with_memory(x: Tensor) -> Tensor:
    """Return the tensor that has a placeholder's values, if one does."""
    while isinstance(x._buffer, Placeholder) and (values := x._buffer.values()) is not None:
        x = values
    return x


def to_numpy(x: Tensor, dtype: Any = None, *, copy: bool | None, lent: bool = False) -> NDArray[Any]:
    """Memory that is `lent` goes to another library, which may write to it. From a GPU, that is always a copy."""
    x = with_memory(x)
    interpreters.evaluator().reading(x)
    on_cpu = x._layout.device == "cpu"
    if copy is False and not on_cpu:
        hint = "; np.from_dlpack(x, device='cpu', copy=False) shares it" * is_unified(x._layout.device)
        raise ValueError(f"__array__: copy=False, but a tensor on '{x.device}' must be copied to reach NumPy{hint}")
    if lent and not copy and isinstance(x._buffer, HostBuffer) and (dtype is None or x.dtype == dtype):
        return x._buffer.view(*x._layout[1:], x._offset, lent=True)
    array = host.to_array(x, off_gpu=bool(copy or lent))
    return np.array(array, dtype, copy=copy if on_cpu else None, order="C" if copy else "K")


def describe(x: Tensor) -> str:
    if isinstance(x._buffer, Placeholder):
        return f"Tensor({getattr(x, 'name', 'traced')}, shape={x.shape}, dtype={x.dtype})"
    array = host.to_array(x)
    values = np.array2string(
        array.astype(np.float32) if x.dtype is _dtypes.bfloat16 else array, separator=", ", prefix="Tensor("
    )
    shape = f", shape={x.shape}" if x.size == 0 or "..." in values else ""
    tracked = ", stop_gradient=False" if x.requires_grad else ""
    return f"Tensor({values}{shape}, dtype={x.dtype}, device='{x.device}'{tracked})"


def synchronize(device: DeviceLike | None = None) -> None:
    """Wait until all queued work has finished, and raise if a GPU dropped any, or its kernels met a bad value."""
    if (name := None if device is None else resolve("synchronize", device)) != "cpu":
        wait(name)
        faults.check_unreported()
