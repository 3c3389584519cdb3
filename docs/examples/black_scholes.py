"""Price European calls in float64, get their Greeks by differentiating the price, and check both by the closed forms.

Give a file name to get a picture.
"""

import sys

import numpy as np
from scipy.stats import norm

import tiops
from tiops.special import ndtr

STRIKE, RATE, VOLATILITY = 100.0, 0.03, 0.25
YEARS = [0.05, 0.25, 1.0, 3.0]


def call(spot, years, rate, volatility):
    spread = volatility * tiops.sqrt(years)
    d1 = (tiops.log(spot / STRIKE) + (rate + 0.5 * volatility * volatility) * years) / spread
    return spot * ndtr(d1) - STRIKE * tiops.exp(-rate * years) * ndtr(d1 - spread)


def with_tiops(*market):
    """Each price depends on its own inputs alone, so the gradient of their sum holds every option's derivative."""

    def total(*market):
        return call(*market).sum()

    delta, ageing, rho, vega = tiops.grad(total, argnums=(0, 1, 2, 3))(*market)
    gamma = tiops.grad(lambda *market: tiops.grad(total)(*market).sum())(*market)
    return {"price": call(*market), "delta": delta, "gamma": gamma, "vega": vega, "theta": -ageing, "rho": rho}


def closed_forms(spot, years, rate, volatility):
    spread = volatility * np.sqrt(years)
    d1 = (np.log(spot / STRIKE) + (rate + volatility**2 / 2) * years) / spread
    owed = STRIKE * np.exp(-rate * years) * norm.cdf(d1 - spread)
    return {
        "price": spot * norm.cdf(d1) - owed,
        "delta": norm.cdf(d1),
        "gamma": norm.pdf(d1) / (spot * spread),
        "vega": spot * norm.pdf(d1) * np.sqrt(years),
        "theta": -spot * norm.pdf(d1) * spread / (2 * years) - rate * owed,
        "rho": years * owed,
    }


def draw(path, spot, results):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 4.5), layout="constrained")
    for axes, (name, values) in zip(figure.subplots(2, 3, sharex=True).flat, results.items(), strict=True):
        lines = axes.plot(spot.T, values.T)
        axes.set_title(name)
    figure.supxlabel(f"spot price, for a strike of {STRIKE:g}", size="medium")
    figure.legend(lines, YEARS, title="years left", loc="outside right center")
    figure.savefig(path, dpi=80)


def main():
    spot, years = np.meshgrid(np.linspace(50, 150, 501), YEARS)
    market = spot, years, np.full_like(spot, RATE), np.full_like(spot, VOLATILITY)
    results = {name: values.numpy() for name, values in with_tiops(*map(tiops.asarray, market)).items()}
    errors = {
        name: abs(results[name] - right).max() / abs(right).max() for name, right in closed_forms(*market).items()
    }

    print(f"{spot.size} calls in {results['price'].dtype} on '{tiops.get_device()}'")
    for name, error in errors.items():
        print(f"  {name:5}  largest error, as a part of the largest value: {error:.1e}")
    if sys.argv[1:]:
        draw(sys.argv[1], spot, results)
    return 0 if all(error < 1e-13 for error in errors.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
