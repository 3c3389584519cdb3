"""Stops the engine as the process exits, which is when Taichi writes out the kernels that it compiled."""

import atexit
import os
import sys
import threading

from tiops._runtime import engine
from tiops._runtime.process.locks import lock


def _shut_down() -> None:
    # The lock is kept: a daemon thread that traces while Taichi shuts down aborts the process.
    if lock.acquire(timeout=60) and (running := engine.current()) is not None and not running.inherited:
        if running.link is None:
            running.stop_threads()
        else:
            running.stop()


class _AfterExitHandlers:
    """Python drops an exit handler's arguments after all handlers have run, any of which may still use tensors."""

    def __init__(self) -> None:
        self._process = os.getpid()

    def __del__(self) -> None:
        if self._process == os.getpid():  # a child of multiprocessing drops its parent's handlers as it starts
            _shut_down()


def _shut_down_if_alone() -> None:
    with lock:
        others = (thread for thread in threading.enumerate() if thread is not threading.current_thread())
        if all(thread.daemon for thread in others):
            _shut_down()


def _register() -> None:
    """A child that multiprocessing has forked runs no exit handlers but that module's own."""
    processes = sys.modules.get("multiprocessing")
    if processes and processes.parent_process() and processes.get_start_method(allow_none=True) != "spawn":
        sys.modules["multiprocessing.util"].Finalize(None, _shut_down_if_alone, exitpriority=-100)
    atexit.register(id, _AfterExitHandlers())


atexit.register(id, _AfterExitHandlers())
engine.on_start.append(_register)
