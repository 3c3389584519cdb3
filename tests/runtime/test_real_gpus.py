"""What goes wrong only on real GPUs, injected by the stand-ins for their drivers in tests/drivers."""

import json
import sys
import textwrap
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import ROOT, assert_same, run_python, run_silently
from metal import tools

import tiops
from tiops._runtime import devices
from tiops._runtime.drivers import metal
from tiops._runtime.memory import limits

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="the stand-ins are Linux libraries")


def build(name, library, *flags):
    tools.run("clang", "-shared", "-fPIC", "-w", *flags, ROOT / "tests/drivers" / name, "-o", library)
    return str(library)


@pytest.fixture(scope="module")
def failing(tmp_path_factory):
    """The variables of a process whose Vulkan driver fails on demand."""
    folder = tmp_path_factory.mktemp("vulkan")
    library, manifest = build("vulkan.c", folder / "driver.so"), folder / "driver.json"
    driver = {"library_path": library, "api_version": "1.3.0"}
    manifest.write_text(json.dumps({"file_format_version": "1.0.0", "ICD": driver}))
    variables = dict.fromkeys(("VK_DRIVER_FILES", "VK_ICD_FILENAMES"), str(manifest))
    return {**variables, "REAL_DRIVER": "libvulkan_lvp.so", "FAILING_DRIVER": library}


CONTROLS = """
import ctypes, os, time, pytest
library = ctypes.CDLL(os.environ["FAILING_DRIVER"])

class Driver:
    def __getattr__(self, name):
        return ctypes.c_int.in_dll(library, name).value

    def __setattr__(self, name, value):
        ctypes.c_int.in_dll(library, name).value = value

driver = Driver()

def until_committed():
    deadline = time.monotonic() + 60
    while driver.uncommitted:
        assert time.monotonic() < deadline, "the work was never committed"
        time.sleep(0.001)

def raises(text):
    return pytest.raises(tiops.DeviceError, match=text)
"""


def controlled(source):
    return CONTROLS + textwrap.dedent(source)


@on_linux
@pytest.mark.vulkan_only
def test_dropped_work_raises_at_the_next_wait_and_is_never_read(failing):
    source = """
        from tiops._runtime.gpu import queue
        queue.MOST_LAUNCHES, queue._STALLED_SECONDS = 300, 0.05
        old = tiops.ones(1000)
        (old + old).numpy()
        waits = [tiops.synchronize, old.numpy, old[:1].item, lambda: [old + old for _ in range(300)]]
        for number, wait in enumerate(waits * 2):
            updated = tiops.ones(1000)
            updated += old
            tiops.synchronize()
            setattr(driver, "drop_in" if number < len(waits) else "kill_in", 1)
            stale = old + old
            updated += old
            until_committed()  # so the failure is in an earlier command buffer, and the later ones run
            derived = stale + old
            with raises("'vulkan' dropped some of the work"):
                wait()
            for lost in stale, derived, updated:
                for use in lost.numpy, lost[:1].item, lambda: lost + lost:
                    with raises("is gone, since the GPU dropped work"):
                        use()
            assert (old + old).tolist() == [2] * 1000
    """
    run_silently(controlled(source), **failing)


@on_linux
@pytest.mark.vulkan_only
@pytest.mark.full
def test_a_jitted_function_outlives_the_loss_of_its_constants(failing):
    source = """
        driver.largest_buffer = 1 << 30  # where a copy is the GPU's work
        x, weights = tiops.ones(100), np.arange(100, dtype="float32")
        tiops.jit(lambda x, y: x * y)(x, x + 0)  # so that the buffer to be dropped is not one that loads the kernel
        weighted = tiops.jit(lambda x: x * weights)
        tiops.synchronize()
        driver.drop_in = 1
        with raises("dropped some of the work"):
            weighted(x).numpy()
        assert weighted(x).tolist() == weights.tolist()
    """
    run_silently(controlled(source), **failing)


@on_linux
@pytest.mark.vulkan_only
@pytest.mark.full
def test_no_command_buffer_is_dropped_unnoticed(failing):
    """That includes those of copies, and the ones that Taichi commits by itself in a long run of launches."""
    source = """
        def work():
            x = tiops.to_tensor(np.ones(1000, "float32"))
            for step in range(40):
                x = x + 1
                time.sleep(step % 3 / 2000)
            return x[tiops.to_tensor([3])].item(), x.tolist()

        right, noticed = work(), 0
        for which in range(1, 1000):
            tiops.synchronize()
            driver.drop_in = which
            try:
                assert work() == right
            except tiops.DeviceError:
                noticed += 1
            if driver.drop_in:
                break
        driver.drop_in = 0
        assert noticed >= 5 and right == (41, [41] * 1000)
    """
    run_silently(controlled(source), **failing)


