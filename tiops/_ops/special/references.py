"""References that NumPy lacks. They run only for CPU tensors beside a GPU engine."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def scipy_special(name: str) -> Callable[..., Any]:
    """Return a function of `scipy.special`, which is slow to import, so that waits for the first call."""
    return lambda *arrays: getattr(import_module("scipy.special"), name)(*arrays)
