"""Bad values that only a GPU kernel can see. The kernel sets a flag, and the next read from that GPU raises."""

import numpy as np

from tiops._kernels.transfer import download, upload
from tiops._math.target import Fault
from tiops._runtime import engine as engines
from tiops._runtime.buffers import DeviceBuffer
from tiops._runtime.launch import DeviceArray

_messages = [Fault("")]  # by code; 0 is no fault
_first_codes: dict[tuple[Fault, ...], int] = {}
_flags: dict[str, DeviceBuffer] = {}  # by device, while a kernel that may fault has not been checked
engines.on_stop.append(_flags.clear)


def watch(device: str, messages: tuple[Fault, ...]) -> tuple[DeviceArray, int]:
    """Return the arguments of a kernel that may fault: the flag, and the code of its first message."""
    with engines.lock:
        if messages not in _first_codes:
            _first_codes[messages] = len(_messages)
            _messages.extend(messages)
        if device not in _flags:
            _flags[device] = upload(device, np.zeros(1, np.uint32))
        return DeviceArray(_flags[device].at(0)[0]), _first_codes[messages]


def raise_pending(device: str) -> None:
    with engines.lock:
        if device not in _flags:
            return
        code = np.empty(1, np.uint32)
        download(device, _flags.pop(device), 0, code)
    if code[0]:
        message, error = _messages[code[0]]
        raise error(f"{message} (in an earlier call on '{device}', whose result is not valid)")
