"""Gradients of decompositions where values are equal or zero, against difference quotients of NumPy's."""

import gc
import weakref
from contextlib import nullcontext

import numpy as np
import pytest
import scipy.linalg
from helpers import case, profile_of

import tiops
from tiops import grad, jit, jvp, static, to_tensor

pytestmark = pytest.mark.full_on_gpu


def normal(*shape, dtype=float):
    real, imag = np.random.default_rng(len(shape) + shape[0]).standard_normal((2, *shape))
    return real + 1j * imag if np.dtype(dtype).kind == "c" else real


def having(values, shape, turned, dtype):
    """Return a matrix with these singular values. If it is square, it is Hermitian."""
    left, right = (np.linalg.qr(normal(n, n, dtype=dtype))[0] if turned else np.eye(n, dtype=dtype) for n in shape)
    return left[:, : len(values)] * values @ right[:, : len(values)].conj().T


def truncated(x):
    u, s, vh = np.linalg.svd(x, full_matrices=False)
    return (u[:, :1] * s[:1]) @ vh[:1]


def polar(x):
    u, _, vh = np.linalg.svd(x, full_matrices=False)
    return u @ vh


def rebuilt(x):
    u, s, vh = np.linalg.svd(x, full_matrices=False)
    return (u * s) @ vh


def projector(columns):
    def function(x):
        vectors = np.linalg.eigh(x)[1][:, columns]
        return vectors @ vectors.conj().T

    return function


def leading(x):
    values, vectors = np.linalg.eig(x)
    top = vectors[:, np.argmax(values.real)]
    return np.outer(top, top.conj()) * values.real.max()


def first_column(x):
    q, r = np.linalg.qr(x)
    return q[:, :1] @ r[:1]


def gram(x):
    r = np.linalg.qr(x, "r")
    return r.conj().T @ r


def spectral(function, values_of=None):
    def mapped(x):
        values, vectors = np.linalg.eigh(x)
        return (vectors * function(values_of(x) if values_of else values)) @ vectors.conj().T

    return mapped


def exponential(x):
    if isinstance(x, np.ndarray):  # a step may leave too few eigenvectors
        return scipy.linalg.expm(x)
    values, vectors = np.linalg.eig(x)
    return (vectors * np.exp(values)) @ np.linalg.inv(vectors)


logarithm = spectral(np.log)


def loss_of(function, x):
    weights = normal(*function(x).shape, dtype=x.dtype).astype(x.dtype)
    return lambda x: (function(x) * weights).real.sum()


def quotients(loss, x):
    x, steps = x.astype(np.result_type(x, float)), np.eye(x.size).reshape(-1, *x.shape) * 1e-6
    turns = (1, 1j) if x.dtype.kind == "c" else (1,)
    found = [sum((loss(x + step * turn) - loss(x - step * turn)) / 2e-6 * turn for turn in turns) for step in steps]
    return np.reshape(found, x.shape)


