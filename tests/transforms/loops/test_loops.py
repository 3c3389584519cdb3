"""Loops and branches against Python's own, run on NumPy and PyTorch."""

import gc
import weakref

import numpy as np
import pytest
from helpers import assert_same, assert_same_trees

import tiops
from tiops._errors import TraceError

RNG = np.random.default_rng(0)
XS, V = RNG.integers(-9, 9, (7, 3)).astype(np.float32), np.float32([1, -2, 3])


@pytest.fixture(params=[lambda function: function, tiops.jit], ids=["eager", "jit"])
def mode(request):
    return request.param


def unrolled(f, carry, xs, reverse=False, stack=np.stack):
    ys = {}
    for at in range(len(xs))[:: -1 if reverse else 1]:
        carry, ys[at] = f(carry, xs[at])
    return carry, stack([ys[at] for at in range(len(xs))])


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    "f",
    [lambda c, x: (c * 2 + x, c), lambda c, x: (c[::-1] + x.sum(), (c * x).sum()), lambda c, x: (x, c[1:])],
    ids=["pointwise", "reducing", "views"],
)
def test_scan(mode, f, reverse):
    xs = tiops.asarray(XS.T.copy()).T
    found = mode(lambda v, xs: tiops.scan(f, v, xs, reverse=reverse))(V, xs)
    for actual, expected in zip(found, unrolled(f, V, XS, reverse), strict=True):
        assert_same(actual, expected)


def test_the_body_is_traced_once_and_may_be_nested_in_trees(mode):
    calls = []

    def f(carry, x):
        calls.append(1)
        return {"a": carry["b"], "b": carry["a"] + x[1], "none": None}, (None, [x[0]])

    carry, ys = mode(lambda xs: tiops.scan(f, {"a": V, "b": -V, "none": None}, (xs[:, 0], xs)))(XS)
    assert (len(calls), carry["none"], ys[0]) == (1, None, None)
    assert_same(carry["b"], V + XS[::2].sum(0))
    assert_same(carry["a"], XS[1::2].sum(0) - V)
    assert_same(ys[1][0], XS[:, 0])


def test_nothing_to_do():
    carry, ys = tiops.scan(lambda c, x: (c + x, c), V, XS[:0])
    assert_same(carry, V)
    assert ys.shape == (0, 3)
    assert tiops.scan(lambda c, x: (c, x), None, length=3) == (None, None)
    assert tiops.scan(lambda c, x: (c + 1, c), V[:0], length=3)[1].shape == (3, 0)
    assert_same(tiops.fori_loop(5, 2, lambda i, v: v + 1, V), V)
    assert_same(tiops.while_loop(lambda v: v[0] > 9, lambda v: v + 1, V), V)


def test_a_python_number_takes_the_dtype_that_the_body_gives_it():
    assert_same(tiops.scan(lambda c, x: (c + x, None), 0, XS[:, 0])[0], XS[:, 0].sum())


def test_closed_over_tensors_and_floats_are_not_frozen():
    w = tiops.asarray(V.copy())
    run = tiops.jit(lambda x, a: tiops.fori_loop(0, 3, lambda i, v: v * (a + 1) + w + x, x))
    for a in 1.0, 2.0:
        w += 1
        assert_same(run(V, a), unrolled(lambda v, _: (v * (a + 1) + w.numpy() + V, 0), V, range(3))[0])  # noqa: B023


def python_fori(lower, upper, f, value):
    for i in range(lower, upper):
        value = f(i, value)
    return value


def prefix(i, x):
    x[i] += x[i - 1]
    return x


def swap_after_update(i, pair):
    x, y = pair
    old = x.copy()
    x[0] = y[1] + old[2]
    y[1:] += old[:-1]
    return y, x + old


def update_two_versions(i, x):
    y = x.copy()
    x[0] += 1
    y[1] += x[0]
    return y


def test_the_carry_is_updated_in_place_and_the_first_value_is_not(mode):
    x = tiops.asarray(XS.copy())
    assert_same(mode(lambda x: tiops.fori_loop(1, 7, prefix, x))(x), XS.cumsum(0))
    pair = mode(lambda x: tiops.fori_loop(0, 5, swap_after_update, (x, x)))(x)
    for actual, expected in zip(pair, python_fori(0, 5, swap_after_update, (XS.copy(), XS.copy())), strict=True):
        assert_same(actual, expected)
    assert_same(tiops.fori_loop(0, 3, update_two_versions, x), python_fori(0, 3, update_two_versions, XS.copy()))
    assert_same(x, XS)


def test_a_counter_out_of_range_raises():
    with pytest.raises(IndexError, match="out of range"):
        tiops.fori_loop(1, 9, prefix, XS).numpy()


