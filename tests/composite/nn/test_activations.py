"""The activations' kinks, their keywords, `inplace`, and the layers that draw."""

import inspect

import numpy as np
import pytest
import torch
from against_torch import check, normal
from helpers import assert_same, case

import tiops
from tiops.nn import functional

BY_AXIS = {"softmax", "log_softmax", "softmin"}  # whose `dtype` is a keyword
KINKS = np.float32([-6, -3, -1, -0.5, 0, 0.5, 1, 3, 6, 50])
IN_PLACE = [
    "relu",
    "relu6",
    "hardtanh",
    "hardsigmoid",
    "hardswish",
    "elu",
    "selu",
    "celu",
    "leaky_relu",
    "silu",
    "mish",
]


@pytest.mark.full
@pytest.mark.parametrize("name", [*IN_PLACE, "hardshrink", "softshrink", "softsign", "tanhshrink"])
def test_gradients_at_the_kinks(name):
    check(lambda F, x: getattr(F, name)(x), KINKS)


@pytest.mark.full_on_gpu
@pytest.mark.parametrize("name", [case(name, quick=name == "relu") for name in [*IN_PLACE, "rrelu"]])
def test_in_place(name):
    def call(F, x):
        y = x * 2
        out = getattr(F, name)(y, inplace=True)
        return out * y  # both hold the result

    for transform in lambda f: f, tiops.jit:
        check(call, *normal((5,)), transform=transform)
    with pytest.raises(TypeError, match=f"{name}: the input is updated in place"):
        getattr(functional, name)(KINKS, inplace=True)


@pytest.mark.cpu_only
def test_pytorchs_parameters_are_in_their_places():
    for name in functional.__all__:
        if inspect.isfunction(theirs := getattr(torch.nn.functional, name, None)) and name not in BY_AXIS:
            wanted, found = ([*inspect.signature(f).parameters] for f in (theirs, getattr(functional, name)))
            assert wanted in (found[: len(wanted)], ["args", "kwargs"]), name


@pytest.mark.cpu_only
def test_the_input_has_both_names():
    x = tiops.ones((2, 2))
    for function in functional.relu, functional.sigmoid, functional.gelu, functional.softmax:
        assert_same(function(x=x), function(input=x))
        with pytest.raises(TypeError, match="input"):
            function(x=x, input=x)


@pytest.mark.full
@pytest.mark.parametrize(("rank", "shape"), [(1, (400, 3)), (2, (20, 20, 3)), (2, (20, 20, 1, 3)), (3, (400, 1, 1, 3))])
def test_whole_channels_are_dropped(rank, shape):
    tiops.seed(0)
    x = tiops.ones(shape)
    assert getattr(functional, f"dropout{rank}d")(x, 0.75, inplace=True) is x
    channels = x.numpy().reshape(400, 3)
    assert {*map(tuple, channels)} == {(0, 0, 0), (4, 4, 4)}
    assert abs((channels == 0).mean() - 0.75) < 0.07


@pytest.mark.full
def test_a_hard_gumbel_softmax_draws_by_the_shares_and_has_the_soft_gradient():
    logits, (weights,) = np.log(np.float32([[0.1], [0.3], [0.6]])).repeat(4000, 1), normal((3, 4000))

    def drawn(hard):
        tiops.seed(0)
        out, pullback = tiops.vjp(lambda x: functional.gumbel_softmax(x, 0.5, hard, dim=0), logits)
        return out.numpy(), pullback(weights)[0]

    (chosen, slope), (shares, soft_slope) = drawn(True), drawn(False)
    assert_same(chosen, np.float32(shares == shares.max(0)))
    np.testing.assert_allclose(chosen.mean(1), [0.1, 0.3, 0.6], atol=0.025)
    assert_same(slope, soft_slope)


@pytest.mark.cpu_only
def test_bad_arguments():
    x = tiops.zeros((2, 3))
    for message, call in {
        "glu: needs an axis of even size": lambda: functional.glu(x),
        r"prelu: weight must have shape \(1,\) or \(3,\)": lambda: functional.prelu(x, x[:, 0]),
        "hardtanh: min_val must be at most max_val": lambda: functional.hardtanh(x, 1, 0),
        "celu: alpha must be": lambda: functional.celu(x, 0),
        "dropout3d: the input needs 4 or 5 axes": lambda: functional.dropout3d(x),
        "gumbel_softmax: tau must be over 0": lambda: functional.gumbel_softmax(x, 0),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()