@on_linux
@pytest.mark.vulkan_only
@pytest.mark.full
def test_a_lost_device_raises_at_every_wait(failing):
    source = """
        x = tiops.ones(1000)
        (x + x).numpy(), x[:1].item()
        driver.is_lost = 1
        for read in lambda: (x + x).numpy(), x.numpy, x[:1].item, x[:1].item, lambda: (x + x, tiops.synchronize()):
            with raises("the device was lost"):
                read()
    """
    run_silently(controlled(source), **failing)


@on_linux
@pytest.mark.vulkan_only
def test_a_host_that_runs_ahead_does_not_drain_the_queue(failing):
    """Neither for heavy launches, nor for the memory of uploads, nor for a full batch of flags."""
    source = """
        from tiops._backends.gpu import faults, schedule
        from tiops._runtime.gpu import queue
        schedule.MOST_OPERATIONS, queue._STALLED_SECONDS, faults.FLAGS = 1 << 16, 60, 4
        x, at, running = tiops.ones(1000), tiops.asarray([1]), queue.queue_of("vulkan")
        data, epoch, total, tickets, corners = np.ones((2048, 1024), "float32"), running.epoch, x, [], []
        for step in range(20):
            total = total + x[at]
            tickets.append(running.ticket())
        assert running.has_run(tickets[10])
        for step in range(8):
            corners.append(tiops.to_tensor(data * step)[-1, -1])
        assert running.epoch == epoch and tiops.memory_stats()["cached"] <= 2 * data.nbytes + (1 << 20)
        assert total.tolist() == [21] * 1000 and [*map(float, corners)] == [*range(8)]

        queue._STALLED_SECONDS, driver.drop_in = 0.05, 1
        with raises("dropped some of the work"):
            for step in range(20):
                x + x[at]
    """
    run_silently(controlled(source), **failing)


@on_linux
@pytest.mark.vulkan_only
def test_work_is_committed_unasked_and_watching_it_costs_little(failing):
    source = """
        x = tiops.ones(1000)
        (x + x).numpy(), tiops.synchronize()
        x + x
        until_committed()

        tiops.synchronize()
        dispatches, submits = driver.dispatches, driver.submits
        for _ in range(200):
            x + x
        until_committed()
        assert driver.dispatches - dispatches <= 200 + 2 * (driver.submits - submits)

        def submits_to_read(size):
            y = x + x
            until_committed()
            before = driver.submits
            y[:size].numpy(), y[:size].numpy()
            return driver.submits - before

        for size in 1, 1000:  # on a busy machine a pause of 2 ms adds a commit
            assert min(submits_to_read(size) for _ in range(5)) == 1
    """
    run_silently(controlled(source), **failing)


