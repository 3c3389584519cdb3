"""The process that compiles kernels. Each case starts with an empty cache."""

import ctypes

import psutil
import pytest
from helpers import run_program, run_python, run_silently

from tiops._errors import DeviceError
from tiops._runtime.codegen import compiler, ir
from tiops._runtime.gpu.call import GpuCall, load_kernel
from tiops._runtime.gpu.queue import queue_of

pytestmark = pytest.mark.full_on_gpu

START = """
        import os, psutil, pytest, signal, sys, threading, time
        x = tiops.to_tensor(np.int32([3, 4]))
        helpers = psutil.Process().children
"""


@pytest.fixture(autouse=True)
def _empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("TIOPS_CACHE_DIR", str(tmp_path))


def test_it_starts_at_a_miss_comes_back_after_a_crash_and_dies_with_its_parent():
    source = """
        assert (x + x).tolist() == [6, 8] and "taichi" not in sys.modules
        [first] = helpers()
        first.kill()
        assert (x * x).tolist() == [9, 16]
        [second] = helpers()
        second.suspend()  # so that the next request finds it alive, and gets no answer
        threading.Timer(0.2, second.kill).start()
        assert (x - x).tolist() == [0, 0]
        print(helpers()[0].pid, flush=True)
        os.kill(os.getpid(), signal.SIGKILL)
    """
    done = run_program(START + source, check=False, timeout=240)  # it returns when the helper has closed stderr too
    assert (done.returncode, done.stderr) == (-9, "")
    assert not psutil.pid_exists(pid := int(done.stdout)) or not psutil.Process(pid).num_fds()
    run_silently(START + "        assert (x + x - x * x).tolist() == [-3, -8] and not helpers()")


@pytest.mark.full
def test_a_terminals_ctrl_c_and_a_timeout_leave_no_stale_answer():
    source = """
        os.setpgid(0, 0)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        x + x
        [first] = helpers()
        with pytest.raises(KeyboardInterrupt):
            os.killpg(0, signal.SIGINT)
            time.sleep(1)
        assert (x - x).tolist() == [0, 0] and helpers() == [first]

        def time_out(*_):
            first.resume()
            raise TimeoutError

        signal.signal(signal.SIGALRM, time_out)
        first.suspend()
        signal.alarm(1)
        with pytest.raises(TimeoutError):
            x * x
        assert (x & 1).tolist() == [1, 0]
        helpers()[0].suspend()
        threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            x * x
        assert (x | 1).tolist() == [3, 5] and (x * x).tolist() == [9, 16]
    """
    run_silently(START + source)


@pytest.mark.full
def test_it_gives_back_its_memory_after_some_kernels():
    source = """
        from tiops._runtime.codegen import compiler
        assert (x + x).tolist() == [6, 8] and helpers()
        compiler.MOST_KERNELS = compiler.helpers[str(x.device)].kernels + 1
        assert (x * x).tolist() == [9, 16] and not helpers()
        assert (x - x).tolist() == [0, 0] and helpers()
    """
    run_silently(START + source)


def test_it_needs_no_home_or_working_folder_and_imports_none_of_the_scripts_neighbours(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import os, tempfile, tiops\n"
        "with tempfile.TemporaryDirectory() as folder:\n"
        "    os.chdir(folder)\n"
        "print((tiops.to_tensor([3]) * 2).item())"
    )
    for name in "http", "colorama":
        (tmp_path / f"{name}.py").write_text("raise SystemExit")
    done = run_python(script, timeout=240, HOME=None, XDG_CACHE_HOME=None, MESA_SHADER_CACHE_DISABLE="true")
    assert (done.stdout, done.stderr) == ("6\n", "")


@pytest.mark.cpu_only
def test_an_interpreter_that_is_not_python_is_named_and_can_be_replaced():
    source = """
        import multiprocessing, shutil
        multiprocessing.set_executable(shutil.which("false"))
        with pytest.raises(tiops.DeviceError, match="ended with status 1, twice.*false.*set_executable"):
            x + x
        multiprocessing.set_executable(sys.executable)
        sys.frozen = True
        with pytest.raises(tiops.DeviceError, match="frozen"):
            x + x
        del sys.frozen
        assert (x + x).tolist() == [6, 8]
    """
    run_silently(START + source)


@pytest.mark.cpu_only
@pytest.mark.full
def test_an_error_of_taichis_is_passed_on():
    def kernel(operation):
        ir.variable(ir.compute(operation, ir.scalar_parameter("i32"), ir.constant(1, "i32")))

    with pytest.raises(DeviceError, match=r"(?s)could not compile a kernel for 'cpu'.*expr_nonsense"):
        compiler.compile_trace("cpu", ir.trace(kernel, "nonsense"))
    assert compiler.compile_trace("cpu", ir.trace(kernel, "add")).data


@pytest.mark.vulkan_only
def test_a_kernel_runs_whose_array_the_optimiser_removes():
    def kernel():
        dead, out = (ir.element(ir.array_parameter("u32"), ir.constant(0, "i32")) for _ in range(2))
        unused = ir.variable(ir.constant(0, "u32"))
        with ir.loop(ir.constant(3, "i32")):  # which hides from Taichi's own passes that the load is dead
            ir.assign(unused, ir.compute("add", unused, dead))
        ir.assign(out, ir.constant(7, "u32"))

    queue = queue_of("vulkan")
    call, memory = GpuCall(queue.runtime, load_kernel(queue.runtime, kernel)), queue.runtime.allocate(16, mapped=True)
    call.handles[0] = call.handles[1] = memory.handle
    queue.submit(call.launch, 0, memory.handle)
    queue.wait()
    assert ctypes.c_uint32.from_address(memory.address).value == 7
