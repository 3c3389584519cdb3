"""Bad values that only a GPU kernel can see. The kernel sets a flag, and a later read from that GPU raises.

Each thread has a flag of its own, so that it hears of its own faults, and of no others unless it reads their results.
"""

import threading
from collections.abc import Sequence
from typing import Any
from weakref import WeakSet

import numpy as np

from tiops._kernels.transfer import download, restore, upload
from tiops._math.target import Fault
from tiops._runtime.buffers import DeviceBuffer
from tiops._runtime.locks import lock

_MOST_UNREAD = 16
_messages = [Fault("")]  # by code; 0 is no fault
_first_codes: dict[tuple[Fault, ...], int] = {}


class Flag:
    """Serves one thread's kernels until somebody reads it."""

    def __init__(self, device: str) -> None:
        self.device = device
        self.buffer: DeviceBuffer | None = upload(device, np.zeros(1, np.uint32))
        self.owner = threading.current_thread()
        self.code = 0  # once it is read; 0 again when its own thread has been told
        self.told: WeakSet[threading.Thread] = WeakSet()

    def forget_if_lost(self) -> None:
        """If a GPU dropped the flag's own upload, the results that it could speak of are lost with it."""
        if self.buffer is not None and self.buffer.is_lost:
            self.buffer = None

    def read(self) -> int:
        self.forget_if_lost()
        if self.buffer is not None:
            download(self.buffer, 0, code := np.empty(1, np.uint32))
            self.buffer, self.code = None, int(code[0])
        return self.code


class _Local(threading.local):
    flag: Flag | None = None


_local = _Local()


def watch(device: str, messages: tuple[Fault, ...]) -> tuple[Flag, Any, int]:
    """Return this thread's flag, and the arguments of a kernel that may fault: its array, and the first code."""
    if messages not in _first_codes:
        _first_codes[messages] = len(_messages)
        _messages.extend(messages)
    if (flag := _local.flag) is not None:
        flag.forget_if_lost()
    if flag is None or flag.buffer is None or flag.device != device:
        flag = _local.flag = Flag(device)
    assert flag.buffer is not None
    return flag, restore(flag.buffer).ndarray, _first_codes[messages]


def suspect(written: Sequence[DeviceBuffer], flags: Sequence[Flag]) -> None:
    """Note the flags on which a kernel's results depend."""
    flags = list(dict.fromkeys(flags))
    if len(flags) > _MOST_UNREAD:  # each thread that comes and goes leaves one
        for flag in flags:
            flag.read()
    suspects = tuple(flag for flag in flags if flag.buffer is not None or flag.code)
    for buffer in written:
        buffer.suspects = suspects


def raise_pending(device: str, buffer: object = None) -> None:
    """Raise for a fault behind a buffer's values, or for one of this thread's that nobody has heard of."""
    with lock:
        own = _local.flag
        flags = [own] if own is not None and own.buffer is not None and own.device == device else []
        for flag in (*flags, *getattr(buffer, "suspects", ())):
            if (code := flag.read()) and (thread := threading.current_thread()) not in flag.told:
                flag.told.add(thread)
                if flag.owner is thread:
                    flag.code = 0
                message, error = _messages[code]
                raise error(f"{message} (in an earlier call on '{device}', whose result is not valid)")
