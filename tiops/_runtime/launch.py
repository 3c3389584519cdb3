"""Launches compiled kernels."""

import ctypes
import struct
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tiops._runtime.compiler import Compiled, compile_kernel, our_options
from tiops._runtime.engine import Engine, Stopped, lock
from tiops._runtime.profiling import profiles, record

# A launch holds memory until it is waited for: a copy of each host array, and some KiB of its own.
_MOST_QUEUED_BYTES = 16 << 20
_LAUNCH_BYTES = _MOST_QUEUED_BYTES // 256


def _stopped() -> Stopped:
    return Stopped("another thread restarted Taichi while this op was running; call the op again")


def load_kernel(engine: Engine, kernel: Any, *templates: object) -> int:
    """Compile a CPU kernel, and return the address of its outer loop's body, which lasts while the engine runs."""
    with lock:
        compiled, address = compile_kernel(engine, kernel, *templates), ctypes.c_int64()
        context = compiled.definition.make_launch_context()
        context.set_arg_int((0,), ctypes.addressof(address))
        engine.runtime.prog.launch_kernel(compiled.code, context)  # which only tells that; see intrinsics.ll
        return address.value


def context_of(argument: int) -> ctypes.Array[ctypes.c_int64]:
    """Return what a loaded kernel takes as a C function, for its one argument."""
    context = (ctypes.c_int64 * 2)(0, argument)
    context[0] = ctypes.addressof(context) + 8
    return context


def entry_of(address: int, argument: int) -> Callable[[], None]:
    """Return a call of a loaded kernel, which holds the GIL."""
    return partial(ctypes.PYFUNCTYPE(None)(address), context_of(argument))


class CpuLaunch:
    """A loaded kernel, bound to a block of int64 words that holds all its parameters.

    The block has its own address; the words `before`; one in which the kernel sets a bit for each of the `faults`;
    what changes from call to call, laid out as the `struct` format `changing` says; and the words `after`.
    """

    def __init__(
        self,
        engine: Engine,
        address: int,
        before: Sequence[int],
        changing: str,
        after: Sequence[int],
        faults: Sequence[tuple[str, type[Exception]]],
    ) -> None:
        layout = struct.Struct(f"=8x{changing}")
        words = [0, *before, *[0] * (layout.size // 8), *after]
        self._block = (ctypes.c_int64 * len(words))(*words)
        self._block[0] = ctypes.addressof(self._block)
        self._engine, self._faults, self._faults_at = engine, faults, 1 + len(before)
        self._pack = partial(layout.pack_into, self._block, 8 * self._faults_at)
        self._call = entry_of(address, self._block[0])

    def run(self, *changing: object) -> None:
        engine = self._engine
        with lock:
            if engine.runtime.prog is None:
                raise _stopped()
            self._pack(*changing)
            self._call()
            engine.launches += 1
            if profiles:
                record(launches=1)
            if self._faults and (bits := self._block[self._faults_at]):
                message, error = self._faults[(bits & -bits).bit_length() - 1]
                raise error(message)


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
        is_copy = False
        for slot, argument in enumerate(arguments):
            if isinstance(argument, int):
                context.set_arg_int((slot,), argument)
            elif isinstance(argument, DeviceArray):
                context.set_arg_ndarray((slot,), argument.ndarray)
                if argument.length is not None:
                    context.set_struct_arg_int((slot, 0, 0), argument.length)
            else:
                engine.queued_bytes += argument.nbytes
                is_copy = True
                context.set_arg_external_array_with_shape(
                    (slot,), argument.ctypes.data, argument.nbytes, (argument.size,), 0
                )
        # CUDA's PTX is made at the first launch, with the options of that moment.
        with our_options(engine) if engine.device == "cuda" else nullcontext():
            program.launch_kernel(compiled.code, context)
        engine.launches += 1
        engine.queued_bytes += _LAUNCH_BYTES
        if profiles and not is_copy:
            record(launches=1)
            if any(profiles.copy().values()):
                wait(engine, counted=False)
        if engine.queued_bytes >= _MOST_QUEUED_BYTES:
            wait(engine)


def wait(engine: Engine, *, counted: bool = True) -> None:
    """Return when all queued kernels have finished."""
    with lock:
        if engine.runtime.prog is not None and not engine.inherited:
            start = perf_counter()
            engine.program().synchronize()
            engine.queued_bytes = 0
            if profiles and engine.device != "cpu":
                record(waits=counted, since=start)
