"""What tiops asks of Vulkan directly: the limits of the device that Taichi takes, which Taichi does not check."""

import ctypes
import os
import struct
import sys
from pathlib import Path
from typing import NamedTuple

from tiops._runtime.bindings import ti

# From vulkan_core.h. The layouts skip the fields that are not needed.
_INTEGRATED, _DISCRETE, _SOFTWARE = 1, 2, 4
_INSTANCE_CREATE_INFO = struct.pack("=I60x", 1)
_PROPERTIES = struct.Struct("=I12xI304xI")  # apiVersion, deviceType, limits.maxStorageBufferRange
_FEATURES = struct.Struct("=60xI")  # wideLines
_HEAP_COUNT, _HEAP = struct.Struct("=260xI"), struct.Struct("=QI4x")  # then each heap's size and flags
_DEVICE_LOCAL = 1


class Device(NamedTuple):
    score: int  # by which Taichi chooses
    kind: int
    memory: int
    largest_buffer: int


def _loader() -> ctypes.CDLL:
    molten = str(Path(ti.__file__).parent / "_lib" / "runtime" / "libMoltenVK.dylib")
    return ctypes.CDLL({"win32": "vulkan-1.dll", "darwin": molten}.get(sys.platform, "libvulkan.so.1"))


def _describe(loader: ctypes.CDLL, handle: int | None) -> Device:
    def ask(what: str) -> bytes:
        answer = ctypes.create_string_buffer(1024)
        getattr(loader, f"vkGetPhysicalDevice{what}")(ctypes.c_void_p(handle), answer)
        return answer.raw

    version, kind, largest_buffer = _PROPERTIES.unpack_from(ask("Properties"))
    (wide_lines,), memory = _FEATURES.unpack_from(ask("Features")), ask("MemoryProperties")
    heaps = _HEAP.iter_unpack(memory[_HEAP_COUNT.size :][: _HEAP.size * _HEAP_COUNT.unpack_from(memory)[0]])
    score = {_INTEGRATED: 5, _DISCRETE: 10}.get(kind, 0) + wide_lines + (version >> 12 & 0x3FF)
    return Device(score, kind, max(size for size, flags in heaps if flags & _DEVICE_LOCAL), largest_buffer)


def _devices() -> list[Device]:
    loader, instance, handles = _loader(), ctypes.c_void_p(), (ctypes.c_void_p * 64)()
    if loader.vkCreateInstance(ctypes.create_string_buffer(_INSTANCE_CREATE_INFO), None, ctypes.byref(instance)):
        return []
    try:
        count = ctypes.c_uint32(len(handles))
        failed = loader.vkEnumeratePhysicalDevices(instance, ctypes.byref(count), handles) < 0
        return [] if failed else [_describe(loader, handle) for handle in handles[: count.value]]
    finally:
        loader.vkDestroyInstance(instance, None)


def limits(host: int) -> tuple[int, int]:
    """Return the most bytes for all buffers, and for one. `host` is what may be used of the host's memory."""
    devices, chosen = _devices(), os.environ.get("TI_VISIBLE_DEVICE", "")
    if chosen.isdecimal() and int(chosen) < len(devices):
        devices = [devices[int(chosen)]]
    device = max(devices, key=lambda device: device.score, default=None)
    if device is None or device.kind == _SOFTWARE:  # lavapipe claims 128 MiB a buffer, and addresses 4 GiB
        return host, sys.maxsize
    return device.memory if device.kind == _DISCRETE else min(device.memory, host), device.largest_buffer
