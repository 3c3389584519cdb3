"""The options and fixtures of one library's process, and the record of its results."""

import json

import numpy as np
import pytest
from machine import thread_count
from peers import PEERS, MissingError
from tables import SIZE, TABLES
from timing import Timer


def pytest_addoption(parser):
    parser.addoption("--peer", choices=list(PEERS), default="tiops", help="the library to time")
    parser.addoption("--device", default="cpu")
    parser.addoption("--size", type=int, default=SIZE, help="the usual number of elements; the others scale with it")
    parser.addoption("--quick", action="store_true", help="time one round")
    parser.addoption("--results", help="a file that gets a line of JSON for each benchmark")


def pytest_configure(config):
    # A wrong result fails before it is timed, and needs no second report.
    config.addinivalue_line("filterwarnings", "ignore:Benchmark fixture was not used")


def pytest_sessionstart():
    # glibc maps large blocks anew until it has freed one, and then keeps blocks up to that size, 32 MiB at most.
    # Start as a long-running program would, or a row's page faults would depend on the rows before it.
    np.empty(31 << 20, np.uint8)


def _cell(item) -> dict:
    given = item.callspec.params if hasattr(item, "callspec") else {}
    return {name: given[name] for name in ("table", "row") if name in given}


def pytest_collection_modifyitems(config, items):
    peer, device = config.getoption("--peer"), config.getoption("--device")

    def takes_part(table) -> bool:
        # MLX's CPU build stands in for its Metal one, to check this code away from a Mac.
        return peer in table.peers_on("mps" if peer == "mlx" else device)

    items[:] = [item for item in items if not _cell(item) or takes_part(TABLES[_cell(item)["table"]])]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    try:
        return (yield)
    except (MissingError, NotImplementedError) as error:
        if item.config.getoption("--peer").startswith("tiops"):
            raise
        pytest.skip(str(error).partition("\n")[0].partition(". ")[0])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped:
        found = {"missing": call.excinfo.value.msg}
    elif report.passed and call.when == "call":
        benchmark = item.funcargs["benchmark"]
        found = {**benchmark.extra_info, "seconds": benchmark.stats and benchmark.stats["min"]}
    else:
        return report
    if path := item.config.getoption("--results"):
        with open(path, "a") as file:
            print(json.dumps({**_cell(item), **found}), file=file)
    return report


@pytest.fixture(scope="session")
def device(request):
    return request.config.getoption("--device")


@pytest.fixture(scope="session")
def library(request):
    return request.config.getoption("--peer")


@pytest.fixture(scope="session")
def peer(library, device):
    try:
        return PEERS[library](thread_count(), device)
    except (ModuleNotFoundError, MissingError) as error:
        if library.startswith("tiops"):
            raise
        pytest.skip(str(error) if isinstance(error, MissingError) else f"is not installed ({error})")


@pytest.fixture
def size(request, table):
    return int(request.config.getoption("--size") * TABLES[table].scale)


@pytest.fixture
def timer(request, benchmark, library, device):
    return Timer(benchmark, request.config.getoption("--quick"), traced=(library, device) == ("tiops", "cpu"))
