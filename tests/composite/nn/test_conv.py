import numpy as np
import pytest
import torch
from against_torch import check, normal
from helpers import FLOATS, assert_fuses_exactly, assert_same, case, launches_of
from metal.replay import as_metal

import tiops
from tiops._ops.nn import convolution
from tiops.nn import functional

# The function, the shapes of its input and weight, and its options.
CASES = {
    "plain": ("conv2d", (2, 5, 11, 9), (19, 5, 3, 3), {"padding": 1}),
    "strided": ("conv2d", (3, 18, 12, 13), (20, 18, 3, 2), {"stride": (2, 3), "padding": (2, 0), "dilation": (1, 2)}),
    "depthwise": ("conv2d", (2, 21, 9, 8), (21, 1, 3, 3), {"padding": 1, "groups": 21, "stride": (1, 2)}),
    "transposed": (
        "conv_transpose2d",
        (2, 18, 5, 6),
        (18, 17, 4, 3),
        {"stride": 2, "padding": 1, "output_padding": (0, 1)},
    ),
    "wide and depthwise": ("conv2d", (2, 3, 5, 45), (6, 1, 3, 3), {"padding": 1, "groups": 3}),
    "stem": ("conv2d", (2, 3, 6, 67), (16, 3, 5, 5), {"padding": 2, "stride": 2}),
    "pointwise": ("conv2d", (2, 33, 7, 7), (70, 33, 1, 1), {"stride": 2}),
    "many terms": ("conv1d", (3, 40, 3100), (20, 40, 3), {"padding": "same"}),
    "many channels": ("conv2d", (2, 1000, 6, 6), (30, 1000, 3, 3), {"stride": 2}),
    "long and depthwise": ("conv1d", (3, 4, 3100), (8, 1, 4), {"padding": "same", "groups": 4}),
    "groups": ("conv3d", (2, 12, 5, 6, 7), (36, 6, 2, 3, 2), {"padding": (1, 0, 2), "stride": (1, 2, 1), "groups": 2}),
    "no batch": ("conv1d", (3, 9), (2, 3, 9), {"padding": "valid"}),
    "empty batch": ("conv2d", (0, 3, 5, 5), (2, 3, 3, 3), {}),
    "all padding": ("conv1d", (1, 2, 1), (2, 2, 2), {"padding": 5, "stride": 3}),
    "gaps": ("conv_transpose3d", (1, 4, 2, 3, 2), (4, 3, 2, 1, 2), {"stride": (4, 2, 1), "dilation": 2, "groups": 2}),
}
QUICK = "plain", "strided", "depthwise", "wide and depthwise", "transposed", "many terms"

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


def layer(name, shape, taps, options, dtype=tiops.float32):
    made = taps[1] * options.get("groups", 1) if "transpose" in name else taps[0]
    return lambda module, *inputs: getattr(module, name)(*inputs, **options), *normal(shape, taps, made, dtype=dtype)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [case(name, dtype, quick=name in QUICK and dtype == tiops.float32) for name in CASES for dtype in FLOATS],
)
def test_values_and_gradients(name, dtype):
    check(*layer(*CASES[name], dtype), order=1 if dtype.itemsize == 2 else 2)


@pytest.mark.full
@pytest.mark.parametrize("seed", range(100))
def test_random_arguments(seed):
    """Either both libraries refuse them, or both agree."""
    rng = np.random.default_rng(seed)
    rank, groups, transposed = rng.integers(1, 4), int(rng.choice([1, 1, 2, 19])), seed % 2

    def each(low, high):
        return rng.integers(low, high, rank).tolist()

    taken, made = rng.choice([1, 2, 17], 2) if groups < 3 else rng.choice([1, 2], 2)
    options = {"stride": each(1, 5), "padding": each(0, 4), "dilation": each(1, 4), "groups": groups}
    options |= {"output_padding": [int(rng.integers(step)) for step in options["stride"]]} if transposed else {}
    channels = (groups * taken, made) if transposed else (groups * made, taken)
    shapes = (rng.integers(1, 4), groups * taken, *each(1, 10)), (*channels, *each(1, 4))
    call, *arrays = layer(f"conv{'_transpose' * transposed}{rank}d", *shapes, options)
    try:
        is_valid = call(torch.nn.functional, *(torch.tensor(x).double() for x in arrays)).numel() > 0
    except RuntimeError:
        is_valid = False
    if is_valid:
        return check(call, *arrays)
    with pytest.raises(ValueError, match="conv"):
        call(functional, *arrays)


