"""Train a small network on handwritten digits, and score it on rows that it has not seen.

The 1,797 images of 8 by 8 pixels (Alpaydin and Kaynak) come with scikit-learn. Give a file name to get a picture.
"""

import sys
import time

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import tiops
from tiops.nn import functional as F

HIDDEN, BATCH, EPOCHS = 64, 256, 12
RATE, MOMENTUM = 0.3, 0.85


def load():
    """Return the training images, the held-out images, and the labels of each, as NumPy arrays."""
    images, labels = load_digits(return_X_y=True)
    return train_test_split(np.float32(images), labels, test_size=0.25, stratify=labels, random_state=0)


def initial_weights():
    return {
        "w1": tiops.randn((64, HIDDEN)) * (2 / 64) ** 0.5,
        "b1": tiops.zeros(HIDDEN),
        "w2": tiops.randn((HIDDEN, 10)) * (1 / HIDDEN) ** 0.5,
        "b2": tiops.zeros(10),
    }


def scores(weights, images):
    return F.relu(images @ weights["w1"] + weights["b1"]) @ weights["w2"] + weights["b2"]


@tiops.jit
def step(weights, velocity, images, labels):
    """One step of gradient descent with momentum. Under jit, the loss, its gradient and the update share kernels."""
    loss, gradient = tiops.value_and_grad(lambda w: F.cross_entropy(scores(w, images), labels))(weights)
    velocity = {name: MOMENTUM * velocity[name] - RATE * gradient[name] for name in weights}
    return {name: weights[name] + velocity[name] for name in weights}, velocity, loss


def train(images, labels):
    """Return the weights and each step's loss. Nothing is read from the device until the end."""
    batches = [
        (tiops.to_tensor(images[start : start + BATCH]), tiops.to_tensor(labels[start : start + BATCH]))
        for start in range(0, len(images) - BATCH + 1, BATCH)
    ]
    weights = initial_weights()
    velocity = {name: tiops.zeros_like(weight) for name, weight in weights.items()}
    losses = []
    for batch in batches * EPOCHS:
        weights, velocity, loss = step(weights, velocity, *batch)
        losses.append(loss)
    return weights, [loss.item() for loss in losses]


def draw(path, losses, images, labels, guesses):
    from matplotlib.figure import Figure

    left, right = Figure(figsize=(9, 3), layout="constrained").subfigures(1, 2)
    axes = left.subplots()
    axes.semilogy(losses)
    axes.set(xlabel="step", ylabel="loss on the batch")
    right.suptitle("Held-out digits and the guesses, errors first", size="medium")
    for axes, row in zip(right.subplots(3, 7).flat, np.argsort(guesses == labels, stable=True), strict=False):
        axes.imshow(images[row].reshape(8, 8), cmap="gray_r")
        axes.set_title(guesses[row], color="black" if guesses[row] == labels[row] else "red", size="medium", pad=2)
        axes.axis("off")
    left.figure.savefig(path, dpi=80)


def main():
    tiops.seed(0)
    images, held_images, labels, held_labels = load()
    mean, spread = images.mean(axis=0), images.std()
    start = time.perf_counter()
    weights, losses = train((images - mean) / spread, labels)
    seconds = time.perf_counter() - start
    guesses = scores(weights, (held_images - mean) / spread).numpy().argmax(axis=1)
    accuracy = np.mean(guesses == held_labels)

    print(f"{len(losses)} steps on '{tiops.get_device()}' in {seconds:.1f} s with compiling")
    print(f"  loss: from {losses[0]:.3f} to {losses[-1]:.3f}")
    print(f"  accuracy on {len(held_labels)} held-out rows: {accuracy:.1%}")
    if sys.argv[1:]:
        draw(sys.argv[1], losses, held_images, held_labels, guesses)
    return 0 if accuracy > 0.95 else 1


if __name__ == "__main__":
    sys.exit(main())
