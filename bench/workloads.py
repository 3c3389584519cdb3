"""The three fused workloads, written once over a library's functions, with their inputs and right results."""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np
from peers import MissingError, NumPy, Peer
from scipy import special

RATE, VOLATILITY = 0.03, 0.25


def gate(xp, x, y):
    return (xp.gelu(x) * xp.sigmoid(y) + xp.exp(x),)


def probit(xp, score, sign):
    return (xp.log_ndtr(sign * score).sum(),)


def black_scholes(xp, spot, strike, years):
    spread = VOLATILITY * xp.sqrt(years)
    d1 = (xp.log(spot / strike) + (RATE + VOLATILITY**2 / 2) * years) / spread
    discounted = strike * xp.exp(-RATE * years)
    call = spot * xp.ndtr(d1) - discounted * xp.ndtr(d1 - spread)
    return call, call - spot + discounted


# Each function, and the arguments of its gradient. The probit's signs are labels, not real-valued inputs.
FUNCTIONS = {"gate": (gate, (0, 1)), "probit": (probit, (0,)), "black-scholes": (black_scholes, (0, 1, 2))}


def total(outputs):
    first, *rest = (output.sum() if output.ndim else output for output in outputs)
    return sum(rest, first)


def work_of(peer: Peer, name: str, gradient: bool) -> Callable[..., tuple[Any, ...]]:
    """Return a function that gives the workload's outputs, or else their total followed by its gradients."""
    function, argnums = FUNCTIONS[name]
    if not gradient:
        return peer.fused(partial(function, peer.xp))
    both = peer.value_and_grad(lambda *arrays: total(function(peer.xp, *arrays)), argnums)

    def flat(*arrays):
        value, gradients = both(*arrays)
        return value, *gradients

    return peer.fused(flat)


def _density(z):
    return np.exp(-z * z / 2) / math.sqrt(2 * math.pi)


def _gate_gradients(x, y):
    p, s = special.ndtr(x), special.expit(y)
    return (p + x * _density(x)) * s + np.exp(x), x * p * s * (1 - s)


def _probit_gradients(score, sign):
    return (sign * _density(score) / special.ndtr(sign * score),)


def _black_scholes_gradients(spot, strike, years):
    """The Greeks of a call and a put together."""
    spread = VOLATILITY * np.sqrt(years)
    d1 = (np.log(spot / strike) + RATE * years) / spread + spread / 2
    by_strike = np.exp(-RATE * years) * (1 - 2 * special.ndtr(d1 - spread))
    return 2 * special.ndtr(d1) - 1, by_strike, spot * _density(d1) * spread / years - RATE * strike * by_strike


@lru_cache(1)
def problem(name: str, size: int) -> tuple[list[np.ndarray], dict[str, tuple[np.ndarray, ...]]]:
    """Return the inputs, and in float64 the right results of both ways to run the workload."""
    rng = np.random.default_rng(0)
    if name == "gate":
        drawn, gradients = rng.uniform(-4, 4, (2, size)), _gate_gradients
    elif name == "probit":
        drawn, gradients = [rng.normal(0, 2, size), rng.choice([-1.0, 1.0], size)], _probit_gradients
    else:
        drawn, gradients = [*rng.uniform(50, 150, (2, size)), rng.uniform(0.25, 5, size)], _black_scholes_gradients
    arrays = [np.float32(array) for array in drawn]
    wide = [np.float64(array) for array in arrays]
    outputs = FUNCTIONS[name][0](NumPy(1, "cpu").xp, *wide)
    return arrays, {"value": outputs, "gradient": (total(outputs), *gradients(*wide))}


def numexpr_work(row: str) -> Callable[..., tuple[Any, ...]]:
    """numexpr has no erf, so SciPy computes the normal distribution between its passes. Nor has it gradients."""
    import numexpr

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

    written = {"gate-value": gated, "probit-gradient": likelihood, "black-scholes-value": prices}
    if row not in written:
        raise MissingError("has no formula written for this row")
    return written[row]
