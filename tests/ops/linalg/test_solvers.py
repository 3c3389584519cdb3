"""The solvers against the test ratios of LAPACK's own suite, and against SciPy.

A ratio is a residual in roundings of the problem's size. LAPACK passes those under 30.
"""

import itertools

import numpy as np
import pytest
import scipy.linalg
from helpers import assert_fuses_exactly, assert_same, case, profile_of
from metal.replay import LEANS, as_metal
from ops.linalg.test_linalg import assert_close, normal
from ops.linalg.test_matmul import scrambled

import tiops
from tiops import _dtypes, linalg, static, to_tensor
from tiops.linalg import LinAlgError
from tiops.testing import check_grad

THRESHOLD = 30
DTYPES = "f4", "f8", "c8", "c16"
ON_GPU = tiops.get_device() != "cpu"


def exact(x):
    """Return an array with room for the products of two, and where it can, with more digits."""
    x = np.asarray(x)
    return x.astype(np.clongdouble if x.dtype.kind == "c" else np.longdouble)


def norm(x):
    return np.abs(exact(x)).sum(-2).max(-1)


def adjoint(x):
    return x.conj().swapaxes(-2, -1)


def assert_factors(product, a):
    assert (norm(product - exact(a)) < THRESHOLD * a.shape[-1] * np.finfo(a.dtype).epsneg * norm(a)).all()


def assert_solves(a, x, b):
    """The ratio is that of each column, with no factor of the size, as in xGET02."""
    assert x.dtype == b.dtype
    residuals, sizes = (np.abs(y).sum(-2) for y in (exact(a) @ exact(x) - exact(b), exact(x)))
    assert (residuals < THRESHOLD * np.finfo(b.dtype).epsneg * norm(a)[..., None] * sizes).all()


def hard_matrices(n, dtype, *, definite=False):
    """Return matrices that are well and ill conditioned, tiny, huge and badly scaled, and sizes for their sides."""
    limits, (u, v) = np.finfo(dtype), np.linalg.qr(normal(n, (2, n, n), _dtypes.widest(np.dtype(dtype)))).Q
    worst = float(limits.eps) * (4 * n if definite else 10)
    mild, ill, worse = ((u * np.geomspace(1, c, n)) @ adjoint(u if definite else v) for c in (0.5, worst**0.5, worst))
    tiny, huge = float(limits.smallest_normal) * 8 * n, float(limits.max) / (8 * n)
    scales = np.random.default_rng(0).permutation(np.geomspace(tiny**0.25, huge**0.25, n))
    scaled = [mild * scales * scales[:, None]] if definite else [mild * scales, mild * scales[:, None]]
    a = np.stack([mild, ill, worse, mild * tiny, mild * huge, mild, *scaled])
    return a.astype(dtype), np.array([1, 1, 1, tiny, huge / 8, tiny, 1, 1])[: len(a), None, None]


def many(a, sizes):
    """The CPU's kernels take only long stacks."""
    return [np.tile(x, (12 if a.shape[-1] <= 16 else 1, 1, 1)) for x in (a, sizes)]


def sides(sizes, n, width, dtype):
    return (normal(1, (len(sizes), n, width), dtype) * sizes).astype(dtype)


def sizes_of(*sizes, quick=not ON_GPU):
    return [case(dtype, n, quick=quick and (dtype, n) == ("f4", 8)) for dtype in DTYPES for n in sizes]


@pytest.mark.parametrize(("dtype", "n"), sizes_of(1, 3, 8, 16, 32, 45, 64, 150, quick=True))
def test_solve_and_inv(dtype, n):
    a, sizes = many(*hard_matrices(n, dtype))
    for width in 1, n + 1:
        b = sides(sizes, n, width, dtype) if width == 1 or n != 8 else sides(sizes, n, n, dtype)
        assert_solves(a, linalg.solve(a, b).numpy(), b)
    a = a[(norm(a) > 1e-30) & (norm(a) < 1e30)]  # the others' inverses are near the ends of the range
    assert_solves(a, linalg.inv(a).numpy(), np.eye(n, dtype=dtype))