CASES = {
    "truncated": (truncated, [2, 0, 0], (3, 3)),
    "truncated, tall": (truncated, [2, 0, 0], (4, 3)),
    "truncated, wide": (truncated, [2, 1, 1], (3, 4)),
    "polar": (polar, [1, 1, 1], (3, 3)),
    "polar, tall": (polar, [2, 1, 1], (4, 3)),
    "one eigenvector": (projector(slice(2, 3)), [2, 1, 1], (3, 3)),
    "an eigenspace": (projector(slice(2)), [2, 1, 1], (3, 3)),
    "a null space": (projector(slice(2)), [2, 0, 0], (3, 3)),
    "eig": (leading, [2, 1, 1], (3, 3)),
    "singular values alone": (lambda x: np.linalg.svd(x)[1].sum()[None], [2, 1, 1], (3, 3)),
    "eigenvalues alone": (lambda x: (np.linalg.eigh(x)[0] ** 2).sum()[None], [2, 1, 1], (3, 3)),
    "qr": (first_column, [2, 0, 0], (4, 3)),
    "qr, R alone": (gram, [2, 1, 0], (4, 3)),
    "pinv": (np.linalg.pinv, [2, 1, 1], (4, 3)),
    "pinv, truncated": (lambda x: np.linalg.pinv(x, 0.6), [2, 1, 0.5], (4, 3)),
    "lstsq, truncated": (lambda x: np.linalg.lstsq(x, np.ones(3, x.dtype), 0.3)[0], [2, 2, 0.5], (3, 4)),
    "det": (lambda x: np.linalg.det(x)[None], [2, 1, 0], (3, 3)),
    "nuclear norm": (lambda x: np.linalg.norm(x, "nuc")[None], [1, 1, 1], (3, 3)),
    "rebuilt": (rebuilt, [2, 1, 1], (3, 3)),
    "rebuilt, with zeros": (rebuilt, [2, 0, 0], (3, 3)),
    "rebuilt, tall": (rebuilt, [2, 1, 0], (4, 3)),
    "rebuilt, wide": (rebuilt, [0, 0, 0], (3, 4)),
    "root": (spectral(np.sqrt), [2, 1, 1], (3, 3)),
    "weights that round to 0": (spectral(lambda w: np.log(1 + w)), [2, 0, 0], (3, 3)),
    "weights that share a sum": (spectral(lambda w: w / w.sum()), [1, 1, 1], (3, 3)),
    "one after another": (lambda x: spectral(np.exp)(logarithm(x)), [1, 1, 1], (3, 3)),
    "then values alone": (lambda x: np.exp(np.linalg.eigvalsh(logarithm(x))).sum()[None], [2, 1, 1], (3, 3)),
    "exponential by eig": (exponential, [2, 1, 1], (3, 3)),
}


@pytest.mark.parametrize(
    ("name", "dtype"), [case(n, d, quick=d == "float64") for n in CASES for d in ("float64", "float32", "complex128")]
)
def test_a_loss_with_a_derivative_gets_it(name, dtype):
    function, values, shape = CASES[name]
    for turned in False, True:
        x = having(values, shape, turned, dtype).astype(dtype)
        loss = loss_of(function, x)
        found = grad(loss)(to_tensor(x))
        np.testing.assert_allclose(found.numpy(), quotients(loss, x), atol=1e-4 if dtype == "float32" else 1e-7)


def test_the_best_approximation_of_rank_one():
    x, expected = to_tensor(np.diag([2.0, 0, 0])), [[1, 1, 1], [1, 0, 0], [1, 0, 0]]
    gradient = grad(lambda x: truncated(x).sum())
    assert gradient(x).tolist() == jit(gradient)(x).tolist() == expected


ZERO_WEIGHTS = {
    "alone": (lambda x: logarithm(x)[2, 1], [1, 1, 1], (3, 3)),
    "beside others": (lambda x: logarithm(x)[2, 1] + logarithm(x)[0, 0], [2, 1, 1], (3, 3)),
    "singular values": (lambda x: rebuilt(x)[1, 2] - rebuilt(x)[2, 1], [2, 0, 0], (3, 3)),
    "the space left out, tall": (lambda x: rebuilt(x)[3, 2], [2, 1, 0], (4, 3)),
    "the space left out, wide": (lambda x: rebuilt(x)[2, 3], [2, 1, 0], (3, 4)),
}
DTYPES = {"float64": 1e-7, "float32": 1e-4, "float16": 1e-2, "complex128": 1e-7}


@pytest.mark.parametrize(("name", "dtype"), [case(n, d, quick=d == "float64") for n in ZERO_WEIGHTS for d in DTYPES])
def test_weights_of_zero_hide_nothing(name, dtype):
    function, values, shape = ZERO_WEIGHTS[name]
    x = having(values, shape, False, dtype).astype(dtype)
    found = grad(lambda x: function(x).real)(to_tensor(x))
    np.testing.assert_allclose(found.numpy(), quotients(lambda x: function(x).real, x), atol=DTYPES[dtype])


