"""The libraries that are compared. Each is imported only in its own process."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

EXPONENT = 2.7
_SAME_NAMES = ("abs", "exp", "log", "sqrt", "erf", "relu", "sigmoid", "nextafter", "bernoulli")


class Peer(NamedTuple):
    put: Callable[[np.ndarray], Any]  # makes the library's own array
    ops: dict[str, Callable[..., Any]]  # each returns only when its result is ready


def _tiops(threads: int) -> Peer:
    import tiops

    ops = {name: getattr(tiops, name) for name in _SAME_NAMES}
    return Peer(lambda x: tiops.to_tensor(x, place="cpu"), {**ops, "pow": lambda x: tiops.pow(x, EXPONENT)})


def _numpy(threads: int) -> Peer:
    """NumPy and SciPy run these ops on one thread, whatever they are allowed."""
    from scipy import special

    rng = np.random.default_rng(0)
    return Peer(
        np.array,
        {
            **{name: getattr(np, name) for name in ("abs", "exp", "log", "sqrt", "nextafter")},
            "erf": special.erf,
            "relu": lambda x: np.maximum(x, 0),
            "sigmoid": special.expit,
            "pow": lambda x: np.power(x, EXPONENT),
            "bernoulli": lambda p: (rng.random(p.shape, p.dtype) < p).astype(p.dtype),
        },
    )


def _torch(threads: int) -> Peer:
    import torch

    torch.set_num_threads(threads)
    ops = {name: getattr(torch, name) for name in _SAME_NAMES}
    return Peer(torch.tensor, {**ops, "pow": lambda x: torch.pow(x, EXPONENT)})


def _jax(threads: int) -> Peer:
    """JAX has no setting for this: it takes the cores that the process may use, which `run.py` limits."""
    import jax
    import jax.numpy as jnp

    key = jax.random.key(0)
    draw = jax.jit(lambda key, p: jax.random.bernoulli(key, p).astype(p.dtype))
    functions = {
        **{name: getattr(jnp, name) for name in ("abs", "exp", "log", "sqrt", "nextafter")},
        "erf": jax.scipy.special.erf,
        "relu": jax.nn.relu,
        "sigmoid": jax.nn.sigmoid,
        "pow": lambda x: x**EXPONENT,
    }
    jitted = {name: jax.jit(function) for name, function in functions.items()}
    jitted["bernoulli"] = lambda p: draw(key, p)
    return Peer(jnp.array, {name: lambda *xs, f=f: f(*xs).block_until_ready() for name, f in jitted.items()})


def _copy(threads: int) -> Peer:
    """A plain copy into new memory, split over the threads: the floor for an op with one input."""
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(threads)

    def copy(x: np.ndarray) -> np.ndarray:
        if x.size < 1 << 16:
            return x.copy()
        out = np.empty_like(x)
        list(pool.map(np.copyto, np.array_split(out, threads), np.array_split(x, threads)))
        return out

    return Peer(np.array, {"copy": copy})


PEERS = {"tiops": _tiops, "numpy": _numpy, "torch": _torch, "jax": _jax, "copy": _copy}
