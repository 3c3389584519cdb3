"""Scalar functions as ops: branches, gradients and loops."""

import math
import pickle

import numpy as np
import pytest
from helpers import DTYPES, assert_same, case, launches
from metal.replay import as_metal

import tiops
from tiops import vectorize, while_loop
from tiops._errors import GradientError, TraceError
from tiops.testing._samples import samples
from tiops.testing._table import ROWS

X = np.float32([-2.5, -1, -0.0, 0, 0.25, 1, 3, 40])


@vectorize
def piecewise(x, scale=2.0):
    if x < 0:
        return x * x * x
    elif x == 0:
        return 0
    return scale * tiops.sqrt(x) if x < 2 else x / 3


def piecewise_in_numpy(x, scale=2.0):
    return np.select([x < 0, x == 0, x < 2], [x * x * x, 0, scale * np.sqrt(abs(x))], x / 3)


def test_branches_broadcast_in_one_kernel():
    scale = np.float32([[1], [5]])
    x, s = tiops.to_tensor(X), tiops.to_tensor(scale)
    before = launches()
    result = piecewise(x, scale=s)
    assert launches() == before + 1
    assert_same(result, piecewise_in_numpy(X, scale))
    assert piecewise(X[:0]).shape == (0,)
    assert pickle.loads(pickle.dumps(piecewise)) is piecewise


@pytest.mark.parametrize("dtype", [case(d, quick=d.name in ("int8", "float16", "complex64")) for d in DTYPES])
def test_every_dtype_rounds_at_each_step(dtype):
    x, y = np.random.default_rng(0).uniform(0, 100, (2, 50)).astype(dtype)
    y[::3] = x[::3]
    y = y.real.astype(dtype)
    result = vectorize(lambda x, y: x if x == y else x * y + y)(x, y)
    assert_same(result, np.where(x == y, x, x * y + y))


ELEMENTWISE = [row for row in ROWS.values() if row.elementwise and row.name != "special.multigammaln"]


def test_multigammaln_is_refused_as_a_reduction_is():
    with pytest.raises(TraceError, match="one element at a time"):
        vectorize(lambda a: tiops.special.multigammaln(a, 3))(X + 4)


@pytest.mark.parametrize("row", [case(row, quick=row.name in ("erf", "clip", "pow")) for row in ELEMENTWISE])
def test_an_op_of_the_table_has_its_eager_bits(row):
    dtype = tiops.float32 if tiops.float32 in row.dtypes else row.dtypes[0]
    arrays = [tiops.to_tensor(item) if isinstance(item, np.ndarray) else item for item in samples(row, dtype, 200)]
    assert_same(vectorize(row.op)(*arrays), row.op(*arrays))


def test_constants_are_not_simplified():
    x = np.float32([-0.0, 0, np.inf, 5, -7, np.nan])

    def f(x):
        return x + 0.0, x * 0.0, x * -0.0, x / 3, (x + 1e8) - 1e8

    with np.errstate(invalid="ignore"):
        for actual, expected in zip(vectorize(f)(x), f(x), strict=True):
            assert_same(actual, expected)


def test_fused_steps_round_separately():
    x = np.float32([5, -7])
    assert_same(tiops.jit(lambda x, y: (x + y) - y)(x, 1e8), np.float32([8, -8]))


def test_python_numbers_are_weak_run_time_values():
    traces = []

    @vectorize
    def f(x, a, mode="scale"):
        traces.append(mode)
        return x * (1 / a) if a != 0 and mode == "scale" else x

    half = X.astype(np.float16)
    assert_same(f(half, 3.0), half * (1 / 3.0))
    count = len(traces)
    assert_same(f(half, 0.0), half)
    assert len(traces) == count
    assert_same(f(half, 3.0, mode="keep"), half)
    assert_same(f(half, np.float64(4)), half.astype(float) / 4)
    assert_same(piecewise(9.0), np.float32(3))


def test_python_idioms_and_several_results():
    def f(x, y):
        z = x
        z += 1
        return max(abs(x), y), (0 < x < 2 or not y > 1), {"z": z, "x": x, "c": 7}

    x = tiops.to_tensor(X)
    top, flag, rest = vectorize(f)(x, 2 * x)
    assert_same(top, np.maximum(abs(X), 2 * X) + 0)
    assert_same(flag, np.array([f(v, 2 * v)[1] for v in X]))
    assert_same(rest["z"], X + 1)
    assert_same(rest["x"], X)
    assert_same(rest["c"], np.full(X.shape, 7))


