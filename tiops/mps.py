"""The Apple GPU."""

from tiops._runtime import devices as _devices
from tiops._runtime.places import MPSPlace as _MPSPlace

__all__ = ["is_available", "set_device"]


def is_available() -> bool:
    """Return whether this machine has a Metal GPU."""
    return _devices.is_present("mps")


def set_device(index: int = 0) -> None:
    """Make the Metal GPU the default device."""
    _devices.set_device(_MPSPlace(index))
