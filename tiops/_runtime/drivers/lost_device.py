"""Keeps Taichi from aborting the process when a Vulkan device is lost, so that the next wait can raise.

Taichi asserts that each vkQueueSubmit succeeds. It calls that through a variable, which each `ti.init` sets. Only its
Linux build names the variable.
"""

import ctypes
import mmap
import sys
from ctypes import c_int, c_uint32, c_void_p
from functools import cache
from typing import Any

import numpy as np

from tiops._runtime.bindings import core

_SYMBOL_TABLE = 2
_SECTION = np.dtype("u4, u4, u8, u8, u8, u8, u4, u4, u8, u8")  # name, type, flags, address, offset, size, link ...
_SYMBOL = np.dtype("u4, u4, u8, u8")  # name, kind, value, size
_PARAMETERS = c_void_p, c_uint32, c_void_p, c_void_p

_stand_ins: list[Any] = []


@cache
def _variable(name: str) -> c_void_p | None:
    """Find a pointer that Taichi's ELF library does not export."""
    with open(core.__file__, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as image:
        start, count = int.from_bytes(image[40:48], "little"), int.from_bytes(image[60:62], "little")
        sections = np.frombuffer(image[start : start + count * _SECTION.itemsize], _SECTION).tolist()
        for _, kind, _, _, offset, size, link, *_ in sections:
            if kind == _SYMBOL_TABLE:
                names, names_size = sections[link][4:6]
                at = image.find(f"\0{name}\0".encode(), names, names + names_size) + 1 - names
                symbols = np.frombuffer(image[offset : offset + size], _SYMBOL)
                for _, _, value, _ in symbols[symbols["f0"].astype(np.int64) == at].tolist():
                    base = ctypes.c_size_t.from_address(ctypes.CDLL(core.__file__)._handle)  # link_map.l_addr
                    return c_void_p.from_address(base.value + value)
    return None


def hide_failed_submits() -> None:
    """Make every submit of the running program seem to succeed. Heartbeats then show that the work was dropped."""
    if sys.platform == "linux" and (variable := _variable("vkQueueSubmit")) and variable.value:
        submit = ctypes.PYFUNCTYPE(c_int, *_PARAMETERS)(variable.value)
        submit.restype = (0).__mul__  # no Python runs in the stand-in, where a Ctrl-C would be swallowed
        _stand_ins.append(ctypes.CFUNCTYPE(c_int, *_PARAMETERS)(submit))
        variable.value = ctypes.cast(_stand_ins[-1], c_void_p).value
