"""NumPy's functions that tiops has under no name, but that are a few of its ops. Each has NumPy's names."""

from collections.abc import Callable
from typing import Any

from tiops._interop.numpy.operands import xp

ADAPTERS: dict[str, Callable[..., Any]] = {
    "around": lambda a, decimals=0: xp.round(a, decimals),
}
