"""The higher layers, for Tensor's methods. This is the one place where an import points up, so it is done late."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tiops._autograd import backward
    from tiops._ops import (
        arithmetic,
        bitwise,
        comparison,
        conversion,
        division,
        indexing,
        inplace,
        inspection,
        matmul,
        parts,
        powers,
        reduction,
        rounding,
        shaping,
        ufuncs,
    )

__all__ = [
    "arithmetic",
    "backward",
    "bitwise",
    "comparison",
    "conversion",
    "division",
    "indexing",
    "inplace",
    "inspection",
    "matmul",
    "parts",
    "powers",
    "reduction",
    "rounding",
    "shaping",
    "ufuncs",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(name)
        globals()[name] = module = import_module(f"tiops.{'_autograd' if name == 'backward' else '_ops'}.{name}")
        return module
