"""The suite tests the default device, so `make test` runs it once for each value of TIOPS_DEVICE."""

import os

import pytest
from hypothesis import HealthCheck, settings

import tiops
from tiops._runtime import engine

settings.register_profile(
    "tiops", derandomize=True, max_examples=40, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("tiops")


def pytest_configure(config):
    try:
        device = tiops.get_device()
    except tiops.DeviceError as error:  # a missing driver fails the run; it is never a skip
        raise pytest.UsageError(str(error)) from None
    os.environ["TIOPS_DEVICE"] = device  # for the programs that tests start
    engine.engine_for(device)


def pytest_collection_modifyitems(config, items):
    other = "gpu_only" if tiops.get_device() == "cpu" else "cpu_only"
    config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker(other)])
    items[:] = [item for item in items if not item.get_closest_marker(other)]


@pytest.fixture
def device():
    return tiops.get_device()


@pytest.fixture(autouse=True)
def _leaves_things_as_they_were():
    device = tiops.get_device()
    yield
    tiops.synchronize()  # raises any fault that the test left unread
    assert engine.current().device == tiops.get_device() == device
    assert tiops.get_default_dtype() == tiops.float32