def test_paths_promote_together():
    f = vectorize(lambda x: 0.1 if x < 0 else tiops.asarray(2, "int8") if x < 1 else x)
    assert_same(f(np.float64([-1, 0, 5])), np.float64([0.1, 2, 5]))


def test_nesting_and_fusion():
    halve = vectorize(lambda x: x / 2 if x > 1 else x)

    @vectorize
    def f(x):
        for _ in range(20):
            x = halve(x)
        return tiops.jit(lambda x: x + 1)(x)

    x, fused = tiops.to_tensor(np.float32([0.5, 3, 1024])), tiops.jit(lambda x, a: piecewise(f(x), a) * 2)
    before = launches()
    result = fused(x, 3.0)
    assert launches() == before + 1
    assert_same(result, piecewise_in_numpy(np.float32([1.5, 1.75, 2]), 3.0) * 2)


def test_a_fault_fires_only_on_its_path():
    n = np.int32([-2, 0, 3])
    power = vectorize(lambda n: 2**n)
    assert_same(vectorize(lambda n: power(n) + 3**n if n >= 0 else -1)(n), np.int32([-1, 2, 35]))
    with pytest.raises(ValueError, match="pow: "):
        vectorize(lambda n: 2**n if n < 1 else -1)(n).numpy()
    assert_same(vectorize(lambda x, n: x * 2**n + (1 << n) if n >= 0 else x)(X, -1), X)
    with pytest.raises(ValueError, match="pow: "):
        vectorize(lambda x, n: x * 2**n)(X, -1).numpy()


def spin(x):
    while x > 0:
        x = x - 1
    return x


def many_ifs(x):
    for i in range(20):
        x = x + 1 if x > i else x * 2
    return x


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (spin, TraceError, "while_loop"),
        (many_ifs, TraceError, "tiops.where"),
        (lambda x: x.sum(), TraceError, "call sum outside"),
        (lambda x: x + tiops.rand([]), TraceError, "random"),
        (lambda x: x + X, TraceError, "pass it as an argument"),
        (lambda x: math.exp(x), TraceError, "cannot be read"),
        (lambda x: x if x > 0 else None, TypeError, "every path"),
        (lambda x: x if x > 0 else (x, x), TypeError, "same length"),
        (lambda x: while_loop(lambda s: s[0] > 0, lambda s: s[0], (x, 0)), ValueError, "tuple of 2"),
        (lambda x: while_loop(lambda s: s > 0, lambda s: (s, s), x), ValueError, "nested as the state"),
    ],
)
def test_errors(function, error, message):
    with pytest.raises(error, match=message):
        vectorize(function)(X)


def test_nothing_from_outside_is_frozen():
    weight = tiops.to_tensor(2.0, stop_gradient=False)
    for function in (
        (lambda x: x * weight),
        (lambda x: weight),
        (lambda x: x * weight.detach()),
        (lambda x: x if weight else 0),
    ):
        with pytest.raises(TraceError, match="pass it as an argument"):
            vectorize(function)(X)
    with pytest.raises(TraceError, match="pass it as an argument"):
        tiops.jit(lambda x, a: vectorize(lambda x: x * a)(x))(X, 2.0)
    assert while_loop(lambda s: s > 0, lambda s: s - 1, 3).item() == 0  # outside, it loops on arrays


def slope(function):
    return tiops.grad(lambda x: function(x).sum())


def test_the_path_not_taken_puts_no_nan_in_any_order_of_gradient():
    x = np.float32([-2, 0, 0.25, 3])
    first = slope(lambda x: piecewise(x, 4.0))
    np.testing.assert_allclose(first(x), [12, 0, 4, 1 / 3], rtol=1e-6)
    np.testing.assert_allclose(slope(first)(x), [-12, 0, -8, 0], rtol=1e-6)
    np.testing.assert_allclose(tiops.jit(first)(x), [12, 0, 4, 1 / 3], rtol=1e-6)


def test_gradients_undo_broadcasting_for_each_result():
    x, y = (tiops.to_tensor(data, stop_gradient=False) for data in ([1.0, 4.0], 2.0))
    low, product = vectorize(lambda x, y, k: (min(x, y), x * y * k))(x, y, np.float32(10))
    (low + product).sum().backward()
    assert_same(x.grad, np.float32([21, 20]))
    assert_same(y.grad, np.float32(51))


