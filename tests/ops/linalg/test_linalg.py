"""tiops.linalg against NumPy, closed forms and finite differences."""

import itertools
import math

import numpy as np
import pytest
from helpers import assert_fuses_exactly, assert_same, case
from ops.linalg.test_matmul import scrambled

import tiops
from tiops import _dtypes, grad, linalg, to_tensor
from tiops.testing import check_grad


def normal(seed, shape, dtype="f8"):
    real, imag = np.random.default_rng(seed).normal(size=(2, *shape))
    return (real + 1j * imag if np.dtype(dtype).kind == "c" else real).astype(dtype)


def dominant(x):
    """Return matrices that are positive definite, whichever triangle is read."""
    return (x + np.diag(6.0 + 2 * np.arange(x.shape[-1]))).astype(x.dtype)


def assert_close(actual, expected, dtype, roundings=8):
    expected = np.asarray(expected)
    assert actual.shape == expected.shape
    tolerance = roundings * float(tiops.finfo(dtype).eps)
    wide = actual.numpy().astype(_dtypes.widest(actual.dtype))
    np.testing.assert_allclose(wide, expected, rtol=0, atol=tolerance * np.abs(expected).max(initial=0))


SQUARE = [
    *((name, {}) for name in ("inv", "det", "slogdet", "cholesky", "eigh", "eigvalsh", "eig", "eigvals")),
    ("cholesky", {"upper": True}),
    ("eigvalsh", {"UPLO": "U"}),
]
OBLONG = [
    *((name, {}) for name in ("qr", "svd", "svdvals", "pinv")),
    *(("qr", {"mode": mode}) for mode in ("complete", "r")),
    *(("svd", {option: False}) for option in ("full_matrices", "compute_uv")),
]


def in_phase(vectors, others, count):
    """Give columns the phases of some others. Those after the first `count` are any basis of the space that is left."""
    vectors, index = vectors.astype(_dtypes.widest(vectors.dtype)), np.arange(vectors.shape[-1]).clip(max=count)
    left, _, right = np.linalg.svd(vectors.conj().mT @ others * (index == index[:, None]))
    return vectors @ left @ right


def phased_as(expected, actual):
    """Return LAPACK's vectors with the phases that a GPU's kernels chose, which are not specified."""
    if not isinstance(actual, tuple) or "Q" in actual._fields or not all(part.size for part in actual):
        return expected
    if "U" not in actual._fields:
        return expected._replace(eigenvectors=in_phase(expected[1], actual[1].numpy(), expected[0].shape[-1]))
    (u, s, vh), count = expected, expected.S.shape[-1]
    return type(expected)(in_phase(u, actual.U.numpy(), count), s, in_phase(vh.mT, actual.Vh.numpy().mT, count).mT)


@pytest.mark.parametrize("dtype", [case(d, quick=d in ("f4", "c16")) for d in (*_dtypes.FLOATS, *_dtypes.COMPLEXES)])
def test_decompositions(dtype, device):
    rng = np.random.default_rng(0)
    for shape in (4, 4), (2, 1, 3, 3), (1, 1), (0, 0), (0, 2, 2), (2, 5, 3), (3, 5), (0, 3), (2, 3, 0):
        square = shape[-1] == shape[-2]
        x = dominant(normal(0, shape, dtype)) if square else normal(0, shape, dtype)
        for name, options in OBLONG + SQUARE * square:
            actual = getattr(linalg, name)(scrambled(rng, x), **options)
            expected = getattr(np.linalg, name)(x.astype(_dtypes.widened(dtype)), **options)
            assert getattr(actual, "_fields", None) == getattr(expected, "_fields", None)
            if device != "cpu" and name in ("eigh", "svd"):
                expected = phased_as(expected, actual)
            for part, right in zip(*(y if isinstance(y, tuple) else [y] for y in (actual, expected)), strict=True):
                wanted = dtype if right.dtype.kind == "c" else _dtypes.real_of(dtype)
                assert part.dtype == (_dtypes.complex_of(dtype) if name in ("eig", "eigvals") else wanted)
                assert part.device == device
                assert_close(part, right, dtype, 16)


