"""Times what jit itself costs: compiling a long graph, and calling a small one."""

import numpy as np
import pytest
from tables import FEW


def fifty_ops(xp, x, y):
    for function in xp.tanh, xp.sin, xp.exp, xp.log1p, xp.sqrt, xp.cos, xp.abs, xp.atan, xp.expm1, xp.square:
        x, y = function(x * 0.5 + y * 0.25), abs(x)
    return x, y


@pytest.mark.parametrize(("table", "row"), [("jit", "first-call")])
def test_compiling(benchmark, peer, table, row):
    """Measures compiling only if the kernel cache is empty."""
    import tiops

    x, y = np.random.default_rng(0).uniform(1, 1.1, (2, 1000)).astype(np.float32)
    given = peer.put(x), peer.put(y)
    (given[0] > 0).numpy()  # starts Taichi
    result = benchmark.pedantic(lambda: np.array(tiops.jit(lambda x, y: fifty_ops(tiops, x, y))(*given)), rounds=1)
    np.testing.assert_allclose(result, fifty_ops(np, x.astype(float), y.astype(float)), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("table", "row"), [("jit", "one-op"), ("jit", "jitted-chain")])
def test_calling(timer, peer, table, row):
    """One eager op, against a jitted chain of the same two inputs."""
    import tiops

    inputs = [tiops.full(FEW, value) for value in (2.0, 3.0)]
    chain = tiops.jit(lambda x, y: tiops.abs(x * 2 - y) * x * y)
    function = peer.finished(tiops.multiply if row == "one-op" else chain)
    np.testing.assert_array_equal(peer.get(function(*inputs)), np.full(FEW, 6.0))
    timer.time(function, inputs)
