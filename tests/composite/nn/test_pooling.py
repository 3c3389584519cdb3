import math

import numpy as np
import pytest
import torch
from against_torch import check, layer, normal
from helpers import FLOATS, assert_fuses_exactly, assert_same, case, launches_of
from metal.replay import as_metal

import tiops
from tiops._backends import windows
from tiops.nn import functional

# The function, its input's shape, and its other arguments.
CASES = {
    "stem": ("max_pool2d", (2, 3, 12, 37), 3, 2, 1, 1, False, True),
    "dilated": ("max_pool2d", (3, 11, 9), (3, 2), (1, 3), 1, (2, 3), True, True),
    "large": ("max_pool3d", (1, 2, 6, 9, 8), (2, 5, 4), (2, 1, 3), (1, 2, 0), 1, True, True),
    "long": ("max_pool1d", (2, 3000), 2100, 1, 7, 1, False, True),
    "uneven maxima": ("adaptive_max_pool3d", (2, 2, 7, 3, 11), (3, 5, None), True),
    "global maximum": ("adaptive_max_pool2d", (2, 2, 50, 47), 1, True),
    "one for many": ("adaptive_max_pool2d", (1, 1, 2), (40, 90), True),
    "means": ("avg_pool2d", (2, 3, 12, 37), 3, 2, 1, True, False),
    "padded means": ("avg_pool3d", (2, 5, 6, 8), (2, 3, 3), 2, 1, True),
    "sums": ("avg_pool2d", (2, 3, 6, 7), 2, None, 0, True, True, -3),
    "long means": ("avg_pool1d", (2, 3000), 2100, 1, 7),
    "uneven means": ("adaptive_avg_pool3d", (2, 2, 7, 3, 11), (3, 5, 1)),
    "empty batch": ("max_pool2d", (0, 2, 4, 4), 2),
    "norms": ("lp_pool2d", (2, 3, 6, 7), 2, 3, 2, True),
    "norms of infinite order": ("lp_pool1d", (3, 9), -math.inf, 2),
    "norms of negative order": ("lp_pool3d", (1, 3, 4, 5), -2, 2, None, True),
}
QUICK = "stem", "long", "means"


@pytest.mark.parametrize(
    ("name", "dtype"),
    [case(name, dtype, quick=name in QUICK and dtype == tiops.float32) for name in CASES for dtype in FLOATS],
)
def test_values_and_gradients(name, dtype):
    check(*layer(*CASES[name], dtype=dtype), order=1 if dtype.itemsize == 2 else 2)


@pytest.mark.parametrize(
    "name", [case(name, quick=name == "stem") for name in CASES if "max_pool" in CASES[name][0] and "empty" not in name]
)
def test_ties_and_nans_go_where_pytorchs_do(name):
    call, x = layer(*CASES[name])
    rng = np.random.default_rng(0)
    for values in [0.0, -0.0, 1], [-np.inf], [*[0] * 9, np.nan, np.inf], [1e-45, 0, -1e-45]:
        check(call, rng.choice(values, x.shape).astype(np.float32))


@pytest.mark.full
@pytest.mark.parametrize("seed", range(120))
def test_random_arguments(seed):
    """Either both libraries refuse them, or both agree."""
    rng = np.random.default_rng(seed)
    rank, kind = seed % 3 + 1, ("max", "avg")[seed % 2]

    def each(low, high):
        return rng.integers(low, high, rank).tolist()

    flags = (rng.random(2) < 0.5).tolist()
    last = (each(1, 3), flags[0], True) if kind == "max" else flags
    call, x = layer(f"{kind}_pool{rank}d", (2, 2, *each(4, 9)), each(1, 5), each(1, 4), each(0, 2), *last)
    try:
        call(torch.nn.functional, torch.tensor(x))
    except RuntimeError:
        with pytest.raises(ValueError, match="pool"):
            call(functional, x)
    else:
        check(call, x)


@pytest.mark.parametrize("name", ["stem", "means", pytest.param("large", marks=pytest.mark.full)])
@pytest.mark.full_on_gpu
def test_strides_and_jit_change_no_bits(name):
    call, x = layer(*CASES[name])

    def with_gradient(x):
        out, pullback = tiops.vjp(
            lambda x: call(functional, x)[0] if "max" in CASES[name][0] else call(functional, x), x
        )
        return tiops.concat([out.ravel(), pullback(tiops.flip(out.T.copy().T))[0].ravel()])

    x = tiops.to_tensor(x)
    assert_same(with_gradient(tiops.flip(tiops.flip(x).T.copy().T)), with_gradient(x))
    assert_fuses_exactly(with_gradient, x)