def test_integers_are_taken_as_the_default_float():
    assert_same(linalg.inv([[2, 0], [0, 4]]), np.float32([[0.5, 0], [0, 0.25]]))
    assert_same(linalg.norm([5, 12]), np.float32(13))
    assert_same(linalg.solve([[2]], np.float64([1])), np.float64([0.5]))
    assert_close(linalg.eigvals([[0, -1], [1, 0]]), [1j, -1j], tiops.complex64)


def test_the_other_triangle_is_not_read():
    x = dominant(normal(1, (3, 3), "c8"))
    lower, upper = (np.where(keep(np.ones((3, 3))), x, np.nan) for keep in (np.tril, np.triu))
    assert_close(linalg.eigvalsh(lower), np.linalg.eigvalsh(x), x.dtype)
    assert_close(linalg.cholesky(upper, upper=True), np.linalg.cholesky(x, upper=True), x.dtype)
    assert_close(abs(linalg.eigh(upper, "U").eigenvectors), abs(np.linalg.eigh(x, "U").eigenvectors), x.dtype)


@pytest.mark.parametrize("shape", [(3,), (3, 2), (4, 1, 3, 1), (3, 0)])
def test_solve(shape):
    a, b = dominant(normal(2, (2, 3, 3), "f4")), normal(3, shape, "f4")
    assert_close(linalg.solve(a, b), np.linalg.solve(a, b), a.dtype)


def test_matrix_power():
    fibonacci = to_tensor(np.int64([[1, 1], [1, 0]]))
    assert linalg.matrix_power(fibonacci, 90).numpy()[0, 1] == 2880067194370816120
    x = dominant(normal(4, (2, 3, 3), "f4"))
    for n in -3, -1, 0, 1, 2, 5:
        tensor = to_tensor(x)
        result = linalg.matrix_power(tensor, n)
        assert_close(result, np.linalg.matrix_power(x.astype(float), n), x.dtype)
        result *= 2
        assert_same(tensor, x)


def test_ranks_and_tolerances():
    x = np.stack([np.diag(np.float32(values)) for values in ([8, 1, 1e-7], [8, 4, 2], [0, 0, 0])])
    assert_same(linalg.matrix_rank(x), np.int64([2, 3, 0]))
    assert_same(linalg.matrix_rank(x, rtol=[0.5, 0.25, 0]), np.int64([1, 2, 0]))
    assert_same(linalg.matrix_rank(x, 1.5), np.int64([1, 3, 0]))
    assert_same(linalg.matrix_rank(np.ones((2, 0, 3))), np.int64([0, 0]))
    assert_close(linalg.pinv(x, rtol=0.3), np.linalg.pinv(x, 0.3), x.dtype)
    assert_close(tiops.jit(linalg.pinv)(x, 0.2), np.linalg.pinv(x, 0.2), x.dtype)


@pytest.mark.parametrize(("a", "b"), [((6, 3), (6,)), ((6, 3), (6, 2)), ((2, 4), (2,)), ((3, 3), (3, 1))])
def test_lstsq(a, b):
    a, b = normal(5, a, "f4"), normal(6, b, "f4")
    for part, right in zip(linalg.lstsq(a, b), np.linalg.lstsq(a, b), strict=True):
        assert_close(part, right, a.dtype, 32)


@pytest.mark.cpu_only
def test_lstsq_leaves_a_small_residual_when_ill_conditioned():
    a = np.vander(np.linspace(0, 1, 50), 12)
    b = a.sum(1)
    assert np.abs(a @ linalg.lstsq(a, b).solution.numpy() - b).max() < 1e-13


