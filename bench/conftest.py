import os

import pytest
from peers import PEERS
from workloads import RUNNERS


def pytest_addoption(parser):
    parser.addoption("--peer", choices=[*PEERS | RUNNERS], default="tiops", help="the library to time")
    parser.addoption("--device", default="cpu", help="for the fused workloads")
    parser.addoption("--size", type=int, default=1 << 22, help="for the fused workloads and the whole-array ops")


@pytest.fixture(scope="session")
def threads():
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return int(os.environ.get("TIOPS_NUM_THREADS", cores))


@pytest.fixture(scope="session")
def peer(request, threads):
    return PEERS[request.config.getoption("--peer")](threads)
