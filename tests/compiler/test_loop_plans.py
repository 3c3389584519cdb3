"""The ways in which a loop runs: in one kernel, or step by step. Each has the bits of a Python loop of eager ops."""

import time

import numpy as np
import pytest
from helpers import assert_same, assert_same_trees, launches_of, profile_of

import tiops

RNG = np.random.default_rng(0)
STEPS = 20


def floats(*shape):
    return tiops.asarray(RNG.uniform(-1, 1, shape).astype(np.float32))


def unrolled(f, carry, xs, reverse):
    ys = {}
    for at in range(len(xs))[:: -1 if reverse else 1]:
        carry, ys[at] = f(carry.copy(), xs[at])
    return carry, tiops.stack([ys[at] for at in range(len(xs))])


def pointwise(c, x):
    return c * 0.9 + x * tiops.rand([3]), c + tiops.rand([])


def rearranging(c, x):
    c[0] += x[2]
    return tiops.concat([tiops.roll(c, 1)[:2] * x[::-2], tiops.pad(c, 1)[-2:-1] + tiops.rand([2])[1]]), c[1:]


def reducing(c, x):
    return c - (c[:, None] * x).mean(0) * 0.1, (c * x).sum() + x.max()


def looking_up(c, x):
    table = tiops.asarray(np.arange(18, dtype=np.float32).reshape(2, 3, 3))
    return c + table[(x[0] > 0).astype(int), -1 * (c[1] > 9)], x


@pytest.mark.parametrize("reverse", [pytest.param(False, marks=pytest.mark.full), True])
@pytest.mark.parametrize("f", [pointwise, rearranging, reducing, looking_up])
def test_a_loop_over_small_state_is_one_launch(f, reverse):
    init, xs = floats(3), floats(3, STEPS).T
    tiops.seed(1)
    expected = unrolled(f, init, xs, reverse)
    tiops.seed(1)
    run = tiops.jit(lambda init, xs: tiops.scan(f, init, xs, reverse=reverse))
    assert_same_trees(run(init, xs), expected)
    assert launches_of(run, init, xs) <= 3  # a generator's key and offset take one each


@pytest.mark.parametrize(
    "dtype",
    ["float32", *(pytest.param(name, marks=pytest.mark.full) for name in ("float16", "float64", "complex64", "int8"))],
)
@pytest.mark.parametrize("shape", [(2,), (5, 70)])
def test_each_step_rounds(dtype, shape):
    def f(c, x):
        return c * x + x, c

    init, xs = (floats(*shape) * 2).astype(dtype), (floats(STEPS, shape[-1]) * 2).astype(dtype)
    assert_same_trees(tiops.scan(f, init, xs), unrolled(f, init, xs, False))


def count_up(n):
    return tiops.fori_loop(0, n, lambda i, total: total + i % 3, 0)


def test_a_million_steps(device):
    """Lavapipe ends a thread's loops after 65,535 turns."""
    n = 10**6 + 1
    assert count_up(n).item() == (np.arange(n) % 3).sum()
    costs = profile_of(tiops.jit(lambda: count_up(n)))
    assert costs.copies == 0
    assert costs.launches < (5 if device == "cpu" else 600)
    xs = RNG.integers(0, 9, n, np.int32)
    assert_same(
        tiops.scan(lambda c, x: (c + x, c + x), np.int32(0), xs, reverse=True)[1], xs[::-1].cumsum(dtype="i")[::-1]
    )
    assert tiops.while_loop(lambda i: i < n, lambda i: i + 1, 0).item() == n


@pytest.mark.full_on_gpu
def test_the_gradient_of_a_long_loop():
    def loss(rate):
        return tiops.fori_loop(0, 100_000, lambda i, x: x * rate, tiops.ones(2, "float64")).sum()

    gradient, rate = tiops.jit(tiops.grad(loss)), tiops.asarray(1.00001, "float64")
    np.testing.assert_allclose(gradient(rate), 2 * 100_000 * 1.00001**99_999, rtol=1e-10)
    assert launches_of(gradient, rate) < 300


def fill(i, x):
    x[i] = x[i - 1] + 1
    return x


@pytest.mark.gpu_only
def test_a_fixed_count_reads_nothing_back():
    x = tiops.zeros((STEPS, 100))
    run = tiops.jit(lambda x: tiops.fori_loop(1, STEPS, fill, x))
    assert run(x)[:, 0].tolist() == [*range(STEPS)]
    assert profile_of(run, x).copies == 0


def test_a_fault_in_a_kernel_of_many_steps_is_raised():
    table = tiops.arange(10)
    with pytest.raises(IndexError, match="out of range"):
        tiops.fori_loop(0, STEPS, lambda i, total: total + table[i], 0).item()


@pytest.mark.cpu_only
def test_an_update_costs_its_slice_and_no_python():
    """A step that copied the carry would take a millisecond, and one in Python ten microseconds."""
    run, x, seconds = tiops.jit(lambda x: tiops.fori_loop(1, len(x), fill, x)), tiops.zeros((200_000, 8)), []
    for _ in range(3):
        start = time.process_time()
        found = run(x)
        seconds.append(time.process_time() - start)
    assert_same(found[:, 3], np.arange(len(x), dtype=np.float32))
    assert min(seconds) / len(x) < 2e-6


def test_a_while_loop_over_large_state_stops_at_the_right_step():
    for limit in 1000, 2000, 0:
        found = tiops.while_loop(lambda x: x.sum() < limit, lambda x: x * 2, tiops.ones(100))  # noqa: B023
        assert found[7].item() == {1000: 16, 2000: 32, 0: 1}[limit]
