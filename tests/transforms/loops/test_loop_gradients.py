"""Derivatives of loops and branches, against PyTorch's of the same loop in Python."""

import gc
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import tiops
from tiops._errors import GradientError

RNG = np.random.default_rng(0)
ARGUMENTS = [RNG.uniform(0.2, 0.9, shape).astype(np.float32) for shape in [3, (4, 3), 3]]


def python_scan(f, carry, xs, reverse=False):
    ys = {}
    for at in range(len(xs))[:: -1 if reverse else 1]:
        carry, ys[at] = f(carry, xs[at])
    return carry, torch.stack([ys[at] for at in range(len(xs))])


def python_fori(lower, upper, f, value):
    for i in range(lower, upper):
        value = f(i, value.clone())
    return value


def python_while(cond, body, state):
    while cond(state):
        state = body(state)
    return state


TORCH = SimpleNamespace(
    scan=python_scan,
    fori_loop=python_fori,
    while_loop=python_while,
    cond=lambda pred, yes, no, *operands: (yes if pred else no)(*operands),
    checkpoint=lambda function: function,
)


def recurrence(lib, v, xs, w):
    carry, ys = lib.scan(lambda c, x: (c * x + w * w, c * c), v, xs, reverse=True)
    return (carry * v).sum() + (ys * xs).sum()


def shifted_carry(lib, v, xs, w):
    """The gradient reaches `c` only after two steps, and never the part whose derivative is infinite."""

    def f(carry, x):
        _, b, c, unused = carry
        return (b * b, c * x, c * w, (unused * 0) ** 0.5), x

    return lib.scan(f, (v, v, v, w), xs)[0][0].sum()


def in_place(lib, v, xs, w):
    def f(i, x):
        x[i] = (x[i - 1] + 1) * w + (x[i] + 1) * v
        return x

    return (lib.fori_loop(1, 4, f, xs) ** 2).sum()


def nested(lib, v, xs, w):
    return lib.scan(lambda c, x: lib.scan(lambda d, y: (d * y + w, d), c, x), v, xs)[1].sum()


def branches(lib, v, xs, w):
    def f(c, x):
        cheap = lib.cond(x[0] > 0.5, lambda c: c * (x[0] - 0.5) ** 0.5, lambda c: c * w, c)
        return lib.cond(x[1] > 0.5, lambda: cheap * cheap.sum(), lambda: x), cheap

    return lib.scan(f, v, xs)[1].sum()


def checkpoints(lib, v, xs, w):
    layer = lib.checkpoint(lambda c, power, *, x: {"c": (c * x).sum() * w**power, "name": "layer"})
    return layer(layer(v, 2, x=xs[0])["c"], 3, x=xs[1])["c"].sum()


def converging(lib, v, xs, w):
    return lib.while_loop(lambda s: s[1].sum() < 9, lambda s: (s[0] * w + xs[0], s[1] + s[0]), (v, xs[1]))[1].sum()


def derivative(lib, function, way):
    """Return the derivative of a function along its own arguments, as another function that gives a number."""
    transforms = torch.func if lib is TORCH else tiops
    if way == "jvp" and lib is tiops:
        return lambda *xs: tiops.jvp(function, xs, xs)[1]
    return lambda *xs: sum((g * x).sum() for g, x in zip(transforms.grad(function, (0, 1, 2))(*xs), xs, strict=True))


def both(program, *ways):
    for lib in tiops, TORCH:
        function = lambda *arguments, lib=lib: program(lib, *arguments)  # noqa: E731
        for way in ways:
            function = (
                (tiops.jit(function) if lib is tiops else function) if way == "jit" else derivative(lib, function, way)
            )
        yield function


def assert_close(actual, expected):
    np.testing.assert_allclose(actual.detach().numpy(), expected.detach().numpy(), rtol=2e-5)


def on_torch():
    return [torch.tensor(x, dtype=torch.float64) for x in ARGUMENTS]


PROGRAMS = [recurrence, shifted_carry, in_place, nested, branches, checkpoints]


@pytest.mark.full_on_gpu
@pytest.mark.parametrize("program", PROGRAMS)
def test_gradients(program):
    function, reference = both(program)
    expected = torch.func.grad(reference, (0, 1, 2))(*on_torch())
    gradient = tiops.grad(function, (0, 1, 2))
    leaves = [tiops.to_tensor(x, stop_gradient=False) for x in ARGUMENTS]
    tiops.jit(function)(*leaves).backward()
    for found in gradient(*ARGUMENTS), tiops.jit(gradient)(*ARGUMENTS), [leaf.grad for leaf in leaves]:
        for pair in zip(found, expected, strict=True):
            assert_close(*pair)


