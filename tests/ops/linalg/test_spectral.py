"""The GPU's `qr`, `eigh` and `svd`, by the ratios of LAPACK's own tests, on the kinds of matrix that those use."""

import numpy as np
import pytest
import scipy.linalg
from helpers import assert_same, case, profile_of
from metal.replay import LEANS, as_metal
from ops.linalg.test_matmul import scrambled

from tiops import jit, linalg, to_tensor

pytestmark = pytest.mark.gpu_only

DTYPES = [*map(np.dtype, ("f4", "f8", "c8", "c16"))]
MOST_RATIO = 10  # LAPACK accepts 30 for QR, and 50 for the others


def wide(x):
    """Return an array in a type whose range and digits leave room for any product."""
    return np.asarray(x).astype(np.clongdouble if np.iscomplexobj(x) else np.longdouble)


def adjoint(x):
    return x.conj().swapaxes(-1, -2)


def matrices(dtype, m, n, *, hermitian=False):
    """Return a stack with a matrix of each kind."""
    rng, info, k = np.random.default_rng(m * 1000 + n), np.finfo(dtype), min(m, n)

    def normal(m, n):
        real, imag = rng.standard_normal((2, m, n))
        return real + 1j * imag if dtype.kind == "c" else real

    def having(values):
        left, right = (np.linalg.qr(normal(size, k))[0] for size in (m, n))
        return left * values * rng.choice([-1, 1], k) @ adjoint(left if hermitian else right)

    eps, steps, plain = float(info.eps), np.arange(k) / max(k - 1, 1), normal(m, n)
    rows, columns = (eps ** np.linspace(0, 2, size) for size in (m, n))
    band = np.eye(m, n) + np.eye(m, n, -1 if hermitian or m < n else 1)
    unit = plain / np.abs(plain).max()
    stack = [
        plain,
        np.zeros((m, n)),
        np.eye(m, n),
        np.eye(m, n)[::-1],
        np.ones((m, n)),
        *map(having, [1 - steps, eps**steps, eps ** (steps / 2), 1 + steps * eps * k, steps < 0.5, eps ** (steps > 0)]),
        having(eps ** rng.random(k)),
        plain * rows[:, None] * columns,
        plain * rows[::-1, None] * columns[::-1],
        plain * (rng.random(n) < 0.5) * (rng.random((m, 1)) < 0.7),
        band,
        band - np.eye(m, n),
        band * plain * (rng.random((m, n)) < 0.8),
        band * plain * columns[::-1],
        band * eps ** rng.uniform(-1, 1, (m, n)),
        band + np.eye(m, n) * abs(np.arange(n) - n // 2),  # Wilkinson's, whose values come in close pairs
        unit * (float(info.max) / (2 * max(m, n))),
        unit * float(info.smallest_normal),
    ]
    x = np.stack(stack).astype(dtype)
    return np.tril(x, -1) + adjoint(np.tril(x, -1)) + x.real * np.eye(n, dtype=dtype) if hermitian else x


def norm(x):
    return abs(x).sum(-2).max(-1)


def assert_small(error, size, x):
    info = np.finfo(x.dtype)
    ratios = error / np.maximum(size, info.smallest_normal) / (max(x.shape[-2:]) * info.eps)
    assert (ratios < MOST_RATIO).all(), ratios


def assert_factors(x, product, *unitary):
    assert_small(norm(product - x), norm(wide(x)), x)
    for q in unitary:
        assert_small(norm(adjoint(q) @ q - np.eye(q.shape[-1])), 1, x)


def assert_values(found, function, x):
    size = abs(wide(x)).max((-2, -1), keepdims=True) + np.finfo(x.dtype).smallest_normal
    expected = function((x / size).astype(np.result_type(x, float))) * size[..., 0]
    assert_small(abs(found - expected).max(-1), abs(expected).max(-1), x)


def check_qr(x):
    for mode in ("reduced", "complete")[: 1 + (x.shape[-2] > x.shape[-1])]:
        q, r = (wide(part.numpy()) for part in linalg.qr(to_tensor(x), mode))
        assert_factors(x, q @ r, q)
        assert not np.tril(r, -1).any()
        assert not r.diagonal(0, -2, -1).imag.any()


def check_eigh(x):
    values, vectors = (wide(part.numpy()) for part in linalg.eigh(to_tensor(x)))
    assert_factors(x, vectors * values[..., None, :] @ adjoint(vectors), vectors)
    assert (np.diff(values) >= 0).all()
    assert_values(values, np.linalg.eigvalsh, x)
    assert (linalg.eigvalsh(to_tensor(x)).numpy() == values).all()


def check_svd(x):
    k = min(x.shape[-2:])
    for full in (False, True)[: 1 + (x.shape[-2] != x.shape[-1])]:
        u, s, vh = (wide(part.numpy()) for part in linalg.svd(to_tensor(x), full))
        assert_factors(x, u[..., :k] * s[..., None, :] @ vh[..., :k, :], u, adjoint(vh))
    assert (np.diff(s) <= 0).all()
    assert not np.signbit(s).any()
    assert_values(s, np.linalg.svdvals, x)
    assert (linalg.svdvals(to_tensor(x)).numpy() == s).all()


def check_all(dtype, m, n, kinds=slice(None)):
    check_qr(x := matrices(dtype, m, n)[kinds])
    check_svd(x)
    if m == n:
        check_eigh(matrices(dtype, m, n, hermitian=True)[kinds])


SMALL = (5, 5), (3, 7), (1, 1), (2, 2), (3, 3), (16, 16), (1, 4), (4, 1), (7, 3), (16, 9), (10, 13)


@pytest.mark.parametrize(
    ("dtype", "shape"), [case(d, shape, quick=d == "f4" and shape in SMALL[:2]) for d in DTYPES for shape in SMALL]
)
def test_small_matrices(dtype, shape):
    check_all(dtype, *shape)


@pytest.mark.full
@pytest.mark.parametrize("shape", [(17, 17), (33, 33), (64, 64), (100, 5), (20, 70), (256, 64), (64, 256)], ids=str)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_large_matrices(dtype, shape):
    """Emulated float64 is slow on lavapipe, so the largest take only the kinds that need the most sweeps."""
    is_slow = shape[0] * shape[1] >= 64 * 64 and (dtype != "f4" or max(shape) > 64)
    check_all(dtype, *shape, ([6] if max(shape) > 64 else [0, 6, 13]) if is_slow else slice(None))


@pytest.mark.full
@pytest.mark.vulkan_only
@pytest.mark.parametrize(
    ("dtype", "shape"), [("f4", (7, 7)), ("f4", (70, 60)), ("c8", (5, 9)), ("f8", (4, 4))], ids=str
)
def test_as_metal(dtype, shape):
    for lean in LEANS:
        with as_metal(lean):
            check_all(np.dtype(dtype), *shape, [0] if max(shape) > 64 else slice(None))


@pytest.mark.parametrize("dtype", [case(dtype, quick=dtype == "f4") for dtype in DTYPES])
def test_qr_has_lapacks_signs_whatever_the_columns_scales(dtype):
    info = np.finfo(dtype)
    for m, n in (4, 4), (6, 4), (3, 4), (1, 4):
        x = matrices(dtype, m, n)
        scales = np.array([info.max / 64, 1, info.smallest_normal * 64, 1])
        x = np.stack([*x[:4], np.triu(x[0]), np.triu(x[0]) + np.tril(x[0], -1) * 1e-25, x[0] * scales]).astype(dtype)
        (q, r), (right_q, right_r) = linalg.qr(to_tensor(x), "complete"), np.linalg.qr(x, "complete")
        assert abs(q.numpy() - right_q).max() < 32 * info.eps
        assert (abs(r.numpy() - right_r) <= 32 * info.eps * abs(right_r).max(-2, keepdims=True)).all()


@pytest.mark.parametrize("dtype", [case(dtype, quick=dtype == "f4") for dtype in DTYPES])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_qr_spreads_what_is_not_finite_as_lapack_does(dtype, bad):
    for m, n in (3, 3), (4, 2), (2, 4):
        x = np.where(np.eye(m * n).reshape(-1, m, n), bad, matrices(dtype, m, n)[0])
        with np.errstate(all="ignore"):
            expected = zip(*(scipy.linalg.qr(item, mode="economic", check_finite=False) for item in x), strict=True)
        for part, right in zip(linalg.qr(to_tensor(x)), map(np.stack, expected), strict=True):
            # After an infinite pivot LAPACK may go on with meaningless numbers, where a GPU has NaN.
            is_finite = np.isfinite(found := part.numpy())
            assert (is_finite <= np.isfinite(right)).all() if bad == np.inf else (is_finite == np.isfinite(right)).all()
            np.testing.assert_allclose(found[is_finite], right[is_finite], atol=1e-5)


@pytest.mark.parametrize(
    "name", [case(name, quick=name == "svd") for name in ("svd", "svdvals", "pinv", "eigh", "eigvalsh")]
)
def test_the_others_refuse_it_at_the_call_or_in_a_graph_at_the_read(name):
    function, x = getattr(linalg, name), np.ones((70, 3, 3), "f4")
    for bad in np.nan, -np.inf:
        x[41, 2, 1] = bad
        with pytest.raises(linalg.LinAlgError, match=f"^{name}: the input has an infinity or a NaN"):
            function(to_tensor(x))
        found = jit(function)(to_tensor(x))
        for part in found if isinstance(found, tuple) else [found]:
            with pytest.raises(linalg.LinAlgError, match=f"^{name}: the input has an infinity or a NaN"):
                part.numpy()


@pytest.mark.parametrize("dtype", [case(dtype, quick=dtype == "f4") for dtype in DTYPES])
def test_a_small_block_keeps_its_digits(dtype):
    info, block = np.finfo(dtype), np.array([[2, 1], [1, 2]])
    for scales in (1, info.eps**3), (info.eps**3, 1), (2.0**100, 2.0**-20), (info.smallest_subnormal,) * 2:
        x, expected = np.kron(np.diag(scales), block).astype(dtype), np.sort(np.kron(scales, [1, 3]))
        np.testing.assert_allclose(linalg.eigvalsh(to_tensor(x)).numpy(), expected, rtol=4 * info.eps)
        np.testing.assert_allclose(linalg.svdvals(to_tensor(x)).numpy(), expected[::-1], rtol=4 * info.eps)


@pytest.mark.full
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_pseudo_inverses_and_ranks(dtype):
    info, rng = np.finfo(dtype), np.random.default_rng(0)
    for m, n, rank in (2, 2, 1), (3, 3, 2), (8, 5, 3), (4, 9, 4):
        left, right = rng.integers(-9, 10, (2, 200, 9, rank)) * (1 + 2j if dtype.kind == "c" else 1)
        x = left[:, :m] @ adjoint(right[:, :n])
        assert_same(linalg.matrix_rank(x.astype(dtype)), np.linalg.matrix_rank(x))
        expected = np.linalg.pinv(x, 1e-9)
        bound = MOST_RATIO * info.eps * norm(x) * norm(expected) ** 2
        for scale in 1, 2.0 ** (info.maxexp - 16), 2.0 ** (info.minexp + 8):
            assert (norm(wide(linalg.pinv((x * scale).astype(dtype)).numpy()) * scale - expected) <= bound).all()


@pytest.mark.full
def test_the_bits_depend_on_neither_the_batch_nor_the_strides():
    x = matrices(np.dtype("f4"), 6, 6)[:12]
    for function in linalg.qr, linalg.eigh, linalg.svd:
        whole = function(scrambled(np.random.default_rng(0), x.reshape(2, 3, 2, 6, 6)))
        for part, alone in zip(whole, function(to_tensor(x[7])), strict=True):
            assert_same(part[1, 0, 1], alone.numpy())


LAUNCHES = {"qr": 4, "eigh": 4, "eigvalsh": 3, "svd": 5, "svdvals": 3}


@pytest.mark.parametrize("name", [case(name, quick=name in ("qr", "eigh")) for name in LAUNCHES])
def test_a_few_launches_whatever_the_batch_and_no_wait_in_a_graph(name):
    function = getattr(linalg, name)
    for count in 1, 3000:
        x = to_tensor(np.random.default_rng(0).standard_normal((count, 4, 4), "f4"))
        for call, waits in (function, name != "qr"), (jit(function), 0):
            counts = profile_of(lambda call=call, x=x: call(x))
            assert (counts.launches, counts.waits) == (LAUNCHES[name], waits)


def test_larger_matrices_go_to_the_host():
    for shape in (65, 65), (257, 2):
        x = np.random.default_rng(0).standard_normal(shape, "f4")
        assert_same(linalg.svdvals(to_tensor(x)), np.linalg.svdvals(x))
