"""`save` and `load`."""

import errno
import math
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import IO, Any, TypeAlias

import numpy as np

from tiops._backends.gpu import transfer
from tiops._dispatch.inputs import from_array
from tiops._dispatch.interpreters import is_tracing
from tiops._dtypes import DType
from tiops._errors import DeviceError
from tiops._interop import nesting
from tiops._interop.atomic import replacing
from tiops._interop.file_formats import FORMATS, LONE_KEY, Array, Items, Metadata, Unsupported
from tiops._runtime.devices import resolve
from tiops._runtime.memory.allocation import allocate
from tiops._runtime.memory.buffers import DeviceBuffer
from tiops._runtime.memory.limits import check_fits
from tiops._runtime.places import DeviceLike
from tiops._shapes import Shape
from tiops._tensor import host
from tiops._tensor.tensor import Layout, Tensor, view

PathLike: TypeAlias = str | os.PathLike[str]
_PATHS = (str, bytes, os.PathLike)
_PIECE_BYTES = 1 << 22


def _name_and_suffix(op: str, path: PathLike) -> tuple[str, str]:
    if not isinstance(path, _PATHS):
        raise TypeError(f"{op}: the path must be a string or a Path, got a {type(path).__name__}")
    name = os.fsdecode(path)
    for suffix in FORMATS:
        if name.lower().endswith(suffix):
            return name, suffix
    raise ValueError(f"{op}: the path's ending chooses the format, and {name!r} has none of {', '.join(FORMATS)}")


def _check_keys(suffix: str, tensors: Mapping[str, Any], objection: Callable[..., str | None]) -> None:
    for key in tensors:
        is_text = not any("\ud800" <= letter <= "\udfff" for letter in key)
        if reason := objection(key, tensors) if is_text else "is not valid Unicode":
            raise ValueError(f"save: in {suffix}, the key {key[:80]!r} {reason}; rename it")


def _storable(suffix: str, what: str, value: object) -> Tensor | Array:
    item = value if isinstance(value, Tensor) else host.as_array("save", value)
    if item.dtype in FORMATS[suffix].lacks:
        raise TypeError(f"save: {what} is {item.dtype}, which {suffix} cannot hold; use .npz")
    return item


def _contents(suffix: str, obj: Any) -> tuple[Items, Any]:
    """Return the arrays, and an outline unless they are all that there is."""
    if nesting.is_array(obj):
        return {LONE_KEY: _storable(suffix, "the object", obj)}, None
    if not isinstance(obj, Mapping | list | tuple):
        raise TypeError(f"save: the object is a {type(obj).__name__}; a file holds a tensor, a dict, a list or a tuple")
    if (objection := FORMATS[suffix].objection) is None:
        raise ValueError(f"save: {suffix} holds one tensor, not a {type(obj).__name__}; use .npz")
    outline = None
    if isinstance(obj, Mapping) and all(isinstance(key, str) and nesting.is_array(obj[key]) for key in obj):
        _check_keys(suffix, obj, objection)
    else:
        outline, obj = nesting.taken_apart(obj, objection)
    return {key: _storable(suffix, repr(key), value) for key, value in obj.items()}, outline


def save(obj: Any, path: PathLike) -> None:
    """Write a tensor, or nested dicts, lists and tuples of them, to a `.npy`, `.npz` or `.safetensors` file.

    Those may also hold real numbers, strings and None. The values, shapes and dtypes are kept; devices and gradients
    are not. If saving fails, an old file stays as it was.
    """
    if isinstance(obj, _PATHS) or (hasattr(obj, "write") and not isinstance(path, _PATHS)):
        raise TypeError("save: the tensors come first and the path second, unlike in NumPy: save(obj, path)")
    name, suffix = _name_and_suffix("save", path)
    items, outline = _contents(suffix, obj)
    metadata = Metadata(nesting.is_array(obj), {key: item.dtype.name for key, item in items.items()}, outline)
    with replacing(name) as file:
        FORMATS[suffix].write(file, items, metadata)


def _read_into(file: Any, memory: Array, dtype: DType) -> Array:
    if file.readinto(memory) != memory.size:
        raise ValueError("it ended early")
    return np.minimum(memory, 1, out=memory) if dtype.kind == "b" else memory


def _streamed(device: str, file: IO[bytes], dtype: DType, shape: Shape) -> Tensor:
    """Read straight into a tensor, or a piece at a time if the host cannot reach its memory."""
    size = math.prod(shape)
    check_fits("load", device, dtype, size)
    layout, nbytes = Layout.dense(device, dtype, shape), size * dtype.itemsize
    if device == "cpu":
        tensor = view(allocate(device, dtype, size), layout)
        _read_into(file, host.to_array(tensor).reshape(-1).view(np.uint8), dtype)
        return tensor
    buffer = DeviceBuffer(device, nbytes, for_host=True)
    if buffer.block.bytes is not None:
        _read_into(file, buffer.block.bytes[:nbytes], dtype)
    else:
        piece = np.empty(min(nbytes, _PIECE_BYTES), np.uint8)
        for start in range(0, nbytes, _PIECE_BYTES):
            transfer.fill(buffer, start, _read_into(file, piece[: nbytes - start], dtype))
    return view(buffer, layout)


@contextmanager
def _reading(name: str, suffix: str) -> Iterator[None]:
    try:
        yield
    except (DeviceError, MemoryError):
        raise
    except Unsupported as error:
        raise ValueError(f"load: cannot read {name!r}: {error}") from None
    except Exception as error:  # the parsers of zip, zlib, NumPy's header and JSON raise a dozen kinds
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # EINVAL is a bad offset
            raise OSError(error.errno, error.strerror, name) from None
        if str(error).startswith("load: "):  # a tensor is too large for the device
            raise
        reason = str(error)[:200] or type(error).__name__
        raise ValueError(f"load: {name!r} is truncated, corrupt or not a {suffix} file: {reason}") from error


def _tensor(item: Array | Tensor, device: str) -> Tensor:
    if isinstance(item, Tensor):
        return item
    if item.dtype.kind == "b":
        item = np.asarray(item.view(np.uint8) != 0)  # kernels take a bool's byte to be 0 or 1
    return from_array("load", item, device, copy=True)


def _on_host(file: IO[bytes], dtype: DType, shape: Shape) -> Array:
    return host.to_array(_streamed("cpu", file, dtype, shape))


def load(path: PathLike, *, device: DeviceLike | None = None) -> Any:
    """Return what was saved in a `.npy`, `.npz` or `.safetensors` file. Nothing is unpickled.

    Tensors are made on `device`, or else on the default one. A file that is damaged, or holds what a tensor cannot,
    raises ValueError.
    """
    name, suffix = _name_and_suffix("load", path)
    chosen = resolve("load", device)
    with open(name, "rb") as file, _reading(name, suffix):
        # A tracer makes tensors its own way.
        found, metadata = FORMATS[suffix].read(file, _on_host if is_tracing() else partial(_streamed, chosen))
        found = metadata.restored(found)
    tensors = {key: _tensor(found.pop(key), chosen) for key in list(found)}  # each array is freed as it is copied
    if metadata.outline is None:
        return tensors[LONE_KEY] if metadata.lone and list(tensors) == [LONE_KEY] else tensors
    with _reading(name, suffix):
        return nesting.put_together(metadata.outline, tensors)