def backward(loss):
    def gradient(x):
        leaf = to_tensor(x, stop_gradient=False)
        loss(leaf).backward()
        return leaf.grad

    return gradient


def twice(function):
    return lambda x: function(tiops.stack([x, x]))[1]


def in_a_scan(loss):
    return lambda x: tiops.scan(lambda total, row: (total + loss(row), None), x.sum() * 0, x[None])[0]


WAYS = {
    "grad": grad,
    "jit(grad)": lambda loss: jit(grad(loss)),
    "backward(jit)": lambda loss: backward(jit(loss)),
    "vmap(grad)": lambda loss: twice(tiops.vmap(grad(loss))),
    "jit(vmap(grad))": lambda loss: twice(jit(tiops.vmap(grad(loss)))),
    "grad(vmap)": lambda loss: twice(grad(lambda x: tiops.vmap(loss)(x).sum())),
    "grad(checkpoint)": lambda loss: grad(tiops.checkpoint(loss)),
    "grad(scan)": lambda loss: grad(in_a_scan(loss)),
    "vmap(grad(scan))": lambda loss: twice(tiops.vmap(grad(in_a_scan(loss)))),
}


@pytest.mark.parametrize("way", [case(way, quick=way == "jit(grad)") for way in WAYS])
def test_each_transform_finds_the_limit(way):
    loss = loss_of(logarithm, np.eye(3))
    gradient = WAYS[way](loss)
    for values, turned in ([3, 2, 1], True), ([2, 1, 1], True), ([1, 1, 1], False):
        x = having(values, (3, 3), turned, float)
        np.testing.assert_allclose(gradient(to_tensor(x)).numpy(), quotients(loss, x), atol=1e-7)
        if way == "jit(grad)":
            assert gradient(to_tensor(x)).tolist() == grad(loss)(to_tensor(x)).tolist()


@pytest.mark.parametrize("side", ["decomposition", "weights"])
def test_either_side_may_be_jitted(side):
    def weighted(values, vectors):
        return (vectors * np.log(values)) @ vectors.T

    eigh = jit(lambda x: tuple(np.linalg.eigh(x))) if side == "decomposition" else np.linalg.eigh
    weighted = jit(weighted) if side == "weights" else weighted
    for values in [3.0, 2, 1], [1.0, 1, 1]:
        found = grad(lambda x: weighted(*eigh(x))[2, 1])(to_tensor(np.diag(values)))
        np.testing.assert_allclose(found.numpy(), quotients(lambda x: logarithm(x)[2, 1], np.diag(values)), atol=1e-7)


def test_a_long_loss_is_followed_only_as_far_as_the_vectors_matter():
    def function(x):
        y = logarithm(x)
        for _ in range(50):
            y = y + y[::-1] * 0.01
        return y

    x = having([2, 1, 1], (3, 3), True, float)
    loss = loss_of(function, x)
    np.testing.assert_allclose(grad(loss)(to_tensor(x)).numpy(), quotients(loss, x), atol=1e-7)


def rebuilt_from_two_calls(x):
    u, _, vh = np.linalg.svd(x, full_matrices=False)
    return (u * np.linalg.svdvals(x)) @ vh


def weighted_by_quotients(x):
    vectors = np.linalg.eigh(x)[1]
    return (vectors * (vectors.conj() * (x @ vectors)).sum(0)) @ vectors.conj().T


def across(transform, values_of=None):
    def function(x):
        values, vectors = (transform(np.linalg.eigh) if isinstance(x, tiops.Tensor) else np.linalg.eigh)(x)
        return (vectors * np.log(values_of(x) if values_of else values)) @ vectors.conj().T

    return function


def values_by_jit(x):
    return (jit(tiops.linalg.eigvalsh) if isinstance(x, tiops.Tensor) else np.linalg.eigvalsh)(x)


@tiops.custom_vjp
def numpy_log(x):
    return np.log(x)


numpy_log.defvjp(lambda x: (np.log(x), x), lambda x, g: (np.asarray(g) / np.asarray(x),))


