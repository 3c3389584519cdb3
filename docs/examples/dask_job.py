"""Price a European call by Monte Carlo on a Dask cluster of two processes, and compare with Black and Scholes."""

import math
import sys
from statistics import NormalDist

import dask
from distributed import Client, LocalCluster

import tiops
import tiops.dask

SPOT, STRIKE, RATE, VOLATILITY, YEARS = 100.0, 105.0, 0.03, 0.2, 1.0
PATHS, CHUNK = 2_000_000, 250_000
SPREAD, DISCOUNT = VOLATILITY * math.sqrt(YEARS), math.exp(-RATE * YEARS)


@tiops.jit
def payoff(z: tiops.Tensor) -> tiops.Tensor:
    """The discounted payoff of the path that each standard normal number stands for."""
    final = SPOT * tiops.exp(RATE * YEARS - SPREAD**2 / 2 + SPREAD * z)
    return DISCOUNT * tiops.maximum(final - STRIKE, 0.0)


def closed_form() -> float:
    d = math.log(SPOT / (STRIKE * DISCOUNT)) / SPREAD + SPREAD / 2
    return SPOT * NormalDist().cdf(d) - STRIKE * DISCOUNT * NormalDist().cdf(d - SPREAD)


def main() -> None:
    payoffs = tiops.dask.random("randn", PATHS, seed=1, chunks=CHUNK).map_blocks(payoff, dtype="float32")
    # Even without a dashboard the scheduler serves HTTP. Port 0 takes any that is free.
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **loopback) as cluster, Client(cluster):
        mean, mean_square = dask.compute(payoffs.mean(), (payoffs * payoffs).mean())

    price, exact = mean.item(), closed_form()
    error = math.sqrt((mean_square.item() - price**2) / PATHS)
    print(f"{PATHS:,} paths in {payoffs.npartitions} chunks, on '{mean.device}'")
    print(f"Monte Carlo {price:.4f} +- {error:.4f}, closed form {exact:.4f}")
    if not abs(price - exact) < 4 * error:
        sys.exit("they differ by more than 4 standard errors")


if __name__ == "__main__":  # each worker imports this file
    main()
