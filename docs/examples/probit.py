"""Fit a probit regression to the Wisconsin breast-cancer table with tiops, and compare with SciPy's optimum.

The table (Wolberg, Street and Mangasarian) comes with scikit-learn. A hyperplane separates its two classes, so a
ridge penalty keeps the optimum finite.
"""

import math
import sys
import time

import numpy as np
from scipy import optimize, special
from sklearn.datasets import load_breast_cancer

import tiops

RIDGE = 0.05
STEPS, RATE, MOMENTUM = 200, 0.1, 0.85


def load() -> tuple[np.ndarray, np.ndarray]:
    """Return standardised features with a column of ones, and labels of -1 and 1."""
    features, labels = load_breast_cancer(return_X_y=True)
    features = (features - features.mean(axis=0)) / features.std(axis=0)
    return np.column_stack([features, np.ones(len(features))]), 2.0 * labels - 1


def fit_with_tiops(features: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, float]:
    """Gradient descent with momentum, in float32, all on the default device."""
    signed = tiops.to_tensor(features * labels[:, None], dtype="float32")
    weights = tiops.to_tensor(np.zeros(features.shape[1]), dtype="float32", stop_gradient=False)
    velocity = tiops.zeros(weights.shape)
    for _ in range(STEPS):
        margins = (signed * weights).sum(axis=1)
        likelihoods = 0.5 * (1 + tiops.erf(margins / math.sqrt(2)))
        loss = -tiops.log(likelihoods).mean() + 0.5 * RIDGE * (weights**2).sum()
        loss.backward()
        with tiops.no_grad():
            velocity = MOMENTUM * velocity - RATE * weights.grad
            weights += velocity
        weights.clear_grad()
    return weights.numpy(), loss.item()


def fit_with_scipy(features: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, float]:
    """BFGS in float64, with numerical gradients, so that it shares nothing with the fit above."""

    def loss(weights: np.ndarray) -> float:
        return -special.log_ndtr(labels * (features @ weights)).mean() + 0.5 * RIDGE * weights @ weights

    result = optimize.minimize(loss, np.zeros(features.shape[1]), jac="3-point", tol=1e-9)
    return result.x, result.fun


def main() -> int:
    features, labels = load()
    start = time.perf_counter()
    weights, loss = fit_with_tiops(features, labels)
    seconds = time.perf_counter() - start
    best_weights, best_loss = fit_with_scipy(features, labels)
    gap = np.abs(weights - best_weights).max()
    agrees = gap < 1e-4 and abs(loss - best_loss) < 1e-6

    print(f"Probit regression on {len(labels)} tumours and {features.shape[1] - 1} features")
    print(
        f"  tiops, float32 on '{tiops.get_device()}': loss {loss:.7f} ({STEPS} steps, {seconds:.1f} s with compiling)"
    )
    print(f"  SciPy, float64: loss {best_loss:.7f}")
    print(f"  largest difference in a weight: {gap:.1e}, so the two {'agree' if agrees else 'DISAGREE'}")
    print(f"  accuracy on the training rows: {np.mean(np.sign(features @ weights) == labels):.1%}")
    return 0 if agrees else 1


if __name__ == "__main__":
    sys.exit(main())
