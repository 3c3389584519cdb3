import os

import pytest
from peers import PEERS


def pytest_addoption(parser):
    parser.addoption("--peer", choices=PEERS, default="tiops", help="the library to time")


@pytest.fixture(scope="session")
def peer(request):
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return PEERS[request.config.getoption("--peer")](int(os.environ.get("TIOPS_NUM_THREADS", cores)))
