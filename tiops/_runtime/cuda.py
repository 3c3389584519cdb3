"""The two things that tiops asks of NVIDIA's driver directly."""

import ctypes
import sys
from functools import cache

from tiops._runtime.bindings import core


@cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so")


def has_gpu() -> bool:
    """Taichi asks only whether the driver loads, which it also does with no GPU, or with all of them hidden."""
    if not core.with_cuda():
        return False
    count = ctypes.c_int(0)
    return _driver().cuInit(0) == 0 and _driver().cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value > 0


def enter_context() -> None:
    """Give a thread that has no context Taichi's. Taichi does so before a launch, but not to allocate, free or wait."""
    context = ctypes.c_void_p()
    _driver().cuCtxGetCurrent(ctypes.byref(context))
    if not context and _driver().cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0:
        _driver().cuCtxSetCurrent(context)
