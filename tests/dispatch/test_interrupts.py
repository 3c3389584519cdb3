"""After Ctrl-C at any point, every mode is as it was, and the interrupt has come out."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from helpers import ROOT, case, run_python

import tiops
from tiops import static
from tiops._dispatch.interpreters import is_recording


def assert_no_fault(*arguments):
    done = run_python("-m", "interrupts", *map(str, arguments), PYTHONPATH=f"{ROOT / 'tests'}", timeout=3000)
    assert done.stdout + done.stderr == ""


@pytest.mark.full_on_gpu
@pytest.mark.parametrize("points", [case(12, quick=True), case(1000, quick=False), case(-500, quick=False)])
def test_ctrl_c_at_seeded_points_of_each_kind_of_call(points):
    assert_no_fault(points)


@pytest.mark.cpu_only
def test_ctrl_c_at_every_point_of_the_guards_a_gradient_and_updates():
    assert_no_fault(10**6, "guards", "grad", "updates")


def test_a_guard_can_be_kept_nested_shared_and_entered_by_hand():
    guard = pickle.loads(pickle.dumps(tiops.no_grad()))
    with guard as nothing, ThreadPoolExecutor(1) as pool:
        with guard, ExitStack() as stack:
            stack.enter_context(guard)
            assert pool.submit(lambda: (guard(is_recording)(), is_recording())).result() == (False, True)
        assert nothing is None
        assert not is_recording()
    guard.__enter__()
    assert not is_recording()
    assert not guard.__exit__(None, None, None)
    assert is_recording()


def test_guards_of_different_modes_may_end_in_any_order(device):
    guards = [tiops.no_grad(), tiops.device_guard("cpu"), static.program_guard(static.Program())]
    for guard in guards:
        guard.__enter__()
    for ended, guard in enumerate(guards, 1):
        guard.__exit__(None, None, None)
        assert is_recording()
        assert tiops.in_dynamic_mode() == (ended == 3)
        assert tiops.get_device() == (device if ended > 1 else "cpu")


def test_a_guard_looks_for_its_device_when_it_is_entered():
    function = tiops.device_guard("no such device")(tiops.get_device)
    with pytest.raises(tiops.DeviceError):
        function()
    assert tiops.device_guard("cpu")(tiops.get_device)() == "cpu"
