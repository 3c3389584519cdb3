"""Holds a long run to its memory target: 200,000 ops of changing sizes, then 2,000 training steps.

Each part's first tenth is its warm-up, in which kernels are compiled. Growth is the process's largest resident size
after that, less its size then. On a GPU with memory of its own, what tiops holds there is added.
"""

import argparse
import sys
from collections.abc import Callable

import numpy as np
import psutil
from harness import report_targets
from rich.progress import track

import tiops
from tiops.nn import functional as F

MOST_GROWTH = 64  # MiB
OPS_A_ROUND = 10


def held() -> float:
    tiops.synchronize()
    stats = tiops.memory_stats()
    apart = stats["in_use"] + stats["cached"] if tiops.get_device() == "cuda" else 0
    return (psutil.Process().memory_info().rss + apart) / 2**20


def changing_sizes() -> Callable[[], None]:
    """Return a round of ops on a new shape of up to 131,072 elements, with its upload and its checked result."""
    rng, fused = np.random.default_rng(0), tiops.jit(lambda x: x * x + x)

    def run() -> None:
        data = rng.random(np.exp2(rng.uniform(1, [8, 9])).astype(int), np.float32)
        x = tiops.to_tensor(data)
        y = tiops.sqrt(x + x[0])
        y *= tiops.exp(-x)
        total = fused(y).T.sum()
        right = np.sqrt(data + data[0]) * np.exp(-data)
        np.testing.assert_allclose(total.item(), (right * right + right).sum(dtype=float), rtol=1e-5)

    return run


def training() -> Callable[[], None]:
    """Return a step of descent on the tape, for a network with one hidden layer and a batch of changing size."""
    rng = np.random.default_rng(0)
    teacher = rng.normal(size=(32, 4)).astype("float32")
    weights = [tiops.to_tensor(rng.normal(0, 0.1, s), "float32", stop_gradient=False) for s in [(32, 64), (64, 4)]]
    losses = []

    def run() -> None:
        batch = rng.normal(size=(rng.integers(32, 257), 32)).astype("float32")
        loss = tiops.square(F.relu(batch @ weights[0]) @ weights[1] - batch @ teacher).mean()
        loss.backward()
        with tiops.no_grad():
            for weight in weights:
                weight -= 0.02 * weight.grad
                weight.clear_grad()
        losses.append(loss.item())
        assert len(losses) < 200 or losses[-1] < losses[0] / 4, "it does not learn"

    return run


def growth(name: str, run: Callable[[], None], rounds: int) -> float:
    sizes = []
    for done in track(range(rounds), name, transient=True):
        run()
        if done >= rounds // 10 and (done % 50 == 0 or done == rounds - 1):
            sizes.append(held())
    print(f"{name}: {sizes[0]:.0f} MiB after warm-up, {max(sizes):.0f} at most, {sizes[-1]:.0f} at the end", flush=True)
    return max(sizes) - sizes[0]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--ops", type=int, default=200_000)
    parser.add_argument("--steps", type=int, default=2_000)
    options = parser.parse_args()
    tiops.set_device(options.device)
    ops = growth(f"{options.ops:,} ops", changing_sizes(), options.ops // OPS_A_ROUND)
    steps = growth(f"{options.steps:,} steps", training(), options.steps)
    return report_targets(
        [(f"growth on '{options.device}', both parts together, MiB", ops + steps, "at most", MOST_GROWTH)]
    )


if __name__ == "__main__":
    sys.exit(main())