def test_a_16_bit_gradient_takes_the_path_that_the_value_took():
    f = vectorize(lambda x: x * 2 if x + 1 == 1 else x * 3)
    assert_same(slope(f)(np.float16([1e-4, 1])), np.float16([2, 3]))


def test_a_changed_closure_gives_no_wrong_gradient():
    factors = [2.0]
    y = vectorize(lambda x: x * factors[0])(tiops.to_tensor(1.0, stop_gradient=False))
    factors[0] = 3.0
    with pytest.raises(GradientError, match="has changed"):
        y.backward()


@pytest.mark.parametrize("count", [2, case(150, quick=False)])
def test_numbers_that_have_changed_are_the_kernels_arguments(count):
    def plain(x):
        total = x * 0
        for coefficient in coefficients:
            total = total * x + coefficient
        return total

    looped = vectorize(lambda x: while_loop(lambda n: n < limit, lambda n: n + 1, x * 0) + plain(x))
    x = np.float32([0.5, -0.25])
    for limit in 2, 3, 4:
        coefficients = [limit + at / 7 for at in range(count)]
        assert_same(looped(x), limit + plain(x))


def newton(a):
    return while_loop(lambda x: abs(x * x - a) > 1e-6 * a, lambda x: (x + a / x) / 2, 1.0)


def test_custom_vjp_inside_and_around():
    a = np.float32([4, 16])
    inside, around = tiops.custom_vjp(newton), tiops.custom_vjp(vectorize(newton))
    for root in inside, around:
        root.defvjp(lambda a, root=root: (root(a),) * 2, lambda out, g: (g / (2 * out),))
    np.testing.assert_allclose(slope(around)(a), [1 / 4, 1 / 8], rtol=1e-6)
    guarded = vectorize(lambda a: inside(a) if a > 0 else a)
    np.testing.assert_allclose(slope(guarded)(np.float32([4, -1])), [1 / 4, 1], rtol=1e-6)


def test_a_loops_gradient_raises_only_when_asked_for():
    a, b = (tiops.to_tensor([4.0, 9.0], stop_gradient=False) for _ in range(2))
    f = vectorize(lambda a, b: newton(a) * b)
    np.testing.assert_allclose(slope(lambda b: f(a.detach(), b))(b).detach(), [2, 3], rtol=1e-6)
    result = f(a, b)
    with pytest.raises(GradientError, match="custom_vjp"):
        result.sum().backward()


def python_loop(cond, body, state):
    while cond(state):
        state = body(state)
    return state


def mandelbrot(x, y, limit, loop=while_loop):
    def step(state):
        u, v, n = state
        return u * u - v * v + x, 2 * u * v + y, n + 1

    return loop(lambda s: s[2] < limit and s[0] * s[0] + s[1] * s[1] <= 4, step, (0.0, 0.0, 0))[2]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_mandelbrot(dtype):
    xs, ys = np.linspace(-2, 0.6, 23, dtype=dtype), np.linspace(-1.1, 1.1, 14, dtype=dtype)
    expected = [[mandelbrot(x, y, 200, python_loop) for x in xs] for y in ys]
    assert_same(vectorize(mandelbrot)(xs, ys[:, None], 200), np.array(expected))


@pytest.mark.parametrize("dtype", [case("complex64", quick=True), case("complex128", quick=False)])
def test_complex_mandelbrot(dtype):
    def escape(c, loop=while_loop):
        state = {"z": 0, "n": 0}
        return loop(lambda s: abs(s["z"]) < 9 and s["n"] < 12, lambda s: {"n": s["n"] + 1, "z": s["z"] ** 2 + c}, state)

    c = np.array([0.3 + 0.1j, -1 + 0.2j, 1 + 1j, 0.5 - 0.6j], dtype)
    actual, expected = vectorize(escape)(c), [escape(value, python_loop) for value in c]
    assert actual["z"].dtype == dtype
    assert_same(actual["n"], np.array([state["n"] for state in expected]))
    np.testing.assert_allclose(actual["z"], [state["z"] for state in expected], rtol=1e-4)