def as_ys(function):
    return lambda x: [y[1] for y in tiops.scan(lambda _, row: (None, function(row)), None, tiops.stack([x + 1, x]))[1]]


def as_carry(function):
    def step(i, state):
        return state[0] + 1, tuple(function(state[0]))

    return lambda x: tiops.fori_loop(0, 3, step, (x - 2, (x[0].real, x)))[1]


def in_a_branch(function):
    return lambda x: tiops.cond(x[0, 0].real > 0, function, lambda x: function(-x), x)


def from_a_product(x):
    return (np.linalg.eigh(x @ x)[1] * np.linalg.eigvalsh(x @ x)) @ np.linalg.eigh(x @ x)[1].conj().T


def of_two_products(x):
    values, vectors = np.linalg.eigvalsh(x @ x.conj().T), np.linalg.eigh(x @ x.conj().T)[1]
    return (vectors * np.log(values)) @ vectors.conj().T


def by_eigvals(x):
    if isinstance(x, np.ndarray):
        return scipy.linalg.expm(x)
    vectors = np.linalg.eig(x)[1]
    return (vectors * np.exp(np.linalg.eigvals(x))) @ np.linalg.inv(vectors)


APART = {
    "eigvalsh and eigh": (lambda x: spectral(np.log, np.linalg.eigvalsh)(x).sum(), [3, 2, 2], (3, 3)),
    "eigvalsh and eigh, zero weights": (lambda x: spectral(np.log, np.linalg.eigvalsh)(x)[2, 1], [1, 1, 1], (3, 3)),
    "eigh twice": (lambda x: spectral(np.log, lambda x: np.linalg.eigh(x)[0])(x).sum(), [3, 2, 2], (3, 3)),
    "two equal tensors": (lambda x: spectral(np.log, lambda x: np.linalg.eigvalsh(x * 1))(x)[2, 1], [1, 1, 1], (3, 3)),
    "two equal products": (lambda x: of_two_products(x)[2, 1], [2, 1, 1], (3, 3)),
    "svdvals and svd": (lambda x: rebuilt_from_two_calls(x).sum(), [2, 1, 1], (3, 3)),
    "svdvals and svd, tall": (lambda x: rebuilt_from_two_calls(x).sum(), [2, 1, 0], (4, 3)),
    "eigvals and eig": (lambda x: by_eigvals(x)[2, 1].real, [1, 0.5, 0.5], (3, 3)),
    "vectors from a jit": (lambda x: across(jit, np.linalg.eigvalsh)(x)[2, 1], [1, 1, 1], (3, 3)),
    "both from a checkpoint": (lambda x: across(tiops.checkpoint)(x)[2, 1], [1, 1, 1], (3, 3)),
    "both from a scan's ys": (lambda x: across(as_ys)(x)[2, 1], [2, 1, 1], (3, 3)),
    "both from a loop's carry": (lambda x: across(as_carry)(x)[2, 1], [2, 1, 1], (3, 3)),
    "both from a cond": (lambda x: across(in_a_branch)(x)[2, 1], [2, 1, 1], (3, 3)),
}
HIDDEN = {
    "a dependent column": (lambda x: np.matmul(*np.linalg.qr(x))[3, 2], [2, 1, 0], (4, 3)),
    "dependent columns": (lambda x: np.matmul(*np.linalg.qr(x)).sum(), [2, 1, 0], (4, 3)),
    "Rayleigh quotients": (lambda x: weighted_by_quotients(x)[2, 1], [3, 2, 2], (3, 3)),
    "values from a jit": (lambda x: spectral(np.log, values_by_jit)(x)[2, 1], [1, 1, 1], (3, 3)),
    "another slope": (lambda x: spectral(np.log, lambda x: np.linalg.eigvalsh(x @ x))(x)[2, 1], [1, 1, 1], (3, 3)),
    "vectors from two calls": (lambda x: from_a_product(x)[2, 1], [2, 1, 1], (3, 3)),
    "a rule without a derivative": (lambda x: spectral(numpy_log)(x)[2, 1], [1, 1, 1], (3, 3)),
    "no derivative": (lambda x: np.linalg.eigh(x)[1][2, 0], [2, 1, 1], (3, 3)),
}


