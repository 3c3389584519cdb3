"""Taichi's lifetime, devices, buffers, compiling and launching. All of Taichi's private API stays in here."""
