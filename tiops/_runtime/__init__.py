"""Taichi's lifetime, devices, buffers, compiling and launching. All of Taichi's private API stays in here."""

from tiops._runtime import fork, shutdown

__all__ = ["fork", "shutdown"]  # importing them registers their handlers