@pytest.mark.cpu_only
def test_a_decomposition_runs_once(monkeypatch):
    calls, svd = [], np.linalg.svd
    monkeypatch.setattr(np.linalg, "svd", lambda *arguments, **options: calls.append(1) or svd(*arguments, **options))
    x = normal(7, (3, 3), "f4")

    def total(x):
        u, s, vh = linalg.svd(x)
        return ((u * s) @ vh).sum()

    assert_close(grad(total)(to_tensor(x)), np.ones((3, 3)), x.dtype, 64)
    assert len(calls) == 1
    assert_fuses_exactly(grad(total), to_tensor(x))


# Norms

VECTOR_ORDERS = [2, 1, 0, math.inf, -math.inf, 3, 0.5, -1, -2.5]
MATRIX_ORDERS = ["fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf]


@pytest.mark.parametrize("dtype", [case(d, quick=d == "f4") for d in map(np.dtype, ["f4", "f2", "f8", "c8"])])
def test_norms(dtype):
    x = normal(8, (3, 4, 5), dtype)
    x[0, 0, 0] = x[1, 1] = 0
    wide = x.astype(_dtypes.widest(dtype))
    calls = [
        *(("vector_norm", order, {"axis": axis}) for order in VECTOR_ORDERS for axis in (None, -1, (2, 0))),
        *(("matrix_norm", order, {}) for order in MATRIX_ORDERS),
        *(("norm", order, {"axis": (2, 0)}) for order in [None, *MATRIX_ORDERS]),
        *(("norm", order, {"axis": axis}) for order, axis in [(None, None), (None, 1), (1, 0)]),
    ]
    for (name, order, options), keepdims in itertools.product(calls, (False, True)):
        result = getattr(linalg, name)(x, ord=order, keepdims=keepdims, **options)
        assert result.dtype == _dtypes.real_of(dtype)
        with np.errstate(divide="ignore"):
            assert_close(result, getattr(np.linalg, name)(wide, ord=order, keepdims=keepdims, **options), dtype)


@pytest.mark.parametrize(
    ("dtype", "scale"),
    [case(d, s, quick=d == "f4") for d, e in [("f4", 120), ("f8", 1000), ("f2", 10)] for s in (2.0**e, 2.0**-e)],
)
def test_norms_neither_overflow_nor_underflow(dtype, scale):
    x = np.array([3, -4, 0, 12], dtype) * scale
    assert_same(linalg.vector_norm(x), np.array(13, dtype) * scale)
    assert_same(linalg.matrix_norm(x.reshape(2, 2)), np.array(13, dtype) * scale)
    assert_close(linalg.vector_norm(x * 1j), 13 * scale, x.dtype)
    for p in 3, 500, -3:
        right = 4 * (0.75**p + 1) ** (1 / p) * scale
        assert_close(linalg.vector_norm(x[:2], ord=p), right, x.dtype)
    assert_close(grad(linalg.vector_norm)(to_tensor(x)), np.array([3, -4, 0, 12]) / 13, x.dtype)


def test_norms_of_special_values():
    x = np.float32([[0, 0], [np.inf, 1], [np.nan, np.inf], [np.inf, -np.inf]])
    for order in VECTOR_ORDERS:
        with np.errstate(all="ignore"):
            assert_same(linalg.vector_norm(x, axis=1, ord=order), np.linalg.vector_norm(x, axis=1, ord=order))
    for order in 2, 1, 0, 3, math.inf:
        assert_same(linalg.vector_norm(x[:, :0], axis=1, ord=order), np.zeros(4, "f4"))
    for order in "fro", "nuc", 1, 2, math.inf:
        assert_same(linalg.matrix_norm(x[:0], ord=order), np.float32(0))


@pytest.mark.parametrize("order", VECTOR_ORDERS)
def test_a_norms_gradient_at_zeros_is_zero(order):
    found = grad(lambda x: linalg.vector_norm(x, axis=1, ord=order).sum())(to_tensor([[0.0, 0.0], [0.0, -2.0]]))
    np.testing.assert_allclose(found.numpy(), [[0, 0], [0, -(order > 0)]], rtol=1e-6)


# Gradients


def moduli(*parts):
    """Join results, without the signs and phases that are LAPACK's choice."""
    return tiops.concat([(part * part.conj()).real for part in parts], axis=None)


def joined(parts):
    return tiops.concat(parts, axis=None)


def paired(u, s, vh):
    return joined([moduli(u, s, vh), u @ vh])


GRADIENTS = {
    "solve": (lambda a: linalg.solve(a, a[0] * a[1]), (2, 2, 2)),
    "solve-vector": (lambda a: linalg.solve(a, a[0, 0] ** 2), (2, 2, 2)),
    "inv": (linalg.inv, (3, 3)),
    "det": (linalg.det, (4, 4)),
    "det-1": (linalg.det, (2, 1, 1)),
    "slogdet": (lambda x: joined(linalg.slogdet(x)), (3, 3)),
    "cholesky": (linalg.cholesky, (3, 3)),
    "cholesky-upper": (lambda x: linalg.cholesky(x, upper=True), (3, 3)),
    "eigh": (lambda x: moduli(*linalg.eigh(x)), (3, 3)),
    "eigvalsh-upper": (lambda x: linalg.eigvalsh(x, "U"), (3, 3)),
    "eig": (lambda x: moduli(*linalg.eig(x)), (3, 3)),
    "eigvals": (lambda x: linalg.eigvals(x - 3 * x.T), (3, 3)),
    "svd-full": (lambda x: linalg.svd(x).S, (3, 2)),
    "svd-square": (lambda x: paired(*linalg.svd(x)), (3, 3)),
    "qr-complete": (lambda x: linalg.qr(x, "complete").R, (3, 2)),
    "qr-square": (lambda x: joined(linalg.qr(x)), (3, 3)),
    "lstsq": (lambda x: joined(linalg.lstsq(x[:, :2], x[:, 2])[:2]), (4, 3)),
    "pinv-deficient": (lambda x: linalg.pinv(x[:, :1] @ x[:, 1:].mT, rtol=1e-4), (3, 2)),
    **{f"power{n}": (lambda x, n=n: linalg.matrix_power(x, n), (2, 2)) for n in (-2, 0, 5)},
    **{f"vector-norm{p}": (lambda x, p=p: linalg.norm(x, p, 1), (2, 3)) for p in VECTOR_ORDERS},
    **{f"matrix-norm{p}": (lambda x, p=p: linalg.norm(x, p), (2, 3)) for p in MATRIX_ORDERS},
    **{
        f"{name}-{side}": (function, shape)
        for side, shape in [("tall", (4, 2)), ("wide", (2, 4))]
        for name, function in [
            ("qr", lambda x: joined(linalg.qr(x))),
            ("svd", lambda x: paired(*linalg.svd(x, full_matrices=False))),
            ("svdvals", linalg.svdvals),
            ("pinv", linalg.pinv),
        ]
    },
}


QUICK = {"solve", "det", "slogdet", "cholesky", "eigh", "qr-wide", "svd-tall", "pinv-deficient", "vector-norm2"}


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    ("name", "dtype"),
    [case(name, dtype, quick=(name in QUICK and dtype == "c16")) for name in GRADIENTS for dtype in ("c16", "f8")],
)
def test_gradients(name, dtype):
    function, shape = GRADIENTS[name]
    x = normal(9, shape, dtype)
    assert check_grad(function, [dominant(x) if shape[-1] == shape[-2] else x], order=2) < 1e-6