def collatz(n, loop=while_loop):
    if n < 1:  # the loop would never end
        return -1
    return loop(lambda s: s[0] != 1, lambda s: (s[0] // 2 if s[0] % 2 == 0 else 3 * s[0] + 1, s[1] + 1), (n, 0))[1]


def test_collatz():
    n = np.arange(-3, 200)
    expected = np.array([collatz(int(value), python_loop) for value in n])
    assert_same(vectorize(collatz)(n), expected)
    assert_same(tiops.jit(lambda n: vectorize(collatz)(n).sum())(n), expected.sum())


def test_a_loop_can_take_gradients_and_a_for_can_return_early():
    @vectorize
    def cube_root(a):
        for exact in range(20):
            if exact**3 == a:
                return exact
        cube = tiops.value_and_grad(lambda x: x * x * x - a)
        return while_loop(lambda x: abs(cube(x)[0]) > 1e-5, lambda x: x - cube(x)[0] / cube(x)[1], a)

    np.testing.assert_allclose(cube_root(np.float32([0, 2, 4913])), np.cbrt([0, 2, 4913]), rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_newton(dtype):
    a = np.geomspace(1e-9, 1e9, 30).astype(dtype)
    result = vectorize(newton)(a)
    assert result.dtype == dtype
    np.testing.assert_allclose(result, np.sqrt(a), rtol=1e-6)


def test_loops_nest_swap_and_fault():
    def fibonacci(n):
        return while_loop(lambda s: s[2] < n, lambda s: (s[1], s[0] + s[1], s[2] + 1), (0, 1, 0))[0]

    def total(n, shift):
        return while_loop(
            lambda s: s[0] > 0, lambda s: [s[0] - 1, s[1] + fibonacci(s[0]) * 1 ** (s[0] - shift)], [n, 0]
        )

    f = vectorize(lambda n, shift: total(n, shift)[1])
    assert_same(f(np.int32([0, 1, 5, 10]), 1), np.int64([0, 1, 12, 143]))
    with pytest.raises(ValueError, match="pow: "):
        f(np.int32([0, 1, 5, 10]), 2).numpy()


@pytest.mark.parametrize("dtype", [np.int32, np.float64])
def test_a_long_loop_is_right_or_reported(dtype, device):
    count = vectorize(lambda n: while_loop(lambda i: i < n, lambda i: (i + 2) - 1, n * 0))
    many = np.arange(300_000).astype(dtype) % 7
    assert_same(count(many), many)
    reported = 0
    for turns in 10_000, 16_383, 16_384, 21_844, 21_845, 32_767, 65_530, 65_534, 65_535, 65_536, 200_000:
        try:
            assert_same(count(np.array([3, turns], dtype)), np.array([3, turns], dtype))
        except ValueError as error:
            assert device == "vulkan" and turns > 10_000 and "longer than" in str(error)  # noqa: PT017, PT018
            reported += 1
    assert device == "vulkan" or not reported


@pytest.mark.vulkan_only
def test_as_metal_source():
    x = np.linspace(-2, 0.6, 40, dtype=np.float32)
    with as_metal():
        assert_same(piecewise(X), piecewise_in_numpy(X))
        assert_same(vectorize(lambda x: (x + 1e8) - 1e8)(x), (x + 1e8) - 1e8)
        counts = vectorize(mandelbrot)(x, np.float32(0.3), 300).numpy()
    assert_same(counts, np.array([mandelbrot(value, np.float32(0.3), 300, python_loop) for value in x]))


def test_round_and_divmod_take_tensors_and_numbers():
    rounded = vectorize(lambda x, n: round(x) + round(n))
    for n in 2.5, -3.5, 7, math.inf:
        assert_same(rounded(X, n), np.round(X) + np.float32(np.round(n)))
    parts = vectorize(lambda x, n: x + divmod(n, 4)[0] * divmod(-9, n)[1])
    assert_same(parts(X, 7), X + 5)
    assert_same(vectorize(lambda x: round(x, 1))(X), np.round(X, 1))
    with pytest.raises(TypeError, match="whole numbers only"):
        vectorize(lambda x, n: round(n, 1))(X, 0.25)


@pytest.mark.parametrize("wrap", [lambda function: function, tiops.jit], ids=["eager", "jit"])
def test_more_tensors_than_a_gpu_binds_are_refused(wrap, device):
    total, terms = wrap(vectorize(lambda *terms: sum(terms))), [X + i for i in range(40)]
    assert_same(total(*terms[:24]), sum(terms[:24]))
    if device == "cpu":
        assert_same(total(*terms), sum(terms))
    else:
        with pytest.raises(ValueError, match="at most 24 tensors, and this one needs 40"):
            total(*terms)
