"""The GPU's schedules: positions without division, packed neighbours, tiles, and dispatches sized by work."""

import numpy as np
import pytest
from guards import guarded
from helpers import assert_same, case

import tiops
from tiops import to_tensor
from tiops._kernels import gpu
from tiops._kernels.divisors import reciprocal
from tiops._runtime import engine

pytestmark = pytest.mark.gpu_only

LONG = 1 << 14  # from here on, narrow elements are packed


@pytest.fixture
def jobs(monkeypatch):
    """The jobs that are planned during a test."""
    found, plan = [], gpu.plan

    def watched_plan(running, kernel, job, *rest):
        found.append(job)
        return plan(running, kernel, job, *rest)

    engine._forget_plans()
    monkeypatch.setattr(gpu, "plan", watched_plan)
    yield found
    engine._forget_plans()  # they may have been made under a test's own limits


def numbers(shape, dtype):
    return np.random.default_rng(0).integers(-60, 60, shape).astype(dtype)


def test_a_reciprocal_divides_every_position_exactly():
    rng = np.random.default_rng(0)
    near_powers = {(1 << bits) + step for bits in range(1, 31) for step in (-1, 0, 1)}
    for size in [*near_powers, 2**31 - 1, 2**31, *map(int, rng.integers(1, 2**31, 300) >> rng.integers(0, 20, 300))]:
        multiplier, shift = reciprocal(size)
        assert -(2**31) <= multiplier < 0
        last = (2**31 - 1) // size * size  # the error grows with the position, and shows first just below a multiple
        for position in (0, size - 1, max(last - 1, 0), last, 2**31 - 1):
            assert 2 * position * (multiplier + 2**32) >> 32 >> shift == position // size


@pytest.mark.parametrize("dtype", [case("int8", quick=False), "float16"])
def test_packed_neighbours_may_start_and_end_anywhere(dtype, jobs):
    array = numbers(LONG + 16, dtype)
    with guarded():
        x = to_tensor(array)
        for start, rest in (0, 0), (4, 1), (8, 2), (0, 3), (1, 3), (2, 0):
            part = slice(start, start + LONG + rest)
            assert_same(x[part] + x[: LONG + rest], array[part] + array[: LONG + rest])
    assert [job.together for job in jobs] == [4, 4, 4, 4, 1, 1]


def test_a_packed_write_keeps_what_follows_its_view(jobs):
    array = numbers(LONG + 8, "float16")
    x = to_tensor(array)
    for rest in 1, 2, 3:
        values = np.full(LONG + rest, rest, "float16")
        x[4 : 4 + values.size] = array[4 : 4 + values.size] = values
        assert_same(x, array)
    assert {job.together for job in jobs} == {4}


def test_four_draws_a_thread_are_those_of_one_and_see_no_fault_past_the_end(jobs):
    chances = np.random.default_rng(0).random(LONG + 8, np.float32)
    chances[[0, -3, -2, -1]] = np.nan
    x, draws = to_tensor(chances), []
    for part in x[4:-3], x[3:-3].copy()[1:]:
        tiops.seed(1)
        draws.append(tiops.bernoulli(part).numpy())
    assert_same(*draws)
    assert [job.together for job in jobs[-2:]] == [4, 1]
    with pytest.raises(ValueError, match="probability"):
        tiops.bernoulli(x[4:-2]).numpy()


def test_a_long_or_wide_body_takes_one_element_a_thread(jobs):
    tiops.rand(LONG, dtype="float64")
    tiops.negative(to_tensor(np.ones(LONG, np.float32)))
    assert [job.together for job in jobs] == [1, 1]