@pytest.mark.parametrize("taps", [3, pytest.param(2500, marks=pytest.mark.full)])
def test_a_mean_is_right_for_numbers_of_any_size(taps):
    x = np.float32([3e38, -3e38, 1e-37, 1, 1e6 + 0.125])[:, None].repeat(taps, 1)
    np.testing.assert_allclose(functional.avg_pool1d(x, taps).numpy(), x[:, :1], rtol=2e-7)
    x[:3, -1] = -np.inf, np.inf, np.nan
    assert_same(functional.avg_pool1d(x, taps)[:3], x[:3, -1:])


@pytest.mark.full
def test_a_norm_is_right_for_numbers_of_any_size():
    x = np.float32([[3e30, 4e30], [3e-30, -4e-30], [0, 0], [np.inf, 1], [np.nan, 1]])
    out, pullback = tiops.vjp(lambda x: functional.lp_pool1d(x, 2, 2), x)
    np.testing.assert_allclose(out.numpy()[:, 0], [5e30, 5e-30, 0, np.inf, np.nan], rtol=3e-7)
    np.testing.assert_allclose(pullback(tiops.ones_like(out))[0].numpy()[:3], [[0.6, 0.8], [0.6, -0.8], [0, 0]], 1e-6)


@pytest.mark.full
def test_a_window_longer_than_a_gpus_loops():
    for name in "adaptive_max_pool1d", "adaptive_avg_pool1d":
        check(*layer(name, (1, 140_001), 2))


@pytest.mark.full
@pytest.mark.parametrize("name", ["adaptive_avg_pool2d", "adaptive_max_pool2d"])
def test_no_windows(name):
    out, pullback = tiops.vjp(lambda x: getattr(functional, name)(x, (0, 2)), tiops.ones((2, 3, 4)))
    assert out.shape == (2, 0, 2)
    assert_same(pullback(out)[0], np.zeros((2, 3, 4), np.float32))


@pytest.mark.full
def test_integers():
    x = np.random.default_rng(0).integers(0, 256, (2, 6, 7))
    for dtype in np.uint8, np.int64:
        check(lambda module, x: module.max_pool2d(x, 3, 2, 1, return_indices=True), x.astype(dtype), order=0)


@pytest.mark.full
def test_unpooling():
    def call(module, x):
        return module.max_unpool2d(*module.max_pool2d(x, 3, 2, 1, return_indices=True), 3, 2, 1, x.shape)

    check(call, *normal((2, 3, 8, 7)), order=2)
    for index in -1, 4:
        with pytest.raises(ValueError, match="max_unpool1d: an index is outside"):
            functional.max_unpool1d(tiops.ones((2, 2)), [[0, 3], [index, 2]], 2).numpy()


@pytest.mark.full_on_gpu
def test_the_tape_keeps_only_positions():
    x = tiops.to_tensor(*normal((2, 3, 12, 37)), requires_grad=True)
    out = functional.max_pool2d(x, 3, 2, 1)
    assert [(kept.dtype, kept.shape) for kept in out._node.saved()] == [(tiops.int32, out.shape)]
    assert launches_of(functional.max_pool2d, x, 3, 2, 1) == 2


def test_a_plan_outlives_its_tables(monkeypatch):
    monkeypatch.setattr(windows, "_MOST_KEPT", 0)
    windows._kept.clear()
    for _ in range(2):
        check(*layer(*CASES["means"]))
        assert len(windows._kept) == 1


@pytest.mark.full
@pytest.mark.vulkan_only
@pytest.mark.parametrize("name", ["stem", "long", "means", "long means"])
def test_as_metal_source(name):
    with as_metal():
        check(*layer(*CASES[name]))


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    ("name", "shape", "arguments", "message"),
    [
        ("max_pool2d", (4, 4), [2], "needs 4 axes"),
        ("max_pool2d", (1, 0, 4, 4), [2], "only the batch"),
        ("max_pool1d", (1, 4), [5], "window of 5"),
        ("max_pool1d", (1, 4), [3, 1, 2], "at most half"),
        ("max_pool1d", (1, 2), [2, 1, 1, 3], "passes over"),
        ("avg_pool2d", (1, 4, 4), [2, 0], "stride must be at least 1"),
        ("avg_pool2d", (1, 4, 4), [2, 2, 0, False, True, 0], "must not be 0"),
        ("adaptive_avg_pool2d", (1, 4, 4), [(2,)], "one integer or 2"),
        ("lp_pool1d", (1, 4), [0, 2], "other than 0"),
        ("max_unpool1d", (1, 2), [[[0]], 2], "the input's shape"),
        ("max_unpool1d", (1, 2), [[[0, 2]], 2, 2, 0, [6]], "under a stride"),
    ],
)
def test_bad_arguments(name, shape, arguments, message):
    with pytest.raises(ValueError, match=f"{name}: .*{message}"):
        getattr(functional, name)(tiops.empty(shape), *arguments)