def rebuilt(lu, pivots):
    rows, columns = lu.shape[-2:]
    lu, k = exact(lu), min(rows, columns)
    assert (np.abs(np.tril(lu, -1)) <= (1.4143 if lu.dtype.kind == "c" else 1)).all()
    product = (np.tril(lu, -1)[..., :k] + np.eye(rows, k)) @ np.triu(lu)[..., :k, :]
    for matrix, swaps in zip(product, np.asarray(pivots), strict=True):
        for row, other in reversed([*enumerate(swaps)]):
            matrix[[row, other]] = matrix[[other, row]]
    return product


@pytest.mark.parametrize(("dtype", "n"), sizes_of(1, 8, 33, 64, 150))
def test_lu_factor_and_lu_solve(dtype, n):
    a, sizes = many(*hard_matrices(n, dtype))
    factors, b = linalg.lu_factor(a), sides(sizes, n, 2, dtype)
    assert_factors(rebuilt(*factors), a)
    assert_same(factors[1][0], scipy.linalg.lu_factor(a[0])[1])
    for trans, matrix in enumerate([a, a.mT, adjoint(a)]):
        assert_solves(matrix, linalg.lu_solve(factors, b, trans).numpy(), b)


@pytest.mark.full
@pytest.mark.parametrize("dtype", ["f4", "c16"])
@pytest.mark.parametrize("shape", [(5, 3), (3, 5), (700, 9), (2, 2100), (2048, 1), (70, 130), (130, 70)], ids=str)
def test_oblong_factors(shape, dtype):
    a = normal(2, (2, *shape), dtype)
    lu, pivots = linalg.lu_factor(scrambled(np.random.default_rng(0), a))
    assert_factors(rebuilt(lu, pivots), a)
    assert_same(pivots[1], scipy.linalg.lu_factor(a[1])[1])


@pytest.mark.full
@pytest.mark.parametrize("n", [9, 300])
def test_the_first_of_equal_pivots_is_taken(n):
    a = np.random.default_rng(0).choice([-1, 0, 1], (n, 40)).astype("f4") * np.tri(n, 40, dtype="f4")
    a[:, 1:] *= np.arange(n)[:, None] % 39 == np.arange(39)  # so that no sum is rounded
    assert_same(linalg.lu_factor(a)[1], scipy.linalg.lapack.sgetrf(a)[1])


@pytest.mark.parametrize(("dtype", "n"), sizes_of(1, 8, 45, 64, 150))
def test_cholesky(dtype, n):
    a, sizes = hard_matrices(n, dtype, definite=True)
    a = np.tril(a, -1) + adjoint(np.tril(a, -1)) + a.real * np.eye(n, dtype=a.real.dtype)
    low = linalg.cholesky(np.where(np.tri(n), a, np.nan).astype(dtype)).numpy()
    assert not np.triu(low, 1).any()
    assert_factors(exact(low) @ adjoint(exact(low)), a)
    b = sides(sizes, n, 3, dtype)
    for lower in False, True:
        factors = linalg.cho_factor(a, lower)
        assert factors[1] is lower
        assert_close(factors[0][0], low[0] if lower else adjoint(low[0]), a.dtype)
        assert_solves(a, linalg.cho_solve(factors, b).numpy(), b)


@pytest.mark.parametrize(("dtype", "n"), sizes_of(1, 8, 64, 150))
def test_solve_triangular(dtype, n):
    whole, sizes = many(*hard_matrices(n, dtype, definite=True))
    b = sides(sizes, n, 2, dtype)
    for trans, lower, unit in itertools.product("NTC", (False, True), (False, True)):
        is_read = np.tri(n, k=-unit, dtype=bool) if lower else np.tri(n, k=-unit, dtype=bool).T
        some = norm(whole) < (100 if unit else np.inf)
        given, a = (np.where(is_read, whole[some], rest).astype(dtype) for rest in (np.nan, np.eye(n)))
        x = linalg.solve_triangular(given, b[some], trans, lower, unit, check_finite=False)
        assert_solves({"N": a, "T": a.mT, "C": adjoint(a)}[trans], x.numpy(), b[some])


