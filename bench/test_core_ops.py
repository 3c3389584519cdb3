"""Times the ten core ops in float32 for one library, allocation included. `run.py` compares the libraries."""

import tracemalloc

import numpy as np
import pytest
from peers import EXPONENT
from scipy import special

LARGE, SMALL = 1 << 22, 16

# The range of the inputs, and the right result from them in float64.
CASES = {
    "abs": (-10, 10, np.abs),
    "exp": (-10, 10, np.exp),
    "log": (0.01, 100, np.log),
    "sqrt": (0.01, 100, np.sqrt),
    "erf": (-4, 4, special.erf),
    "relu": (-10, 10, lambda x: np.maximum(x, 0)),
    "sigmoid": (-10, 10, special.expit),
    "pow": (0.01, 100, lambda x: x ** np.float32(EXPONENT)),
    "nextafter": (-10, 10, None),
    "bernoulli": (0, 1, None),
    "copy": (-10, 10, lambda x: x),
}


def check(name, arrays, result):
    if name == "bernoulli":
        assert set(np.unique(result)) <= {0, 1}
        assert abs(result.mean() - arrays[0].mean()) < 3 / np.sqrt(result.size)
    elif name == "nextafter":
        np.testing.assert_array_equal(result, np.nextafter(*arrays))
    else:
        np.testing.assert_allclose(result, CASES[name][2](arrays[0].astype(float)), rtol=2e-6, atol=1e-7)


@pytest.mark.parametrize("size", [LARGE, SMALL])
@pytest.mark.parametrize("name", CASES)
def test_op(benchmark, peer, name, size):
    if name not in peer.ops:
        pytest.skip(f"this peer has no {name}")
    low, high, _ = CASES[name]
    arrays = np.random.default_rng(0).uniform(low, high, (2 if name == "nextafter" else 1, size)).astype(np.float32)
    op, inputs = peer.ops[name], [peer.put(array) for array in arrays]
    op(*inputs)  # the timed calls are warm too; PyTorch's very first exp is sometimes 1e-4 off in its second thread
    check(name, arrays, np.asarray(op(*inputs)))

    tracemalloc.start()  # sees NumPy's memory, and so tiops's, but not PyTorch's or JAX's
    op(*inputs)
    benchmark.extra_info.update(op=name, size=size, allocated=tracemalloc.get_traced_memory()[1] / arrays[0].nbytes)
    tracemalloc.stop()
    benchmark.pedantic(op, inputs, rounds=25, iterations=1 if size == LARGE else 200, warmup_rounds=3)
