"""The GPU's schedules: positions without division, packed neighbours, tiles, and dispatches sized by work."""

import numpy as np
import pytest
from guards import guarded
from helpers import assert_same, case, profile_of
from metal.replay import as_metal

import tiops
from tiops import _dtypes, to_tensor
from tiops._backends.gpu import schedule as gpu
from tiops._backends.gpu.divisors import reciprocal
from tiops._backends.gpu.workgroup import LANES, Shared, Workgroup
from tiops._backends.map import plan_map
from tiops._backends.walk import Operand
from tiops._runtime import plans

pytestmark = pytest.mark.gpu_only

LONG = 1 << 14  # from here on, narrow elements are packed


@pytest.fixture
def jobs(monkeypatch):
    """The jobs that are planned during a test."""
    found, plan = [], gpu.plan

    def watched_plan(running, kernel, job, *rest):
        found.append(job)
        return plan(running, kernel, job, *rest)

    plans.forget()
    monkeypatch.setattr(gpu, "plan", watched_plan)
    yield found
    plans.forget()  # they may have been made under a test's own limits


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


@pytest.mark.parametrize(
    "dtype", ["float32", *(case(dtype, quick=False) for dtype in ("int8", "float64", "complex128"))]
)
def test_transposed_inputs_go_through_tiles(dtype, jobs):
    """Two inputs of the widest dtype are too much for shared memory, and then one is read as it lies."""
    with guarded():
        for shape in (257, 259), (288, 256), (65, 1025):
            array = numbers(shape, dtype)
            x = to_tensor(array)
            assert_same(x.T[::-1] + x.T, array.T[::-1] + array.T)
    assert [job.lanes for job in jobs] == [LANES] * 3


def test_tiles_keep_the_other_axes_the_index_and_faults(jobs):
    chances = np.random.default_rng(0).random((70, 3, 5, 67), np.float32)
    x, draws = to_tensor(chances).transpose(2, 3, 1, 0), []
    for part in x, to_tensor(x.numpy().copy()):
        tiops.seed(1)
        draws.append(tiops.bernoulli(part).numpy())
    assert_same(*draws)
    assert LANES in [job.lanes for job in jobs]
    chances[-1, -1, -1, -1] = 2
    with pytest.raises(ValueError, match="probability"):
        tiops.bernoulli(to_tensor(chances).transpose(2, 3, 1, 0)).numpy()


def test_every_access_to_a_transposed_tensor_is_coalesced(monkeypatch):
    """The kernel is made to tell which lane loaded each element, and which stored it."""
    array = np.arange(512 * 768, dtype=np.int32).reshape(768, 512)
    x, store = to_tensor(array), Shared.__setitem__

    def store_lane(tile, at, value):
        store(tile, at, value << 8 | lanes[-1])

    def noted_load(group, slot, shift=None):
        lanes.append(group.lane)
        return load(group, slot, shift)

    lanes, load = [], Workgroup.load
    monkeypatch.setattr(Workgroup, "load", noted_load)
    monkeypatch.setattr(Shared, "__setitem__", store_lane)
    operands = [Operand(x.dtype, (1, 512))], [Operand(x.dtype, (768, 1))] * 2
    launch = plan_map(x._layout.device, lambda index, inputs: [*inputs, *lanes[-1:]], (512, 768), *operands)
    loaded, stored = tiops.zeros((512, 768), "int32"), tiops.zeros((512, 768), "int32")
    launch(*(tensor._buffer.at(0) for tensor in (x, loaded, stored)))
    assert_same(loaded >> 8, array.T)
    for lane_of in (loaded.numpy() & 255).T, stored.numpy():  # each in the order of its memory
        assert (np.diff(lane_of.reshape(-1, 32)) == 1).all()


def test_a_write_through_a_transposed_view_follows_its_memory(jobs):
    array = numbers((40, 50), "float32")
    x = tiops.zeros((40, 50))
    x.T[...] = to_tensor(array).T
    assert jobs[-1].shape == (2000,)
    assert_same(x, array)


def test_a_dispatch_is_sized_by_its_work(monkeypatch, jobs):
    array = np.linspace(1, 2, 100_001, dtype=np.float32)
    whole = tiops.sinh(to_tensor(array)).numpy()
    monkeypatch.setattr(gpu, "MOST_OPERATIONS", 1 << 21)
    plans.forget()
    x = to_tensor(array)
    light, heavy = profile_of(tiops.negative, x).launches, profile_of(tiops.sinh, x).launches
    assert 1 < light < heavy / 2
    assert_same(-x, -array)
    assert_same(tiops.sinh(x), whole)


def test_every_schedule_gives_the_same_in_pieces(monkeypatch, jobs):
    array = numbers((257, 259), "float32")
    x = to_tensor(array)

    def draw():
        tiops.seed(1)
        return tiops.rand(LONG + 1)

    calls = [lambda: x + x[0], lambda: x.T + x.T, lambda: x.sum(1), lambda: x @ x.T, draw]
    whole = [(profile_of(call).launches, call().numpy()) for call in calls]
    monkeypatch.setattr(gpu, "MOST_OPERATIONS", 1)
    plans.forget()
    x = to_tensor(array)
    for call, (launches, expected) in zip(calls, whole, strict=True):
        assert profile_of(call).launches > launches
        assert_same(call(), expected)


def test_a_packed_counter_and_index_go_on_from_piece_to_piece(monkeypatch, jobs):
    monkeypatch.setattr(gpu, "MOST_OPERATIONS", 1)
    outputs = [tiops.zeros(LONG + 2, "int16") for _ in range(2)]
    operands = [Operand(None, (1,))], [Operand(_dtypes.int16, (1,))] * 2
    launch = plan_map(tiops.get_device(), lambda index, inputs: [index, *inputs], (LONG + 2,), *operands)
    launch(7, *(output._buffer.at(0) for output in outputs))
    assert jobs[-1].together == 4
    assert_same(outputs[0], np.arange(LONG + 2, dtype=np.int16))
    assert_same(outputs[1], np.arange(LONG + 2, dtype=np.int16) + 7)


@pytest.mark.full
@pytest.mark.vulkan_only
def test_each_schedule_as_metal_source():
    halves, grid = numbers(LONG + 3, "float16"), numbers((257, 259), "float32")
    with as_metal():
        x, y = to_tensor(halves), to_tensor(grid)
        assert_same(x * x, halves * halves)
        assert_same(y.T + y.T, grid.T + grid.T)
        assert_same(tiops.pad(y, 300, "reflect"), np.pad(grid, 300, "reflect"))
        y[1:] -= y[0]
        grid[1:] -= grid[0]
        assert_same(y, grid)