def refused(op="eigh|svd|qr"):
    return pytest.raises(tiops.GradientError, match=f"^({op}): ")


@pytest.mark.parametrize(
    ("name", "dtype"),
    [case(n, d, quick=d == "float64" and "loop" not in n and "cond" not in n) for n in APART for d in DTYPES],
)
def test_values_and_vectors_may_come_from_elsewhere(name, dtype):
    function, values, shape = APART[name]

    def loss(x):
        return function(x).real

    for turned in False, True:
        x = having(values, shape, turned, dtype).astype(dtype)
        np.testing.assert_allclose(grad(loss)(to_tensor(x)).numpy(), quotients(loss, x), atol=DTYPES[dtype])


@pytest.mark.parametrize(("name", "dtype"), [case(n, d, quick=d == "float64") for n in HIDDEN for d in DTYPES])
def test_a_limit_that_cannot_be_found_raises(name, dtype):
    function, values, shape = HIDDEN[name]
    with refused():
        grad(lambda x: function(x).real)(to_tensor(having(values, shape, False, dtype).astype(dtype))).numpy()


@pytest.mark.full
@pytest.mark.parametrize("way", ["jit(grad)", "backward(jit)", "grad(vmap)"])
@pytest.mark.parametrize("name", [name for name in APART | HIDDEN if "rule" not in name])
def test_both_hold_in_a_graph(name, way):
    function, values, shape = (APART | HIDDEN)[name]
    x = having(values, shape, False, float)
    is_found = name != "both from a cond" if name in APART else name == "values from a jit"  # which is inlined
    with nullcontext() if is_found else refused():
        np.testing.assert_allclose(WAYS[way](function)(to_tensor(x)).numpy(), quotients(function, x), atol=1e-7)


def test_a_gradient_that_is_not_finite_is_passed_on():
    assert np.isnan(grad(lambda x: logarithm(x).sum() * np.inf)(to_tensor(np.eye(3))).numpy()).any()


def slope_of(function, x, direction):
    return (function(x + direction * 1e-6) - function(x - direction * 1e-6)) / 2e-6


SMOOTH = {name: item for name, item in CASES.items() if name != "qr, R alone"}


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        case(name, dtype, quick=dtype == "float64" and name in ("rebuilt, tall", "root"))
        for name in SMOOTH | APART
        for dtype in ("float64", "complex128")
    ],
)
def test_jvp_finds_the_limit(name, dtype):
    function, values, shape = (SMOOTH | APART)[name]
    for turned in False, True:
        x, direction = having(values, shape, turned, dtype), normal(*shape, dtype=dtype)
        slope = jvp(function, [to_tensor(x)], [to_tensor(direction)])[1]
        np.testing.assert_allclose(slope.numpy(), slope_of(function, x, direction), atol=1e-7)


PUSHED = {
    "jit(jvp)": lambda f: jit(lambda x, v: jvp(f, [x], [v])[1]),
    "jvp(jit)": lambda f: lambda x, v: jvp(jit(f), [x], [v])[1],
    "jvp(checkpoint)": lambda f: lambda x, v: jvp(tiops.checkpoint(f), [x], [v])[1],
    "jvp(scan)": lambda f: lambda x, v: jvp(in_a_scan(f), [x], [v])[1],
    "jvp(vmap)": lambda f: lambda x, v: jvp(twice(tiops.vmap(f)), [x], [v])[1],
    "vmap(jvp)": lambda f: lambda x, v: twice(tiops.vmap(lambda x: jvp(f, [x], [v])[1]))(x),
    "jacfwd": lambda f: lambda x, v: (tiops.jacfwd(f)(x) * v).sum(),
}


