"""How devices are named. Inside tiops a device is one of the strings in NAMES."""

import operator
from typing import TypeAlias

from tiops._errors import DeviceError

GPUS = ("mps", "cuda", "vulkan")  # best first
NAMES = ("cpu", *GPUS)


class Place:
    """A device. It equals each string that names it, such as 'mps', 'mps:0' and 'metal'."""

    __slots__ = ("_name",)

    def __init__(self, name: str) -> None:
        self._name = canonical("Place", name)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Place | str):
            return NotImplemented
        try:
            return self._name == canonical("Place", other)
        except DeviceError:
            return False

    def __hash__(self) -> int:
        return hash(self._name)

    def __str__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f"Place({self._name!r})"


class CPUPlace(Place):
    """The CPU."""

    __slots__ = ()

    def __init__(self) -> None:
        super().__init__("cpu")


class MPSPlace(Place):
    """The Apple GPU, through Metal."""

    __slots__ = ()

    def __init__(self, index: int = 0) -> None:
        super().__init__(f"mps:{operator.index(index)}")


class CUDAPlace(Place):
    """An NVIDIA GPU, through CUDA."""

    __slots__ = ()

    def __init__(self, index: int = 0) -> None:
        super().__init__(f"cuda:{operator.index(index)}")


DeviceLike: TypeAlias = Place | str


def canonical(op: str, device: DeviceLike) -> str:
    """Return one of NAMES, or 'gpu'. The device need not be present."""
    if not isinstance(device, Place | str):
        raise TypeError(f"{op}: a device is a string such as 'cpu' or a Place, got {device!r}")
    name, colon, index = str(device).lower().partition(":")
    name = "mps" if name == "metal" else name
    if name not in (*NAMES, "gpu"):
        raise DeviceError(f"{op}: unknown device {device!r}; use 'cpu', 'mps', 'vulkan', 'cuda' or 'gpu'")
    if colon and index != "0":
        raise DeviceError(f"{op}: no device {device!r}; a process uses one device of each kind, '{name}:0'")
    return name


PLACES = {"cpu": CPUPlace(), "mps": MPSPlace(), "cuda": CUDAPlace(), "vulkan": Place("vulkan")}
