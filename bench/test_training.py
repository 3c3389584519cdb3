"""Times the training step of the digits example, and the same step in eager PyTorch.

Both start from the same weights, velocity and batch, and are held to one float64 reference, and so to each other.
"""

import runpy
from pathlib import Path

import numpy as np
from errors import normwise_error, widen
from scipy import special
from tables import rows_of

EXAMPLE = Path(__file__).parents[1] / "docs" / "examples" / "digits.py"
# The example imports tiops, so PyTorch's process cannot read these from it. tiops's checks that they agree.
SETTINGS = {"HIDDEN": 64, "BATCH": 256, "RATE": 0.3, "MOMENTUM": 0.85}
HIDDEN, BATCH, RATE, MOMENTUM = SETTINGS.values()
SHAPES = {"w1": (64, HIDDEN), "b1": (HIDDEN,), "w2": (HIDDEN, 10), "b2": (10,)}


def problem():
    from sklearn.datasets import load_digits

    images, labels = load_digits(return_X_y=True)
    images = np.float32((images - images.mean(axis=0)) / images.std())
    rng = np.random.default_rng(0)
    weights, velocity = ([np.float32(rng.normal(0, s, shape)) for shape in SHAPES.values()] for s in (0.15, 0.01))
    return weights, velocity, images[:BATCH], labels[:BATCH].astype(np.int64)


def expected(weights, velocity, images, labels):
    """Return the new weights, the new velocity and the loss."""
    w1, b1, w2, b2 = map(widen, weights)
    hidden, chosen = np.maximum(images @ w1 + b1, 0), np.eye(10)[labels]
    logs = special.log_softmax(hidden @ w2 + b2, axis=1)
    g2 = (np.exp(logs) - chosen) / BATCH
    g1 = g2 @ w2.T * (hidden > 0)
    gradients = images.T @ g1, g1.sum(axis=0), hidden.T @ g2, g2.sum(axis=0)
    velocity = [MOMENTUM * widen(v) - RATE * g for v, g in zip(velocity, gradients, strict=True)]
    return [*(w + v for w, v in zip(weights, velocity, strict=True)), *velocity, -(logs * chosen).sum() / BATCH]


def time_tiops(timer, peer, weights, velocity, *batch):
    example = runpy.run_path(str(EXAMPLE))
    assert {name: example[name] for name in SETTINGS} == SETTINGS
    state = [dict(zip(SHAPES, map(peer.put, arrays), strict=True)) for arrays in (weights, velocity)]
    step, inputs = peer.finished(example["step"]), [*state, *map(peer.put, batch)]
    step(*inputs)
    timer.time(step, inputs)
    *state, loss = step(*inputs)
    return [*(peer.get(part[name]) for part in state for name in SHAPES), peer.get(loss)]


def time_torch(timer, peer, weights, velocity, *batch):
    import torch
    from torch import nn

    model = nn.Sequential(nn.Linear(64, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, 10)).to(peer.device)
    parameters = list(model.parameters())
    buffers = [torch.zeros_like(parameter) for parameter in parameters]
    # PyTorch stores a weight transposed, and a velocity without its factor of -RATE.
    start = [peer.put(np.ascontiguousarray(array.T)) for array in (*weights, *(v / -RATE for v in velocity))]

    @torch.no_grad()
    def reset():
        """Its steps are in place, and hundreds of them on one batch would end among slow subnormal numbers."""
        for tensor, first in zip((*parameters, *buffers), start, strict=True):
            tensor.copy_(first)

    def with_optimizer(**options):
        optimizer = torch.optim.SGD(parameters, lr=RATE, momentum=MOMENTUM, **options)
        for parameter, buffer in zip(parameters, buffers, strict=True):
            optimizer.state[parameter]["momentum_buffer"] = buffer

        def step(images, labels):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(images), labels)
            loss.backward()
            optimizer.step()
            return loss

        return step

    def by_hand(images, labels):
        loss = nn.functional.cross_entropy(model(images), labels)
        gradients = torch.autograd.grad(loss, parameters)
        with torch.no_grad():
            for parameter, buffer, gradient in zip(parameters, buffers, gradients, strict=True):
                parameter.sub_(buffer.mul_(MOMENTUM).add_(gradient), alpha=RATE)
        return loss

    inputs, setup = [*map(peer.put, batch)], peer.finished(reset)
    step = timer.fastest([*map(peer.finished, (with_optimizer(), with_optimizer(fused=True), by_hand))], inputs, setup)
    timer.time(step, inputs, setup)
    reset()
    loss = step(*inputs)
    return [*(peer.get(p).T for p in parameters), *(peer.get(b).T * -RATE for b in buffers), peer.get(loss)]


@rows_of("training")
def test_digits(timer, peer, library, table, row):
    given = problem()
    results = (time_tiops if library == "tiops" else time_torch)(timer, peer, *given)
    error = normwise_error(results, expected(*given))
    assert error <= 1e-5
    timer.note(error=error)
