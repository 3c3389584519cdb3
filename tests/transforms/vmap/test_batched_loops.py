"""Loops and branches under `vmap`, against Python's."""

import numpy as np
import pytest
from helpers import assert_same, case, largest_result, values_of

import tiops
from tiops import checkpoint, cond, fori_loop, grad, jacfwd, jacrev, jit, scan, vmap, while_loop

pytestmark = pytest.mark.full_on_gpu

RNG = np.random.default_rng(0)
W, X = RNG.normal(size=(3, 3)).astype(np.float32) / 2, RNG.normal(size=(4, 5, 3)).astype(np.float32)


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    np.testing.assert_allclose(values_of(actual), values_of(expected), rtol=1e-3, atol=1e-4)


class Python:
    checkpoint = staticmethod(lambda f: f)
    cond = staticmethod(lambda pred, yes, no, *operands: (yes if pred else no)(*operands))

    @staticmethod
    def scan(f, carry, xs, reverse=False):
        ys = []
        for x in xs[::-1] if reverse else xs:
            carry, y = f(carry, x)
            ys.append(y)
        return carry, tiops.stack(ys[::-1] if reverse else ys)

    @staticmethod
    def fori_loop(lower, upper, body, value):
        for i in range(lower, upper):
            value = body(i, value.copy())
        return value


def recurrent(xp, w, xs):
    def step(carry, x):  # the batch reaches `before` only in the second step, and never `t`
        h, before, t = carry
        return (w @ h + x, h, t + 1), before * t

    return xp.scan(step, (tiops.zeros(3), w[0], 0.0), xs, reverse=True)[1].sum(0)


def updating(xp, w, xs):
    def body(i, out):
        out[i] = xs[i] @ w[i] * out.copy().sum()
        return out

    return xp.fori_loop(0, 3, body, tiops.ones(3))


def nested(xp, w, xs):
    def step(h, x):
        return xp.scan(lambda h, row: (h + row * x, h), h, w)[0] * h, h

    return xp.scan(step, w[0], xs[:2])[0]


def each_its_branch(xp, w, xs):
    return xp.cond(xs[0, 0] > 0, lambda x: w @ x * tiops.sqrt(x[0]), lambda x: w[0] * x, xs[0])


def one_branch(xp, w, xs):
    return xp.cond(w[0, 0] > 0, lambda x: w @ x * x, lambda x: w @ w[0], xs[0])


def recomputed(xp, w, xs):
    return xp.checkpoint(lambda x: w @ x * x)(xs[0])


FUNCTIONS = {f.__name__: f for f in (recurrent, updating, nested, each_its_branch, one_branch, recomputed)}


def squared(function, argnums=0):
    return grad(lambda w, x: (function(w, x) ** 2).sum(), argnums)


def looped(function, in_axes):
    return lambda w, xs: tiops.stack([function(w, x) for x in xs])


WAYS = {
    "vmap": lambda mapped, f: mapped(f, (None, 0)),
    "grad of vmap": lambda mapped, f: squared(mapped(f, (None, 0))),
    "vmap of grad": lambda mapped, f: mapped(squared(f), (None, 0)),
    "grad of vmap of grad": lambda mapped, f: squared(mapped(squared(f), (None, 0)), 1),
    "grad of vmap of vmap": lambda mapped, f: (
        lambda w, x: squared(mapped(mapped(f, (None, 0)), (None, 0)))(w, x.reshape(2, 2, 5, 3))
    ),
}


@pytest.mark.parametrize(
    ("name", "way"),
    [
        case(name, way, quick=name in ("recurrent", "each_its_branch") and way.count("of") == 1)
        for name in FUNCTIONS
        for way in WAYS
    ],
)
def test_loops_and_branches(name, way):
    function, w, x = FUNCTIONS[name], tiops.asarray(W), tiops.asarray(X)
    expected = WAYS[way](looped, lambda w, x: function(Python, w, x))(w, x)
    transformed = WAYS[way](vmap, lambda w, x: function(tiops, w, x))
    assert_close(transformed(w, x), expected)
    assert_close(jit(transformed)(w, x), expected)


