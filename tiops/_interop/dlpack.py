"""DLPack, by way of NumPy's implementation. CPU memory is shared; Taichi gives no handle to a GPU's."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from tiops import _dtypes
from tiops._dispatch.inputs import from_array
from tiops._errors import CopyError, LostGradient
from tiops._interop import capsules
from tiops._ops.create.conversion import asarray, to_numpy
from tiops._runtime.devices import is_present, resolve
from tiops._runtime.places import DeviceLike
from tiops._tensor import foreign, host
from tiops._tensor.tensor import Tensor
from tiops._tensor.views import is_read_only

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
        raise LostGradient(
            f"{op}: a tensor that requires a gradient would lose it; use tiops's function, or .detach() it if that is "
            "meant"
        )


def export(
    x: Tensor, stream: Any, max_version: tuple[int, int] | None, dl_device: tuple[Any, int] | None, copy: bool | None
) -> Any:
    _check_untracked("__dlpack__", x)
    if (device_code(x) if dl_device is None else _pair(dl_device)) != _CPU:
        raise BufferError(
            f"__dlpack__: a tensor on '{x.device}' is exported only to the CPU; ask for that, as "
            "np.from_dlpack(x, device='cpu') does, or move it with .to('cpu')"
        )
    if stream not in (None, -1):
        raise ValueError(f"__dlpack__: the CPU has no streams, got {stream!r}; use None")
    on_cpu, has_flags = device_code(x) == _CPU, max_version is not None and max_version[0] >= 1
    steps = [step for size, step in zip(x.shape, x._layout.strides, strict=True) if size > 1 and x.size]
    read_only = on_cpu and not copy and (not x._buffer.writable or is_read_only(x) or 0 in steps)
    if not on_cpu:
        obstacle = f"a tensor on '{x.device}' must be copied to reach the CPU"
    elif min(steps, default=0) < 0:
        obstacle = "a view with negative strides must be copied, since PyTorch aborts on one"
    elif read_only and not has_flags:
        obstacle = "a read-only tensor must be copied, since DLPack before 1.0 cannot mark it so"
    else:
        obstacle = ""
    if copy is False and obstacle:
        raise CopyError(f"__dlpack__: copy=False, but {obstacle}")
    # PyTorch ignores the read-only flag, and would write to a JAX array, a `bytes` or a mapped file.
    copied = bool(copy or obstacle or (copy is None and not x._buffer.writable))
    array = to_numpy(x, copy=copied or None, lent=True)
    if x.dtype is _dtypes.bfloat16:
        array = array.view(np.uint16)  # NumPy makes no capsule of bfloat16
    # What is still negative is the stride of an axis of length 1.
    array = as_strided(array, strides=[abs(step) for step in array.strides], writeable=not (read_only and has_flags))
    capsule = array.__dlpack__(max_version=max_version)
    if x.dtype is _dtypes.bfloat16:
        capsules.retype(capsule, capsules.UINT16, capsules.BFLOAT16)
    if copied:
        capsules.mark_copied(capsule)
    return capsule


class _Source:
    """Another library's array, which gives its bfloat16 as uint16, so that NumPy takes it."""

    def __init__(self, array: Any) -> None:
        self._array = array
        self.__dlpack_device__ = array.__dlpack_device__
        self.is_bfloat16 = False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._array.__dlpack__(**options)
        self.is_bfloat16 = capsules.retype(capsule, capsules.BFLOAT16, capsules.UINT16)
        return capsule


def host_array(op: str, x: Any, *, device: str | None = None, copy: bool | None = None) -> NDArray[Any]:
    """Return another library's array as NumPy's. It is read-only unless that library says that it may be written."""
    if getattr(x, "is_neg", bool)():  # PyTorch would export the memory, and leave out the sign
        raise BufferError(f"{op}: this tensor is a lazily negated view; call .resolve_neg() on it first")
    foreign.check_unmasked(op, x)
    source: Any = _Source(x)
    try:
        array = np.from_dlpack(source, device=device, copy=copy)  # type: ignore[arg-type]
    except (RuntimeError, BufferError) as error:  # NumPy's answers, by its release, to a dtype that it lacks
        raise BufferError(f"{op}: {error}") from error
    return host.as_array(op, array.view(_dtypes.bfloat16) if source.is_bfloat16 else array)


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
    array = host_array("from_dlpack", x, device=None if on_host else "cpu", copy=False if copy is False else None)
    return from_array("from_dlpack", array, name, copy=bool(copy))