@pytest.mark.parametrize("name", ["strided", "depthwise"])
def test_strides_and_jit_change_no_bits(name):
    call, *arrays = layer(*CASES[name])
    gradients = tiops.value_and_grad(lambda *inputs: (call(functional, *inputs) ** 2).sum(), argnums=(0, 1))
    x, w, b = map(tiops.to_tensor, arrays)
    turned = (tiops.flip(tiops.flip(t).T.copy().T) for t in (x, w))
    assert_same(call(functional, *turned, b), call(functional, x, w, b))
    assert_fuses_exactly(gradients, x, w, b)


@pytest.mark.full_on_gpu
@pytest.mark.parametrize("axes", [(0, None), (None, 0), (0, 0)])
def test_a_batch_of_gradients(axes):
    options = {"stride": 2, "padding": 1, "groups": 2}
    xs, ws = normal((3, 2, 4, 7), (3, 6, 2, 3))
    gradients = tiops.grad(lambda x, w: (functional.conv1d(x, w, **options) ** 2).sum(), argnums=(0, 1))
    found = tiops.vmap(gradients, in_axes=axes)(
        *(x if axis == 0 else x[0] for x, axis in zip((xs, ws), axes, strict=True))
    )
    for at in range(3):
        x, w = (torch.tensor(t[at * (axis == 0)], requires_grad=True) for t, axis in zip((xs, ws), axes, strict=True))
        (torch.nn.functional.conv1d(x, w, **options) ** 2).sum().backward()
        for ours, theirs in zip(found, (x, w), strict=True):
            np.testing.assert_allclose(ours[at].numpy(), theirs.grad.numpy(), rtol=1e-4, atol=1e-4)


@pytest.mark.full_on_gpu
@pytest.mark.parametrize("name", ["many terms", pytest.param("long and depthwise", marks=pytest.mark.full)])
def test_shares_that_do_not_fit_take_rounds(name, monkeypatch):
    monkeypatch.setattr(convolution, "_MOST_PARTIALS", 1)
    function, shape, *rest = CASES[name]
    check(*layer(function, (*shape[:-1], 3101), *rest))


def test_a_value_that_is_not_finite_reaches_only_its_own_windows():
    for name in "plain", "depthwise":
        call, x, w, b = layer(*CASES[name])
        x[0, 0, 0, 0], x[-1, -1, -1, -1] = np.nan, np.inf
        check(call, x, w, b, order=0)


@pytest.mark.full
@pytest.mark.vulkan_only
@pytest.mark.parametrize("name", ["strided", "depthwise", "gaps"])
def test_as_metal_source(name):
    with as_metal():
        check(*layer(*CASES[name]))


@pytest.mark.gpu_only
def test_nothing_is_unfolded():
    x, w = map(tiops.to_tensor, normal((2, 5, 11, 9), (19, 5, 3, 3)))
    assert launches_of(functional.conv2d, x, w) == 1
    assert launches_of(lambda: functional.conv2d(x, w, padding=1)) == 2


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    ("name", "shapes", "options", "message"),
    [
        ("conv2d", [(4, 5), (2, 4, 1, 1)], {}, "needs 4 axes"),
        ("conv2d", [(1, 4, 5, 5), (2, 4, 1)], {}, "two axes of channels"),
        ("conv2d", [(1, 4, 5, 5), (2, 3, 1, 1)], {}, "takes 3 channels"),
        ("conv2d", [(1, 4, 5, 5), (2, 4, 1, 1), (3,)], {}, "bias must have shape"),
        ("conv2d", [(1, 4, 5, 5), (3, 2, 1, 1)], {"groups": 2}, "divide"),
        ("conv1d", [(1, 4, 5), (2, 4, 1)], {"groups": 0}, "positive"),
        ("conv1d", [(1, 4, 5), (2, 4, 0)], {}, "with taps"),
        ("conv1d", [(1, 4, 5), (2, 4, 3)], {"dilation": 3}, "window of 7"),
        ("conv1d", [(1, 4, 5), (2, 4, 3)], {"stride": 0}, "at least 1"),
        ("conv1d", [(1, 4, 5), (2, 4, 3)], {"padding": -1}, "at least 0"),
        ("conv1d", [(1, 4, 5), (2, 4, 3)], {"padding": "same", "stride": 2}, "if the stride is 1"),
        ("conv3d", [(1, 1, 5, 5, 5), (1, 1, 3, 3, 3)], {"stride": (1, 2)}, "one integer or 3"),
        ("conv_transpose1d", [(1, 4, 5), (4, 2, 3)], {"output_padding": 1}, "under the stride"),
        ("conv_transpose1d", [(1, 4, 2), (4, 2, 3)], {"padding": 3}, "no output"),
    ],
)
def test_what_pytorch_refuses(name, shapes, options, message):
    with pytest.raises(RuntimeError):
        getattr(torch.nn.functional, name)(*map(torch.zeros, shapes), **options)
    with pytest.raises(ValueError, match=f"{name}: .*{message}"):
        getattr(functional, name)(*map(tiops.empty, shapes), **options)