@pytest.mark.parametrize(
    ("name", "jac"),
    [case(name, jac, quick=name == "recomputed") for name in FUNCTIONS for jac in ("jacrev", "jacfwd", "hessian")],
)
def test_jacobians(name, jac):
    function, x, jac = FUNCTIONS[name], tiops.asarray(X[0]), getattr(tiops, jac)
    expected = jac(lambda w: function(Python, w, x))(W)
    assert_close(jac(lambda w: function(tiops, w, x))(W), expected)
    assert_close(jac(jit(lambda w: function(tiops, w, x)))(W), expected)


def test_vmap_inside_a_loop():
    def total(w):
        return scan(lambda h, x: (vmap(lambda a, b: w @ a * b)(h, x), None), tiops.ones((5, 3)), X)[0].sum()

    def unrolled(w):
        return Python.scan(lambda h, x: (h @ w.T * x, h), tiops.ones((5, 3)), X)[0].sum()

    assert_close(grad(total)(W), grad(unrolled)(W))


@pytest.mark.parametrize("around", [lambda f: f, jit], ids=["eager", "jit"])
def test_each_example_loops_for_itself_and_a_finished_one_cannot_fail(around):
    def total(row, count):
        return fori_loop(0, count, lambda i, total: total + row[i], 0.0)

    rows, counts = X[:, :, 0], np.array([5, 0, 2, 3])
    expected = np.array([row[:count].sum() for row, count in zip(rows, counts, strict=True)])
    assert_close(around(vmap(total))(rows, counts), expected)
    assert_close(around(vmap(total, (0, None)))(rows, tiops.asarray(2)), rows[:, :2].sum(1))


def test_a_branch_that_an_example_does_not_take_cannot_fail():
    row, function = tiops.asarray([1.0, 2.0]), vmap(lambda i: cond(i < 2, lambda: row[i], lambda: -1.0 + row[0]))
    assert function(np.array([1, 7, 0])).tolist() == [2, 0, 1]
    assert function(np.array([5, 7, 9])).tolist() == [0, 0, 0]


def test_the_jacobian_of_a_loop_of_unknown_length():
    def root(a):
        return while_loop(lambda x: abs(x * x - a).max() > 1e-5, lambda x: (x + a / x) / 2, a)

    a = np.array([[2, 9], [1.5, 4]], np.float32)
    assert_close(vmap(jacfwd(root))(a), np.eye(2) / 2 / np.sqrt(a)[:, None])


def noisy(x):
    return scan(lambda h, _: (h * (noise := tiops.rand(2)), noise), x, length=3)


def test_each_step_draws_for_the_whole_batch():
    x = tiops.ones((4, 2))
    tiops.seed(1)
    expected = tiops.stack([tiops.rand(4, 2) for _ in range(3)], 1)
    mapped = vmap(noisy)
    whole = grad(lambda x: ((pair := mapped(x))[0].sum(), pair[1]), has_aux=True)
    each = vmap(grad(lambda x: ((pair := noisy(x))[0].sum(), pair[1]), has_aux=True))
    for function in mapped, jit(mapped), whole, each:
        tiops.seed(1)
        product, noise = function(x)
        assert_same(noise, expected)
        assert_close(product, expected.prod(1))


def test_a_jacobian_sees_the_draws_of_its_one_run():
    for function in noisy, jit(noisy), checkpoint(noisy):
        found, noise = jacrev(function, has_aux=True)(tiops.ones(2))
        assert_close(found, np.diag(noise.numpy().prod(0)))


def test_examples_that_loop_for_themselves_draw_their_own_numbers():
    tiops.seed(0)
    found = vmap(lambda: while_loop(lambda x: x < 0.9, lambda x: tiops.rand(), 0.0), axis_size=8)().tolist()
    assert min(found) >= 0.9
    assert len(set(found)) == 8


@pytest.mark.parametrize("name", ["scan", "checkpoint"])
def test_a_shared_matrix_has_one_gradient(name):
    def function(w, x):
        return checkpoint(lambda: x @ w)() if name == "checkpoint" else fori_loop(0, 2, lambda i, x: x @ w, x)

    w, x = tiops.ones((50, 50)), tiops.ones((10, 50))
    assert largest_result(squared(vmap(function, (None, 0))), w, x) == w.size
