"""Turns a trace into code: from the cache, or else by `helper.py`, whose process starts at the first miss."""

import hashlib
import marshal
import os
import subprocess
import sys
from contextlib import suppress
from importlib import import_module
from typing import NamedTuple

from tiops._errors import DeviceError
from tiops._runtime.codegen import kernel_cache
from tiops._runtime.codegen.ir import Trace
from tiops._runtime.drivers import cuda
from tiops._runtime.drivers.wheel import missing_variables
from tiops._runtime.process import interrupts
from tiops._runtime.process.locks import lock

_KEPT_VARIABLES = ("TI_VISIBLE_DEVICE", "TI_DEVICE_MEMORY_", "TI_LIB_DIR", "TI_ENABLE_", "TI_LOG_LEVEL")
# This process's paths come after its own, and the script's folder last, or a file there could pass for one of Python's.
_START = """import os, runpy, sys
sys.path += sys.argv.pop(1).split(os.pathsep)
runpy.run_path(sys.argv.pop(1), run_name="__main__")"""
MOST_KERNELS = 256  # for one helper: Taichi keeps half a MiB or more of each
_REMEDY = "name an interpreter with multiprocessing.set_executable"


class Code(NamedTuple):
    symbol: str  # which names it in the cache, and in an object file
    data: bytes


def _python() -> str:
    return os.fsdecode(import_module("multiprocessing.spawn").get_executable())


class _Helper:
    """It ends when its input closes, and so with this process, however that ends."""

    def __init__(self, device: str) -> None:
        if getattr(sys, "frozen", False) and _python() == sys.executable:  # which would start the application again
            raise DeviceError(f"a frozen application has no Python to compile kernels with; {_REMEDY}")
        # Taichi's variables would override the device and the options, and its version check uses the network.
        variables = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("TI_") or name.startswith(_KEPT_VARIABLES)
        }
        variables |= {"TI_SKIP_VERSION_CHECK": "ON", "ENABLE_TAICHI_HEADER_PRINT": "0", "OPENBLAS_NUM_THREADS": "1"}
        variables |= missing_variables()
        paths = [path for path in (*sys.path[1:], *sys.path[:1]) if isinstance(path, str) and os.path.isabs(path)]
        command = [_python(), "-I", "-W", "ignore", "-c", _START, os.pathsep.join(paths)]
        command += [str(kernel_cache.HELPER), device, str(kernel_cache.BITCODE)]
        command += [cuda.library()] if device == "cuda" else []
        # Not Popen's own pipes, on which gevent would switch to another greenlet.
        (its_input, requests), (answers, its_output) = os.pipe(), os.pipe()
        self._requests, self._answers = open(requests, "wb"), open(answers, "rb")  # noqa: SIM115
        with open(its_input, "rb") as stdin, open(its_output, "wb") as stdout:
            self.process = subprocess.Popen(
                command, stdin=stdin, stdout=stdout, cwd=os.sep, env=variables, start_new_session=True
            )
        self._is_ready, self.kernels = False, 0

    @interrupts.interruptible
    def ask(self, symbol: str, trace: bytes) -> bytes | str | None:
        """Return the code, or Taichi's error, or None if the process has ended."""
        with suppress(BrokenPipeError, EOFError):
            self._is_ready = self._is_ready or b"ready\n" in self._answers  # after whatever its start has printed
            if self._is_ready and self.process.poll() is None:
                marshal.dump((symbol, trace), self._requests)
                self._requests.flush()
                return marshal.load(self._answers)  # type: ignore[no-any-return]
        return None

    def close(self) -> None:
        self._answers.close()
        with suppress(BrokenPipeError):
            self._requests.close()


helpers: dict[str, _Helper] = {}


def stop_helper(device: str) -> int:
    """Return its exit status."""
    helper = helpers.pop(device)
    helper.close()
    return helper.process.wait()


def _ask(device: str, symbol: str, trace: bytes) -> bytes:
    for _ in range(2):  # a helper ends when it has long been idle, and may be killed
        if device not in helpers:
            helpers[device] = _Helper(device)
        helper = helpers[device]
        try:
            answer = helper.ask(symbol, trace)
        except BaseException:  # such as Ctrl-C; the next request would get this one's answer
            helper.process.kill()
            stop_helper(device)
            raise
        if isinstance(answer, bytes):
            helper.kernels += 1
            if helper.kernels >= MOST_KERNELS:
                stop_helper(device)
            return answer
        status = stop_helper(device)  # after an error, Taichi is in the middle of a kernel
        if answer:
            raise DeviceError(f"Taichi could not compile a kernel for '{device}':\n{answer}")
    raise DeviceError(
        f"the process that compiles kernels for '{device}' ended with status {status}, twice. It is run by "
        f"{_python()!r}, and its errors went to the standard error stream. If that is not Python, {_REMEDY}"
    )


def compile_trace(device: str, trace: Trace, machine: str = "") -> Code:
    """`machine` says whatever else the code depends on, such as the model of processor."""
    request = marshal.dumps((trace.words, trace.arrays, trace.body), 2)  # later versions depend on reference counts
    symbol = f"{device}_{hashlib.sha256(machine.encode() + request).hexdigest()[:32]}"
    with lock, interrupts.deferred():
        if (data := kernel_cache.load(symbol)) is None:
            kernel_cache.store(symbol, data := _ask(device, symbol, request))
    return Code(symbol, data)


def _leave_helpers_to_parent() -> None:
    while helpers:
        _, helper = helpers.popitem()
        helper.close()
        helper.process.poll()  # which finds that it is no child of this process


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_helpers_to_parent)
