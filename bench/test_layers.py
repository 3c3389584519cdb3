"""Times a layer's value and its gradient in every input: under `jit`, and in eager PyTorch."""

import numpy as np
from errors import normwise_error
from layers import LAYERS
from tables import rows_of


def with_tiops(call, count):
    import tiops

    @tiops.jit
    def work(g, *inputs):
        out, pullback = tiops.vjp(lambda *own: call(tiops.nn.functional, *own, *inputs[count:]), *inputs[:count])
        return out, *pullback(g)

    return work


def with_torch(call, count):
    import torch

    def work(g, *inputs):
        own = [x.detach().requires_grad_() for x in inputs[:count]]
        out = call(torch.nn.functional, *own, *inputs[count:])
        return out.detach(), *torch.autograd.grad(out, own, g)

    return work


@rows_of("layers")
def test_layer(timer, peer, library, table, row):
    import torch

    rng, (call, *given) = np.random.default_rng(0), LAYERS[row]
    arrays = [rng.standard_normal(item, np.float32) if isinstance(item, tuple) else item for item in given]
    count, reference = sum(isinstance(item, tuple) for item in given), [*map(torch.tensor, arrays)]
    g = rng.standard_normal(call(torch.nn.functional, *reference).shape, np.float32)
    expected = [x.numpy().astype(np.float64) for x in with_torch(call, count)(torch.tensor(g), *reference)]

    work = peer.finished((with_tiops if library == "tiops" else with_torch)(call, count))
    inputs = [*map(peer.put, (g, *arrays))]
    assert normwise_error([*map(peer.get, work(*inputs))], expected) < 1e-4
    timer.time(work, inputs)
