"""The one Taichi program that a process may have.

It starts at the first op, on that op's device. The first use of a GPU moves a CPU engine there, which costs
CPU tensors nothing, since NumPy owns their memory. After that, no CPU kernel can run.
"""

import atexit
import io
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Hashable
from contextlib import redirect_stdout
from typing import Any, TypeVar

from tiops._errors import DeviceError
from tiops._runtime import cache, fenv
from tiops._runtime.bindings import environment, impl, ti

T = TypeVar("T")

ARCHES = {"cpu": ti.cpu, "mps": ti.metal, "cuda": ti.cuda, "vulkan": ti.vulkan}

# Taichi's tracing and launching are not thread-safe.
lock = threading.RLock()
# Called when an engine stops, by whoever holds something that was compiled for it.
on_stop: list[Callable[[], None]] = []


class Engine:
    """A running Taichi program, and what lives as long as it does."""

    def __init__(self, device: str, *, ours: bool) -> None:
        self.device = device
        self.ours = ours
        self.process = os.getpid()
        self.threads = cpu_threads()
        self.launches = 0
        self.kernels: dict[Hashable, Any] = {}
        # The Program itself is never kept: after another ti.init it would be a dangling pointer.
        self.runtime = runtime = impl.get_runtime()
        clear = runtime.clear

        def stop() -> None:
            global _current
            with lock:
                _current = None
                self.kernels.clear()
                for callback in on_stop:
                    callback()
                clear()

        runtime.clear = stop  # ti.init and ti.reset call this

    def cached(self, key: Hashable, build: Callable[[], T]) -> T:
        """Return the kernel that `build` compiles, which it does once for each key."""
        with lock:
            if key not in self.kernels:
                self.kernels[key] = build()
            kernel: T = self.kernels[key]
            return kernel


_current: Engine | None = None
_scratch_folders: list[str] = []


def current() -> Engine | None:
    return _current


def cpu_threads() -> int:
    """Return `TIOPS_NUM_THREADS`, or else the number of cores that this process may use."""
    if text := os.environ.get("TIOPS_NUM_THREADS"):
        if not text.isdecimal() or int(text) < 1:
            raise ValueError(f"TIOPS_NUM_THREADS must be a positive integer, got {text!r}")
        return int(text)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def runs_kernels(device: str) -> bool:
    """Return whether ops on a device run as kernels: all do, but for the CPU beside a GPU engine."""
    with lock:
        _adopt()
        return device != "cpu" or _current is None or _current.device == "cpu"


def engine_for(device: str) -> Engine:
    """Return the engine, after starting it or moving it to a device."""
    global _current
    with lock:
        _adopt()
        if _current is not None and _current.device != device:
            if not _current.ours:
                raise DeviceError(
                    f"cannot use '{device}': this process called ti.init for '{_current.device}', and Taichi "
                    "allows one back end at a time. Pass ti.init the same device"
                )
            if _current.device != "cpu":
                raise DeviceError(
                    f"cannot use '{device}': this process already uses '{_current.device}', and Taichi allows "
                    "one GPU back end at a time. Use a second process"
                )
        if _current is None or _current.device != device:
            _start(device)
            _current = Engine(device, ours=True)
        return _current


def _adopt() -> None:
    """Share a program that the user started, since starting another would free their fields."""
    global _current
    if _current is None and impl.get_runtime().prog is not None:
        arch = impl.current_cfg().arch
        _current = Engine(next((name for name in ARCHES if ARCHES[name] == arch), arch.name), ours=False)


def _start(device: str) -> None:
    folder = cache.folder()
    if folder is None:
        # Taichi crashes at exit unless it can make the folder, even with the cache off.
        _scratch_folders.append(tempfile.mkdtemp(prefix="tiops-"))
    # TI_ARCH would override the device, and the version check uses the network.
    changes = {"TI_ARCH": None, "TI_OFFLINE_CACHE": None, "TI_SKIP_VERSION_CHECK": "ON"}
    options = {
        "enable_fallback": False,
        "cpu_max_num_threads": cpu_threads(),
        "offline_cache": folder is not None,
        "offline_cache_file_path": str(folder or _scratch_folders[-1]),
    }
    with fenv.preserved(), environment(changes), redirect_stdout(io.StringIO()):
        try:
            ti.init(ARCHES[device], **options)
        except RuntimeError as error:
            ti.reset()
            raise DeviceError(f"Taichi could not start on '{device}': {error}") from error
        impl.get_runtime().sync()  # Vulkan keeps a stream for each thread, and this thread's holds set-up work


@atexit.register
def _shut_down() -> None:
    """Stop the engine, which is when Taichi writes its disk cache."""
    # The lock is kept: a daemon thread that traces while Taichi shuts down aborts the process.
    if lock.acquire(timeout=10) and _current is not None and _current.ours and _current.process == os.getpid():
        _current.runtime.clear()
        for folder in _scratch_folders:
            shutil.rmtree(folder, ignore_errors=True)