@pytest.mark.gpu_only
@pytest.mark.parametrize("dtype", ["uint8", "float16", "int64"])
def test_a_small_download_starts_and_ends_anywhere(dtype):
    values = np.arange(256 // np.dtype(dtype).itemsize).astype(dtype)
    x, most = tiops.to_tensor(values), 64 // values.itemsize
    for start in 0, 1, 2, 3, len(values) - most, len(values) - 1:
        for size in 1, 2, 3, most - 1, most, most + 1:
            assert_same(x[start : start + size], values[start : start + size])


@on_linux
@pytest.mark.vulkan_only
def test_vulkans_limits_come_from_the_device(failing):
    source = """
        driver.largest_buffer, driver.heap_bytes = 20 << 20, 1 << 30
        from tiops._runtime.memory.limits import limits_of
        assert limits_of("vulkan") == (1 << 30, 20 << 20)
        with pytest.raises(ValueError, match="zeros: .* at most 20 MiB"):
            tiops.zeros((5 << 20) + 1)
        assert tiops.ones(5 << 20)[-1].item() == 1
    """
    run_silently(controlled(source), **failing)


@on_linux
@pytest.mark.vulkan_only
def test_a_discrete_gpu_stages_its_copies(failing):
    source = """
        from tiops._backends.gpu import transfer
        driver.largest_buffer = 1 << 30
        values = np.random.default_rng(0).integers(0, 100, (4099, 4101), "uint8")  # more than one piece
        tensors = [tiops.to_tensor(values + step) for step in range(3)]
        assert tensors[0]._buffer.block.bytes is None
        for step, x in enumerate(tensors):
            for key in np.s_[...], np.s_[3, 1:4], np.s_[::-1, ::2], np.s_[::1000, 5], np.s_[-1, -1]:
                assert np.array_equal(x[key].numpy(), values[key] + step)
        sizes, copy = [], transfer._copy
        transfer._copy = lambda *given, **options: (sizes.append(given[-1].size), copy(*given, **options))
        assert np.array_equal(x[::-1, 7].numpy(), values[::-1, 7] + 2) and sizes == [4099]  # and not the gaps
        assert np.array_equal((tensors[0] + values.T.copy().T).numpy(), values * 2)
        tiops.synchronize()
        driver.drop_in = 1
        lost = tiops.to_tensor(values)
        with raises("dropped some of the work"):
            lost.numpy()
        assert np.array_equal(x.numpy(), values + 2)
    """
    run_silently(controlled(source), **failing)


@on_linux
@pytest.mark.vulkan_only
def test_a_discrete_gpu_neither_shares_nor_mixes(failing):
    source = """
        driver.largest_buffer = 1 << 30
        x, on_cpu = tiops.to_tensor([1.0]), tiops.to_tensor([1.0], place="cpu")
        for take in np.from_dlpack, tiops.from_dlpack:
            with pytest.raises(BufferError, match="must be copied"):
                take(x, device="cpu", copy=False)
        for op in tiops.pow, tiops.bernoulli:
            with pytest.raises(ValueError, match=f"{op.__name__}: the tensors are on two devices, 'vulkan' and 'cpu'"):
                op(x, on_cpu)
        with pytest.raises(ValueError, match="two devices"):
            on_cpu[:] = x
        with pytest.raises(ValueError, match="the indices are on 'vulkan'"):
            on_cpu[tiops.to_tensor([0])]
    """
    run_silently(controlled(source), **failing)


@pytest.fixture
def mac(monkeypatch):
    """Taichi's macOS build, and PyObjC's binding with the device in `.device`."""
    binding = SimpleNamespace(device=None, MTLCreateSystemDefaultDevice=lambda: binding.device)
    monkeypatch.setitem(sys.modules, "Metal", binding)
    monkeypatch.setattr(metal, "is_built", lambda: True)
    monkeypatch.delenv("TIOPS_DEVICE")
    monkeypatch.setattr(devices.engine, "touched_gpu", devices.engine.touched_gpu)
    for cached in devices.is_present, limits.limits_of:
        cached.cache_clear()
    yield binding
    for cached in devices.is_present, limits.limits_of:
        cached.cache_clear()


@pytest.mark.cpu_only
@pytest.mark.parametrize(("device", "default"), [(None, "cpu"), (object(), "mps")])
def test_a_mac_with_no_metal_device_uses_the_cpu(mac, monkeypatch, device, default):
    mac.device = device
    with monkeypatch.context() as patch:
        patch.setattr(devices, "_default", None)
        patch.setattr(devices.cuda, "has_gpu", lambda: False)
        assert (tiops.get_device(), tiops.mps.is_available()) == (default, default == "mps")


@pytest.mark.cpu_only
def test_metals_limits_come_from_the_device(mac):
    """Each is refused before an engine would start."""
    mac.device = SimpleNamespace(recommendedMaxWorkingSetSize=lambda: 300 << 20, maxBufferLength=lambda: 400 << 20)
    with pytest.raises(MemoryError, match="too many for the 300 MiB that 'mps' may use"):
        tiops.zeros(80 << 20, device="mps")
    with pytest.raises(ValueError, match="at most 400 MiB"):
        tiops.zeros(101 << 20, device="mps")


@on_linux
@pytest.mark.cpu_only
def test_cuda_is_found_by_its_versioned_name_and_compiles_in_any_thread(tmp_path):
    library = build("cuda.c", tmp_path / "libcuda.so.1", "-Wl,-soname,libcuda.so.1")
    source = f"""
        import ctypes, threading
        assert tiops.get_device() == "cuda"
        x = tiops.to_tensor([1.0, 2.0])
        count = lambda name: ctypes.c_int.in_dll(ctypes.CDLL({library!r}), name).value
        modules = count("modules")
        thread = threading.Thread(target=lambda: tiops.exp(x) + x)
        thread.start(), thread.join()
        assert count("modules") == modules + 2
        launches = count("launches")
        tiops.exp(x), tiops.exp(x), x.numpy(), tiops.synchronize()
        assert count("launches") >= launches + 2 and x.tolist() == [1, 2]
    """
    run_silently(source, TIOPS_DEVICE=None, LD_LIBRARY_PATH=str(tmp_path), TIOPS_CACHE_DIR=str(tmp_path / "cache"))


@on_linux
@pytest.mark.cpu_only
def test_cuda_tensors_cross_dlpack_without_the_host(tmp_path):
    """The stand-in's memory is the host's, so a NumPy array with CUDA's label plays the other library."""
    library = build("cuda.c", tmp_path / "libcuda.so.1", "-Wl,-soname,libcuda.so.1")
    source = """
        import ctypes, os, weakref, pytest
        count = lambda name: ctypes.c_int.in_dll(ctypes.CDLL(os.environ["DRIVER"]), name).value
        pointer = ctypes.pythonapi.PyCapsule_GetPointer
        pointer.argtypes, pointer.restype = (ctypes.py_object, ctypes.c_char_p), ctypes.c_void_p

        def relabelled(capsule, old, new):
            kind = ctypes.c_int.from_address(pointer(capsule, b"dltensor_versioned") + 40)
            assert kind.value == old
            kind.value = new
            return capsule

        class Theirs:
            def __init__(self, array):
                self.array, self.__dlpack_device__ = array, lambda: (2, 0)

            def __dlpack__(self, *, stream, max_version):
                assert stream == 1
                return relabelled(self.array.__dlpack__(max_version=max_version), 1, 2)

        def taken(x, **options):
            class Ours:
                def __dlpack__(self, **_):
                    return relabelled(x.__dlpack__(max_version=(1, 0), **options), 2, 1)

            return np.from_dlpack(Ours())

        tiops.to_tensor([0]).numpy()
        copies = count("host_copies")
        for dtype in "bool", "int8", "uint16", "float16", "complex128", "float32":
            values = np.arange(12).astype(dtype).reshape(3, 4)
            for view in lambda a: a[:0], lambda a: a[1, 2, ...], lambda a: a[1:], lambda a: a:
                x = tiops.from_dlpack(Theirs(view(values)))
                assert (x.device, x.dtype) == ("cuda", dtype) and np.array_equal(taken(x), view(values))
        assert np.array_equal(taken(x[1:, ::2].T), values[1:, ::2].T) and np.shares_memory(taken(x.T), taken(x))
        assert not np.shares_memory(taken(x), values) and not np.shares_memory(taken(x), taken(x, copy=True))
        assert tiops.from_dlpack(Theirs(values[::-1, ::2])).strides == (8, 4)  # by a kernel, which does not run here
        alive = weakref.ref(array := values.copy())
        tiops.from_dlpack(Theirs(array))
        del array
        assert alive() is None and count("host_copies") == copies

        for stream, waits in (None, 0), (-1, 0), (1, 0), (2, 1), (0x7F00, 1):
            x + x
            before = count("waits")
            x.__dlpack__(stream=stream)
            assert count("waits") - before == waits

        w = tiops.to_tensor(values, requires_grad=True)
        product = w * x
        taken(x)[0, 0] = 7
        (kept,) = (item.saved.restored("", "")._buffer for item in product._node.values.values())
        assert x[0, 0, ...].item() == 7 and ctypes.string_at(kept._address, values.nbytes) == values.tobytes()

        with pytest.raises(ValueError, match="a CUDA stream is"):
            x.__dlpack__(stream=0)
        for refused in lambda: tiops.from_dlpack(Theirs(values), copy=False), lambda: taken(x[::-1], copy=False):
            with pytest.raises(BufferError, match="must be copied"):
                refused()
    """
    variables = {"LD_LIBRARY_PATH": str(tmp_path), "TIOPS_CACHE_DIR": str(tmp_path / "cache"), "DRIVER": library}
    run_silently(source, TIOPS_DEVICE=None, **variables)


@pytest.mark.full_on_gpu
@on_linux
@pytest.mark.vulkan_only
def test_check_names_a_shader_that_aborts_and_goes_on(failing, tmp_path):
    source = """
        import dataclasses, resource, tiops
        from tiops.testing._table import ROWS
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

        def rejected(x):
            driver.abort_in = 1
            return tiops.negative(x)

        ROWS["negative"] = dataclasses.replace(ROWS["negative"], call=rejected)
    """
    (tmp_path / "sitecustomize.py").write_text(controlled(source))
    arguments = "-m", "tiops", "check", "abs", "negative", "square", "--dtype", "int64"
    done = run_python(*arguments, check=False, PYTHONPATH=f"{tmp_path}:{ROOT}", **failing)
    rows = [line.split()[:3] for line in done.stdout.splitlines()]
    assert rows[2:6] == [
        ["abs", "int64", "0.00"],
        ["negative", "int64", "FAILED"],
        ["FAILED", "negative", "int64:"],
        ["square", "int64", "0.00"],
    ]
    assert "the process died" in done.stdout
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "3 pairs of op and dtype checked, 1 failures")
