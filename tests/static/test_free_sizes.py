"""A size that depends on a feed is free, wherever it starts to depend on it."""

import numpy as np
import pytest
from helpers import assert_same, case

import tiops
from tiops import TraceError, static

pytestmark = pytest.mark.cpu_only

# Each takes NumPy or tiops, a vector, and its length.
VARYING = {
    "late slice": lambda xp, x, n: x[20000:],
    "late window": lambda xp, x, n: x[20000:25000],
    "slice short of the end": lambda xp, x, n: x[:-20000],
    "long step": lambda xp, x, n: x[::20000],
    "first element": lambda xp, x, n: x[:1],
    "NumPy's integer": lambda xp, x, n: x[np.int64(20000) :],
    "slice of a slice": lambda xp, x, n: x[11000:][11000:][::3000],
    "slice of a bounded slice": lambda xp, x, n: x[:25000][20000:],
    "window that closes": lambda xp, x, n: x[20000 : abs(60001 - n)],
    "whole blocks": lambda xp, x, n: x[: n // 20000 * 20000],
    "quotient": lambda xp, x, n: xp.zeros(n // 20000, "float32"),
    "remainder": lambda xp, x, n: xp.zeros(n % 7 // 3, "float32"),
    "comparison": lambda xp, x, n: xp.zeros((n > 20000) * 2, "float32"),
    "arange": lambda xp, x, n: xp.arange(20000, n),
    "arange's float step": lambda xp, x, n: xp.arange(0, n, 2e4, dtype="float32"),
    "diagonal": lambda xp, x, n: xp.diagonal(xp.broadcast_to(x, (3, n)), offset=20000),
    "array_split": lambda xp, x, n: xp.array_split(x, [20000])[1],
    "array_split by an array": lambda xp, x, n: xp.array_split(x, np.array([20000]))[1],
    "concat": lambda xp, x, n: xp.concat([x[20000:], x[25000:]]),
    "reshape": lambda xp, x, n: x[20000:].reshape(-1, 1).T,
    "broadcast": lambda xp, x, n: x[::20000][:, None] + x[:1],
}


@pytest.mark.parametrize("name", VARYING)
def test_a_size_that_starts_to_vary_late(name):
    function = VARYING[name]
    with static.program_guard(main := static.Program()):
        x = static.data("x", [-1])
        y = function(tiops, x, x.shape[0])
    for n in 30000, 0, 5, 20001:
        data = np.arange(n, dtype=np.float32)
        expected = function(np, data, n)
        assert_same(static.Executor().run(main, {"x": data}, y)[0], expected)
        assert static.Executor().run(main, {"x": data}, y.size) == [expected.size]


def test_what_does_not_vary_stays_fixed():
    with static.program_guard(static.Program()):
        x = static.data("x", [-1, 6])
        results = x[20000], x[20000:].sum(0), x[:1].squeeze(), x[5:5], x.reshape(x.shape[0], -1)[0], x.T @ x
        assert [repr(y.shape) for y in results] == ["(6,)", "(6,)", "(6,)", "(0, 6)", "(6,)", "(6, 6)"]


def test_the_number_of_results_is_never_guessed():
    with static.program_guard(static.Program()):
        x = static.data("x", [-1])
        with pytest.raises(TraceError, match="number of its results"):
            tiops.unstack(x[20000:])
        window = tiops.unstack(x[20000:20004])
        with pytest.raises(ValueError, match="added with 4 results, but this feed gives it 2"):
            static.Executor().run(feed={"x": np.zeros(20002, "float32")}, fetch_list=window[0])
        first, _, _ = tiops.unstack(x[:3])
        assert static.Executor().run(feed={"x": [4, 5, 6, 7]}, fetch_list=first) == [4]
        with pytest.raises(ValueError, match="added with 3 results"):
            static.Executor().run(feed={"x": [4, 5]}, fetch_list=first)


# Each leaves its result in `r`.
UPDATES = """
h = x * 2; h[1:] += h[:-1]; r = h
h = x * 2; v = h[1:]; w = v[:, ::2]; w *= 3; h[0] = 7; r = T.concat([v.ravel(), w.ravel(), h.ravel()])
h = x * 2; a = h[n-1]; a[:] = h[n-2][:]; r = h
h = x * 2; np.add(h, 1, out=h); np.multiply(h[0], 2, out=h[1]); r = h
h = T.softmax(x); h += 1; r = h
h = T.softmax(x * 2, 0); h[0] = 1; r = h
h = x * 2; a, b = T.split(h, [1]); b += 1; r = h
h = x * 2; a, b = T.atleast_2d(h, x); a += 1; r = h
h = x * 2; a, b = T.broadcast_arrays(h, x[0]); h += 1; r = a+b
h = x * 2; a = np.reshape(h, -1); a[::2] = 0; r = h
h = x * 2; a = T.flip(h, 0); a[0] = 0; r = h*a
h = x * 2; a = h[0].reshape(3, 1); a += 1; r = h
h = x * 2; a = h.T[0]; a[...] = x[:, 1]; r = h
h = x * 2; a = h.flatten(); a += 1; r = h.sum()+a
h = x * 2; a = T.asarray(h); a += 1; r = h
h = x * 2; a = h.detach(); a += 1; r = a
h = x * 2; T.put_along_axis(h, T.argsort(h, 1)[:, :1], 0, 1); r = h
h = x * 2; h[h>1] = 0; r = h
h = x * 2; h[[0, -1]] = x[:2]; r = h
h = x * 2; np.fill_diagonal(h, 5); r = h
h = x * 2; np.copyto(h, x[0], where=x>1); r = h
h = x * 2; np.add.at(h, [0, 0], 1); r = h
h = T.zeros((n, 3)); h[:, 0] = x[:, 1]; h[-1] += x[0]; r = h
h = T.zeros((8, 3)); h[:n] = x; r = h
h = T.zeros((8, 3)); v = h[:n]; v += x; r = h
h = x * 2; h.diagonal()[...] = 0; r = h
h = x * 2; a = T.roll(h, 1); a += 1; r = h+a
h = x * 2; a = T.tile(h, 1); a += 1; r = h+a
h = x * 2; a = T.sort(h, 0); a += 1; r = h+a
h = x * 2; a = T.expand_dims(h, 0).squeeze(0); a *= a; r = h
r = T.grad(lambda a:(a[1:]**3).sum())(x); r += 1
"""


@pytest.mark.parametrize("source", [case(line, quick=at < 3) for at, line in enumerate(UPDATES.strip().splitlines())])
def test_an_update_with_a_free_size_and_its_gradient_are_eager_modes(source):
    def result(x):
        exec(source, names := {"T": tiops, "np": np, "x": x, "n": x.shape[0]})
        return names["r"]

    data = np.arange(12, dtype=np.float32).reshape(4, 3) / 4
    r = result(leaf := tiops.to_tensor(data, requires_grad=True))
    if r.requires_grad:
        (r * r).sum().backward()
    with static.program_guard(main := static.Program()):
        y = result(x := static.data("x", [-1, 3]))
        (g,) = static.gradients(y * y, x)
    assert (g is None) == (leaf.grad is None)
    for variable, expected in [(y, r), (g, leaf.grad)][: 1 + r.requires_grad]:
        np.testing.assert_allclose(
            static.Executor().run(main, {"x": data}, variable)[0], expected.numpy(), rtol=1e-6, atol=1e-7
        )
