"""Presses Ctrl-C at each point of some calls, in a process of its own: `python -m interrupts POINTS [CALL ...]`.

Python hears a signal as a function starts, as a call of C returns, and as a loop turns. The first two are the points.
With negative POINTS a timer presses it that often instead, which also reaches loops and the hook that watches a trace.
"""

import contextvars
import gc
import inspect
import itertools
import random
import signal
import sys
import time
from contextlib import suppress

import numpy as np

import tiops
from tiops import static
from tiops._runtime.process import locks
from tiops._transforms.autograd import escapes

ARRAY = np.float32([1, 2, 3])
x, at = tiops.to_tensor(ARRAY), tiops.to_tensor([2, 0])
squares = tiops.jit(lambda x: (x * x).sum())


def eager():
    y = x * x
    y[1:] += x[:2]
    y[at] = y[at]
    return (y + tiops.asarray(ARRAY).astype("int32") * 0).tolist()


def guards():
    main, place = static.Program(), x.device
    with tiops.no_grad(), tiops.device_guard("cpu"), static.program_guard(main), tiops.dygraph.guard(place):
        return tiops.no_grad()(tiops.in_dynamic_mode)()


def backward(function):
    w = tiops.to_tensor(ARRAY, stop_gradient=False)
    function(w).backward()
    return w.grad.tolist()


def custom():
    square = tiops.custom_vjp(lambda x: x * x)
    square.defvjp(lambda x: (square(x), x), lambda x, g: (g * x + g * x,))
    return tiops.grad(lambda x: square(x).sum())(x).tolist()


def vectorized():
    count = tiops.vectorize(lambda v: tiops.while_loop(lambda i: i < v, lambda i: i + 1, v * 0) if v > 1 else -v)
    return count(x).tolist()


class Model:
    def __init__(self):
        self.scale, self.array, self.calls = 1.0, ARRAY.copy(), 0

    @tiops.jit
    def loss(self, x):
        self.calls += 1
        return (x * self.array).sum() * self.scale


def retraced():
    model = Model()
    first = model.loss(x).item()
    model.scale = 2
    return first, model.loss(x).item()


def updated(w):
    """Wherever an update stops, a gradient is that of the values that there are, or raises."""
    y, z = w.copy(), x.copy()
    product = (w * z).sum()
    try:
        z[1:] = 5
        z[at] = 7
        z *= 2
        y[1:] *= 2
    except KeyboardInterrupt:
        with suppress(tiops.GradientError):
            product.backward()
            assert w.grad.tolist() == [1, 2, 3]
        w.clear_grad()
        y.sum().backward()
        assert w.grad.tolist() == (y.numpy() / ARRAY).tolist()
        raise
    return y.sum()


def profiled():
    with tiops.profile():
        return (x * x).tolist()


def program():
    with static.program_guard(main := static.Program()):
        y = static.data("y", [-1])
        y.stop_gradient = False
        (gradient,) = static.gradients([(y * y).reshape(-1).sum()], [y])
    return static.Executor().run(main, feed={"y": ARRAY}, fetch_list=[gradient])[0].tolist()


CALLS = {
    "eager": (eager, [1, 5, 11]),
    "guards": (guards, True),
    "backward": (lambda: backward(lambda w: (w * w).sum()), [2, 4, 6]),
    "updates": (lambda: backward(updated), [1, 2, 2]),
    "grad": (lambda: tiops.grad(lambda x: (x * x).sum())(x).tolist(), [2, 4, 6]),
    "jvp": (lambda: tiops.jvp(lambda x: x * x, (x,), (x,))[1].tolist(), [2, 8, 18]),
    "custom_vjp": (custom, [2, 4, 6]),
    "numpy": (lambda: np.sum(np.multiply(x, ARRAY)).item() + np.spacing(x)[0] * 2**23, 15),
    "matmul": (lambda: (x @ x).item(), 14),
    "profile": (profiled, [1, 4, 9]),
    "warm jit": (lambda: backward(squares), [2, 4, 6]),
    "tracing": (lambda: backward(tiops.jit(lambda x: (x * x).sum())), [2, 4, 6]),
    "tracing again": (retraced, (14, 28)),
    "jit of grad": (lambda: tiops.jit(tiops.grad(lambda x: (x * x).sum()))(x).tolist(), [2, 4, 6]),
    "vectorize": (vectorized, [-1, 2, 3]),
    "grad of vectorize": (lambda: backward(lambda w: tiops.vectorize(lambda v: v * v)(w).sum()), [2, 4, 6]),
    "static": (program, [2, 4, 6]),
}


def state():
    """Return every context variable, NumPy's too, and what else a call changes for a while."""
    modes = {}
    for variable, value in contextvars.copy_context().items():
        with suppress(LookupError):  # one that has no default is not tiops's or NumPy's
            if value is not contextvars.Context().run(variable.get):
                modes[variable] = value
    held = locks.lock._is_owned(), locks.brief._is_owned()
    hooks = signal.getsignal(signal.SIGINT), sys.gettrace(), sys.getprofile()
    return modes, held, hooks, {*escapes._running}, tiops.get_default_dtype()


def attempt(call, point):
    """Return the interrupt, if one came out, and where Ctrl-C was pressed, or else the number of points."""
    points, place = itertools.count(), None

    def watch(frame, event, argument):
        nonlocal place
        # A generator that is being closed seems to start, but hears nothing.
        starts = event == "call" and not frame.f_code.co_flags & inspect.CO_GENERATOR
        if (starts or event == "c_return") and place is None and next(points) == point:
            place = f"{event} in {frame.f_code.co_name}, {frame.f_code.co_filename}:{frame.f_lineno}"
            signal.raise_signal(signal.SIGINT)

    try:
        sys.setprofile(watch)
        call()
        sys.setprofile(None)
    except KeyboardInterrupt as interrupt:  # kept, with its frames, as a notebook keeps it
        sys.setprofile(None)
        return interrupt, place
    return None, place or next(points)


def attempt_in_time(call, seconds):
    """As `attempt`, but with the call's time in place of the number of points."""
    place, start = None, time.perf_counter()

    def press(number, frame):
        nonlocal place
        place = f"{frame.f_code.co_name}, {frame.f_code.co_filename}:{frame.f_lineno}"
        signal.raise_signal(signal.SIGINT)

    signal.signal(signal.SIGALRM, press)
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds or 0)
        call()
        signal.setitimer(signal.ITIMER_REAL, 0)
    except KeyboardInterrupt as interrupt:
        return interrupt, place
    return None, place or time.perf_counter() - start


def sweep(name, most):
    """Yield each fault."""
    call, expected = CALLS[name]
    assert call() == expected, name
    run, rng, before = attempt if most > 0 else attempt_in_time, random.Random(name), state()
    end = min(run(call, None)[1] for _ in range(2))
    points = rng.sample(range(end), min(end, most)) if most > 0 else [rng.uniform(1e-6, end) for _ in range(-most)]
    for turn, point in enumerate(points):
        context = contextvars.copy_context()  # so that one fault does not show at all later points
        interrupt, place = context.run(run, call, point)
        if isinstance(place, str) and interrupt is None:
            yield f"swallowed: {place}"
        if context.run(state) != before:
            yield f"left a mode changed: {place}"
            sys.settrace(None)
        if turn % 16 == 0 and call() != expected:
            yield f"a later call is wrong: {place}"
    gc.collect()
    if state() != before or call() != expected:
        yield "wrong at the end"


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits its being ignored
    for name in sys.argv[2:] or CALLS:
        for fault in sorted(set(sweep(name, int(sys.argv[1])))):
            print(f"{name}: {fault}")
