"""Each library's version of a row of the table, as a function of NumPy arrays."""

from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np

# Takes a row's name, and any arguments that follow the arrays. Gives None if the library lacks the function.
Lookup = Callable[..., Callable[..., Any] | None]


def _find(name: str, renamed: dict[str, Any], *modules: Any) -> Any:
    name = name.rpartition(".")[2]
    return renamed.get(name) or next((getattr(module, name) for module in modules if hasattr(module, name)), None)


def _numpy() -> Lookup:
    from scipy import special

    renamed = {"sigmoid": special.expit, "log_sigmoid": special.log_expit}
    return lambda name, *settings: (
        None if settings else _find(name, renamed, *((special,) if "." in name else (np, special)))
    )


def _torch() -> Lookup:
    import torch

    torch.set_num_threads(1)
    renamed = {"log_sigmoid": torch.nn.functional.logsigmoid, "sign": torch.sgn, "equal": torch.eq}

    def lookup(name: str, *settings: float) -> Any:
        function = _find(name, renamed, torch.special, torch, torch.nn.functional)
        return function and (lambda *arrays: function(*map(torch.tensor, arrays), *settings).numpy(force=True))

    return lookup


def _jax() -> Lookup:
    import jax

    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)
    renamed = {"gelu": partial(jax.nn.gelu, approximate=False), "rsqrt": jax.lax.rsqrt}

    def lookup(name: str, *settings: float) -> Any:
        function = _find(name, renamed, *((jax.scipy.special, jax.numpy) if "." in name else (jax.numpy,)), jax.nn)
        function = function or _find(name, {}, jax.scipy.special)
        return function and jax.jit(lambda *arrays: function(*arrays, *settings))

    return lookup


PEERS: dict[str, Callable[[], Lookup]] = {"NumPy, SciPy": _numpy, "PyTorch": _torch, "JAX": _jax}


def versions() -> str:
    names = {"NumPy": "numpy", "SciPy": "scipy", "PyTorch": "torch", "JAX": "jax"}
    return ", ".join(f"{name} {version(package)}" for name, package in names.items())
