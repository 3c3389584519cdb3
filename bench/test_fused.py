"""Times the fused workloads for one library, and what jit itself costs. `run_fused.py` compares the libraries."""

import tracemalloc

import numpy as np
import pytest
from workloads import NAMES, RUNNERS, expected, inputs


@pytest.fixture(scope="module")
def runner(request, threads):
    return RUNNERS[request.config.getoption("--peer")](threads, request.config.getoption("--device"))


@pytest.mark.parametrize("name", NAMES)
def test_workload(benchmark, request, runner, name):
    arrays = inputs(name, request.config.getoption("--size"))
    work, given = runner.work[name], [runner.put(array) for array in arrays]
    work(*given)
    results = [np.asarray(result.cpu() if hasattr(result, "cpu") else result) for result in work(*given)]
    for result, right in zip(results, expected(name, arrays), strict=True):
        np.testing.assert_allclose(result, right, rtol=1e-4, atol=1e-4)

    tracemalloc.start()  # sees NumPy's memory, and so tiops's on the CPU
    work(*given)
    benchmark.extra_info.update(op=name, allocated=tracemalloc.get_traced_memory()[1] / sum(r.nbytes for r in results))
    tracemalloc.stop()
    benchmark.pedantic(work, given, rounds=15, warmup_rounds=2)


def fifty_ops(xp, x, y):
    for function in xp.tanh, xp.sin, xp.exp, xp.log1p, xp.sqrt, xp.cos, xp.abs, xp.atan, xp.expm1, xp.square:
        x, y = function(x * 0.5 + y * 0.25), abs(x)
    return x, y


def test_first_call(benchmark, request):
    """Measures compiling only if the kernel cache is empty."""
    import tiops

    x, y = np.random.default_rng(0).uniform(0, 0.1, (2, 1000)).astype(np.float32)
    given = [tiops.to_tensor(array, place=request.config.getoption("--device")) for array in (x + 1, y + 1)]
    (given[0] > 0).numpy()  # starts Taichi
    benchmark.extra_info.update(op="first call")
    result = benchmark.pedantic(lambda: np.array(tiops.jit(lambda x, y: fifty_ops(tiops, x, y))(*given)), rounds=1)
    np.testing.assert_allclose(result, fifty_ops(np, x.astype(float) + 1, y.astype(float) + 1), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("way", ["eager", "jit"])
def test_small_call(benchmark, request, way):
    """One eager op, against a jitted chain of the same two inputs."""
    import tiops

    x, y = (tiops.full(16, value, device=request.config.getoption("--device")) for value in (2.0, 3.0))
    function = tiops.multiply if way == "eager" else tiops.jit(lambda x, y: tiops.abs(x * 2 - y) * x * y)
    np.testing.assert_array_equal(function(x, y), np.full(16, 6.0))
    benchmark.extra_info.update(op=way)
    benchmark.pedantic(function, (x, y), rounds=50, iterations=200, warmup_rounds=3)