def check(program, ways):
    function, reference = both(program, *ways.split())
    assert_close(function(*map(tiops.asarray, ARGUMENTS)), reference(*on_torch()))


@pytest.mark.full
@pytest.mark.parametrize("ways", ["jvp", "grad grad jit", "jit grad jvp"])
@pytest.mark.parametrize("program", PROGRAMS)
def test_higher_orders(program, ways):
    check(program, ways)


@pytest.mark.full_on_gpu
@pytest.mark.parametrize("ways", ["grad grad", pytest.param("grad jvp grad", marks=pytest.mark.full)])
def test_any_order(ways):
    check(recurrence, ways)


@pytest.mark.parametrize(
    "ways", ["jvp", *(pytest.param(ways, marks=pytest.mark.full) for ways in ("jvp jit", "jit jvp", "jvp jvp"))]
)
def test_jvp_of_while_loop(ways):
    check(converging, ways)


@pytest.mark.full_on_gpu
@pytest.mark.parametrize("ways", ["grad", "jit grad", "jvp grad"])
def test_while_loop_has_no_gradient(ways):
    function, _ = both(lambda *arguments: converging(*arguments) ** 2, *ways.split())
    with pytest.raises(GradientError, match="use scan"):
        function(*map(tiops.asarray, ARGUMENTS)).item()


@pytest.mark.full_on_gpu
@pytest.mark.parametrize("mode", [lambda function: function, tiops.jit])
def test_custom_vjp_in_a_body(mode):
    def loss(v, scale):
        def f(carry, _):
            c, step = carry
            doubled = tiops.custom_vjp(lambda c: c * 2)
            # The rule reads a traced float, and a part of the carry that nothing else does.
            doubled.defvjp(lambda c: (c * 2, None), lambda _, g: g * scale * step)
            return (doubled(c), step + 1), None

        return tiops.scan(f, (v, 1), length=3)[0][0].sum()

    gradient = mode(tiops.grad(loss))
    assert [gradient(tiops.ones(2), scale).tolist() for scale in (1.0, 3.0)] == [[6, 6], [162, 162]]


@pytest.mark.full_on_gpu
@pytest.mark.parametrize(
    "noisy",
    [
        lambda v: tiops.fori_loop(0, 3, lambda i, v: v * tiops.rand([4]), v),
        tiops.checkpoint(lambda v: v * tiops.rand([4])),
    ],
)
def test_the_gradient_sees_the_same_draws(noisy):
    value, pull = tiops.vjp(noisy, tiops.ones(4))
    np.testing.assert_allclose(pull(tiops.ones(4))[0], value, rtol=1e-6)


def test_a_loop_of_no_steps_passes_the_gradient_on():
    assert tiops.grad(lambda v: tiops.fori_loop(0, 0, lambda i, c: tiops.zeros(()), v))(2.0).item() == 1


def test_a_program_refuses_a_loop_and_sees_through_a_checkpoint():
    tiops.enable_static()
    try:
        with tiops.static.program_guard(tiops.static.Program()):
            x = tiops.static.data("x", [-1], "float32")
            x.stop_gradient = False
            with pytest.raises(tiops.TraceError, match=r"use tiops\.jit"):
                tiops.fori_loop(0, 2, lambda i, total: total * x.sum(), 1.0)
            gradients = tiops.static.gradients(tiops.checkpoint(lambda x: (x * x).sum())(x), x)
            (found,) = tiops.static.Executor().run(feed={"x": ARGUMENTS[0]}, fetch_list=gradients)
    finally:
        tiops.disable_static()
    np.testing.assert_array_equal(found, 2 * ARGUMENTS[0])


def chain(x):
    for _ in range(8):
        x = x * x
    return x


@pytest.mark.full_on_gpu
@pytest.mark.parametrize(
    ("function", "kept"),
    [
        (chain, 8),
        (tiops.checkpoint(chain), 1),
        (tiops.jit(tiops.checkpoint(chain)), 1),
        (lambda x: tiops.fori_loop(0, 8, lambda i, x: x * x, x), 9),
        (lambda x: tiops.fori_loop(0, 8, lambda i, x: x + x, x), 1),
    ],
)
def test_the_tape_keeps_only_what_the_gradient_reads(function, kept):
    """In tensors of the input's size, the result included."""
    x = tiops.ones(1 << 16)
    x.stop_gradient = False
    gc.collect()
    before = tiops.memory_stats()["in_use"]
    result = function(x)
    assert round((tiops.memory_stats()["in_use"] - before) / result.nbytes) == kept
