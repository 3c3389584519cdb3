"""Times whole-array ops on a square float32 matrix for one library. `run_arrays.py` compares the libraries."""

import math
import tracemalloc
from functools import partial

import numpy as np
import pytest
from scipy import special

AXES = {"first": 0, "last": -1}
AGAINST_TORCH = [*(f"{op}, {axis} axis" for op in ("sum", "max", "softmax") for axis in AXES), "transposed copy"]
NAMES = [*AGAINST_TORCH, "matmul", "sort"]


def _work(sum, max, softmax, copy, sort):
    folds = {"sum": sum, "max": max, "softmax": softmax}
    return {
        **{f"{op}, {name} axis": partial(f, axis=axis) for op, f in folds.items() for name, axis in AXES.items()},
        "transposed copy": lambda x: copy(x.T),
        "matmul": lambda x: x @ x,
        "sort": lambda x: sort(x.reshape(-1)),
    }


def work_of(library):
    if library == "tiops":
        import tiops

        return _work(tiops.sum, tiops.max, tiops.softmax, partial(tiops.asarray, copy=True), tiops.sort)
    if library == "torch":
        import torch

        return _work(torch.sum, torch.amax, torch.softmax, torch.Tensor.contiguous, lambda x: torch.sort(x).values)
    return _work(np.sum, np.max, special.softmax, np.ascontiguousarray, np.sort)


@pytest.mark.parametrize("name", NAMES)
def test_array_op(benchmark, request, peer, name):
    side = math.isqrt(request.config.getoption("--size"))
    array = np.random.default_rng(0).standard_normal((side, side), np.float32)
    work, given = work_of(request.config.getoption("--peer"))[name], peer.put(array)
    result, right = np.asarray(work(given)), work_of("numpy")[name](array)
    assert np.abs(result - right).max() <= 1e-4 * np.abs(right).max()
    del result, right

    tracemalloc.start()  # sees NumPy's memory, and so tiops's on the CPU
    work(given)
    benchmark.extra_info.update(op=name, size=array.size, allocated=tracemalloc.get_traced_memory()[1])
    tracemalloc.stop()
    benchmark.pedantic(work, (given,), rounds=3 if name == "sort" else 15, warmup_rounds=1)