@pytest.mark.full
@pytest.mark.parametrize("way", PUSHED)
def test_so_it_does_under_each_transform(way):
    loss, direction = loss_of(logarithm, np.eye(3)), normal(3, 3)
    slope = PUSHED[way](loss)
    for values, turned in ([3, 2, 1], True), ([2, 1, 1], True), ([1, 1, 1], False):
        x = having(values, (3, 3), turned, float)
        assert slope(to_tensor(x), to_tensor(direction)).item() == pytest.approx(slope_of(loss, x, direction), abs=1e-7)


@pytest.mark.parametrize(
    "way", [case(way, quick=way == "grad(grad)") for way in ("grad(grad)", "jvp(grad)", "grad(jvp)")]
)
def test_a_second_derivative_through_equal_vectors_raises(way):
    loss, v = loss_of(spectral(np.square), np.eye(3)), to_tensor(normal(3, 3))
    second = {
        "grad(grad)": grad(lambda x: (grad(loss)(x) * v).sum()),
        "jvp(grad)": lambda x: jvp(grad(loss), [x], [v])[1],
        "grad(jvp)": grad(lambda x: jvp(loss, [x], [v])[1]),
    }[way]
    expected = slope_of(lambda x: grad(loss)(to_tensor(x)).numpy(), np.diag([3.0, 2, 1]), v.numpy())
    np.testing.assert_allclose(second(to_tensor(np.diag([3.0, 2, 1]))).numpy(), expected, atol=1e-7)
    with refused():
        second(to_tensor(np.zeros((3, 3)))).numpy()


@pytest.mark.full
@pytest.mark.parametrize("size", [24, 64, 200])
@pytest.mark.parametrize("dtype", [tiops.float16, tiops.bfloat16], ids=str)
def test_a_large_cluster_of_short_floats(dtype, size):
    weights, eps = normal(size, size).astype(dtype), float(tiops.finfo(dtype).eps)
    for values, turned in (np.ones(size), False), (np.arange(size) % 2, True), (np.arange(size) < 3, True):
        x = having(values, (size, size), turned, float).astype(dtype)
        found = grad(lambda x: (spectral(tiops.exp)(x) * weights).sum())(to_tensor(x)).numpy().astype(float)
        expected = scipy.linalg.expm_frechet(x.astype(float), weights.astype(float) + weights.T, compute_expm=False)
        expected = np.tril(expected) - np.diag(expected.diagonal()) / 2
        np.testing.assert_allclose(found, expected, atol=8 * eps * abs(expected).max())


@pytest.mark.full
@pytest.mark.parametrize("size", [12, 64])
def test_clusters_that_rounding_has_spread(size):
    """A GPU's kernels leave equal values further apart than LAPACK does."""
    x = having(np.arange(size) % 3, (size, size), True, float).astype("f4")
    weights = normal(size, size).astype("f4")
    found = grad(lambda x: (spectral(np.exp)(x) * weights).sum())(to_tensor(x)).numpy()
    expected = scipy.linalg.expm_frechet(x.astype(float), weights + weights.T, compute_expm=False)
    np.testing.assert_allclose(found, np.tril(expected) - np.diag(expected.diagonal()) / 2, atol=2e-3)
    np.testing.assert_allclose(grad(lambda x: (rebuilt(x) * weights).sum())(to_tensor(x)).numpy(), weights, atol=2e-3)


@pytest.mark.full
@pytest.mark.parametrize("reverse", [False, True])
def test_a_scan_that_returns_vectors_keeps_its_order_and_its_carry(reverse):
    def step(total, row):
        total += row
        return total, tuple(np.linalg.eigh(total))

    def python_scan(step, total, rows, reverse):
        total, ys = total.copy(), []
        for row in rows[:: -1 if reverse else 1]:
            total, y = step(total, row)
            ys.insert(0 if reverse else len(ys), y)
        return total, [*map(np.stack, zip(*ys, strict=True))]

    def function(x):
        scan = tiops.scan if isinstance(x, tiops.Tensor) else python_scan
        total, (values, vectors) = scan(step, x, np.stack([x, x @ x, x * 3]), reverse=reverse)
        return (vectors * np.log(values)[:, None]) @ vectors.mT + total

    x = having([2, 1, 1], (3, 3), True, float)
    loss = loss_of(function, x)
    np.testing.assert_allclose(grad(loss)(to_tensor(x)).numpy(), quotients(loss, x), atol=1e-7)


