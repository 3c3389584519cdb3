"""Reductions other than sums, against NumPy."""

import warnings

import numpy as np
import pytest
from helpers import DTYPES, assert_fuses_exactly, assert_same, case, launches_of

import tiops
from tiops import _dtypes
from tiops.testing import ulp_error

NAN, INF = np.nan, np.inf


def views(seed, dtype, count):
    """Yield small whole numbers, with many ties, as a tensor and an array that are the same strided view."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        shape = [int(rng.choice([1, 2, 3, 5])) for _ in range(rng.integers(1, 4))]
        shape[0] = int(rng.choice([1, 7, 65, 150]))
        array = rng.integers(0 if dtype.kind in "bu" else -3, 4, shape).astype(dtype)
        order, flipped = tuple(map(int, rng.permutation(len(shape)))), int(rng.integers(len(shape)))
        tensor = tiops.flip(tiops.permute_dims(tiops.to_tensor(array), order), flipped)
        yield rng, tensor, np.flip(array.transpose(order), flipped)


@pytest.mark.parametrize("dtype", [case(dtype, quick=dtype is _dtypes.float32) for dtype in DTYPES])
def test_any_view_and_axes(dtype):
    for rng, tensor, array in views(0, dtype, 6):
        axes, keepdims = tuple(np.flatnonzero(rng.random(array.ndim) < 0.6).tolist()), bool(rng.integers(2))
        for name in ["all", "any", "count_nonzero", "max", "min"][: 3 if dtype.kind == "c" else 5]:
            expected = getattr(np, name)(array, axes, keepdims=keepdims)
            assert_same(getattr(tiops, name)(tensor, axes, keepdims=keepdims), expected)
        for name in [] if dtype.kind == "c" else ["argmax", "argmin"]:
            axis = axes[0] if axes else None
            expected = getattr(np, name)(array, axis, keepdims=keepdims)
            assert_same(getattr(tensor, name)(axis, keepdims=keepdims), expected)


def test_special_values():
    x = np.full((5, 200), -INF, np.float32)
    x[1, [70, 150]], x[1, 3], x[2, [5, 99]], x[3, [8, 130]], x[4, [9, 66]] = -NAN, INF, [-0.0, 0.0], 1e-45, [-7, -2.5]
    assert_same(tiops.max(x, 1), np.float32([-INF, NAN, 0.0, 1e-45, -2.5]))
    assert_same(tiops.min(-x, 1), np.float32([INF, NAN, -0.0, -1e-45, 2.5]))
    assert_same(tiops.argmax(x, 1), [0, 70, 5, 8, 66])
    assert_same(tiops.argmin(-x, 1), [0, 70, 5, 8, 66])
    assert tiops.all([NAN, 1e-45]).item()


def test_a_nan_of_any_sign_and_payload_wins():
    x = np.tile(np.float32([INF, -INF]), (4, 100))
    x.view(np.uint32)[:, [70, 150]] = np.uint32([[0x7F800001], [0x7FFFFFFF], [0xFF800001], [0xFFFFFFFF]])
    x[:, 99] = NAN
    for extreme, location in (tiops.max, tiops.argmax), (tiops.min, tiops.argmin):
        assert_same(extreme(x[:, :99], 1), np.full(4, NAN, np.float32))
        assert_same(location(x, 1), [70] * 4)


@pytest.mark.parametrize("dtype", [case(dtype, quick=dtype is _dtypes.uint64) for dtype in _dtypes.INTEGERS])
def test_the_ends_of_integers(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    x = np.array([[low, low], [high, high], [high - 1, high]], dtype)
    assert_same(tiops.max(x, 1), x.max(1))
    assert_same(tiops.min(x, 1), x.min(1))
    assert_same(tiops.argmax(x, 1), [0, 0, 1])


def test_a_long_axis():
    x = np.random.default_rng(0).normal(size=1 << 22).astype(np.float32)
    x[[3_000_001, 4_000_000]] = 9
    tensor = tiops.to_tensor(x)
    assert (tensor.max().item(), tensor.argmax().item(), tensor.min().item()) == (9, 3_000_001, x.min())
    assert ulp_error(tensor.var(), x.var(dtype=float)) <= 3


def test_empty_axes_and_no_axes():
    empty = tiops.ones((2, 0))
    for name in "max", "min", "argmax", "argmin", "ptp", "nanmax", "nanargmin":
        with pytest.raises(ValueError, match=f"{name}: .* empty"):
            getattr(tiops, name)(empty, 1)
        assert getattr(tiops, name)(empty, 0).shape == (0,)
    for name, value in ("all", True), ("any", False), ("prod", 1), ("count_nonzero", 0), ("var", NAN), ("nanmean", NAN):
        np.testing.assert_array_equal(getattr(tiops, name)(empty, 1), [value] * 2)
    assert [getattr(tiops, name)(2.5).item() for name in ("max", "argmax", "prod", "var")] == [2.5, 0, 2.5, 0]


def test_bad_arguments():
    for name in "max", "argmin", "nanmax", "ptp":
        with pytest.raises(TypeError, match=f"{name}: unsupported dtype complex64"):
            getattr(tiops, name)([1j])
    with pytest.raises(TypeError, match="argmax: axis must be an integer"):
        tiops.argmax([[1]], (0, 1))
    with pytest.raises(ValueError, match="std: ddof and correction"):
        tiops.std([1.0], correction=1, ddof=1)
    with pytest.raises(ValueError, match="nanargmax: a slice holds nothing but NaNs"):
        tiops.nanargmax([[1, NAN], [NAN, NAN]], 1).numpy()


def test_ties_share_the_gradient():
    x = tiops.to_tensor([[1.0, 3, 3, 3, 3], [5, NAN, 0, 0, 0]])
    assert_same(tiops.grad(lambda x: x.max(1).sum())(x), np.float32([[0, 0.25, 0.25, 0.25, 0.25], [0, 1, 0, 0, 0]]))


def test_a_product_does_not_overflow_on_the_way():
    assert_same(tiops.prod(np.float32([8, -0.125] * 5001)), np.float32(-1))
    x = np.float32([[2.0**100, 2.0**100, 2.0**-120], [2.0**-100, 2.0**-49, 1], [3e38, 2, 1], [INF, 0, 1], [-0.0, 9, 1]])
    assert_same(tiops.prod(x, 1), np.float32([2.0**80, 2.0**-149, INF, NAN, -0.0]))
    assert_same(tiops.prod(np.full(70, 3, np.int8)), np.full(70, 3).prod())


def test_the_gradient_of_a_product_at_zeros():
    x = tiops.to_tensor([[2.0, 3, 4], [2, 0, 4], [0, 0, 4]])
    assert_same(tiops.grad(lambda x: x.prod(1).sum())(x), np.float32([[12, 8, 6], [0, 8, 0], [0, 0, 0]]))
    second = tiops.grad(lambda x: tiops.grad(tiops.prod)(x).sum())(tiops.to_tensor([0.0, 0, 4]))
    assert_same(second, np.float32([4, 4, 0]))


@pytest.mark.full
def test_the_gradient_of_a_complex_product():
    x = tiops.to_tensor([1 + 2j, 3 - 1j])
    assert_same(tiops.grad(lambda x: x.prod().real)(x), np.complex64([3 + 1j, 1 - 2j]))


def test_reductions_share_a_kernel_under_jit():
    def several(x):
        y = x * 0.5 + 1
        return y.max(1), y.prod(1), y.sum(1), (y > 1).any(1)

    x = np.random.default_rng(0).uniform(-1, 1, (3, 200)).astype(np.float32)
    assert_fuses_exactly(several, tiops.to_tensor(x))
    assert launches_of(tiops.jit(several), tiops.to_tensor(x[:, :50])) == 1


def test_variance():
    x = (np.random.default_rng(0).normal(size=(4, 500)) + 1000).astype(np.float32)
    assert ulp_error(tiops.var(x, 1, ddof=1), x.var(1, float, ddof=1)).max() <= 3
    assert_same(tiops.var([1.0, 3.0], correction=1.5), np.float32(4))
    assert_same(tiops.var([1.0, 3.0], correction=2), np.float32(NAN))
    assert_same(tiops.grad(tiops.std)(tiops.ones(3)), np.zeros(3, np.float32))


@pytest.mark.full
def test_variance_of_other_dtypes():
    assert_same(tiops.var([3 + 4j, -3 - 4j]), np.float32(25))
    assert_same(tiops.std(np.float16([1000, -1000])), np.float16(1000))
    assert_same(tiops.var([1, 2], dtype="float64"), 0.25)


@pytest.mark.parametrize(
    "name", [case(name, quick=name in ("max", "var")) for name in ["sum", "prod", "mean", "max", "min", "var", "std"]]
)
def test_nans_are_skipped(name):
    x = np.float32([[1, NAN, 3], [NAN, NAN, NAN], [-INF, NAN, -INF]])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert_same(getattr(tiops, f"nan{name}")(x, 1), getattr(np, f"nan{name}")(x, 1))
    x = tiops.to_tensor([1, NAN, 3])
    present = tiops.grad(getattr(tiops, name))(tiops.to_tensor([1.0, 3])).numpy()
    assert_same(tiops.grad(getattr(tiops, f"nan{name}"))(x), np.insert(present, 1, 0))


def test_nanargmax_never_picks_a_nan():
    assert_same(tiops.nanargmax([[NAN, -INF], [2, NAN]], 1), [1, 0])


def test_closeness():
    a, b = np.float32([1, 1, INF, INF, NAN, 0, 5]), np.float32([1.000001, 1.001, INF, -INF, NAN, 1e-9, INF])
    for equal_nan in False, True:
        assert_same(tiops.isclose(a, b, equal_nan=equal_nan), np.isclose(a, b, equal_nan=equal_nan))
        assert tiops.array_equal(a, a, equal_nan) is equal_nan
    assert tiops.array_equal([1, 1], [[1, 1]]) is False
    assert tiops.allclose(tiops.to_tensor([0.1, 0.2], "float64"), [0.1, 0.2], rtol=0, atol=0) is True
    assert tiops.allclose(tiops.to_tensor([2**30]), 2**30 + 1, rtol=0) is False
    with pytest.raises(ValueError, match="allclose: shapes"):
        tiops.allclose([1, 2], [1, 2, 3])


def test_clip_and_round_are_methods():
    assert_same(tiops.to_tensor([-3, 0.5, 1.5]).clip(-1).round(), np.float32([-1, 0, 2]))
