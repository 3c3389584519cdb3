"""Times a step of SGD with momentum on the pretrained ResNet-18, and notes the most memory that it takes.

That is the growth of the process's peak resident size, from after its imports. So it has the weights too.
"""

import resource
import sys
from pathlib import Path

import numpy as np
import psutil
from tables import rows_of

sys.path.append(str(Path(__file__).parents[1] / "docs" / "examples"))
BATCH, RATE, MOMENTUM = 16, 1e-3, 0.9


def tiops_step(device):
    import resnet

    import tiops

    yield psutil.Process().memory_info().rss
    weights = resnet.load()
    statistics = {name: weights.pop(name) for name in [*weights] if "running" in name}
    state = tiops.optim.init_sgd(weights)

    def loss_of(weights, images, labels):
        return tiops.nn.functional.cross_entropy(resnet.logits(weights | statistics, images, training=True), labels)

    @tiops.jit
    def step(images, labels):
        loss, gradients = tiops.value_and_grad(loss_of)(weights, images, labels)
        tiops.optim.sgd(weights, gradients, state, RATE, MOMENTUM)
        return loss

    yield step


def torch_step(device):
    import torch
    from pretrained import download
    from safetensors.torch import load_file
    from torch_resnet import resnet18

    torch.optim.SGD([torch.zeros(1)])  # which imports much
    yield psutil.Process().memory_info().rss
    model = resnet18().to(device)
    model.load_state_dict(load_file(download("timm/resnet18.a1_in1k", "model.safetensors")))
    optimiser = torch.optim.SGD(model.parameters(), RATE, MOMENTUM)

    def step(images, labels):
        optimiser.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimiser.step()
        return loss.detach()

    yield step


@rows_of("resnet")
def test_step(timer, peer, library, device, table, row):
    rng = np.random.default_rng(0)
    arrays = rng.standard_normal((BATCH, 3, 224, 224), np.float32), rng.integers(0, 1000, BATCH)
    before, step = (tiops_step if library == "tiops" else torch_step)(device)
    step, inputs = peer.finished(step), [*map(peer.put, arrays)]
    losses = [peer.get(step(*inputs)) for _ in range(2)]
    timer.time(step, inputs)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    timer.note(peak=peak - before)

    if library == "tiops":
        import torch

        _, step = torch_step("cpu")
        np.testing.assert_allclose(losses, [step(*map(torch.tensor, arrays)) for _ in losses], rtol=1e-3)