@pytest.mark.parametrize(("dtype", "n"), sizes_of(1, 8, 64, 150))
def test_determinants(dtype, n):
    a = hard_matrices(n, dtype)[0][[0, 3, 4, 6, 7]]
    wide, eps = a.astype(_dtypes.widest(a.dtype)), np.finfo(dtype).eps
    (sign, log), (right_sign, right_log) = linalg.slogdet(a), np.linalg.slogdet(wide)
    # Bad scaling of the rows spoils the pivots, by about a factor of the size.
    np.testing.assert_allclose(sign.numpy(), right_sign, atol=THRESHOLD * n * eps)
    np.testing.assert_allclose(log.numpy(), right_log, rtol=(8 + n**0.5) * eps, atol=400 * n * eps)
    np.testing.assert_allclose(linalg.det(a[0] * 1.4).numpy(), np.linalg.det(wide[0] * 1.4), rtol=4 * n * eps)


@pytest.mark.parametrize("dtype", [case(dtype, quick=False) for dtype in ("f4", "f8")])
def test_the_range_and_the_special_values_of_determinants(dtype):
    big, least = 2.0 ** (np.finfo(dtype).maxexp - 8), float(np.finfo(dtype).smallest_subnormal)
    diagonals = [big, big, 1 / big], [least, -big, 1], [big, big, 1], [0, -1, 1], [np.nan, 0, 1], [1, 1, -np.inf]
    a = np.stack([np.diag(values) for values in diagonals]).astype(dtype)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(linalg.det(a).numpy()[:4], [big, -least * big, np.inf, 0], rtol=1e-12)
        for found, right in zip(linalg.slogdet(a), np.linalg.slogdet(a), strict=True):
            np.testing.assert_allclose(found.numpy()[[0, 1, 2, 3, 5]], right[[0, 1, 2, 3, 5]], rtol=1e-6)
    if ON_GPU:  # NumPy gives 0 once it meets a pivot of 0
        assert np.isnan(linalg.det(a).numpy()[4])
        assert np.isnan(linalg.slogdet(a).logabsdet.numpy()[4])