@pytest.mark.cpu_only
@pytest.mark.parametrize("rank", [0, 1, 2])
@pytest.mark.parametrize("dtype", ["f8", "c16"])
def test_the_derivatives_of_det_at_a_singular_matrix(rank, dtype):
    left, right = (np.round(normal(seed, (3, 3), dtype) * 2) for seed in (10, 11))
    x = left[:, :rank] @ right[:rank]
    x[1] = 0

    def expanded(x):
        return (x[0] * tiops.cross(x[1], x[2])).sum()

    def derivatives(det):
        first = grad(lambda x: det(x).real)
        return first(to_tensor(x)), grad(lambda x: (first(x) * left).real.sum())(to_tensor(x))

    for actual, expected in zip(derivatives(linalg.det), derivatives(expanded), strict=True):
        np.testing.assert_allclose(actual.numpy(), expected.numpy(), atol=1e-11)


@pytest.mark.full
@pytest.mark.cpu_only
def test_the_third_derivative_of_det():
    assert check_grad(linalg.det, [normal(12, (3, 3), "c16")], order=3) < 1e-6


def test_values_have_gradients_where_they_repeat():
    identity = to_tensor(np.eye(3, dtype="f4"))
    for values in (lambda x: linalg.eigh(x).eigenvalues), (lambda x: linalg.svd(x).S), linalg.eigvals:
        assert_close(grad(lambda x, values=values: values(x).real.sum())(identity), np.eye(3), tiops.float32)