def test_jvp_still_passes_through_a_while_loop():
    def function(x):
        return tiops.while_loop(lambda y: abs(y).max() < 10, lambda y: y * 2, logarithm(x))

    x, direction = having([3, 2, 1], (3, 3), True, float), normal(3, 3)
    value, slope = jvp(function, [to_tensor(x)], [to_tensor(direction)])
    expected = slope_of(logarithm, x, direction) * value[0, 0].item() / logarithm(x)[0, 0]
    np.testing.assert_allclose(slope.numpy(), expected, atol=1e-6)


@pytest.mark.full
@pytest.mark.gpu_only
@pytest.mark.parametrize("name", ["root", "truncated, tall", "eigenvalues alone", "qr"])
def test_a_gradient_in_a_graph_never_waits(name):
    function, values, shape = CASES[name]
    loss = loss_of(function, having(values, shape, True, float).astype("f4"))
    gradient = jit(grad(loss))
    for own in [3, 2, 1], values:
        x = having(own, shape, True, float).astype("f4")
        assert profile_of(gradient, to_tensor(x)).waits == 0
        np.testing.assert_allclose(gradient(to_tensor(x)).numpy(), quotients(loss, x), atol=1e-4)
        assert gradient(to_tensor(x)).tolist() == grad(loss)(to_tensor(x)).tolist()


def test_too_few_eigenvectors_raise_where_the_loss_needs_them():
    x = np.array([[2.0, 1, 3], [0, 0, 1], [0, 0, 0]])
    for function in (
        exponential,
        leading,
        lambda x: np.linalg.eigvals(x) ** 2,
        lambda x: abs(np.linalg.eigvals(x)).max(),
    ):
        with refused("eig"):
            grad(lambda x, function=function: function(x).real.sum())(to_tensor(x)).numpy()
    found = grad(lambda x: np.linalg.eigvals(x).real.sum())(to_tensor(x))
    np.testing.assert_allclose(found.numpy(), np.eye(3), atol=1e-7)


def test_two_calls_spoil_neither_other_matrices_nor_other_losses():
    x = np.stack([np.diag([3.0, 2, 2]), np.diag([3.0, 2, 1])])

    def loss(x):
        vectors = np.linalg.eigh(x)[1]
        return ((vectors * np.linalg.eigvalsh(x)[..., None, :]) @ vectors.mT).sum()

    np.testing.assert_allclose(grad(loss)(to_tensor(x))[1].numpy(), quotients(loss, x[1]), atol=1e-7)
    leaf = to_tensor(x[0], stop_gradient=False)
    np.linalg.svdvals(leaf).sum()  # on the tape, but in no loss
    for loss in loss_of(polar, x[0]), lambda x: np.linalg.svdvals(x).sum(), loss_of(polar, x[0]):
        leaf.clear_grad()
        loss(leaf).backward()
        np.testing.assert_allclose(leaf.grad.numpy(), quotients(loss, x[0]), atol=1e-7)


def test_two_calls_in_a_program_with_free_sizes():
    program = static.Program()
    with static.program_guard(program):
        x = static.data("x", (None, None), "float64")
        x.stop_gradient = False
        gradients = static.gradients([spectral(np.log, np.linalg.eigvalsh)(x).sum()], [x])
    (found,) = static.Executor().run(program, feed={"x": np.diag([3.0, 2, 2])}, fetch_list=gradients)
    expected = quotients(lambda x: logarithm(x).sum(), np.diag([3.0, 2, 2]))
    np.testing.assert_allclose(found, expected, atol=1e-7)


def test_a_tie_keeps_no_graph_alive():
    leaf = to_tensor(np.eye(2), stop_gradient=False)
    np.linalg.eigh(leaf * 2)
    jit(lambda x: np.linalg.eigh(x)[0])(leaf)
    reference, leaf = weakref.ref(leaf), None
    gc.collect()
    assert reference() is None


