from itertools import product

import numpy as np
import pytest
import torch
from against_torch import check, layer, normal
from helpers import FLOATS, assert_same, case

import tiops
from tiops.nn import functional

pytestmark = pytest.mark.filterwarnings("ignore:Since version 1.3.0")

# The function, its input's shape, and its other arguments.
CASES = {
    "nearest": ("interpolate", (2, 2, 5, 7), (13, 3)),
    "nearest-exact": ("interpolate", (1, 2, 5, 7, 3), None, (1.7, 0.6, 2), "nearest-exact"),
    "area": ("interpolate", (2, 2, 9, 7), (4, 10), None, "area"),
    "linear": ("interpolate", (2, 2, 3), 4000, None, "linear", True),
    "bilinear": ("interpolate", (2, 2, 5, 21), None, (2.3, 0.4), "bilinear"),
    "trilinear": ("interpolate", (1, 2, 5, 1, 3), None, 1.7, "trilinear", False, True),
    "bicubic": ("interpolate", (2, 2, 5, 9), (11, 4), None, "bicubic"),
    "bicubic to one": ("interpolate", (2, 2, 5, 2), (1, 7), None, "bicubic", True),
    "smooth bilinear": ("interpolate", (1, 2, 90, 5), (3, 12), None, "bilinear", False, None, True),
    "smooth bicubic": ("interpolate", (1, 2, 20, 9), None, (0.37, 1.3), "bicubic", False, None, True),
    "smooth and aligned": ("interpolate", (1, 2, 20, 9), (7, 12), None, "bicubic", True, None, True),
    "lanczos": ("interpolate", (1, 2, 20, 9), (7, 12), None, "lanczos", None, None, True),
    "affine": ("affine_grid", (2, 2, 3), (2, 1, 5, 1), False),
    "aligned affine": ("affine_grid", (2, 3, 4), (2, 1, 1, 3, 4), True),
    "constant": ("pad", (3, 4, 5), (2, -1, -3, 1), "constant", 1.5),
    "reflect": ("pad", (2, 3, 4, 5), (4, -2, 3, 3), "reflect"),
    "replicate": ("pad", (2, 2, 4, 5), (7, -2, 0, 3, 1, 1), "replicate"),
    "circular": ("pad", (2, 3, 4, 5), (3, -2, 4, 4), "circular"),
    "unfold": ("unfold", (2, 3, 9, 12), (2, 3), (3, 2), (1, 4), (2, 4)),
    "fold": ("fold", (2, 12, 16), (9, 12), (2, 3), (3, 2), (1, 4), (2, 4)),
    "pixel_shuffle": ("pixel_shuffle", (2, 18, 2, 3), 3),
    "pixel_unshuffle": ("pixel_unshuffle", (2, 4, 6), 2),
    "channel_shuffle": ("channel_shuffle", (2, 6, 2, 3), 2),
}
QUICK = "bilinear", "unfold"


def agrees_or_both_refuse(call, x):
    try:
        call(torch.nn.functional, torch.tensor(x))
    except RuntimeError:
        with pytest.raises(ValueError, match=r"pad|fold|interpolate"):
            call(functional, x)
    else:
        check(call, x)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [case(name, dtype, quick=name in QUICK and dtype == tiops.float32) for name in CASES for dtype in FLOATS],
)
def test_values_and_gradients(name, dtype):
    check(*layer(*CASES[name], dtype=dtype), order=1 if dtype.itemsize == 2 else 2)


@pytest.mark.parametrize(
    ("mode", "padding", "aligned", "rank", "dtype"),
    [
        case(*options, quick=False)
        for options in product(
            ["bilinear", "nearest", "bicubic"],
            ["zeros", "border", "reflection"],
            [False, True],
            [2, 3],
            [tiops.float32, tiops.float64],
        )
        if (options[0], options[3]) != ("bicubic", 3)
    ],
)
def test_grid_sample(mode, padding, aligned, rank, dtype):
    x, grid = normal((2, 3, *(5, 4, 1)[:rank]), (2, *(6, 7, 2)[:rank], rank), dtype=dtype)
    grid[0, 0] *= 3
    grid[1, 0] = np.clip(np.round(grid[1, 0]), -1, 1)  # where slopes jump

    def call(module, *inputs):
        return module.grid_sample(*inputs, mode, padding, aligned)

    check(call, x, grid, order=1 + (mode == "bilinear"), slack=2)


@pytest.mark.parametrize("mode", [case(mode, quick=False) for mode in ("bilinear", "nearest", "bicubic")])
def test_points_that_are_far_or_nan(mode):
    x = np.float32([[[[1, 2, 3]]]])
    grid = np.float32([[[[at, 0] for at in (-np.inf, -3e38, 1e10, np.inf, np.nan)]]])
    for padding, expected in ("zeros", [0, 0, 0, 0, np.nan]), ("border", [1, 1, 3, 3, np.nan]):
        np.testing.assert_allclose(functional.grid_sample(x, grid, mode, padding).numpy().ravel(), expected, 1e-6)
    assert functional.grid_sample(x * np.inf, grid[:, :, :4], mode).tolist() == [[[[0] * 4]]]


