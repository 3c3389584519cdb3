"""What a forked child keeps. It goes on with a CPU engine of ours, on one thread. It can use or destroy no other."""

import ctypes
import os
import sys

from tiops._runtime import engine

touched_gpu = sys.platform == "darwin"  # there, system libraries do not survive any fork


def _in_child() -> None:
    engine.forked_from_gpu = touched_gpu
    if (running := engine.adopt()) is not None:
        running.inherited = True
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(running.runtime.prog))  # its destructor would join the threads
        engine.forget_plans()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)
