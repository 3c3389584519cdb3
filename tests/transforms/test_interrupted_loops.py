"""On the CPU, Ctrl-C stops a `while_loop`. A loop of 2^31 turns on each of many elements stands for an endless one."""

import pytest
from helpers import run_silently

pytestmark = pytest.mark.cpu_only

PRELUDE = """
        import pytest, signal, threading, time
        signal.signal(signal.SIGINT, signal.default_int_handler)

        def press_soon():  # from another process, since a kernel holds the GIL
            import os, subprocess
            return subprocess.Popen(["sh", "-c", f"sleep 0.3; kill -INT {os.getpid()}"])

        @tiops.vectorize
        def climb(v):  # endless for infinity
            return tiops.while_loop(lambda x: x < v, lambda x: tiops.sin(x) * 0 + x + 1, tiops.zeros_like(v))

        def assert_stops(function, x):
            right = function(np.ones_like(x)).numpy()
            presser, start = press_soon(), time.process_time()
            with pytest.raises(KeyboardInterrupt):
                function(x)
            assert time.process_time() - start < 5
            presser.wait()
            assert (function(np.ones_like(x)).numpy() == right).all()
"""


def test_ctrl_c_stops_a_loop_in_any_thread_of_any_kernel():
    source = """
        endless = np.full(1 << 18, np.inf, "float32")
        assert_stops(climb, endless[:1])
        assert_stops(climb, endless)
        for at in 5 << 15, -1:  # in a helper's share, so that the caller may be left waiting
            one = np.zeros_like(endless)
            one[at] = np.inf
            assert_stops(climb, one)
        assert_stops(tiops.jit(lambda x: climb(x).sum()), endless)
        nested = lambda v: tiops.while_loop(lambda x: x < v, lambda x: x + climb(x * 0 + 900), tiops.zeros_like(v))
        assert_stops(tiops.vectorize(nested), endless[:9])
    """
    run_silently(PRELUDE + source, TIOPS_NUM_THREADS="2")


@pytest.mark.full
def test_ctrl_c_stops_a_loop_on_arrays():
    """In one kernel, and as launches that native code repeats."""
    source = """
        count = lambda v: tiops.while_loop(lambda x: (x < v).all(), lambda x: x + 1, tiops.zeros(len(v)))
        for size in 1, 100:
            assert_stops(count, np.full(size, np.inf, "float32"))
            assert_stops(lambda n: tiops.fori_loop(0, 9 * n.item(), lambda i, x: -x, tiops.ones(size)), np.int64(2**40))
    """
    run_silently(PRELUDE + source)


@pytest.mark.full
def test_a_handler_that_raises_nothing_leaves_the_result_right():
    source = """
        heard, x = [], np.full(64, 20_000, "float32")
        climb(x)
        signal.signal(signal.SIGINT, lambda *_: heard.append(climb(x[::-1] * 0 + 2).tolist()))
        presser = press_soon()
        while not heard:
            assert climb(x).tolist() == x.tolist()
        assert heard == [[2] * 64] and presser.wait() == 0
    """
    run_silently(PRELUDE + source)


@pytest.mark.full
def test_the_main_thread_hears_ctrl_c_while_another_loops():
    source = """
        import os
        climb(np.float32([1]))
        worker = threading.Thread(target=climb, args=[np.float32([np.inf])])
        with pytest.raises(KeyboardInterrupt):
            press_soon(), worker.start(), time.sleep(60)
        os._exit(0 if time.process_time() < 25 and worker.is_alive() else 1)
    """
    run_silently(PRELUDE + source)