@pytest.mark.parametrize(("dtype", "n"), [case(d, n, quick=False) for d in ("f4", "f8") for n in (4, 150)])
def test_a_nan_is_not_lost_and_spoils_no_other_matrix(dtype, n):
    places = [(0, 0), (n - 1, 0), (n - 1, n - 1), (n // 2, 1), (0, n - 1)]
    a = np.tile(np.eye(n, dtype=dtype), (6, 1, 1))
    for matrix, place in zip(a, places, strict=False):
        matrix[place] = np.nan
    a = many(a, a)[0]
    results = [linalg.solve(a, np.ones(n, dtype)), linalg.inv(a), linalg.lu_factor(a, check_finite=False)[0]]
    for result in results + [linalg.det(a)] * ON_GPU:
        assert np.isnan(result.numpy()[:6].reshape(6, -1)).any(1).tolist() == [True] * 5 + [False]
    if ON_GPU:  # some of LAPACK's builds raise
        assert np.isnan(linalg.cholesky(a).numpy()[:6]).any((1, 2)).tolist() == [True] * 4 + [False] * 2


def banded(dl, d, du, x):
    """Return a tridiagonal matrix times some columns."""
    dl, d, du, x = exact(dl)[..., None], exact(d)[..., None], exact(du)[..., None], exact(x)
    product = d * x
    product[..., 1:, :] += dl[..., 1:, :] * x[..., :-1, :]
    product[..., :-1, :] += du[..., :-1, :] * x[..., 1:, :]
    return product


@pytest.mark.parametrize(("dtype", "n"), [*sizes_of(2, 8, 512, 1026), case("f4", 70_000, quick=False)])
def test_tridiagonal_solve(dtype, n):
    limits = np.finfo(dtype)
    scales = np.array([1, 1, 1, limits.smallest_normal * 64, limits.max / 2**20], limits.dtype)[:, None]
    (dl, d, du), b = normal(3, (3, 5, n), dtype), normal(4, (5, n, 2), dtype)
    du[:, :-1] = dl[:, 1:].conj()  # or the solutions would grow exponentially
    d[1], d[2], dl[1:3], du[1:3] = 0, limits.eps, 1, -1  # these need their rows swapped
    dl, d, du, b = dl * scales, d * scales, du * scales, b * scales[..., None]
    dl[:, 0] = du[:, -1] = np.nan
    x = linalg.tridiagonal_solve(dl, d, du, b).numpy()
    size = banded(abs(dl), abs(d), abs(du), np.ones((5, n, 1))).max(1)
    assert (abs(banded(dl, d, du, x) - b).sum(1) < THRESHOLD * limits.epsneg * size * abs(exact(x)).sum(1)).all()


@pytest.mark.full
@pytest.mark.parametrize("dtype", ["f4", "c16"])
def test_a_singular_tridiagonal_matrix_may_be_perturbed(dtype):
    ones, d, b = np.ones(3, dtype), np.array([-1, -2, -1], dtype), np.array([1, 0, 0], dtype)
    with pytest.raises(LinAlgError, match=r"^tridiagonal_solve: singular matrix$"):
        linalg.tridiagonal_solve(ones, d, ones, b)
    x = linalg.tridiagonal_solve(ones, d, ones, b, perturb_singular=True)  # a step of inverse iteration
    assert_close(x * np.finfo(dtype).eps, np.ones(3), x.dtype)
    assert_close(linalg.tridiagonal_solve(ones[:1], d[1:2], ones[:1], b[:1], perturb_singular=True), [-0.5], x.dtype)


@pytest.mark.full
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n", [1, 5, 70])
def test_expm(dtype, n):
    x = normal(5, (n, n), dtype) / n**0.5
    a = np.stack([x * 0, x * 1e-20, x * 0.1, x, x * 8, (x - adjoint(x)) * 100, x - 40 * np.eye(n), np.triu(x, 1) * 2])
    a = a.astype(dtype)
    found, right = linalg.expm(a).numpy(), scipy.linalg.expm(a.astype(_dtypes.widest(a.dtype)))
    right[6] = scipy.linalg.expm(a[6] + 40 * np.eye(n)) * np.exp(-40)  # where SciPy's own loses three digits
    assert (norm(found - right) < 16 * np.finfo(dtype).eps * np.maximum(norm(a), 1) * norm(right)).all()


@pytest.mark.full
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_expm_of_stiff_skewed_and_special_matrices(dtype):
    e, nan, inf = np.e, np.nan, np.inf
    pairs = [
        ([[-1e12, 0], [0, 1]], [[0, 0], [0, e]]),
        ([[-1e8, 1e8], [0, -1]], [[0, 1 / e / (1 - 1e-8)], [0, 1 / e]]),
        ([[1, 1e8], [0, -1]], [[e, 1e8 * np.sinh(1)], [0, 1 / e]]),
        ([[0, 1e38], [0, 0]], [[1, 1e38], [0, 1]]),
        ([[-3e38, 0], [-3e38, -3e38]], [[0, 0], [0, 0]]),
        *(([[1, bad], [0, 1]], [[nan, nan], [nan, nan]]) for bad in (nan, inf)),
    ]
    a, right = np.array(pairs, dtype).swapaxes(0, 1)
    np.testing.assert_allclose(linalg.expm(a).numpy(), right, rtol=64 * np.finfo(dtype).eps)


CALLS = {
    "solve": linalg.solve,
    "solve_triangular": lambda a, b: linalg.solve_triangular(a, b, "C", lower=True),
    "unit_triangular": lambda a, b: linalg.solve_triangular(a, b, unit_diagonal=True),
    "cho_solve": lambda a, b: linalg.cho_solve(linalg.cho_factor(a), b),
    "lu_solve": lambda a, b: linalg.lu_solve(linalg.lu_factor(tiops.flip(a, -2)), b),
    "lu_solve_turned": lambda a, b: linalg.lu_solve(linalg.lu_factor(tiops.roll(a, 1, -2)), b, 2),
    "tridiagonal": lambda a, b: linalg.tridiagonal_solve(a.sum(-1), a.sum(-2) * 3, -a.sum(-2), b),
    "expm": lambda a, b: linalg.expm(a / 4) @ b,
}


def system(a_batch, b_shape, dtype="f4"):
    n = b_shape[-2:][0]
    return (normal(6, (*a_batch, n, n), dtype) + 8 * np.eye(n)).astype(dtype), normal(7, b_shape, dtype)


@pytest.mark.full
@pytest.mark.parametrize("name", CALLS)
def test_batches_broadcast_and_strides_change_nothing(name):
    call, rng = CALLS[name], np.random.default_rng(0)
    for batch, shape in ((2, 1), (4, 3, 2)), ((), (2, 4, 3, 2)), ((70,), (3, 1)), ((2,), (3,)):
        a, b = system(batch, shape)
        found, columns = call(to_tensor(a), to_tensor(b)), b if b.ndim > 1 else b[:, None]
        whole = np.broadcast_shapes(batch, columns.shape[:-2])
        pairs = (np.broadcast_to(x, whole + x.shape[-2:]).reshape(-1, *x.shape[-2:]) for x in (a, columns))
        right = np.stack([call(*map(to_tensor, pair)).numpy() for pair in zip(*pairs, strict=True)])
        assert_close(found, right.reshape(whole + shape[-2:]), a.dtype)
        assert_close(call(scrambled(rng, a), scrambled(rng, b)), found.numpy(), a.dtype)
    for batch, shape in ((0,), (3, 2)), ((2,), (3, 0)), ((2,), (0, 2)), ((), (0, 3, 1)):
        found = call(*map(to_tensor, system(batch, shape)))
        assert found.shape == np.broadcast_shapes(batch, shape[:-2]) + shape[-2:]


@pytest.mark.full
@pytest.mark.parametrize("name", CALLS)
def test_graphs_and_vmap(name):
    call, (a, b) = CALLS[name], map(to_tensor, system((2,), (2, 3, 2)))
    assert_fuses_exactly(call, a, b)
    assert_fuses_exactly(tiops.grad(lambda a, b: call(a, b).sum(), (0, 1)), a, b)
    assert_close(tiops.vmap(call, (None, 0))(a[0], b), call(a[0], b).numpy(), a.dtype)
    assert_close(tiops.vmap(call, (0, None))(a, b[0, :, 0]), call(a, b[0, :, 0]).numpy(), a.dtype)
    with static.program_guard(main := static.Program()):
        out = call(static.data("a", [None, None, None]), static.data("b", [None, None, 2]))
    assert_same(static.Executor().run(main, {"a": a, "b": b}, out)[0], call(a, b))


@pytest.mark.full
@pytest.mark.cpu_only
@pytest.mark.parametrize("dtype", ["f8", "c16"])
@pytest.mark.parametrize("name", CALLS)
def test_gradients(name, dtype):
    for batch in (), (2,):
        assert check_grad(CALLS[name], system(batch, (2, 3, 2), dtype), order=2) < 1e-6


@pytest.mark.full
@pytest.mark.cpu_only
@pytest.mark.parametrize("shape", [(3, 3), (4, 2), (2, 2, 4)], ids=str)
def test_the_gradient_of_lu_factor(shape):
    assert check_grad(lambda a: linalg.lu_factor(a)[0], [normal(8, shape, "c16")], order=2) < 1e-6


@pytest.mark.full
def test_scipys_factors_are_taken():
    a, b = system((), (3, 2))
    assert_close(linalg.lu_solve(scipy.linalg.lu_factor(a), b), np.linalg.solve(a, b), a.dtype)
    lu, pivots = scipy.linalg.lu_factor(a[::-1])
    assert_close(linalg.lu_solve((lu, pivots.astype("u8")), b), np.linalg.solve(a[::-1], b), a.dtype)
    assert_close(linalg.cho_solve(scipy.linalg.cho_factor(a @ a.T), b), np.linalg.solve(a @ a.T, b), a.dtype)
    assert_same(linalg.solve_triangular([[2, 1], [0, 4]], [3, 4]), np.float32([1, 1]))
    assert linalg.expm(a.astype("f2")).dtype == linalg.lu_factor(a.astype("f2"))[0].dtype == tiops.float16


FAILING = {
    "solve": (lambda a: linalg.solve(a, a[..., :1]), "singular matrix"),
    "inv": (linalg.inv, "singular matrix"),
    "solve_triangular": (lambda a: linalg.solve_triangular(a, a, check_finite=False), "singular matrix"),
    "cholesky": (linalg.cholesky, "matrix is not positive definite"),
}


@pytest.mark.parametrize(
    ("name", "n"), [case(name, n, quick=(name, n) == ("solve", 8)) for name in FAILING for n in (8, 150)]
)
def test_an_eager_call_raises_and_a_graph_does_not_wait(name, n):
    (call, message), good = FAILING[name], np.tile(np.eye(n, dtype="f4"), (70 if n == 8 else 2, 1, 1))
    bad = good.copy()
    bad[-1, 5, 5] = 0
    good, bad, jitted = to_tensor(good), to_tensor(bad), tiops.jit(call)
    for function in call, tiops.vmap(call):
        with pytest.raises(LinAlgError, match=f"^{name}: {message}$"):
            function(bad)
    assert profile_of(call, good).waits == ON_GPU
    assert profile_of(jitted, good).waits == 0
    if ON_GPU:
        failed, valid = jitted(bad), jitted(good)
        assert_same(valid, call(good))
        with pytest.raises(LinAlgError, match=f"^{name}: {message} .in an earlier call"):
            failed[0].numpy()


@pytest.mark.full
@pytest.mark.parametrize("dtype", DTYPES)
def test_rows_that_are_multiples_are_singular(dtype):
    for rows in [[1, 2], [3, 6]], [[0.1, 0.7], [0.1, 0.7]], [[0, 0], [0, 0]]:
        with pytest.raises(LinAlgError, match="singular"):
            linalg.inv(np.array([rows] * 64, dtype))


@pytest.mark.full
def test_bad_inputs():
    eye, nan = np.eye(2, dtype="f4"), np.float32([[1, 0], [np.nan, 1]])
    cases = [
        ("solve_triangular", (eye, eye, 3), ValueError, "trans must be"),
        ("solve_triangular", (nan, eye), ValueError, "an infinity or a NaN"),
        ("solve_triangular", (eye[:1], eye), LinAlgError, "square"),
        ("cho_factor", (-eye,), LinAlgError, "not positive definite"),
        ("cho_factor", (nan,), ValueError, "an infinity or a NaN"),
        ("cho_solve", ((eye, True), eye[:1]), LinAlgError, "need 2 rows"),
        ("cho_solve", (([eye, eye], [True, False]), eye), ValueError, "all lower or all upper"),
        ("lu_factor", (eye[0],), LinAlgError, "needs matrices"),
        *(("lu_solve", ((eye, np.int64([0, row])), eye), ValueError, "no row") for row in (2, -1, 2**32)),
        ("lu_solve", ((eye, [0]), eye), LinAlgError, "2 pivots"),
        ("lu_solve", ((eye, eye[0]), eye), TypeError, "integers"),
        ("lu_solve", ((eye, [0, 1]), nan), ValueError, "an infinity or a NaN"),
        ("tridiagonal_solve", (eye[0], eye[0], eye[0, :1], eye), LinAlgError, "each row"),
        ("expm", (eye[:1],), LinAlgError, "square"),
    ]
    for name, arguments, error, message in cases:
        with pytest.raises(error, match=f"^{name}: .*{message}"):
            np.asarray(getattr(linalg, name)(*arguments))


@pytest.mark.full
@pytest.mark.gpu_only
@pytest.mark.parametrize(("dtype", "n", "count"), [("f4", 8, 20_000), ("f4", 64, 300), ("f8", 3, 20_000)])
def test_a_batch_takes_a_few_launches(dtype, n, count):
    a = to_tensor(system((count,), (n,), dtype)[0] + n * np.eye(n, dtype=dtype))
    calls = {linalg.cholesky: 1, linalg.det: 2, linalg.slogdet: 2, FAILING["solve"][0]: 1 if n < 64 else 4}
    for call, launches in calls.items():
        assert profile_of(call, a).launches == launches
    assert_solves(a.numpy(), FAILING["solve"][0](a).numpy(), a.numpy()[..., :1])


@pytest.mark.full
@pytest.mark.vulkan_only
@pytest.mark.parametrize("lean", LEANS[:2])  # which run a group's lanes in opposite orders
@pytest.mark.parametrize(("dtype", "n"), [("f4", 8), ("f4", 33), ("c8", 8), ("f8", 8)])
def test_as_metal(dtype, n, lean):
    with as_metal(lean):
        test_solve_and_inv(dtype, n)
        test_lu_factor_and_lu_solve(dtype, n)
        test_cholesky(dtype, n)
        test_tridiagonal_solve(dtype, 8)
        if n == 33:
            test_oblong_factors((700, 9), dtype)
