"""The three fused workloads, written once over a library's functions, and each library's way to run them."""

import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

RATE, VOLATILITY = 0.03, 0.25


def gate(xp, x, y):
    return xp.gelu(x) * xp.sigmoid(y) + xp.exp(x)


def probit(xp, score, sign):
    return xp.log_ndtr(sign * score).sum()


def black_scholes(xp, spot, strike, years):
    spread = VOLATILITY * xp.sqrt(years)
    d1 = (xp.log(spot / strike) + (RATE + VOLATILITY**2 / 2) * years) / spread
    discounted = strike * xp.exp(-RATE * years)
    call = spot * xp.ndtr(d1) - discounted * xp.ndtr(d1 - spread)
    return call, call - spot + discounted


def inputs(name: str, size: int) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    arrays = {
        "gate": lambda: rng.uniform(-4, 4, (2, size)),
        "probit": lambda: [rng.normal(0, 2, size), rng.choice([-1.0, 1.0], size)],
        "black-scholes": lambda: [rng.uniform(50, 150, size), rng.uniform(50, 150, size), rng.uniform(0.25, 5, size)],
    }[name]()
    return [np.asarray(array, np.float32) for array in arrays]


def expected(name: str, arrays: list[np.ndarray]) -> tuple[np.ndarray, ...]:
    """Return the right results, from SciPy in float64."""
    xp = SimpleNamespace(gelu=lambda x: x * special.ndtr(x), sigmoid=special.expit, exp=np.exp, log=np.log)
    vars(xp).update(sqrt=np.sqrt, ndtr=special.ndtr, log_ndtr=special.log_ndtr)
    wide = [array.astype(float) for array in arrays]
    if name == "probit":
        z = wide[0] * wide[1]
        return probit(xp, *wide), wide[1] * np.exp(-z * z / 2 - special.log_ndtr(z)) / math.sqrt(2 * math.pi)
    return (gate(xp, *wide),) if name == "gate" else black_scholes(xp, *wide)


class Runner(NamedTuple):
    put: Callable[[np.ndarray], Any]
    work: dict[str, Callable[..., tuple[Any, ...]]]  # each returns only when its results are ready


def _bound(xp: Any, with_gradient: Callable[[Any], Any]) -> dict[str, Callable[..., tuple[Any, ...]]]:
    return {
        "gate": lambda *arrays: (gate(xp, *arrays),),
        "probit": with_gradient(lambda *arrays: probit(xp, *arrays)),
        "black-scholes": lambda *arrays: black_scholes(xp, *arrays),
    }


def _tiops(threads: int, device: str, fused: bool = True) -> Runner:
    import tiops

    xp = SimpleNamespace(gelu=tiops.nn.functional.gelu, ndtr=tiops.special.ndtr, log_ndtr=tiops.special.log_ndtr)
    vars(xp).update({name: getattr(tiops, name) for name in ("sigmoid", "exp", "log", "sqrt")})
    work = {name: tiops.jit(f) if fused else f for name, f in _bound(xp, tiops.value_and_grad).items()}
    if device != "cpu":
        work = {name: lambda *xs, f=f: (f(*xs), tiops.synchronize())[0] for name, f in work.items()}
    return Runner(lambda x: tiops.to_tensor(x, place=device), work)


def _torch(threads: int, device: str) -> Runner:
    import torch

    torch.set_num_threads(threads)
    xp = SimpleNamespace(gelu=torch.nn.functional.gelu, ndtr=torch.special.ndtr, log_ndtr=torch.special.log_ndtr)
    vars(xp).update({name: getattr(torch, name) for name in ("sigmoid", "exp", "log", "sqrt")})

    def with_gradient(function):
        def run(x, *rest):
            x = x.detach().requires_grad_()
            value = function(x, *rest)
            return value.detach(), *torch.autograd.grad(value, x)

        return run

    work = _bound(xp, with_gradient)
    if device != "cpu":
        work = {name: lambda *xs, f=f: (f(*xs), torch.accelerator.synchronize())[0] for name, f in work.items()}
    return Runner(lambda x: torch.tensor(x, device="cuda" if device == "vulkan" else device), work)


def _jax(threads: int, device: str) -> Runner:
    import jax
    import jax.numpy as jnp
    from jax.scipy.special import log_ndtr, ndtr

    xp = SimpleNamespace(gelu=lambda x: jax.nn.gelu(x, approximate=False), sigmoid=jax.nn.sigmoid, ndtr=ndtr)
    vars(xp).update(log_ndtr=log_ndtr, exp=jnp.exp, log=jnp.log, sqrt=jnp.sqrt)
    jitted = {name: jax.jit(f) for name, f in _bound(xp, jax.value_and_grad).items()}
    work = {name: lambda *xs, f=f: jax.block_until_ready(f(*xs)) for name, f in jitted.items()}
    return Runner(lambda x: jax.device_put(x, jax.devices("cpu" if device == "cpu" else "gpu")[0]), work)


def _numexpr(threads: int, device: str) -> Runner:
    """numexpr has no erf, so SciPy computes the normal distribution between its passes. Nor has it gradients."""
    import numexpr

    numexpr.set_num_threads(threads)
    constants = {"r": np.float32(RATE), "v": np.float32(VOLATILITY), "c": np.float32(math.log(2 * math.pi))}

    def evaluate(formula, **arrays):
        return numexpr.evaluate(formula, {**constants, **arrays})

    def gated(x, y):
        return (evaluate("x * p / (1 + exp(-y)) + exp(x)", x=x, y=y, p=special.ndtr(x)),)

    def likelihood(score, sign):
        z = evaluate("score * s", score=score, s=sign)
        logs = special.log_ndtr(z)
        return logs.sum(), evaluate("s * exp(-(z * z + c) / 2 - logs)", s=sign, z=z, logs=logs)

    def prices(s, k, t):
        d1 = evaluate("(log(s / k) + (r + v * v / 2) * t) / (v * sqrt(t))", s=s, k=k, t=t)
        p, q = special.ndtr(d1), special.ndtr(evaluate("d1 - v * sqrt(t)", d1=d1, t=t))
        call = evaluate("s * p - k * exp(-r * t) * q", s=s, k=k, t=t, p=p, q=q)
        return call, evaluate("call - s + k * exp(-r * t)", call=call, s=s, k=k, t=t)

    return Runner(np.array, {"gate": gated, "probit": likelihood, "black-scholes": prices})


NAMES = ("gate", "probit", "black-scholes")
RUNNERS = {
    "tiops": _tiops,
    "tiops-eager": lambda threads, device: _tiops(threads, device, fused=False),
    "torch": _torch,
    "jax": _jax,
    "numexpr": _numexpr,
}
