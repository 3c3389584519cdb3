"""Living in the user's process."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import assert_same, run_program, run_python

import tiops
from tiops._runtime import cache

WATCH_NETWORK = """
import sys
sys.addaudithook(lambda event, _: event.startswith(("socket.", "urllib.")) and print(event))
"""


@pytest.mark.cpu_only
def test_importing_starts_nothing_and_prints_nothing():
    source = f"""{WATCH_NETWORK}
import os, threading
before = dict(os.environ)
import tiops
from taichi.lang import impl
assert impl.get_runtime().prog is None and threading.active_count() == 1 and dict(os.environ) == before
assert not {{"scipy", "torch", "mpmath"}} & set(sys.modules)
"""
    done = run_python("-c", source)
    assert done.stdout + done.stderr == ""


def test_running_prints_nothing_and_leaves_numpys_subnormals_alone(tmp_path):
    source = f"""{WATCH_NETWORK}
import numpy as np, tiops
tiops.devices()
for size in 4, 1 << 18:
    for op in tiops.erf, tiops.bernoulli, tiops.sum, lambda x: tiops.pow(x.astype("int32"), 3):
        op(tiops.rand(size)).numpy()
assert (np.float32([1e-38]) / np.float32(1024)).view(np.uint32) > 0
"""
    done = run_python("-c", source, TIOPS_CACHE_DIR=str(tmp_path), HOME=str(tmp_path), TI_ARCH="opengl")
    assert done.stdout + done.stderr == ""
    assert list(tmp_path.glob("taichi-*/*.tic"))


@pytest.mark.cpu_only
def test_subnormals_are_exact_in_every_cpu_thread():
    x = np.full(1 << 20, 3e-39, np.float32)
    assert_same(tiops.multiply(x, 0.5), x * np.float32(0.5))


@pytest.mark.cpu_only
@pytest.mark.parametrize(("age", "kept"), [(5, True), (3600, False)])
def test_a_lock_that_a_killed_process_left_on_the_cache_is_removed(tmp_path, monkeypatch, age, kept):
    monkeypatch.setenv("TIOPS_CACHE_DIR", str(tmp_path))
    lock = cache.folder() / "ticache.lock"
    lock.touch()
    os.utime(lock, (time.time() - age,) * 2)
    assert (cache.folder() / lock.name).exists() == kept


def test_a_cache_folder_that_cannot_be_made(tmp_path):
    (tmp_path / "file").touch()
    done = run_program("print(tiops.sqrt(4.0).item())", TIOPS_CACHE_DIR=str(tmp_path / "file" / "cache"))
    assert (done.stdout, done.stderr) == ("2.0\n", "")


@pytest.mark.cpu_only
def test_a_bad_tiops_device_is_an_error_at_first_use():
    done = run_python("-c", "import tiops; print('imported'); tiops.ones(1)", check=False, TIOPS_DEVICE="abacus")
    assert done.stdout == "imported\n"
    assert "TIOPS_DEVICE: unknown device 'abacus'" in done.stderr


@pytest.mark.cpu_only
def test_the_users_own_taichi_before_and_after():
    run_program("""
        import taichi as ti
        ti.init(ti.cpu, default_ip=ti.i64, offline_cache=False)
        field = ti.field(ti.f32, 1)
        field[0] = 7
        tiny = tiops.asarray(np.uint32([4]).view(np.float32))
        assert (tiny * 0.5).numpy().view(np.uint32) == 2
        assert field[0] == 7 and ti.lang.impl.current_cfg().fast_math
        ti.init(ti.cpu, offline_cache=False)
        assert (tiny * 0.5).numpy().view(np.uint32) == 2
    """)


def test_threads():
    def work(number):
        x = tiops.to_tensor(np.full(100 + number, number, np.float32), stop_gradient=False)
        for _ in range(20):
            (x * x).sum().backward()
        return x.grad.numpy()

    with ThreadPoolExecutor(4) as pool:
        for number, gradient in enumerate(pool.map(work, range(8))):
            assert_same(gradient, np.full(100 + number, 40 * number, np.float32))
