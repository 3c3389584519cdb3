"""DLPack, by way of NumPy's implementation. CPU memory is shared; Taichi gives no handle to a GPU's."""

from typing import Any

import numpy as np

from tiops import _dtypes
from tiops._core import host
from tiops._core.tensor import Tensor
from tiops._errors import CopyError
from tiops._ops.conversion import asarray, to_numpy
from tiops._runtime.devices import is_present, resolve
from tiops._runtime.places import DeviceLike

_CODES = {"cpu": 1, "cuda": 2, "vulkan": 7, "mps": 8}  # DLDeviceType
_PINNED = 3  # host memory that CUDA allocated
_CPU = (_CODES["cpu"], 0)


def device_code(x: Tensor) -> tuple[int, int]:
    return _CODES[x._layout.device], 0


def _pair(device: tuple[Any, int]) -> tuple[int, int]:
    """The standard has the type in an Enum, which need not be an IntEnum."""
    kind, index = device
    return int(getattr(kind, "value", kind)), index


def _check_untracked(op: str, x: Tensor) -> None:
    if x.requires_grad:
        raise BufferError(f"{op}: a tensor that requires a gradient would lose it; .detach() it if that is meant")


def export(
    x: Tensor, stream: Any, max_version: tuple[int, int] | None, dl_device: tuple[Any, int] | None, copy: bool | None
) -> Any:
    _check_untracked("__dlpack__", x)
    if (device_code(x) if dl_device is None else _pair(dl_device)) != _CPU:
        raise BufferError(
            f"__dlpack__: a tensor on '{x.device}' is exported only to the CPU; ask for that, as "
            "np.from_dlpack(x, device='cpu') does, or move it with .to('cpu')"
        )
    if copy is False and device_code(x) != _CPU:
        raise CopyError(f"__dlpack__: copy=False, but a tensor on '{x.device}' must be copied to reach the CPU")
    if x.dtype is _dtypes.bfloat16:
        raise BufferError("__dlpack__: NumPy, which makes the capsule, has no bfloat16; convert to float32 first")
    array = to_numpy(x, copy=None)
    if device_code(x) != _CPU:
        copy = True  # NumPy marks a capsule as a copy only if it made one itself
    elif array.size and any(step == 0 and size > 1 for size, step in zip(array.shape, array.strides, strict=True)):
        array.flags.writeable = False  # a broadcast view
    return array.__dlpack__(stream=stream, max_version=max_version, copy=copy)


def _device_like(kind: int) -> str:
    name = "cpu" if kind == _PINNED else next((name for name, code in _CODES.items() if code == kind), None)
    if name is None or not is_present(name):
        raise BufferError(f"from_dlpack: tiops cannot use a device of DLPack's type {kind} here; pass device='cpu'")
    return name


def from_dlpack(x: Any, /, *, device: DeviceLike | None = None, copy: bool | None = None) -> Tensor:
    """Return another library's array as a tensor, by default on the same kind of device.

    On the CPU they share memory, unless `copy` is set. To or from a GPU the data is copied through the host.
    """
    if not hasattr(x, "__dlpack__") or not hasattr(x, "__dlpack_device__"):
        raise AttributeError(f"from_dlpack: a {type(x).__name__} lacks __dlpack__ or __dlpack_device__; use asarray")
    kind, _ = _pair(x.__dlpack_device__())
    name, on_host = _device_like(kind) if device is None else resolve("from_dlpack", device), kind in (_CPU[0], _PINNED)
    shared = x.device == name if isinstance(x, Tensor) else on_host and name == "cpu"
    if copy is False and not shared:
        raise CopyError(f"from_dlpack: copy=False, but this {type(x).__name__} must be copied to reach '{name}'")
    if isinstance(x, Tensor):
        _check_untracked("from_dlpack", x)
        return asarray(x.detach(), device=name, copy=copy)
    try:
        array = np.from_dlpack(x, device=None if on_host else "cpu", copy=False if copy is False else None)
    except RuntimeError as error:  # NumPy's answer to a dtype that it lacks
        raise BufferError(f"from_dlpack: {error}") from error
    return host.from_array("from_dlpack", host.as_array("from_dlpack", array), name, copy=bool(copy))
