"""The higher layers, for Tensor's methods. This is the one place where an import points up, so it is done late."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tiops._autograd import backward, escapes
    from tiops._composite import moments
    from tiops._interop import chunks, dlpack, pickling
    from tiops._interop.numpy import functions, making, ufuncs
    from tiops._ops import (
        arithmetic,
        augmented,
        bitwise,
        comparison,
        conversion,
        division,
        extrema,
        extremes,
        gather,
        indexing,
        inspection,
        matmul,
        ordering,
        parts,
        powers,
        products,
        reduction,
        rounding,
        scans,
        searching,
        shaping,
    )

__all__ = [
    "arithmetic",
    "augmented",
    "backward",
    "bitwise",
    "chunks",
    "comparison",
    "conversion",
    "division",
    "dlpack",
    "escapes",
    "extrema",
    "extremes",
    "functions",
    "gather",
    "indexing",
    "inspection",
    "making",
    "matmul",
    "moments",
    "ordering",
    "parts",
    "pickling",
    "powers",
    "products",
    "reduction",
    "rounding",
    "scans",
    "searching",
    "shaping",
    "ufuncs",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(name)
        layers = {
            "backward": "_autograd",
            "chunks": "_interop",
            "dlpack": "_interop",
            "escapes": "_autograd",
            "moments": "_composite",
            "pickling": "_interop",
        }
        layer = layers.get(name, "_ops")
        layer = "_interop.numpy" if name in ("functions", "making", "ufuncs") else layer
        globals()[name] = module = import_module(f"tiops.{layer}.{name}")
        return module
