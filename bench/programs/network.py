"""The gradient of a small network's loss for each example of a batch, in float32."""

import numpy as np

from programs.program import Program

EXAMPLES, SIZES = 256, (64, 64, 10)


def inputs(rng):
    shapes = SIZES[:2], SIZES[1], SIZES[1:], SIZES[2]
    weights = [rng.normal(0, 0.15, shape) for shape in shapes]
    labels = np.eye(SIZES[2])[rng.integers(SIZES[2], size=EXAMPLES)]
    return [np.float32(array) for array in (*weights, rng.normal(size=(EXAMPLES, SIZES[0])), labels)]


def by_hand(np, w1, b1, w2, b2, images, labels):
    hidden = np.tanh(images @ w1 + b1)
    odds = np.exp(hidden @ w2 + b2)
    g2 = odds / odds.sum(1, keepdims=True) - labels
    g1 = g2 @ w2.T * (1 - hidden * hidden)
    return images[:, :, None] * g1[:, None], g1, hidden[:, :, None] * g2[:, None], g2


def by_vmap(library, tanh, log_softmax, *arrays):
    def loss(weights, image, label):
        w1, b1, w2, b2 = weights
        return -(log_softmax(tanh(image @ w1 + b1) @ w2 + b2) * label).sum()

    return library.vmap(library.grad(loss), (None, 0, 0))(arrays[:4], *arrays[4:])


PROGRAMS = {
    "per-example-gradients": Program(
        inputs,
        by_hand,
        lambda jax, *arrays: by_vmap(jax, jax.numpy.tanh, jax.nn.log_softmax, *arrays),
        lambda tiops, *arrays: by_vmap(tiops, tiops.tanh, tiops.log_softmax, *arrays),
    )
}
