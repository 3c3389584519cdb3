"""Launches compiled kernels."""

import ctypes
import struct
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tiops._runtime.compiler import Compiled, our_options
from tiops._runtime.engine import Engine, Stopped, lock

# A launch holds memory until it is waited for: a copy of each host array, and some KiB of its own.
_MOST_QUEUED_BYTES = 16 << 20
_LAUNCH_BYTES = _MOST_QUEUED_BYTES // 256


def _stopped() -> Stopped:
    return Stopped("another thread restarted Taichi while this op was running; call the op again")


class CpuLaunch:
    """A CPU kernel bound to a block of memory that holds all its parameters.

    Setting a Taichi argument costs about 1 us, so the kernel's only argument is the block's address, set once.
    The block starts with a word that the kernel sets on a fault, then what changes from call to call, laid out
    as the `struct` format `changing` says, then the `fixed` int64 words.
    """

    def __init__(self, engine: Engine, compiled: Compiled, changing: str, fixed: Sequence[int]) -> None:
        head = struct.Struct(f"=q{changing}")
        self._block = (ctypes.c_int64 * (head.size // 8 + len(fixed)))()
        self._block[head.size // 8 :] = list(fixed)
        self._pack = head.pack_into
        self._engine, self._code = engine, compiled.code
        self._context = compiled.definition.make_launch_context()
        self._context.set_arg_int((0,), ctypes.addressof(self._block))

    def __call__(self, *changing: object) -> int:
        """Run the kernel and return its fault word."""
        engine = self._engine
        with lock:
            program = engine.runtime.prog
            if program is None:
                raise _stopped()
            self._pack(self._block, 0, 0, *changing)
            program.launch_kernel(self._code, self._context)
            engine.launches += 1
            fault: int = self._block[0]
            return fault


class DeviceArray(NamedTuple):
    """A Taichi ndarray as an argument. The kernel's parameter decides the type of its words."""

    ndarray: Any
    length: int | None = None  # what the kernel sees as its length, where that bounds a loop


GpuArgument: TypeAlias = int | DeviceArray | NDArray[np.generic]


def launch_on_gpu(engine: Engine, compiled: Compiled, arguments: Sequence[GpuArgument]) -> None:
    """Queue a kernel. A NumPy argument is copied to the GPU, or back if the kernel writes it."""
    with lock:
        program = engine.runtime.prog
        if program is None:
            raise _stopped()
        context = compiled.definition.make_launch_context()  # CUDA's launcher spoils a context, so none is reused
        for slot, argument in enumerate(arguments):
            if isinstance(argument, int):
                context.set_arg_int((slot,), argument)
            elif isinstance(argument, DeviceArray):
                context.set_arg_ndarray((slot,), argument.ndarray)
                if argument.length is not None:
                    context.set_struct_arg_int((slot, 0, 0), argument.length)
            else:
                engine.queued_bytes += argument.nbytes
                context.set_arg_external_array_with_shape(
                    (slot,), argument.ctypes.data, argument.nbytes, (argument.size,), 0
                )
        # CUDA's PTX is made at the first launch, with the options of that moment.
        with our_options(engine) if engine.device == "cuda" else nullcontext():
            program.launch_kernel(compiled.code, context)
        engine.launches += 1
        engine.queued_bytes += _LAUNCH_BYTES
        if engine.queued_bytes >= _MOST_QUEUED_BYTES:
            wait(engine)


def wait(engine: Engine) -> None:
    """Return when all queued kernels have finished."""
    with lock:
        if engine.runtime.prog is not None and not engine.inherited:
            engine.program().synchronize()
            engine.queued_bytes = 0
