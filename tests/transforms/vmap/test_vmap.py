"""`vmap`'s axes and errors, and how it composes with the other transforms."""

import gc
import weakref

import numpy as np
import pytest
from helpers import assert_same, case, largest_result, values_of

import tiops
from tiops import GradientError, TraceError, grad, jit, vmap

pytestmark = pytest.mark.full_on_gpu

RNG = np.random.default_rng(0)
X, W = RNG.normal(size=(4, 3)).astype(np.float32), RNG.normal(size=3).astype(np.float32)


def assert_close(actual, expected):
    assert actual.shape == np.shape(expected)
    np.testing.assert_allclose(values_of(actual), values_of(expected), rtol=1e-4, atol=1e-5)


def looped(function, in_axes):
    assert in_axes == (None, 0)
    return lambda w, xs: tiops.stack([function(w, x) for x in tiops.asarray(xs)])


def test_axes_anywhere():
    cube = RNG.normal(size=(3, 2, 4)).astype(np.float32)
    assert_same(vmap(lambda a, b: a * b[:, None], (-1, 0), 1)(cube, X), np.einsum("ijb,bi->ibj", cube, X))


def test_nested_axes_keywords_and_shared_results():
    def function(pair, name, *, scale):
        return {"sum": pair["x"] + pair["rest"][0] * scale, "shared": (pair["rest"][1] * 2, name), "none": None}, 1.5

    in_axes, out_axes = ({"x": 1, "rest": None}, None), ({"sum": -1, "shared": None, "none": 0}, 0)
    found, number = vmap(function, in_axes, out_axes)({"x": X.T, "rest": [tiops.asarray(W)] * 2}, "a", scale=X[:, 0])
    assert_same(found["sum"], (X + W * X[:, :1]).T)
    assert_same(found["shared"][0], W * 2)
    assert (found["shared"][1], found["none"], number.tolist()) == ("a", None, [1.5] * 4)
    number[0] = 0  # each example has memory of its own
    assert number.tolist() == [0, 1.5, 1.5, 1.5]


def test_nested_maps():
    assert_same(vmap(vmap(tiops.subtract, (None, 0)), (0, None))(X, X), X[:, None] - X)
    assert_same(vmap(lambda a: vmap(lambda b: a - b)(X))(X), X[:, None] - X)


