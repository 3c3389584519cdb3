"""What tiops asks of Metal directly. Taichi assumes a device, and that every allocation succeeds."""

from importlib import import_module
from typing import Any

from tiops._runtime.bindings import core


def _device() -> Any:
    """Return the device that Taichi takes, or None."""
    return import_module("Metal").MTLCreateSystemDefaultDevice()


def has_gpu() -> bool:
    """A Mac has none in some virtual machines and sandboxes."""
    return bool(core.with_metal()) and _device() is not None


def limits() -> tuple[int, int]:
    """Return the most bytes for all buffers, and for one."""
    device = _device()
    return device.recommendedMaxWorkingSetSize(), device.maxBufferLength()
