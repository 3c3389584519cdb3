"""The matrix product against NumPy's, over shapes, strides and dtypes."""

import math
import tracemalloc

import numpy as np
import pytest
from helpers import DTYPES, assert_same, case
from metal.replay import as_metal

import tiops
from tiops import _dtypes, to_tensor
from tiops._core import apply
from tiops._ops import matmul
from tiops._runtime.locks import Recent
from tiops.testing import check_grad, ulp_error


def whole_numbers(rng, shape, dtype):
    """Their products and sums are exact in float32, in any order. Integers take all their bits, and wrap."""
    if dtype.kind in "iu":
        return np.frombuffer(rng.bytes(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)
    if dtype.kind == "b":
        return rng.random(shape) < 0.2
    real, imag = rng.integers(-9, 10, (2, *shape))
    return np.asarray(real + 1j * imag if dtype.kind == "c" else real).astype(dtype)


def expected(x, y):
    work = _dtypes.widest(x.dtype)
    return np.asarray(np.matmul(x.astype(work), y.astype(work))).astype(x.dtype)


def assert_equal(actual, right):
    assert (actual.dtype, actual.shape) == (right.dtype, right.shape)
    assert (actual.numpy() == right).all()


def scrambled(rng, array):
    """Return a tensor with an array's values, whose axes lie in any order and direction, perhaps with gaps."""
    order, flipped = rng.permutation(array.ndim), np.flatnonzero(rng.random(array.ndim) < 0.3).tolist()
    stored = np.flip(array, flipped).transpose(order)
    tensor = tiops.unstack(np.stack([stored, stored], -1), axis=-1)[1] if rng.random() < 0.3 else to_tensor(stored)
    return tiops.flip(tiops.permute_dims(tensor, np.argsort(order)), flipped)


@pytest.mark.parametrize("dtype", [case(d, quick=d.name in ("bool", "int8", "bfloat16", "complex64")) for d in DTYPES])
def test_every_dtype(dtype):
    rng = np.random.default_rng(0)
    x, y = whole_numbers(rng, (2, 7, 37), dtype), whole_numbers(rng, (37, 9), dtype)
    assert_equal(to_tensor(x) @ to_tensor(y), expected(x, y))


@pytest.mark.parametrize("dtype", [case(d, quick=d == "f4") for d in map(np.dtype, ["f4", "i8", "f8", "c16"])])
def test_shapes_and_strides(dtype):
    rng = np.random.default_rng(1)
    for _ in range(80):
        m, n, k = *rng.choice([0, 1, 1, 2, 3, 4, 5, 8, 13, 70], 2), rng.choice([0, 1, 2, 31, 32, 33, 129, 200, 1100])
        batch = rng.integers(1, 4, rng.integers(3))
        shapes = [
            (k,) if rng.random() < 0.2 else (*np.where(rng.random(len(batch)) < 0.3, 1, batch)[rng.integers(2) :], *own)
            for own in ((m, k), (k, n))
        ]
        x, y = (whole_numbers(rng, shape, dtype) for shape in shapes)
        assert_equal(scrambled(rng, x) @ scrambled(rng, y), expected(x, y))


def test_rank_12():
    rng = np.random.default_rng(2)
    x, y = (whole_numbers(rng, shape, tiops.float32) for shape in [(2, 1) * 5 + (2, 3), (1, 2) * 5 + (3, 2)])
    assert_equal(scrambled(rng, x) @ scrambled(rng, y), expected(x, y))


def test_views_of_one_matrix():
    m = to_tensor(np.arange(16, dtype="f4").reshape(4, 4))
    assert_same(m[:3, :3] @ m[:3, 3:], np.float32([[29], [113], [197]]))
    assert_same(tiops.broadcast_to(m[0], (2, 4)) @ m[1], np.float32([38, 38]))


def check_long_inner_size(dtype, shape):
    rng, (m, k, n) = np.random.default_rng(3), shape
    x, y = rng.uniform(0, 1, (m, k)).astype(dtype), rng.uniform(0, 1, (k, n)).astype(dtype)
    if dtype == "f8":  # so that the products are exact, and `fsum` gives the true sum
        x, y = x.astype("f4").astype(dtype), y.astype("f4").astype(dtype)
    right = np.array([[math.fsum(row.astype(float) * column) for column in y.T] for row in x])
    assert ulp_error(to_tensor(x) @ to_tensor(y), right).max() <= 2


LONG = [("f4", (5, 70_001, 4)), ("f8", (2, 70_001, 3)), ("f4", (1, 300_007, 1))]


@pytest.mark.gpu_only
@pytest.mark.parametrize(("dtype", "shape"), LONG)
def test_a_long_inner_size(dtype, shape):
    check_long_inner_size(dtype, shape)


@pytest.mark.vulkan_only
@pytest.mark.parametrize(("dtype", "shape"), LONG[:2])
def test_a_long_inner_size_as_metal_source(dtype, shape):
    with as_metal():
        check_long_inner_size(dtype, shape)


@pytest.mark.gpu_only
@pytest.mark.parametrize("dtype", [case(d, quick=d != "c16") for d in map(np.dtype, ["f4", "f8", "c16"])])
def test_a_large_product_goes_by_halves_with_full_threads(dtype, monkeypatch):
    monkeypatch.setattr(apply, "_plans", Recent(64))
    monkeypatch.setattr(matmul, "_MOST_PARTIALS", 50)
    monkeypatch.setattr("tiops._kernels.matmul._BUSY", 1)
    rng = np.random.default_rng(4)
    x, y = whole_numbers(rng, (5, 7000), dtype), whole_numbers(rng, (7000, 4), dtype)
    assert_equal(to_tensor(x) @ to_tensor(y.T).T, expected(x, y))


@pytest.mark.gpu_only
def test_strides_do_not_change_the_bits():
    rng = np.random.default_rng(5)
    x, y = rng.normal(size=(70, 300)).astype("f4"), rng.normal(size=(300, 6)).astype("f4")
    for _ in range(4):
        assert_same(scrambled(rng, x) @ scrambled(rng, y), to_tensor(x) @ to_tensor(y))


def test_a_nan_or_an_infinity_reaches_only_its_own_row():
    x, y = np.ones((5, 40), "f4"), np.ones((40, 5), "f4")
    x[1, 39], x[4, 0], y[0, 2] = np.nan, np.inf, 0
    with np.errstate(invalid="ignore"):
        assert_same(to_tensor(x) @ y, (x[:, :, None] * y).sum(1))


def test_short_floats_are_rounded_once():
    assert_same(tiops.ones(4096, "bfloat16") @ tiops.ones(4096, "bfloat16"), np.array(4096, tiops.bfloat16))
    assert_same(tiops.matmul(np.float16([300, 300, 1]), np.float16([300, -300, 1])), np.float16(1))


def test_operators_and_promotion():
    x = np.arange(4, dtype="f4").reshape(2, 2)
    assert isinstance(x @ to_tensor(x), tiops.Tensor)
    assert_same([[1, 2]] @ to_tensor(x), np.float32([[4, 7]]))
    assert_same(tiops.matmul(np.int8([-100, 1]), np.uint8([200, 2])), np.int16(-19998))
    tensor = alias = to_tensor(x)
    tensor @= tensor.T
    assert_same(alias, x @ x.T)
    with pytest.raises(ValueError, match=r"in-place matmul: the result's shape \(2,\)"):
        tensor @= x[0]
    assert_same(alias, x @ x.T)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [((), (2,), "needs an axis"), ((2, 3), (2, 3), "inner sizes, 3 and 2"), ((2, 1, 3), (4, 3, 1), "do not broadcast")],
)
def test_errors(x, y, message):
    with pytest.raises(ValueError, match=f"matmul: .*{message}"):
        tiops.matmul(np.ones(x), np.ones(y))


@pytest.mark.cpu_only
def test_blas_reads_transposes_and_slices_in_place():
    x = to_tensor(np.ones((600, 600), "f4"))
    left, right = x.T[:8], x[:, :500]
    left @ right
    tracemalloc.start()
    left @ right
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2 * 8 * 500 * 4


SHAPES = [((3,), (3,)), ((3,), (2, 3, 2)), ((2, 2, 3), (3,)), ((2, 2, 3), (3, 2)), ((2, 3), (2, 3, 1))]


@pytest.mark.cpu_only
@pytest.mark.parametrize("shapes", [*SHAPES, ((2, 1, 1, 2), (3, 2, 2)), ((2, 0), (3, 0, 2)), ((0, 2, 3), (3, 2))])
def test_gradients(shapes):
    rng = np.random.default_rng(6)
    x, y = (rng.normal(size=shape) + 1j * rng.normal(size=shape) for shape in shapes)
    assert check_grad(tiops.matmul, [x, y], order=2) < 1e-6
    assert check_grad(tiops.matmul, [x.real, y]) < 1e-6
