"""The smallest case of each fault that the fuzzer has found."""

import numpy as np
import pytest
from helpers import assert_same, assert_same_trees, case

import tiops


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("dtype", "number"),
    [case("float16", 1e30, quick=True), case("float32", 1e300, quick=True), case("complex64", 10**40, quick=False)],
)
def test_a_number_too_large_for_its_dtype_becomes_infinite_without_a_warning(dtype, number):
    x = tiops.to_tensor(np.ones(2, dtype))
    infinite = np.full(2, np.inf, dtype)
    assert_same(x + number, infinite)
    assert_same(tiops.jit(tiops.add)(x, number), infinite)
    x[:] = [int(number)] * 2
    assert_same(x, infinite)


@pytest.mark.parametrize("dtype", [case("int32", quick=True), case("int16", quick=False), case("int8", quick=False)])
def test_a_negative_integer_that_a_kernel_widens_stays_negative(dtype):
    limits = np.iinfo(dtype)
    values = np.array([-1, -5, 3, 0, limits.min, limits.max], dtype)
    x, divisor, unsigned = tiops.to_tensor(values), np.uint32([28]), np.uint64([3])
    assert_same(tiops.fmod(x, divisor), np.fmod(values, divisor))
    assert_same(x < unsigned, values < unsigned)
    assert_same(tiops.to_tensor(np.arange(9))[x[:4]], np.array([8, 4, 3, 0]))

    def widened(x):
        wide = x.astype("int64")
        return abs(wide), wide // 7, wide.astype("float32"), wide.astype("uint64")

    assert_same_trees(tiops.jit(widened)(x), widened(values))


def test_an_empty_mask_needs_no_count_under_jit():
    def function(x, mask):
        y = x.copy()
        y[mask] = 0
        return y, x[mask]

    x, mask = np.ones((1, 2), np.float32), np.ones(0, bool)
    assert_same_trees(tiops.jit(function)(x, mask), function(x, mask))


@pytest.mark.parametrize("wrap", [tiops.jit, tiops.vectorize])
def test_an_infinity_less_itself_is_nan_in_one_kernel(wrap):
    x = np.float32([np.inf, -np.inf, np.nan, 1.5])
    assert_same(wrap(lambda x: x - x)(x), np.float32([np.nan, np.nan, np.nan, 0]))
    assert_same(wrap(lambda x: x * 2 - x * 2)(x), np.float32([np.nan, np.nan, np.nan, 0]))
    assert_same(wrap(lambda x, y: y - y)(x, x), np.float32([np.nan, np.nan, np.nan, 0]))
    inner = tiops.vectorize(lambda x, y: y - x)
    assert_same(wrap(lambda x: inner(x, x))(x), np.float32([np.nan, np.nan, np.nan, 0]))


@pytest.mark.parametrize("key", [np.zeros(2, bool), slice(0, 0)], ids=["mask", "slice"])
@pytest.mark.parametrize("tracked", [False, True])
def test_a_write_of_nothing_spoils_no_gradient_under_jit(key, tracked):
    def function(x, y):
        factor = x + 1
        product = factor * y
        factor[key] = y[0] if tracked else 0
        return product.sum()

    x, y = np.float32([1, 2]), np.float32([3, 4])
    assert_same(tiops.grad(tiops.jit(function), 1)(x, y), x + 1)