@pytest.mark.full
@pytest.mark.parametrize("dtype", [tiops.float16, tiops.bfloat16])
def test_grid_sample_rounds_once(dtype):
    check(
        lambda module, *inputs: module.grid_sample(*inputs, align_corners=False),
        *normal((2, 3, 50, 40), (2, 6, 7, 2), dtype=dtype),
    )


@pytest.mark.full
@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_every_pair_of_widths(mode):
    for widths in product(range(-4, 5), repeat=2):
        wraps_twice = mode == "circular" and max(widths) > 3 + min(widths)  # where PyTorch gives arbitrary values
        if mode == "constant" or (min(widths) > -3 and not wraps_twice):
            agrees_or_both_refuse(*layer("pad", (1, 2, 3), widths, mode))


@pytest.mark.full
@pytest.mark.parametrize("seed", range(40))
def test_random_windows(seed):
    rng = np.random.default_rng(seed)
    taps, dilation, padding, stride, sizes = (
        rng.integers(*ends, 2).tolist() for ends in [(1, 5), (1, 5), (0, 4), (1, 7), (1, 20)]
    )
    agrees_or_both_refuse(*layer("unfold", (1, 2, *sizes), taps, dilation, padding, stride))


@pytest.mark.full
@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_nearest_breaks_ties_as_pytorch_does_in_float32(mode):
    for size, count in product(range(1, 50, 3), range(1, 100, 5)):
        x = np.arange(size, dtype=np.float32)[None, None]
        expected = torch.nn.functional.interpolate(torch.tensor(x), count, mode=mode).numpy()
        assert_same(functional.interpolate(x, count, mode=mode), expected)


@pytest.mark.full
def test_copies_keep_their_bits():
    for x in np.float32([-0.0, 1e-45, np.inf, np.nan]), np.uint8([0, 1, 200, 255]), np.array([True, False] * 2):
        assert_same(functional.interpolate(x.reshape(1, 1, 4), 8), x.repeat(2).reshape(1, 1, 8))
        assert_same(functional.unfold(x.reshape(1, 2, 2), 2), x.reshape(4, 1))


@pytest.mark.full
def test_an_infinity_reaches_only_the_points_that_weigh_it():
    out = functional.interpolate(np.float32([[[1, np.inf, 3, 5]]]), 7, mode="linear", align_corners=True)
    assert out.tolist() == [[[1, np.inf, np.inf, np.inf, 3, 4, 5]]]


@pytest.mark.cpu_only
def test_a_result_is_no_view():
    x = tiops.ones((1, 2, 2, 2))
    for name, argument in ("interpolate", 2), ("pad", (0, -1)), ("pixel_shuffle", 1), ("adaptive_avg_pool2d", 2):
        assert not tiops.shares_memory(getattr(functional, name)(x, argument), x)


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    ("name", "shape", "arguments", "message"),
    [
        ("interpolate", (1, 1, 4), [], "either size or scale_factor"),
        ("interpolate", (1, 4), [2], "one to three axes"),
        ("interpolate", (1, 1, 4), [None, 0.1], "size must be at least 1"),
        ("interpolate", (1, 1, 4), [None, np.nan], "positive number"),
        ("interpolate", (1, 1, 4), [2, None, "bilinear"], "with 4 axes"),
        ("interpolate", (1, 1, 4), [2, None, "cubic"], "unknown mode"),
        ("interpolate", (1, 1, 4), [2, None, "nearest", False], "align_corners must be None"),
        ("interpolate", (1, 1, 4), [2, None, "linear", None, None, True], "antialias is for"),
        ("interpolate", (1, 1, 4, 4), [2, None, "lanczos"], "needs antialias"),
        ("grid_sample", (1, 1, 4, 4), [np.zeros((2, 1, 1, 2))], "batch of 1"),
        ("grid_sample", (1, 1, 4, 4), [np.zeros((1, 1, 1, 2)), "bilinear", "wrap"], "unknown padding_mode"),
        ("grid_sample", (1, 1, 4, 4, 4), [np.zeros((1, 1, 1, 1, 3)), "bicubic"], "with 4 axes"),
        ("affine_grid", (1, 2, 3), [(2, 1, 4, 4)], r"shape \(2, 2, 3\)"),
        ("pad", (1, 4), [(1, 1, 1)], "two widths"),
        ("pad", (1, 1, 4, 4), [(1, 1), "reflect"], "after the channels"),
        ("pad", (1, 4), [(4, 0), "reflect"], "at most 3"),
        ("pad", (1, 4), [(-3, -2)], "crop more"),
        ("pad", (1, 4), [(1, 1), "circular", 2.0], "for mode 'constant'"),
        ("fold", (1, 4, 3), [(3, 3), 2], "in 4, the windows"),
        ("pixel_shuffle", (3, 2, 2), [2], "multiple of 4"),
        ("pixel_unshuffle", (3, 2, 3), [2], "multiples of 2"),
        ("channel_shuffle", (1, 3, 2), [2], "divide"),
    ],
)
def test_bad_arguments(name, shape, arguments, message):
    with pytest.raises(ValueError, match=f"{name}: .*{message}"):
        getattr(functional, name)(tiops.empty(shape), *arguments)
