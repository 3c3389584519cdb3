"""Running sums and products, against NumPy."""

import numpy as np
import pytest
from helpers import DTYPES, assert_fuses_exactly, assert_same, case, run_program
from ops.reduce.test_extremes import views

import tiops
from tiops import _dtypes
from tiops.testing import check_grad, ulp_error


@pytest.mark.parametrize("dtype", [case(dtype, quick=dtype is _dtypes.float32) for dtype in DTYPES])
def test_any_view_and_axis(dtype):
    for rng, tensor, array in views(1, dtype, 6):
        axis = None if rng.random() < 0.2 else int(rng.integers(-array.ndim, array.ndim))
        exact = dtype.kind in "biu"
        wide = array if exact else array.astype(complex if dtype.kind == "c" else float)
        expected = wide.cumsum(axis)
        assert_same(tensor.cumsum(axis), expected if exact else expected.astype(dtype))
        np.testing.assert_array_equal(tiops.diff(tensor, 2, axis or 0), np.diff(array, 2, axis or 0))
        signs = np.where(wide == 0, 1, np.sign(wide * 1)).astype(dtype)
        np.testing.assert_array_equal(tiops.cumprod(signs, axis), signs.cumprod(axis))


@pytest.mark.parametrize("length", [1, 63, 64, 65, 4096, 4097, 262_145])
def test_every_element_is_counted_once(length):
    x = np.random.default_rng(0).integers(-(2**40), 2**40, length)
    assert_same(tiops.cumsum(x), x.cumsum())


def test_a_long_float_sum_keeps_its_digits():
    for x in np.full(1 << 22, 0.1, np.float32), np.random.default_rng(0).random(1 << 22, np.float32):
        sums = tiops.cumsum(x).numpy()
        assert ulp_error(sums, x.cumsum(dtype=float)).max() <= 0.51
        assert (np.diff(sums) >= 0).all()


def test_narrow_types_add_up_in_wide_ones():
    assert_same(tiops.cumsum(np.ones(300, bool)), np.arange(1, 301))
    assert_same(tiops.cumsum(tiops.ones(4096, "bfloat16")), np.arange(1.0, 4097).astype(_dtypes.bfloat16))
    assert_same(tiops.cumsum(np.float32([100.5, 100.5]), dtype="int8"), np.int8([100, -56]))


def test_special_values_reach_later_blocks():
    x = np.ones(300, np.float32)
    x[70], x[200] = np.inf, -np.inf
    with np.errstate(invalid="ignore"):
        assert_same(tiops.cumsum(x), x.cumsum())
        x[130] = 0
        assert_same(tiops.cumprod(x), x.cumprod())


def test_a_block_whose_product_overflows_spoils_nothing():
    x = np.ones(200, np.float32)
    x[0], x[64:66], x[130] = 2.0**-120, 2.0**100, 2.0**-80
    assert_same(tiops.cumprod(x), x.cumprod())


def test_initial_elements_and_ends():
    assert_same(tiops.cumulative_sum(tiops.ones((2, 0)), axis=1, include_initial=True), np.zeros((2, 1), np.float32))
    assert_same(tiops.cumulative_prod([2.0, 3.0], include_initial=True), np.float32([1, 2, 6]))
    assert_same(tiops.cumsum(2.5), np.float32([2.5]))
    assert_same(tiops.diff([[1.0, 4.0]], prepend=0, append=[[9.0]]), np.float32([[1, 3, 5]]))
    assert tiops.diff([1.0, 2.0], 5).shape == (0,)


def test_bad_arguments():
    with pytest.raises(ValueError, match=r"cumulative_sum: a tensor of shape \(1, 1\) needs an axis"):
        tiops.cumulative_sum([[1]])
    with pytest.raises(IndexError, match="cumprod: axis 1 is out of range"):
        tiops.cumprod([1], 1)
    with pytest.raises(ValueError, match="diff: n must not be negative"):
        tiops.diff([1], -1)


def test_gradients_at_zeros():
    gradient = tiops.grad(lambda x: x.cumprod().sum())
    assert_same(gradient(tiops.to_tensor([3.0, 0, 5])), np.float32([1, 18, 0]))
    # The function is a + ab + abc, so its gradient adds up to 1 + b + bc + a + ac + ab.
    assert_same(tiops.grad(lambda x: gradient(x).sum())(tiops.to_tensor([3.0, 0, 5])), np.float32([6, 9, 3]))
    assert_fuses_exactly(gradient, tiops.to_tensor([3.0, 0, 5]))


@pytest.mark.parametrize("dtype", [case(_dtypes.float32, quick=True), case(_dtypes.complex64, quick=False)])
def test_the_gradient_of_a_product_across_blocks(dtype):
    rng = np.random.default_rng(0)
    x = (rng.uniform(0.9, 1.1, 200) * (np.exp(1j * rng.random(200)) if dtype.kind == "c" else 1)).astype(dtype)
    x[150] = 0
    expected = [np.where(np.arange(200) == k, 1, x.astype(complex)).cumprod()[k:].sum().conj() for k in range(200)]
    np.testing.assert_allclose(tiops.grad(lambda x: x.cumprod().sum().real)(tiops.to_tensor(x)), expected, 1e-4)


@pytest.mark.full
def test_second_derivatives_at_zeros():
    assert check_grad(tiops.cumprod, [np.array([2.0, 0, 3, 0, 1.5])], order=2) < 1e-6


def test_threads_and_devices_do_not_change_the_bits():
    source = "int(tiops.cumsum(np.random.default_rng(0).normal(size=300_001).astype('f4')).numpy().view('u4').sum())"
    elsewhere = run_program(f"print({source})", TIOPS_DEVICE="cpu", TIOPS_NUM_THREADS="3")
    assert int(elsewhere.stdout) == eval(source)