def test_vectors_are_the_same_on_the_tape():
    for stop in True, False:
        assert np.linalg.eigh(to_tensor(np.eye(3), stop_gradient=stop))[1].tolist() == np.eye(3).tolist()


@pytest.mark.parametrize("values_of", [np.linalg.eigvalsh, np.linalg.svdvals, lambda x: np.linalg.eigh(x)[0]])
@pytest.mark.parametrize("values", [[2.0, 1, 1], [2.0, 0, 0]])
def test_values_have_a_second_derivative(values_of, values):
    """The squares of a symmetric matrix's values add up to those of its elements."""
    gradient = grad(lambda x: (values_of(x + x.T) ** 2).sum())
    found = grad(lambda x: gradient(x).sum())(to_tensor(np.diag(values))).numpy()
    np.testing.assert_allclose(found, 8)


@pytest.mark.parametrize("values_of", [lambda x: np.linalg.eigh(x)[0], lambda x: np.linalg.svd(x)[1]])
def test_values_beside_their_vectors_have_a_second_derivative(values_of):
    gradient = grad(lambda x: (values_of(x + x.T) ** 2).sum())
    np.testing.assert_allclose(grad(lambda x: gradient(x).sum())(to_tensor(np.diag([2.0, 1, 1]))).numpy(), 8)


@pytest.mark.parametrize("dtype", [case("float64", quick=True), case("float32", quick=False)])
def test_a_covariance_of_low_rank(dtype):
    data, weights = normal(40, 5), normal(40, 40)
    x = data @ data.T / 40
    found = grad(lambda x: (spectral(np.exp)(x) * weights.astype(dtype)).sum())(to_tensor(x.astype(dtype))).numpy()
    expected = scipy.linalg.expm_frechet(x, weights + weights.T, compute_expm=False)
    expected = np.tril(expected) - np.diag(expected.diagonal()) / 2
    np.testing.assert_allclose(found, expected, atol=DTYPES[dtype] * 10)


def test_the_largest_eigenvalue_has_a_second_derivative():
    gradient = grad(lambda x: np.linalg.eigvalsh(x + x.T)[-1])
    found = grad(lambda x: gradient(x).sum())(to_tensor(np.diag([2.0, 1, 1])))
    np.testing.assert_allclose(found.numpy(), [[0, 2, 2], [2, 0, 0], [2, 0, 0]])


def test_two_losses_of_one_leaf_share_no_graph():
    x = np.diag([3.0, 2, 2])
    leaf, functions = to_tensor(x, stop_gradient=False), [loss_of(polar, x), lambda x: np.linalg.svdvals(x).sum()]
    for function, loss in [(function, function(leaf)) for function in functions]:
        leaf.clear_grad()
        loss.backward()
        np.testing.assert_allclose(leaf.grad.numpy(), quotients(function, x), atol=1e-7)


@pytest.mark.parametrize(("dtype", "triangle"), [("float16", "L"), ("float64", "U")])
def test_two_calls_meet_whatever_they_do_to_the_matrix_first(dtype, triangle):
    def loss(x):
        vectors = np.linalg.eigh(x, triangle)[1]
        return ((vectors * np.linalg.eigvalsh(x, triangle)) @ vectors.T).sum()

    x = np.diag([3.0, 2, 2]).astype(dtype)
    np.testing.assert_allclose(grad(loss)(to_tensor(x)).numpy(), quotients(loss, x), atol=DTYPES[dtype])


def test_a_decomposition_on_the_tape_may_be_changed_in_place():
    def cut(x):
        u, s, vh = np.linalg.svd(x)
        s[1:] = 0
        return (u * s) @ vh

    x = having([3, 2, 1], (3, 3), True, float)
    np.testing.assert_allclose(grad(loss_of(cut, x))(to_tensor(x)).numpy(), quotients(loss_of(cut, x), x), atol=1e-7)
