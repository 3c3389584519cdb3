"""`save` and `load`."""

import errno
import os
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from tiops._dispatch.inputs import from_array
from tiops._interop.atomic import replacing
from tiops._interop.file_formats import FORMATS, LONE_KEY, Array, Metadata, Unsupported
from tiops._ops.create.conversion import to_numpy
from tiops._runtime.devices import resolve
from tiops._runtime.places import DeviceLike
from tiops._tensor import foreign, host
from tiops._tensor.tensor import Tensor

PathLike: TypeAlias = str | os.PathLike[str]
_PATHS = (str, bytes, os.PathLike)


def _name_and_suffix(op: str, path: PathLike) -> tuple[str, str]:
    if not isinstance(path, _PATHS):
        raise TypeError(f"{op}: the path must be a string or a Path, got a {type(path).__name__}")
    name = os.fsdecode(path)
    for suffix in FORMATS:
        if name.lower().endswith(suffix):
            return name, suffix
    raise ValueError(f"{op}: the path's ending chooses the format, and {name!r} has none of {', '.join(FORMATS)}")


def _check_keys(suffix: str, tensors: Mapping[str, Any]) -> None:
    objection = FORMATS[suffix].objection
    if objection is None:
        raise ValueError(f"save: {suffix} holds one tensor, not a dict; use .npz")
    for key in tensors:
        if not isinstance(key, str):
            raise TypeError(f"save: keys must be strings, got {key!r}")
        is_text = not any("\ud800" <= letter <= "\udfff" for letter in key)
        if reason := objection(key, tensors) if is_text else "is not valid Unicode":
            raise ValueError(f"save: in {suffix}, the key {key[:80]!r} {reason}; rename it")


def _storable(suffix: str, what: str, value: object) -> Tensor | Array:
    if not isinstance(value, Tensor | np.generic) and not foreign.is_array(value):
        raise TypeError(
            f"save: {what} is a {type(value).__name__}; a file holds a tensor or an array, or a flat dict of them"
        )
    item = value if isinstance(value, Tensor) else host.as_array("save", value)
    if item.dtype in FORMATS[suffix].lacks:
        raise TypeError(f"save: {what} is {item.dtype}, which {suffix} cannot hold; use .npz")
    return item


def _dense(item: Tensor | Array) -> Array:
    return np.asarray(to_numpy(item, copy=None) if isinstance(item, Tensor) else item, order="C")


def save(obj: Tensor | Array | Mapping[str, Tensor | Array], path: PathLike) -> None:
    """Write a tensor, or a dict of them, to a `.npy`, `.npz` or `.safetensors` file.

    The values, shapes and dtypes are kept; devices and gradients are not. If saving fails, an old file stays as it was.
    """
    if isinstance(obj, _PATHS) or (hasattr(obj, "write") and not isinstance(path, _PATHS)):
        raise TypeError("save: the tensors come first and the path second, unlike in NumPy: save(obj, path)")
    name, suffix = _name_and_suffix("save", path)
    if isinstance(obj, Mapping):
        _check_keys(suffix, obj)
        items = {key: _storable(suffix, repr(key), value) for key, value in obj.items()}
    else:
        items = {LONE_KEY: _storable(suffix, "the object", obj)}
    metadata = Metadata(not isinstance(obj, Mapping), {key: item.dtype.name for key, item in items.items()})
    with replacing(name) as file:
        FORMATS[suffix].write(file, ((key, _dense(item)) for key, item in items.items()), metadata)


def _read(name: str, suffix: str) -> Array | dict[str, Array]:
    with open(name, "rb") as file:
        try:
            return FORMATS[suffix].read(file)
        except (ImportError, MemoryError):
            raise
        except Unsupported as error:
            raise ValueError(f"load: cannot read {name!r}: {error}") from None
        except Exception as error:  # the parsers of zip, zlib, NumPy's header and safetensors raise a dozen kinds
            if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # EINVAL is a bad offset
                raise OSError(error.errno, error.strerror, name) from None
            reason = str(error)[:200] or type(error).__name__
            raise ValueError(f"load: {name!r} is truncated, corrupt or not a {suffix} file: {reason}") from error


def _tensor(array: Array, device: str) -> Tensor:
    if array.dtype.kind == "b":
        array = np.asarray(array.view(np.uint8) != 0)  # kernels take a bool's byte to be 0 or 1
    return from_array("load", array, device, copy=True)


def load(path: PathLike, *, device: DeviceLike | None = None) -> Any:
    """Return the tensor, or the dict of them, in a `.npy`, `.npz` or `.safetensors` file. Nothing is unpickled.

    They are made on `device`, or else on the default one. A file that is damaged, or holds what a tensor cannot,
    raises ValueError.
    """
    name, suffix = _name_and_suffix("load", path)
    chosen = resolve("load", device)
    found = _read(name, suffix)
    if isinstance(found, dict):
        return {key: _tensor(found.pop(key), chosen) for key in list(found)}  # each array is freed as it is copied
    return _tensor(found, chosen)