def test_the_curvature_of_a_norm_at_a_zero_element():
    _, curvature = tiops.jvp(grad(linalg.norm), [to_tensor([0.0, 2.0])], [to_tensor([1.0, 0.0])])
    assert_close(curvature, [0.5, 0], tiops.float32)


@pytest.mark.parametrize("function", [linalg.svd, lambda x: linalg.qr(x, "complete")])
def test_vectors_that_are_not_unique_have_no_gradient(function):
    with pytest.raises(tiops.GradientError, match=r"no gradient; use (full_matrices=False|mode=\"reduced\")"):
        grad(lambda x: function(x)[0].sum())(to_tensor(normal(13, (3, 2), "f4")))


SINGULAR, OBLONG_ONES, NAN = np.ones((2, 2), "f4"), np.ones((2, 3), "f4"), np.full((2, 2), np.nan, "f4")


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("inv", (SINGULAR,), "singular matrix"),
        ("solve", (SINGULAR, SINGULAR), "singular matrix"),
        ("solve", (SINGULAR, OBLONG_ONES.T), "need 2 rows"),
        ("solve", (SINGULAR, 1.0), "need 2 rows"),
        ("cholesky", (-SINGULAR,), "not positive definite"),
        *((name, (OBLONG_ONES,), "square matrices") for name, _ in SQUARE),
        *((name, (SINGULAR[0],), "needs matrices") for name in ("qr", "svd", "pinv", "matrix_norm", "trace")),
        *((name, (NAN,), "a NaN") for name in ("svd", "svdvals", "pinv", "eig", "eigh", "eigvalsh")),
        ("lstsq", (SINGULAR, OBLONG_ONES.T), "as many rows"),
    ],
)
def test_linalg_errors(name, arguments, message):
    assert linalg.LinAlgError is np.linalg.LinAlgError
    with pytest.raises(linalg.LinAlgError, match=f"^{name}: .*{message}"):
        getattr(linalg, name)(*arguments)


@pytest.mark.parametrize(
    ("name", "x", "options"),
    [
        ("qr", SINGULAR, {"mode": "raw"}),
        ("eigh", SINGULAR, {"UPLO": "X"}),
        ("pinv", SINGULAR, {"rtol": [1, 2]}),
        ("pinv", SINGULAR, {"rtol": 1, "rcond": 1}),
        ("vector_norm", SINGULAR, {"ord": "fro"}),
        ("vector_norm", SINGULAR[:0], {"ord": -math.inf}),
        ("matrix_norm", SINGULAR, {"ord": 3}),
        ("norm", SINGULAR[None], {"ord": 2}),
    ],
)
def test_bad_options(name, x, options):
    with pytest.raises(ValueError, match=f"^{name}: "):
        getattr(linalg, name)(x, **options)
