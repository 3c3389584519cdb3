"""The suite tests the default device, so `make test` runs it once for each value of TIOPS_DEVICE."""

import gc
import os
import sys

import pytest
from hypothesis import HealthCheck, settings
from metal.source import check_all

import tiops
from tiops._runtime import devices, engine
from tiops._runtime.codegen import kernel_cache
from tiops.testing._row import Row
from tiops.testing._table import ROWS

os.environ["SCIPY_ARRAY_API"] = "1"  # read once, when SciPy is imported, which none of the above does

# Their support for other arrays than NumPy's needs releases that Python 3.10 does not have.
collect_ignore = ["interop/test_scipy.py", "interop/test_sklearn.py"] if sys.version_info < (3, 11) else []

# Their subjects lie above the kernels, so on a GPU `make test` takes only those of their tests that need one.
ABOVE_KERNELS = {
    *("dask", "fft", "gradients_arrive", "higher_order", "linalg", "odd_arrays", "other_arrays", "precision", "scipy"),
    *("shared_memory", "sklearn", "static", "storing", "torch", "xarray"),
}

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
    # The tests' many kernels must not push the user's own out of the cache.
    os.environ["TIOPS_CACHE_DIR"] = str(kernel_cache.root() / "tests")


def has_slow_row(item):
    given = item.callspec.params.values() if hasattr(item, "callspec") else ()
    rows = (ROWS.get(value) if isinstance(value, str) else value for value in given)
    return any(isinstance(row, Row) and not row.quick for row in rows)


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(config, items):
    device = tiops.get_device()
    applies = {"cpu_only": device == "cpu", "gpu_only": device != "cpu", "vulkan_only": device == "vulkan"}
    applies["unified_only"] = devices.is_unified(device)

    def belongs(item):
        return all(applies.get(marker.name, True) for marker in item.iter_markers())

    for item in items:
        marks = {marker.name for marker in item.iter_markers()}
        above = item.path.stem.removeprefix("test_") in ABOVE_KERNELS and not marks & {*applies}
        if has_slow_row(item) or (device != "cpu" and (above or "full_on_gpu" in marks)):
            item.add_marker("full")
    config.hook.pytest_deselected(items=[item for item in items if not belongs(item)])
    items[:] = filter(belongs, items)


@pytest.fixture(scope="session", autouse=True)
def _every_kernel_is_fit_for_metal():
    """Pytest reports a failure here as an error in the teardown of the last test."""
    yield
    if tiops.get_device() == "vulkan":
        check_all(engine.engine_for("vulkan"))


@pytest.fixture(scope="module", autouse=True)
def _older_objects_are_not_collected():
    """With all the tests, plans and libraries to look through, each collection would take a second."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def device():
    return tiops.get_device()


@pytest.fixture(autouse=True)
def _leaves_things_as_they_were():
    device = tiops.get_device()
    yield
    tiops.synchronize()  # raises any fault that the test left unread
    assert tiops.get_device() == device
    assert tiops.get_default_dtype() == tiops.float32
