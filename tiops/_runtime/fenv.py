"""The C library's floating-point environment.

Starting Taichi turns on flush-to-zero in the calling thread, and its worker threads inherit that. So tiops
restores the caller's environment after the start, and each CPU task runs in the default one. Where the user's own
`ti.init` has turned it on, what tiops computes on the host runs in the default one too.
"""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

TINY = 5e-324  # `TINY + TINY` is zero in a thread that flushes subnormals
ENV_BYTES = 64  # room for any platform's fenv_t

_libc = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)


def _snapshot() -> ctypes.Array[ctypes.c_char]:
    env = ctypes.create_string_buffer(ENV_BYTES)
    _libc.fegetenv(env)
    return env


@contextmanager
def preserved() -> Iterator[None]:
    env = _snapshot()
    try:
        yield
    finally:
        _libc.fesetenv(env)


@cache
def _room(count: int) -> ctypes.Array[ctypes.c_char]:
    return ctypes.create_string_buffer(ENV_BYTES * count)


def room(count: int) -> int:
    """Return the address of room for `count` environments. Kernels share it, since they run one at a time."""
    return ctypes.addressof(_room(count))


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


GET_ADDRESS = _address(_libc.fegetenv)
SET_ADDRESS = _address(_libc.fesetenv)

# The value of C's FE_DFL_ENV. Windows keeps it in a header, so there the environment at import stands in.
if sys.platform == "darwin":
    DEFAULT_ADDRESS = ctypes.addressof(ctypes.c_char.in_dll(_libc, "_FE_DFL_ENV"))
elif sys.platform == "win32":
    _at_import = _snapshot()
    DEFAULT_ADDRESS = ctypes.addressof(_at_import)
else:
    DEFAULT_ADDRESS = -1


def exactly(function: Callable[P, R], /, *arguments: P.args, **keywords: P.kwargs) -> R:
    """Call a function in the default environment."""
    with preserved():
        _libc.fesetenv(ctypes.c_void_p(DEFAULT_ADDRESS))
        return function(*arguments, **keywords)


def exact(function: Callable[P, R]) -> Callable[P, R]:
    """Make a function keep subnormals even in a thread that flushes them."""

    @wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> R:
        return function(*arguments, **keywords) if TINY + TINY else exactly(function, *arguments, **keywords)

    return call
