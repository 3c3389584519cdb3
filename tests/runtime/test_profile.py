import threading

import numpy as np
import pytest
from helpers import profile_of

import tiops
from tiops._runtime import profiling


@pytest.fixture
def x():
    return tiops.to_tensor(np.full(500, 0.5, np.float32))


def test_each_op_has_a_row_and_the_rows_add_up(x):
    costs = profile_of(lambda: tiops.exp(tiops.exp(x) + x).reshape(5, 100))
    assert {name: (op.calls, op.launches) for name, op in costs.ops.items()} == {
        "exp": (2, 2),
        "add": (1, 1),
        "reshape": (1, 0),
    }
    assert (costs.launches, costs.copies, costs.waits) == (3, 0, 0)
    assert 0 < sum(op.seconds for op in costs.ops.values()) <= costs.seconds


def test_the_table_has_the_slowest_op_first(x):
    costs = profile_of(lambda: tiops.exp(x) + x)
    for slowest, other in ("exp", "add"), ("add", "exp"):
        costs.seconds, costs.ops[slowest].seconds, costs.ops[other].seconds = 0.25, 0.25, 0.001
        head, *rows, total = (line.split() for line in str(costs).splitlines())
        assert head[:6] == ["op", "calls", "launches", "copies", "waits", "allocations"]
        assert [(row[0], row[1], row[-2]) for row in rows] == [(slowest, "1", "250.000"), (other, "1", "1.000")]
        assert total[:3] == ["total", "-", "2"]


def test_the_table_accounts_for_the_time_between_ops(x):
    costs = profile_of(lambda: tiops.exp(x))
    costs.seconds, costs.ops["exp"].seconds = 2.0, 0.25
    *_, rest, _ = str(costs).splitlines()
    assert rest.startswith("(compiling, other code)")
    assert rest.split()[-2] == "1750.000"


def test_allocations_are_those_of_memory_stats(x):
    tiops.empty_cache()
    before = tiops.memory_stats()["allocations"]
    with tiops.profile() as costs:
        kept = [x + x for _ in range(3)]
        for _ in range(3):
            tiops.empty(1 << 19)  # large enough to be reused on the CPU too
    assert costs.allocations == tiops.memory_stats()["allocations"] - before == len(kept) + 1


@pytest.mark.gpu_only
def test_copies_go_by_the_name_that_the_user_called(x):
    costs = profile_of(lambda: tiops.to_tensor(np.float32([2])).item())
    assert {name: (op.copies, op.waits) for name, op in costs.ops.items()} == {"to_tensor": (1, 0), "item": (1, 1)}
    assert costs.launches == 0


@pytest.mark.gpu_only
@pytest.mark.parametrize("synchronize", [True, False])
def test_the_gpus_time_goes_to_the_op_or_to_the_wait(synchronize, x):
    tiops.exp(x)
    with tiops.profile(synchronize=synchronize) as costs:
        tiops.exp(x)
        tiops.synchronize()
    assert (costs.ops["exp"].gpu_seconds > 0, costs.ops["exp"].waits) == (synchronize, 0)
    assert costs.waits == costs.ops["synchronize"].waits == 1


def test_profiles_nest_and_end_with_their_block(x):
    with tiops.profile() as outer:
        tiops.exp(x)
        with pytest.raises(ValueError, match="broadcast"), tiops.profile() as inner:  # noqa: PT012
            tiops.exp(x)
            x + x[:2]
        tiops.exp(x)
    tiops.exp(x)
    assert (outer.launches, inner.launches) == (3, 1)
    assert not profiling.profiles


def test_every_threads_ops_are_counted_under_their_own_names(x):
    def repeat(function):
        for _ in range(100):
            function(x)

    threads = [threading.Thread(target=repeat, args=(function,)) for function in (tiops.exp, lambda x: x + x) * 2]
    with tiops.profile(synchronize=False) as costs:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert {name: (op.calls, op.launches) for name, op in costs.ops.items()} == {"exp": (200, 200), "add": (200, 200)}


def test_a_jitted_call_has_a_row_for_each_group_and_its_gradient_a_row_of_its_own(x):
    @tiops.jit
    def step(x):
        return tiops.exp(tiops.cumulative_sum(x * 2)) + x

    x.requires_grad = True
    ones = tiops.ones_like(x)
    costs = profile_of(lambda: step(x).backward(ones))
    call = costs.ops["jit(step)"]
    assert [name for name, group in call.ops.items() if group.launches] == ["multiply", "cumulative_sum", "exp, add"]
    assert (call.calls, call.ops["exp, add"].launches) == (1, 1)
    assert call.launches == sum(group.launches for group in call.ops.values())
    assert costs.ops["gradient of jit(step)"].launches > 0
    assert "\n  exp, add " in str(costs)
