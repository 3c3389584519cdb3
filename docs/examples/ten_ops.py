"""Print the error and the speed of the ten core ops beside NumPy's, in float32 on the default device."""

import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import special

import tiops
from tiops.testing import ulp_error

SIZE = 1 << 22
rng = np.random.default_rng(0)

# The tiops function, NumPy's or SciPy's, and the range of the inputs.
OPS: dict[str, tuple[Callable[..., Any], Callable[..., Any], float, float]] = {
    "abs": (tiops.abs, np.abs, -10, 10),
    "exp": (tiops.exp, np.exp, -10, 10),
    "log": (tiops.log, np.log, 0.01, 100),
    "sqrt": (tiops.sqrt, np.sqrt, 0.01, 100),
    "erf": (tiops.erf, special.erf, -4, 4),
    "relu": (tiops.relu, lambda x: np.maximum(x, 0), -10, 10),
    "sigmoid": (tiops.sigmoid, special.expit, -10, 10),
    "pow": (lambda x: x**2.7, lambda x: x ** np.float32(2.7), 0.01, 100),
    "nextafter": (lambda x: tiops.nextafter(x, 0), lambda x: np.nextafter(x, 0), -10, 10),
    "bernoulli": (tiops.bernoulli, lambda p: (rng.random(p.shape, np.float32) < p).astype(np.float32), 0, 1),
}


def nanoseconds(function: Callable[..., Any], x: Any) -> float:
    """Return the best time for an element, waiting for the device and allocating the result."""
    return min(timeit.repeat(lambda: (function(x), tiops.synchronize()), number=1, repeat=7)) / SIZE * 1e9


def error(name: str, x: np.ndarray, reference: Callable[..., Any], result: Any) -> str:
    if name == "bernoulli":  # how far the number of ones is from its mean, in standard deviations
        p = x.astype(float)
        return f"{abs(np.asarray(result, float).sum() - p.sum()) / np.sqrt((p * (1 - p)).sum()):.2f} sd"
    expected = reference(x if name == "nextafter" else x.astype(float))
    return f"{ulp_error(result, expected).max():.2f} ULP"


def main() -> None:
    tiops.seed(0)
    print(f"\n{SIZE:,} float32 elements on '{tiops.get_device()}'; times are ns an element")
    print(f"{'op':<10}{'tiops error':>13}{'NumPy error':>13}{'tiops':>8}{'NumPy':>8}{'speed-up':>10}")
    for name, (ours, theirs, low, high) in OPS.items():
        x = rng.uniform(low, high, SIZE).astype(np.float32)
        tensor, measure = tiops.to_tensor(x), partial(error, name, x, theirs)
        errors = f"{measure(ours(tensor)):>13}{measure(theirs(x)):>13}"
        our_time, their_time = nanoseconds(ours, tensor), nanoseconds(theirs, x)
        print(f"{name:<10}{errors}{our_time:>8.2f}{their_time:>8.2f}{their_time / our_time:>9.1f}x")


if __name__ == "__main__":
    main()
