"""Fine-tune ResNet-18, which was trained on photographs, to read handwritten digits.

The first three stages stay as they are, so they run once on each image. The last stage and a new head are trained.
The 1,797 images of 8 by 8 pixels (Alpaydin and Kaynak) come with scikit-learn. Give a file name to get a picture.
"""

import sys
import time

import numpy as np
import resnet
from PIL import Image
from rich.progress import track
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import tiops
from tiops import optim
from tiops.nn import functional as F

SIDE, BATCH, EPOCHS = 64, 32, 3
RATES = {"stage": 1e-3, "head": 1e-2}


def enlarged(digits):
    """Return grey images, whose values are 0 to 16, as the network takes photographs."""
    return np.concatenate([resnet.prepared(Image.fromarray(np.uint8(x * 255 / 16)), SIDE) for x in digits])


@tiops.jit
def features(weights, images):
    """Run the stages that are not trained."""
    x = resnet.stem(weights, images)
    for number in 1, 2, 3:
        x = resnet.stage(weights, number, x)
    return x


def trainable(weights):
    """Return the parameters, in a group for each rate, and the statistics that batch normalisation keeps."""
    last = {name: x for name, x in weights.items() if name.startswith("layer4.")}
    statistics = {name: last.pop(name) for name in list(last) if "running" in name}
    return {"stage": last, "head": {"fc.weight": tiops.randn((10, 512)) * 0.01, "fc.bias": tiops.zeros(10)}}, statistics


def logits(params, statistics, x, training=False):
    return resnet.head(params["head"], resnet.stage(params["stage"] | statistics, 4, x, training))


@tiops.jit
def step(params, statistics, state, x, labels, steps):
    """Update the first three in place. The rates follow the count in the state, so this is traced once."""
    loss, grads = tiops.value_and_grad(lambda p: F.cross_entropy(logits(p, statistics, x, True), labels))(params)
    grads, _ = optim.clip_grad_norm(grads, 1.0)
    share = optim.one_cycle_lr(state["step"], 1.0, steps)
    optim.adamw(params, grads, state, lr={group: rate * share for group, rate in RATES.items()})
    return loss


def train(params, statistics, x, labels):
    """Return each step's loss. Nothing is read from the device until the end."""
    count = len(x) // BATCH
    batches = [rows for _ in range(EPOCHS) for rows in tiops.permutation(len(x))[: count * BATCH].view(count, BATCH)]
    state = optim.init_adam(params)
    losses = [
        step(params, statistics, state, x[rows], labels[rows], len(batches)) for rows in track(batches, "training")
    ]
    return [loss.item() for loss in losses]


def draw(path, losses, accuracy):
    from matplotlib.figure import Figure

    axes = Figure(figsize=(7, 3), layout="constrained").subplots()
    axes.semilogy(losses)
    axes.set(xlabel="step", ylabel="loss on the batch", title=f"ResNet-18 on digits: {accuracy:.1%} of held-out rows")
    axes.figure.savefig(path, dpi=80)


def main():
    tiops.seed(0)
    weights, digits = resnet.load(), load_digits()
    start = time.perf_counter()
    starts = track(range(0, len(digits.images), BATCH), "features")
    x = tiops.concat([features(weights, enlarged(digits.images[at : at + BATCH])) for at in starts])
    rows, held = train_test_split(np.arange(len(x)), test_size=0.25, stratify=digits.target, random_state=0)
    params, statistics = trainable(weights)
    losses = train(params, statistics, x[rows], tiops.to_tensor(digits.target[rows]))
    guesses = tiops.jit(logits)(params, statistics, x[held]).argmax(axis=1).numpy()
    accuracy, seconds = np.mean(guesses == digits.target[held]), time.perf_counter() - start

    print(f"{len(losses)} steps on '{tiops.get_device()}' in {seconds:.0f} s with compiling")
    print(f"  loss: from {losses[0]:.3f} to {losses[-1]:.3f}")
    print(f"  accuracy on {len(held)} held-out rows: {accuracy:.1%}")
    if sys.argv[1:]:
        draw(sys.argv[1], losses, accuracy)
    return 0 if accuracy > 0.95 else 1


if __name__ == "__main__":
    sys.exit(main())
