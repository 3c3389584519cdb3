"""What makes a GPU fast and can be counted on any: launches, waits, copies and allocations."""

import runpy
from collections import Counter

import numpy as np
import pytest
from helpers import ROOT

import tiops
from tiops._kernels import transfer
from tiops._runtime import engine

pytestmark = pytest.mark.gpu_only


class _Watched:
    """Taichi's Program, with a count of the calls of each method."""

    def __init__(self, program, counts):
        self._program, self._counts = program, counts

    def __getattr__(self, name):
        self._counts[name] += 1
        return getattr(self._program, name)


def costs_of(function):
    """Return what a warm call asks of the device."""
    function(), function()
    counts, running, copy = Counter(), engine.current(), transfer._copy

    def counted_copy(*arguments, **keywords):
        counts["copy"] += 1
        copy(*arguments, **keywords)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(running, "queued_bytes", 0)  # a long queue is waited for, to bound its memory
        patch.setattr(running.runtime, "prog", _Watched(running.runtime.prog, counts))
        patch.setattr(transfer, "_copy", counted_copy)
        function()
    return dict(counts)


@pytest.fixture
def x():
    return tiops.to_tensor(np.full((300, 500), 0.5, np.float32))


def test_copies_waits_and_allocations_are_seen(x):
    kept = []
    assert {"copy", "synchronize"} <= costs_of(lambda: (x.numpy(), tiops.synchronize())).keys()
    tiops.empty_cache()
    assert "create_ndarray" in costs_of(lambda: kept.append(x + x))


@pytest.mark.parametrize(
    "work",
    [tiops.exp, lambda x: x * 2, lambda x: x + x[0], lambda x: x.T + x.T, tiops.bernoulli],
    ids=["exp", "scalar", "broadcast", "transposed", "bernoulli"],
)
def test_an_elementwise_op_is_one_launch_and_nothing_else(work, x):
    assert costs_of(lambda: work(x)) == {"launch_kernel": 1}


def test_a_chain_only_launches(x):
    def chain(x):
        return tiops.exp(x * 2) + x

    fused = tiops.jit(chain)
    assert costs_of(lambda: chain(x)) == {"launch_kernel": 3}
    assert costs_of(lambda: fused(x)) == {"launch_kernel": 1}


@pytest.mark.parametrize("fused", [True, pytest.param(False, marks=pytest.mark.full)], ids=["jit", "eager"])
def test_a_training_step_only_launches(fused):
    example, rng = runpy.run_path(str(ROOT / "docs/examples/digits.py")), np.random.default_rng(0)
    step, weights = example["step"] if fused else example["step"].__wrapped__, example["initial_weights"]()
    batch = tiops.to_tensor(rng.standard_normal((32, 64), np.float32)), tiops.to_tensor(rng.integers(0, 10, 32))
    state = [weights, {name: tiops.zeros_like(weight) for name, weight in weights.items()}]

    def train():
        *state[:], _ = step(*state, *batch)

    assert costs_of(train).keys() == {"launch_kernel"}