@pytest.mark.parametrize("size", [0, 1])
def test_few_examples(size):
    assert_close(
        vmap(grad(lambda x: (x @ x) * x[[0, 0]].max()))(X[:size]),
        (2 * X * X[:, :1] + [[1, 0, 0]] * (X * X).sum(1)[:, None])[:size],
    )


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: vmap(3), TypeError, "needs a function"),
        (lambda: vmap(tiops.add)(X, W), ValueError, "one size, got 4, 3"),
        (lambda: vmap(tiops.add, (0,))(X, X), ValueError, "in_axes must have a tuple of 2"),
        (lambda: vmap(tiops.add)(X, 2.0), TypeError, "cannot map over a float"),
        (lambda: vmap(tiops.exp, 2)(X), IndexError, r"shape \(4, 3\) has no axis 2"),
        (lambda: vmap(tiops.exp, ("0",))(X), TypeError, "an integer or None"),
        (lambda: vmap(tiops.exp, None)(X), ValueError, "no argument is mapped"),
        (lambda: vmap(tiops.exp, out_axes=None)(X), ValueError, "differs between the examples"),
        (lambda: vmap(tiops.exp, out_axes=2)(X), IndexError, "axis 2 is out of range"),
        (lambda: vmap(lambda x: "a")(X), TypeError, "cannot stack a str"),
        (lambda: vmap(lambda x: x + X[:, 0])(X), ValueError, r"shapes \(3,\) and \(4,\)"),
        (lambda: vmap(lambda x: x if x[0] > 0 else -x)(X), TraceError, "other values for each example"),
        (lambda: vmap(lambda x: x.numpy())(X), TraceError, "other values for each example"),
        (lambda: vmap(lambda x: x[x > 0])(X), TraceError, "shape depends on the values"),
        (lambda: vmap(lambda x: x.__iadd__(1))(X), TraceError, "NumPy array"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_an_example_cannot_outlive_the_call():
    kept = []
    vmap(kept.append)(X)
    with pytest.raises(TraceError, match="kept after the call"):
        kept[0] + 1


def test_what_the_examples_share_can_be_read():
    w = tiops.asarray(W)
    assert_same(vmap(lambda x: x * float(abs(w).max()) if (w * w).sum() > 0 else x)(X), X * abs(W).max())
    assert_same(vmap(lambda x: x[w > 0])(X), X[:, W > 0])
    with pytest.raises(GradientError, match="would lose its gradient"):
        grad(lambda w: vmap(lambda x: x * float(w.sum()))(X).sum())(w)


@tiops.custom_vjp
def doubled_slope(w, x):
    return w * x


doubled_slope.defvjp(lambda w, x: (w * x, (w, x)), lambda kept, g: (2 * g * kept[1] * kept[0], 3 * g * kept[0]))


@tiops.vectorize
def branching(w, x):
    return w * w * x if x > 0 else w * x * x


def filled(w, x):
    out = tiops.zeros((2, 3))
    row = out[1]  # a view from before `out` differs between the examples
    out[0] = w * w
    row += x * w
    out[0, 1:] *= x[:2]
    return out.T.reshape(-1)[1:4] * row


def detached(w, x):
    y = (w * x).detach()
    y[1] = w[0] * x[2] * w[1]
    with tiops.no_grad():
        z = w * x
    return y * w + z * (w * x)[::-1].detach()


FUNCTIONS = {
    "plain": lambda w, x: w * w * x[::-1],
    "jit": jit(lambda w, x: w * w * x),
    "grad": grad(lambda w, x: (w @ x) ** 3),
    "jvp": lambda w, x: tiops.jvp(lambda w: w * w * x, (w,), (x,))[1],
    "vmap": lambda w, x: vmap(lambda a, b: doubled_slope(a * w, b).sum())(w, x),
    "custom_vjp": doubled_slope,
    "shared custom_vjp": lambda w, x: doubled_slope(w, w) * x,
    "composite": lambda w, x: tiops.softmax(w * x) * tiops.softmax(w),
    "vectorize": branching,
    "updates": filled,
    "detached": detached,
}


def backward(function):
    def gradient(w, x):
        w = tiops.to_tensor(w, stop_gradient=False)
        (function(w, x) ** 2).sum().backward()
        return w.grad

    return gradient


def squared(function, argnums=0):
    return grad(lambda w, x: (function(w, x) ** 2).sum(), argnums)


AROUND = {
    "alone": lambda f: f,
    "backward": backward,
    "grad of x": lambda f: squared(f, 1),
    "grad of grad": lambda f: squared(squared(f)),
    "jvp": lambda f: lambda w, x: tiops.jvp(f, (w, x), (w, x))[1],
    "jit of grad": lambda f: jit(squared(f)),
    "backward of jit": lambda f: backward(jit(f)),
}


@pytest.mark.parametrize("around", [case(name, quick=name in ("backward", "grad of grad")) for name in AROUND])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_transforms_inside_and_around(name, around):
    function, w, x = FUNCTIONS[name], tiops.asarray(W), tiops.asarray(X)
    expected = AROUND[around.replace("jit of grad", "backward").replace(" of jit", "")](looped(function, (None, 0)))(
        w, x
    )
    assert_close(AROUND[around](vmap(function, (None, 0)))(w, x), expected)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_gradients_for_each_example(name):
    each, w = squared(FUNCTIONS[name]), tiops.asarray(W)
    assert_close(vmap(each, (None, 0))(w, X), looped(each, (None, 0))(w, X))


def test_a_shared_matrix_has_one_gradient_and_not_one_for_each_example():
    w, x = tiops.ones((200, 200)), tiops.ones((100, 200))
    gradient = grad(lambda w: vmap(lambda x: (x @ w) @ (w @ x))(x).sum())
    assert largest_result(gradient, w) == w.size


def test_a_rule_that_closes_over_an_example_must_have_one_as_an_argument():
    def function(w, x):
        scaled = tiops.custom_vjp(lambda w: w * 1)
        scaled.defvjp(lambda w: (w * 1, None), lambda _, g: g * x)
        return scaled(w)

    with pytest.raises(GradientError, match="pass what the rule closes over"):
        grad(lambda w: vmap(function, (None, 0))(w, X).sum())(W)


def test_a_residual_that_has_changed_is_refused():
    square = tiops.custom_vjp(lambda x: x * x)
    square.defvjp(lambda x: (out := x * x, (out, x)), lambda kept, g: 2 * g * kept[0] / kept[1])

    def function(x):
        y = square(x)
        y[0] = 0
        return y

    with pytest.raises(GradientError, match="changed in place"):
        grad(lambda x: vmap(function)(x).sum())(X)


@pytest.mark.parametrize("around", [lambda f: f, jit], ids=["eager", "jit"])
def test_an_argument_is_updated_in_place(around):
    def step(x, i):
        x[i] += 1
        calls[...] += 1

    x, calls, expected = tiops.to_tensor(X), tiops.zeros(()), X.copy()
    around(vmap(step, (1, 0)))(x, tiops.asarray([3, 0, 0]))
    expected[[3, 0, 0], [0, 1, 2]] += 1
    assert_same(x, expected)
    assert calls.item() == 1


@pytest.mark.parametrize("around", [lambda f: f, jit], ids=["eager", "jit"])
def test_a_shared_tensor_cannot_take_each_examples_values(around):
    total = tiops.zeros(3)
    with pytest.raises(TraceError, match="the examples share this tensor"):
        around(vmap(total.__iadd__))(X)
    assert not total.any()


@pytest.mark.parametrize("around", [lambda f: f, jit], ids=["eager", "jit"])
def test_a_tensor_made_from_a_list_can(around):
    def function(x):
        out = tiops.asarray([1.0, 0.0])
        out[1] = 2
        out[0] = x[0]
        return out

    assert_same(around(vmap(function))(X), np.stack([X[:, 0], np.full(4, 2, np.float32)], 1))


@pytest.mark.parametrize("around", [lambda f: f, jit], ids=["eager", "jit"])
def test_a_draw_is_one_with_the_batch_axes_in_front(around):
    draw = around(vmap(vmap(lambda: tiops.rand(3), axis_size=2), axis_size=4))
    tiops.seed(3)
    found = [draw(), draw()]
    tiops.seed(3)
    for numbers in found:
        assert_same(numbers, tiops.rand(4, 2, 3))


def test_each_examples_gradient_has_its_own_draw():
    values, gradients = vmap(tiops.value_and_grad(lambda x: x @ tiops.rand(3)))(X)
    assert_close((gradients * X).sum(1), values)
    assert len(set(gradients[:, 0].tolist())) == 4


def test_under_jit_each_example_may_have_its_own_mask():
    def function(x):
        y = x.copy()
        y[y > 0] = y[y > 0] * 2
        return y, x[x < 0].sum()

    doubled, total = jit(vmap(function))(X)
    assert_same(doubled, np.where(X > 0, X * 2, X))
    assert_close(total, X.clip(max=0).sum(1))
    with pytest.raises(TraceError, match="depends on the values"):
        jit(vmap(lambda x: x[x > 0]))(X)


def test_jit_sees_a_change_in_what_the_function_reads():
    scales = [2]
    function = jit(vmap(lambda x: x * scales[0]))
    function(X)
    scales[0] = 3
    assert_same(function(X), X * 3)


def test_nothing_is_kept_after_a_call():
    x = tiops.to_tensor(X, stop_gradient=False)
    gc.disable()
    try:
        out = vmap(filled, (None, 0))(x[0], x)
        buffer = weakref.ref(x)
        del x, out
        assert buffer() is None
    finally:
        gc.enable()


@pytest.mark.cpu_only
@pytest.mark.parametrize("size", [None, 4])
def test_in_a_static_program(size):
    tiops.enable_static()
    try:
        with tiops.static.program_guard(program := tiops.static.Program()):
            w, x = tiops.static.data("w", [3], "float32"), tiops.static.data("x", [size, 3], "float32")
            w.stop_gradient = False
            out = vmap(doubled_slope, (None, 0))(w, x)
            (gradient,) = tiops.static.gradients(out.sum(), [w])
        found = tiops.static.Executor().run(program, {"w": W, "x": X}, [out, gradient])
    finally:
        tiops.disable_static()
    assert_close(found[0], W * X)
    assert_close(found[1], 2 * W * X.sum(0))