def test_while_loop_and_traced_bounds(mode):
    def collatz(n):
        step = lambda s: (tiops.cond(s[0] % 2 == 0, lambda n: n // 2, lambda n: 3 * n + 1, s[0]), s[1] + 1)  # noqa: E731
        return tiops.while_loop(lambda s: s[0] != 1, step, (n, 0))[1]

    assert mode(collatz)(tiops.asarray(27)).item() == 111
    assert_same(mode(lambda v: tiops.while_loop(lambda v: abs(v).sum() < 99, lambda v: v * 2, v))(V), V * 32)
    assert_same(mode(lambda n: tiops.fori_loop(1, n, prefix, XS))(tiops.asarray(4))[:4], XS[:4].cumsum(0))


def test_fori_loop_inside_vectorize():
    triangle = tiops.vectorize(lambda n: tiops.fori_loop(0, n, lambda i, total: total + i, 0))
    assert triangle([0, 3, 5]).tolist() == [0, 3, 10]


def test_loops_nest(mode):
    def f(carry, x):
        return tiops.scan(lambda c, y: (c + y * x[0], c), carry, x)

    expected = unrolled(lambda c, x: unrolled(lambda c, y: (c + y * x[0], c), c, x), np.float32(1), XS)
    assert_same_trees(mode(lambda xs: tiops.scan(f, 1.0, xs))(XS), tuple(map(tiops.asarray, expected)))


def test_cond_runs_only_the_branch_that_is_taken(mode):
    pick = mode(lambda x, i: tiops.cond(i < 7, lambda x: (x[i], 1.0), lambda x: (x.sum(0), 2), x))
    assert_same(pick(XS, tiops.asarray(2))[0], XS[2])
    assert_same(pick(XS, tiops.asarray(9))[0], XS.sum(0))
    assert_same(pick(XS, tiops.asarray(9))[1], np.float32(2))


def test_a_number_that_a_branch_returns_takes_the_other_ones_dtype():
    assert_same(tiops.cond(True, lambda: 0.1, lambda: np.float64(1)), np.float64(0.1))
    assert_same(tiops.cond(False, lambda: np.float16(1), lambda: 2), np.float16(2))


def test_jit_sees_what_a_body_reads():
    settings = {"rate": 2}
    run = tiops.jit(lambda v: tiops.fori_loop(0, 2, lambda i, v: v * settings["rate"], v))
    for settings["rate"] in 2, 3:
        assert_same(run(V), V * settings["rate"] ** 2)


def test_a_plan_keeps_no_tensor_alive():
    w = tiops.ones(3)
    tiops.fori_loop(0, 2, lambda i, v, w=w: v + w, V)
    reference = weakref.ref(w)
    del w
    gc.collect()
    assert reference() is None


def test_draws_are_those_of_a_python_loop(mode):
    own = tiops.random.Generator(1)

    def inner(carry, _):
        return carry + tiops.rand([3]), tiops.randn([3]) * own.uniform(size=3)

    def drawn(scan):
        return scan(lambda c, x: scan(inner, c + tiops.rand([3]), x), tiops.zeros(3), tiops.zeros((3, 2)))

    tiops.seed(5)
    expected = [drawn(lambda *given: unrolled(*given, stack=tiops.stack)) for _ in range(2)], tiops.rand([2])
    tiops.seed(5)
    own.seed(1)
    run = mode(lambda: drawn(tiops.scan))
    assert_same_trees(([run(), run()], tiops.rand([2])), expected)


def test_a_while_loop_draws_afresh_at_each_step_and_each_call(mode):
    def fill(state):
        i, x = state
        x[i] = tiops.rand([4])
        return i + 1, x

    run = mode(lambda: tiops.while_loop(lambda s: s[0] < 5, fill, (0, tiops.zeros((5, 4))))[1])
    tiops.seed(3)
    drawn = np.stack([run().numpy(), tiops.rand([5, 4]).numpy(), run().numpy()])
    assert len(np.unique(drawn)) == 60
    tiops.seed(3)
    assert_same(run(), drawn[0])


def write_outside(outside):
    def body(i, v):
        outside[0] = v
        return v

    return tiops.fori_loop(0, 2, body, 1.0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: tiops.scan(lambda c, x: c, V, XS), TypeError, "must return a pair"),
        (lambda: tiops.scan(lambda c, x: (c, x), V), ValueError, "got neither"),
        (lambda: tiops.scan(lambda c, x: (c, x), V, XS, 3), ValueError, r"got \[7, 3\]"),
        (lambda: tiops.scan(lambda c, x: (c, x), V, [1, 2]), ValueError, "make a list a tensor"),
        (lambda: tiops.scan(lambda c, x: (c + x, x), 0.0, XS), TypeError, r"starts as float32 of shape \(\)"),
        (lambda: tiops.scan(lambda c, x: ((c, c), x), V, XS), ValueError, "nested alike"),
        (lambda: tiops.scan(lambda c, x: (c, "y"), V, XS), TypeError, "got a str"),
        (lambda: tiops.scan(lambda c, x: (c, x if c[0] else c), V, XS), TraceError, "no values to read"),
        (lambda: tiops.scan(lambda c, x: (c, tiops.seed(1)), V, XS), TraceError, "seed a generator"),
        (lambda: tiops.fori_loop(0, 2.5, lambda i, v: v, V), TypeError, "must be an integer"),
        (lambda: write_outside(tiops.zeros(2)), TraceError, "closes over"),
        (lambda: tiops.while_loop(lambda v: v > 0, lambda v: v, V), TypeError, "one truth value"),
        (lambda: tiops.cond(True, lambda: V, lambda: XS), TypeError, "but false_fun"),
        (lambda: tiops.cond(True, V, XS), TypeError, "needs a function"),
        (lambda: tiops.vectorize(lambda x: tiops.cond(x > 0, abs, abs, x))(V), TraceError, "use `if`"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()
